"""Exact quantiles of many lanes from two reads of their rows, a few rows at a time.

The first read turns each value into one byte: its bin, on a scale that a sample gave its lane.
Bins keep the order of values, so a lane's bytes tell which bins hold a quantile, and how many
values come before them. The second read keeps the values in those bins, and the quantile is
selected among them. The sample decides only how many are kept, never the answer.
"""

from typing import NamedTuple

import numpy as np

from farout_kernels.runtime.arrays import Array, Bools, Floats
from farout_kernels.runtime.compiling import helper, kernel
from farout_kernels.runtime.intrinsics import contiguous
from farout_kernels.stats.quantiles import position
from farout_kernels.stats.ties import DOMINANT, ROUNDING

LAST_BIN = 254
_NO_VALUE = LAST_BIN + 1
_SIDE_BY_SIDE = 32
"""Lanes whose histograms fit in the L1 cache together."""


class Located(NamedTuple):
    """Where some quantiles lie in each lane's bins."""

    bins: Array
    """``(first and last, level, lane)``"""
    skipped: Array
    """``(level, lane)``: the values before a level's bins that are in no level's."""
    counts: Array
    kept: Array
    """How many values are in the bins of any level."""
    crowded: Bools
    """Whether one value may dominate. The bins of such a lane are all of them."""


def scales(sample: Array) -> Array:
    """Return each lane's origin, and its bins to a unit, from ``(draw, lane)``."""
    ordered = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
    last = np.maximum((ordered == ordered).sum(axis=0) - 1, 0)
    spare = last // 8  # a spike in the sample would stretch the bins
    low, high = np.take_along_axis(ordered, np.array([spare, last - spare]), axis=0)
    with np.errstate(all="ignore"):
        origin, density = low - (high - low) / 2, LAST_BIN / 2 / (high - low)
        # Copies of a value that differ by rounding must not spread over more than two bins.
        density = np.minimum(density, 1 / (4 * ROUNDING) / np.maximum(abs(low), abs(high)))
    usable = np.isfinite(origin) & (density > 0) & (density < np.inf)
    return np.where(usable, [origin, density], np.array([[0], [1]], sample.dtype))


def to_bins(scale: Array, rows: Array) -> Array:
    """Return the bin of each of ``(row, lane)``, which is in C order."""
    out = np.empty(rows.shape, np.uint8)
    origins, densities = scale.astype(rows.dtype, copy=False)
    _to_bins(rows, origins, densities, out)
    return out


def locate(levels: Floats, bins: Array) -> Located:
    """Find encoded levels in the bins of whole lanes, given as ``(row, lane)``."""
    rows, lanes = bins.shape
    ends, sizes = np.empty((2, len(levels), lanes), np.uint8), np.empty((len(levels) + 2, lanes))
    crowded, room = np.empty(lanes, np.bool_), np.empty((_SIDE_BY_SIDE + 1, 256), np.int32)
    _locate(np.ascontiguousarray(bins), levels, room, ends, sizes, crowded)
    sizes = sizes.astype(np.min_scalar_type(rows))
    return Located(ends, sizes[:-2], sizes[-2], sizes[-1], crowded)


def keep(scale: Array, ends: Array, rows: Array, slab: slice) -> tuple[Array, Array]:
    """Return the lanes, counted from a slab's first, and the values that are in `Located.bins`."""
    some, width = rows[:, slab], slab.stop - slab.start
    origins, densities = scale[:, slab].astype(rows.dtype)
    lanes, values = np.empty(some.size + 1, np.uint16), np.empty(some.size, rows.dtype)
    own, room = np.ascontiguousarray(ends[..., slab]), np.empty((2, width), np.uint8)
    size = _keep(some, origins, densities, own, room, lanes, values)
    return lanes[:size].copy(), values[:size].copy()


@helper
def _bin_row(row: Array, origins: Array, densities: Array, bins: Array) -> None:
    for i in range(len(row)):
        place = (row[i] - origins[i]) * densities[i]
        place = place if place > 0 else np.float32(0)
        place = place if place < np.float32(LAST_BIN) else np.float32(LAST_BIN)
        bins[i] = np.int32(place if abs(row[i]) < np.float32(np.inf) else np.float32(_NO_VALUE))


@kernel("T[:, ::1], T[::1], T[::1], out u1[:, ::1]")
def _to_bins(rows: Array, origins: Array, densities: Array, out: Array) -> None:
    for r in range(len(rows)):
        _bin_row(rows[r], origins, densities, out[r])


@kernel("T[:, :], T[::1], T[::1], u1[:, :, ::1], out u1[:, ::1], out u2[::1], out T[::1]")
def _keep(
    rows: Array,
    origins: Array,
    densities: Array,
    ends: Array,
    room: Array,
    lanes: Array,
    values: Array,
) -> int:
    size, bins, inside = 0, room[0], room[1]
    for r in range(len(rows)):
        row, start = contiguous(rows[r]), size
        _bin_row(row, origins, densities, bins)
        inside[:] = 0
        for level in range(ends.shape[1]):
            first, last = ends[0, level], ends[1, level]
            for i in range(len(row)):
                inside[i] |= (first[i] <= bins[i]) & (bins[i] <= last[i])
        for i in range(len(row)):  # with no branch: the next lane overwrites one that is not kept
            lanes[np.uint64(size)] = i
            size += int(inside[i])
        for n in range(start, size):
            values[n] = row[lanes[n]]
    return size


@kernel("u1[:, ::1], f8[:, ::1], out i4[:, ::1], out u1[:, :, ::1], out f8[:, ::1], out b1[::1]")
def _locate(
    bins: Array, levels: Floats, room: Array, ends: Array, sizes: Floats, crowded: Bools
) -> None:
    before = room[-1]  # for each bin, the values in earlier ones
    for start in range(0, bins.shape[1], _SIDE_BY_SIDE):
        width = min(_SIDE_BY_SIDE, bins.shape[1] - start)
        room[:] = 0
        for r in range(len(bins)):
            row = bins[r, start : start + width]
            for i in range(width):
                room[i, row[i]] += 1
        for lane in range(start, start + width):
            histogram, fullest = room[lane - start], 0
            for b in range(_NO_VALUE):
                before[b + 1] = before[b] + histogram[b]
                fullest = max(fullest, before[b + 1] - before[max(b - 1, 0)])
            count = before[_NO_VALUE]
            crowded[lane] = fullest > count * DOMINANT
            histogram[:] = 0  # from here on, it has only the bins that are kept
            for level in range(len(levels)):
                low, high, _ = position(count, levels[level, 0], int(levels[level, 1]))
                first = last = 0
                for b in range(1, _NO_VALUE):
                    first += before[b] <= low
                    last += before[b] <= high
                first, last = (0, LAST_BIN) if crowded[lane] else (first, last)
                ends[0, level, lane], ends[1, level, lane] = first, last
                for b in range(first, last + 1):
                    histogram[b] = before[b + 1] - before[b]
            for level in range(len(levels)):
                first = ends[0, level, lane]
                sizes[level, lane] = before[first] - histogram[:first].sum()
            sizes[-2, lane], sizes[-1, lane] = count, histogram.sum()
