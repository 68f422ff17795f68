"""Whether the way that a variable was stored in its file can hold some values.

xarray keeps the first file's encoding when it joins files, and on writing packs the values with
it unchecked: what does not fit wraps round or is rounded.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from farout_adapters.core.metadata.grids import PACKING
from farout_kernels.runtime.arrays import Array, DType
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import PACKING_CHECKED

type AnyVariable = xr.Variable[Any, Any]
type Metadata = dict[Hashable, Any]

FILLS = ("_FillValue", "missing_value")


def is_packed(encoding: Metadata) -> bool:
    """Tell whether the stored numbers are other than the values."""
    return any(key in encoding for key in (*PACKING, "_Unsigned"))


def storage_holds(encoding: Metadata, values: object, *, gaps: bool = False) -> bool:
    """Tell whether values would read back the same; with `gaps`, missing ones must too.

    Values that are not in memory cannot be checked, so nothing is taken to hold them.
    """
    if type(values) is not np.ndarray or values.dtype.kind != "f" or "dtype" not in encoding:
        return False
    stored = np.dtype(encoding["dtype"])
    if stored.kind not in "fiu":
        return False
    fills = [np.ravel(encoding[key]) for key in FILLS if encoding.get(key) is not None]
    fill = fills[0][0] if fills and _is_usable(fills[0], stored) else None
    if gaps and fill is None and stored.kind != "f":
        return False
    if str(encoding.get("_Unsigned")).lower() == "true" and stored.kind == "i":
        stored = np.dtype(f"u{stored.itemsize}")
        fill = None if fill is None else int(fill) % 256**stored.itemsize
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    flat = values.ravel("K")
    return all(
        parallel_map(
            lambda some: _reads_back(flat[some], stored, scale, offset, fill),
            spans(len(flat), PACKING_CHECKED),
        )
    )


def _is_usable(fill: Array, stored: DType) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return fill.size == 1 and fill.dtype.kind in "fiu" and bool(fill.astype(stored) == fill)


def _reads_back(
    values: Array, stored: DType, scale: float, offset: float, fill: float | None
) -> bool:
    with np.errstate(all="ignore"):
        shifted = values.astype(np.float64) - offset
        packed = (shifted / scale if stored.kind == "f" else np.rint(shifted / scale)).astype(
            stored
        )
        # Unpacking rounds twice: the product, and the sum.
        slack = np.finfo(values.dtype).eps * (abs(shifted) + abs(values))
        close = abs(packed.astype(np.float64) * scale - shifted) <= slack
    same = np.where(np.isinf(values), packed == values, close & (packed != fill))
    has_gaps = fill is not None or stored.kind == "f"
    return bool((same | np.isnan(values) if has_gaps else same).all())
