"""NumPy arrays and lists, with or without a mask or a unit, and astropy's images."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from math import prod
from typing import Any

import numpy as np

from farout_adapters.core.adapter import WINDOW_STATISTICS, Adapter, KeyNames, LaneChoice, Results
from farout_adapters.core.metadata.units import TREATED, check_unit, unit_of
from farout_adapters.core.piece import Loaded, Piece
from farout_adapters.core.rows import array_key, cut_aligned, several_keys, unflagged
from farout_adapters.core.schemas import (
    ArraySchema,
    Schema,
    TableSchema,
    listing,
    lone_unit,
    mismatch,
)
from farout_kernels.layout.inputs import (
    axes_of,
    is_from,
    is_masked,
    masked_like,
    real_values,
    with_mask,
)
from farout_kernels.runtime.arrays import Array, Bools, float_type
from farout_kernels.runtime.memory import allocate
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import FEATURES_PER_TASK
lazy from farout_adapters.core.keys import Key


class ArrayAdapter(Adapter):
    """An array, whose lanes are known by position."""

    def __init__(self, data: object) -> None:
        super().__init__(data)
        self._values, self._missing = self._read()
        self._unit = unit_of(data)

    def _read(self) -> Loaded:
        return real_values(self.data, "data")

    def _piece(self, axes: tuple[int, ...]) -> Piece:
        # It holds no method of the adapter, as that cycle would keep the data alive.
        return Piece(
            partial(_loaded, self._values, self._missing), self._values.shape, axes, slice(None)
        )

    def _select(self, choice: LaneChoice) -> None:
        choice.refuse("an array", "dim", "columns", "exclude", "apart")
        piece = self._piece(axes_of(choice.axis, self._values.ndim))
        self.pieces = [piece]
        axes = None if choice.axis is None else piece.axes
        self.schema = ArraySchema(piece.lane_shape, axes, unit=self._unit)

    def _match(self, schema: Schema) -> None:
        shape = self._values.shape
        axes = tuple(range(len(shape)))
        if isinstance(schema, ArraySchema) and schema.axes is not None and (shape or schema.shape):
            axes, lanes = schema.axes, iter(schema.shape)
            fitted = [
                None if a in axes else next(lanes) for a in range(len(axes) + len(schema.shape))
            ]
            if len(fitted) != len(shape) or any(
                f not in (None, n) for f, n in zip(fitted, shape, strict=True)
            ):
                pattern = str(tuple(fitted)).replace("None", "any")
                raise ValueError(f"data has shape {shape}, but the fit needs shape {pattern}")
        elif isinstance(schema, TableSchema) and (len(shape) > 1 or schema.size != 1):
            axes = (0,)
            if shape[1:] != (schema.size,):
                raise ValueError(
                    f"data has shape {shape}, but the fit needs a 2-D array of exactly "
                    f"these {schema.size} columns: {listing(schema.columns)}"
                )
        elif not (schema.single or isinstance(schema, TableSchema)):
            raise mismatch(schema, "an array")
        check_unit(lone_unit(schema), self._unit, "the data", "was fitted")
        self.pieces = [self._piece(axes)]

    def _keys(self, by: object) -> tuple[list[Key], KeyNames]:
        along = tuple(self._values.shape[axis] for axis in self.pieces[0].axes)
        if isinstance(by, tuple) and self._is_fitted_names(by):
            raise ValueError(f"an array has no column {listing(by)}; pass the keys with by=")
        keys = [
            np.ravel(k) if getattr(k, "shape", None) == along and len(along) > 1 else k
            for k in several_keys(by)
        ]
        return [array_key(key, prod(along), None) for key in keys], None

    def replace(self, results: Results, kind: str) -> Any:
        result = results[0]
        if is_masked(self.data):
            result = self._masked(result, kind)
        elif kind == "mask" and is_from("astropy.nddata", self.data, "NDData"):
            result = np.ma.MaskedArray(self._values.astype(result.dtype), np.isnan(result))
        if kind in TREATED and is_from("astropy.nddata", self.data, "NDData"):
            return _image_like(self.data, result)
        if kind in TREATED and is_from("astropy.table", self.data, "Column"):
            return self.data.copy(data=result, copy_data=False)
        result = result if result.ndim else result[()]
        return result if self._unit is None else self._unit.attach(result, kind)

    def restore(self, results: Results, fitted: Schema) -> object:
        self._unit = lone_unit(fitted)
        return super().restore(results, fitted)

    def _masked(self, result: Array, kind: str) -> Array:
        if kind in WINDOW_STATISTICS:  # they describe the window, even round a masked value
            return with_mask(self.data, result, np.isnan(result))
        coded = self.pieces[0].load()[1] if self.schema.missing else None
        gaps = np.isnan(result) if kind in ("mask", "impute") else coded
        return masked_like(self.data, result, gaps, keep=kind in TREATED)

    def derive(self, results: Results, kind: str) -> object:
        return results[0][()] if kind in ("flag", "grade") else self.replace(results, kind)

    def extend(self, results: Mapping[str, Results], keep_original: bool) -> object:
        self._check_extendable()
        values = self._with_nan()
        shape = (values.shape[0], prod(values.shape[1:]))
        kinds = [each[0].reshape(shape) for each in results.values()]
        return self._side_by_side(
            values.reshape(shape) if keep_original else None, kinds, list(results)
        )

    def _with_nan(self) -> Array:
        """Return the values for a result that has no mask to carry what is missing."""
        return (
            self._values if self._missing is None else np.where(self._missing, np.nan, self._values)
        )

    def _check_extendable(self) -> None:
        if self.pieces[0].axes != (0,) or self._values.ndim > 2:
            raise ValueError("features need a 1-D or 2-D array, with its rows along axis 0")

    def _side_by_side(
        self, original: Array | None, results: list[Array], kinds: list[str]
    ) -> Array:
        """Join ``(row, column)`` results into one array: the original, then each column's."""
        rows, columns = results[0].shape
        first = 0 if original is None else columns
        dtype = np.result_type(float_type(self._values.dtype), *results)
        # Columns that lie whole in memory, as a lone one does, are copied whole: weaving them
        # into rows takes several times as long, and longer still once they outgrow the cache.
        by_column = results[0].flags.f_contiguous
        shape = rows, first + columns * len(results)
        out = allocate(shape[::-1], dtype).T if by_column else allocate(shape, dtype)
        masked = np.zeros(out.shape, np.bool_) if is_masked(self.data) else None
        places = [slice(first + k, None, len(results)) for k in range(len(results))]
        parts = list(zip(places, results, kinds, strict=True))
        if original is not None:
            parts.append((slice(first), original, "original"))

        def fill(some: slice) -> None:
            for place, part, _ in parts:
                out[some, place] = part[some]

        parallel_map(fill, spans(rows, FEATURES_PER_TASK // (1 if by_column else shape[1] + 1)))
        if masked is None:
            return out
        gaps = False if self._missing is None else self._missing.reshape(rows, columns)
        for place, _, kind in parts:
            masked[:, place] = kind != "flag" and gaps
        return with_mask(self.data, out, masked)

    def _trimmed_axis(self) -> int:
        if len(self.pieces[0].axes) != 1:
            raise ValueError("trim drops rows along one axis; fit along one, or use mask")
        return self.pieces[0].axes[0]

    def trim(self, flags: Results, aligned: Sequence[object]) -> list[object]:
        axis = self._trimmed_axis()
        keep = unflagged(flags, self.pieces, self._values.shape[axis])
        rows = (slice(None),) * axis + (keep,)
        if isinstance(self.data, np.ndarray):
            kept = self.data[rows]
        elif is_from("astropy.nddata", self.data, "NDData"):
            raise TypeError("trim would break an image's coordinates; use mask, or trim its .data")
        else:
            kept = self._with_nan()[rows]
            kept = kept if self._unit is None else self._unit.attach(kept, "clip")
        return [kept, *cut_aligned(aligned, keep, None)]


def _image_like(image: Any, values: Array) -> object:
    """Return an astropy image with other values and another mask, and all else copied."""
    kept = {part: deepcopy(getattr(image, part)) for part in ("meta", "wcs", "psf", "uncertainty")}
    mask = values.mask if isinstance(values, np.ma.MaskedArray) else None
    return type(image)(np.asarray(values), mask=mask, unit=image.unit, **kept)


def _loaded(values: Array, missing: Bools | None) -> Loaded:
    return values, missing
