"""Shortcuts for one small lane of floats, where the driver would take longer than the work."""

from typing import TypeGuard

import numpy as np

from farout_kernels import verbs
from farout_kernels.compiling import Array, kernel
from farout_kernels.inputs import Axis
from farout_kernels.moments import summary_of
from farout_kernels.order import count_below, median_and_mad_of, quantile_of
from farout_kernels.sheet import FLOAT64

SMALL = 1 << 14
_clip, _score = verbs.clip.formula, verbs.score.formula


def is_lone_lane(x: object, axis: Axis = 0) -> TypeGuard[Array]:
    """Tell whether this is a small, plain, 1-D array of float64, taken along its axis."""
    if type(x) is not np.ndarray or type(axis) is not int or axis:
        return False
    return x.ndim == 1 and x.size < SMALL and x.dtype == FLOAT64 and x.flags.carray


def quantiles(lane: Array, levels: Array) -> Array:
    """Return one value for each level, and then the MAD."""
    ordered, out = lane.copy(), np.empty(len(levels) + 1)
    ordered.sort()
    _read_sorted(ordered, levels, out)
    return out


def zscore(lane: Array) -> Array:
    """Return z-scores with ``ddof=0``."""
    out = np.empty(len(lane))
    _standardise(lane, out)
    return out


def clip(lane: Array, lower: float, upper: float) -> Array:
    """Return the values limited to two bounds."""
    out = np.empty(len(lane))
    _limit(lane, float(lower), float(upper), out)
    return out


@kernel("f8[::1], f8[:, ::1], out f8[::1]")
def _read_sorted(values: Array, levels: Array, out: Array) -> None:
    lane = values[: count_below(values, np.inf, True)]
    for level in range(len(levels)):
        out[level] = quantile_of(lane, levels[level, 0], int(levels[level, 1]))
    out[-1] = median_and_mad_of(lane)[1]


@kernel("f8[::1], out f8[::1]")
def _standardise(lane: Array, out: Array) -> None:
    count, mean, _, spread = summary_of(lane)
    for i in range(len(lane)):
        out[i] = _score(lane[i], 0.0, 0.0, mean if count else np.nan, spread or 1.0)


@kernel("f8[::1], f8, f8, out f8[::1]")
def _limit(lane: Array, lower: float, upper: float, out: Array) -> None:
    for i in range(len(lane)):
        out[i] = _clip(lane[i], lower, upper, 0.0, 0.0)
