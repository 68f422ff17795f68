"""Quantiles and median deviations of values that are already sorted.

The methods are Hyndman and Fan's (1996), and round as NumPy's do.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from farout_kernels.layout.inputs import is_real
from farout_kernels.layout.segments import Segments
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.compiling import helper, kernel

METHODS = (
    "linear",
    "lower",
    "higher",
    "nearest",
    "midpoint",
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "median_unbiased",
    "normal_unbiased",
)
_LINEAR, _LOWER, _HIGHER, _NEAREST, _MIDPOINT, _INVERTED, _AVERAGED, _CLOSEST = range(8)
# Hyndman and Fan's alpha and beta for the remaining methods.
_ALPHA, _BETA = (0.0, 1 / 2, 0.0, 1 / 3, 3 / 8), (1.0, 1 / 2, 0.0, 1 / 3, 3 / 8)
_MEDIAN, _HINGES = -1, -2
_NUMBERS = frozendict(zip(METHODS, range(len(METHODS)), strict=True), hinges=_HINGES)

MEDIAN = sentinel("MEDIAN")
"""The median as a level: it ignores the method, and NumPy rounds it unlike the 0.5 quantile."""

type Level = float | MEDIAN

NORMAL_SCALE = 1.482602218505602
"""The factor that makes the MAD estimate the standard deviation of a normal distribution."""


def encode_levels(levels: Iterable[Level], method: str | None = None) -> Floats:
    """Describe quantiles for the kernels: a row of fraction and method number for each."""
    if method is not None and not (isinstance(method, str) and method in _NUMBERS):
        raise ValueError(f"unknown method {method!r}; use one of {', '.join(_NUMBERS)}")
    return _encoded(tuple(levels), _LINEAR if method is None else _NUMBERS[method])


@lru_cache(maxsize=32)
def _encoded(levels: tuple[Level, ...], method: int) -> Floats:
    rows = [(0.5, _MEDIAN) if level is MEDIAN else (level, method) for level in levels]
    for fraction, _ in rows:
        if not 0 <= fraction <= 1:
            raise ValueError(f"q must be from 0 to 1 (0.95, not 95); got {fraction}")
        if method == _HINGES and fraction * 4 % 1:
            raise ValueError(f'the method "hinges" is for quartiles only; got {fraction}')
    return np.array(rows, np.float64).reshape(-1, 2)


def mad_factor(scale: float | str) -> float:
    """Return what the MAD is multiplied by."""
    if isinstance(scale, str) and scale == "normal":
        return NORMAL_SCALE
    if not is_real(scale) or not 0 < float(scale) < np.inf:
        raise ValueError(f'scale must be "normal" or a positive number; got {scale!r}')
    return float(scale)


def distances(centers: Floats, limit: float, segments: Segments) -> Segments:
    """Replace each value by its distance from its lane's center; beyond `limit`, by NaN."""
    out = np.empty(len(segments.values))
    _distances(*segments, centers, limit, out)
    return Segments(out, segments.starts, segments.stops, segments.weights)


@helper
def position(count: int, fraction: float, method: int) -> tuple[int, int, float]:
    """Return the two ranks that a quantile lies between, and the weight of the higher one."""
    if method == _HINGES:  # Tukey's: the medians of the halves, which share a middle value
        twice = (count - 1) * fraction * 2
        index = (math.floor(twice) if fraction < 0.5 else math.ceil(twice)) / 2
    elif method <= _MIDPOINT:
        index = (count - 1) * fraction
    elif method < _CLOSEST:
        index = count * fraction - 1
    elif method == _CLOSEST:
        index = count * fraction - 1 - 0.5
    else:
        alpha, beta = _ALPHA[method - _CLOSEST - 1], _BETA[method - _CLOSEST - 1]
        index = count * fraction + (alpha + fraction * (1 - alpha - beta)) - 1
    rank = math.floor(index)
    weight = index - rank
    if method == _LOWER:
        weight = 0.0
    elif method in (_HIGHER, _INVERTED):
        weight = 1.0 if weight > 0 else 0.0
    elif method == _NEAREST:
        weight = 1.0 if weight > 0.5 or (weight == 0.5 and rank & 1) else 0.0
    elif method == _MIDPOINT:
        weight = 0.5 if weight > 0 else 0.0
    elif method == _AVERAGED:
        weight = 1.0 if weight > 0 else 0.5
    elif method == _CLOSEST:
        weight = 0.0 if weight == 0 and rank & 1 else 1.0
    if rank < 0:
        return 0, 0, 0.0
    if rank >= count - 1:
        return count - 1, count - 1, 0.0
    return rank, rank + 1, weight


@helper
def interpolate(low: float, high: float, weight: float, method: int) -> float:
    """Blend two neighbours as NumPy does, but right where their gap or sum is not finite."""
    if weight == 0 or low == high:
        return low
    if weight == 1:
        return high
    if method == _MEDIAN:
        blend = (low + high) / 2
    elif weight < 0.5:
        blend = low + (high - low) * weight
    else:
        blend = high - (high - low) * (1 - weight)
    return blend if math.isfinite(blend) else low * (1 - weight) + high * weight


@helper
def quantile_of(lane: Array, fraction: float, method: int) -> float:
    """Return a quantile of a sorted lane."""
    if len(lane) == 0:
        return np.nan
    low, high, weight = position(len(lane), fraction, method)
    return interpolate(np.float64(lane[low]), np.float64(lane[high]), weight, method)


@helper
def quantile_across(strip: Array, fraction: float, method: int, out: Array) -> None:
    """Read sorted columns with nothing missing, whose quantiles all lie in the same two rows."""
    first, second, weight = position(len(strip), fraction, method)
    low, high = strip[first], strip[second]
    for i in range(len(out)):
        out[i] = interpolate(np.float64(low[i]), np.float64(high[i]), weight, method)


@helper
def distance(value: float, center: float) -> float:
    """Return ``abs(value - center)``, which is 0 between equal infinities."""
    return 0.0 if value == center else abs(value - center)


@helper
def median_and_mad_of(lane: Array) -> tuple[float, float]:
    """Return the median of a sorted lane, and the median distance from it."""
    count = len(lane)
    if count == 0:
        return np.nan, np.nan
    rank, weight = (count - 1) // 2, 0.0 if count & 1 else 0.5
    median = interpolate(np.float64(lane[rank]), np.float64(lane[count // 2]), weight, _MEDIAN)
    # The rank + 1 values nearest the median are a run of the lane: bisect for its start.
    start, choices = 0, count - rank
    while choices > 1:
        half = choices >> 1
        first, beyond = lane[np.uint64(start + half - 1)], lane[np.uint64(start + half + rank)]
        start += half * (median - first > distance(beyond, median))
        choices -= half
    low = max(distance(lane[start], median), distance(lane[start + rank], median))
    before = distance(lane[start - 1], median) if start > 0 else np.inf
    after = distance(lane[start + rank + 1], median) if start + rank + 1 < count else np.inf
    return median, interpolate(low, min(before, after), weight, _MEDIAN)


@helper
def count_below(lane: Array, limit: float, inclusive: bool) -> int:
    """Count the values of a sorted lane that are below a limit, or also equal to it."""
    start, size = 0, len(lane)
    while size > 1:
        half = size >> 1
        value = lane[np.uint64(start + half)]
        start += half * ((value < limit) | (inclusive & (value == limit)))
        size -= half
    if size and (lane[start] < limit or (inclusive and lane[start] == limit)):
        start += 1
    return start


@kernel("T[::1], out i8[::1], out i8[::1], f8[:], f8[:]")
def narrow(values: Array, starts: Array, stops: Array, lower: Array, upper: Array) -> None:
    """Shrink each sorted segment to its values from `lower` to `upper`, or one pair for all."""
    for i in range(len(starts)):
        lane = values[starts[i] : stops[i]]
        low, high = lower[min(i, len(lower) - 1)], upper[min(i, len(upper) - 1)]
        if not low <= high:  # crossed, or NaN
            stops[i] = starts[i]
        elif len(lane) and not lane[-1] <= high:
            stops[i] = starts[i] + count_below(lane, high, True)
        if len(lane) and lane[0] < low:
            starts[i] = min(starts[i] + count_below(lane, low, False), stops[i])


@kernel("T[::1], i8[::1], i8[::1], f8[:, ::1], out f8[:, ::1]")
def sorted_quantiles(values: Array, starts: Array, stops: Array, wanted: Array, out: Array) -> None:
    """Fill ``out[level, segment]``."""
    for i in range(len(starts)):
        lane = values[starts[i] : stops[i]]
        for level in range(len(wanted)):
            out[level, i] = quantile_of(lane, wanted[level, 0], int(wanted[level, 1]))


@kernel("T[::1], i8[::1], i8[::1], out f8[:, ::1]")
def sorted_median_and_mad(values: Array, starts: Array, stops: Array, out: Array) -> None:
    """Fill the two rows of `out`."""
    for i in range(len(starts)):
        out[0, i], out[1, i] = median_and_mad_of(values[starts[i] : stops[i]])


@kernel("T[::1], i8[::1], i8[::1], f8[::1], f8, out f8[::1]")
def _distances(
    values: Array, starts: Ints, stops: Ints, centers: Floats, limit: float, out: Floats
) -> None:
    for s in range(len(starts)):
        lane, target = values[starts[s] : stops[s]], out[starts[s] :]
        for i in range(len(lane)):
            target[i] = distance(lane[i], centers[s]) if abs(lane[i]) <= limit else np.nan
