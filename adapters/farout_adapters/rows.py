"""Things that pair with rows by position: arrays of keys, and what is trimmed alongside."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from farout_adapters.piece import Piece
from farout_kernels.compiling import Array


def is_from(library: str, value: Any, *classes: str) -> bool:
    """Tell whether a value is of a library's classes, without importing the library."""
    loaded = sys.modules.get(library)
    return bool(loaded) and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def check_paired(other: Any, rows: int, index: Any, name: str) -> None:
    """Refuse something whose length, or whose pandas index, is not the data's."""
    shape = getattr(other, "shape", None) or (len(other) if hasattr(other, "__len__") else None,)
    if shape[0] != rows or isinstance(other, str | dict | set):
        raise ValueError(
            f"{name} must have an entry for each of the {rows} rows; it has {shape[0]}"
        )
    if (
        index is not None
        and is_from("pandas", other, "Series", "DataFrame")
        and not other.index.equals(index)
    ):
        raise ValueError(
            f"the index of {name} differs from the data's, and rows pair by position; "
            "reindex it, or pass its .to_numpy()"
        )


def several_keys(by: Any) -> list[Any]:
    """Split a list of arrays, or a table of keys, into its keys."""
    if is_from("pandas", by, "DataFrame") or is_from("polars", by, "DataFrame"):
        return [by[name] for name in by.columns]
    if isinstance(by, list) and any(
        isinstance(e, list) or getattr(e, "ndim", 0) or is_from("polars", e, "Series")
        for e in by[:32]
    ):
        return by
    return [by]


def array_key(key: Any, rows: int, index: Any) -> Any:
    """Check an array of keys, and return it in a form that pandas can factorise."""
    if isinstance(key, str) or not hasattr(key, "__len__"):
        raise ValueError(f"by={key!r} names nothing in this data; pass an array of {rows} keys")
    check_paired(key, rows, index, "by")
    if is_from("polars", key, "Series"):
        from farout_adapters.polars import as_key

        return as_key(key)
    if getattr(key, "ndim", 1) != 1:
        raise ValueError("by must be 1-D; for several keys, pass a list of arrays")
    return (
        key
        if isinstance(key, list | np.ndarray)
        or is_from("pandas", key, "Series", "Index", "Categorical")
        else np.asarray(key)
    )


def unflagged(flags: Sequence[Any], pieces: Sequence[Piece], rows: int) -> Any:
    """Tell which rows have no flag in any piece."""
    flagged = np.zeros(rows, np.bool_)
    for flag, piece in zip(flags, pieces, strict=True):
        others = tuple(axis for axis in range(flag.ndim) if axis not in piece.axes)
        flagged = flagged | (flag.any(axis=others) if others else flag)
    return ~flagged


def cut_aligned(aligned: Sequence[Any], keep: Array, index: Any) -> list[Any]:
    """Keep some rows of each object, in its own container. None stays None."""
    cut: list[Any] = []
    for number, other in enumerate(aligned):
        if other is not None:
            check_paired(other, len(keep), index, f"aligned[{number}]")
        if other is None:
            cut.append(None)
        elif isinstance(other, list | tuple | range):
            cut.append([each for each, kept in zip(other, keep, strict=True) if kept])
        elif is_from("polars", other, "Series", "DataFrame"):
            cut.append(other.filter(keep))
        else:
            cut.append(getattr(other, "iloc", other)[keep])
    return cut
