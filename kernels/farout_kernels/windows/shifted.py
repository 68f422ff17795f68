"""The shortest windows, many at once: row ``r`` of a strip is the values shifted by ``r``.

Each column of the strip is then one window, with infinity for what it lacks. Every step is a plain
loop along a row, which vectorises: a sorting network for order statistics, or a count for ranks.
"""

from typing import NamedTuple

import numpy as np

from farout_kernels.layout.segments import Segments
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.compiling import helper, kernel
from farout_kernels.runtime.memory import aligned
from farout_kernels.sort.network import STRIP, comparators, sort_strip
from farout_kernels.stats.quantiles import (
    MEDIAN,
    encode_levels,
    interpolate,
    median_and_mad_of,
    quantile_across,
    quantile_of,
)

_BY_MEDIAN = int(encode_levels([MEDIAN])[0, 1])


class ShiftedRows(NamedTuple):
    """The windows from position `first` on, which lie within `width` rows from `back` before."""

    windows: Segments
    first: int
    back: int
    width: int

    def quantiles(self, levels: Floats, out: Floats) -> None:
        """Fill ``out[level, window]``, and then a row of counts."""
        start, pairs = self.first - self.back, comparators(self.width)
        _quantiles(*self.windows, start, pairs, levels, self._strip(), out)

    def median_and_mad(self, out: Floats) -> None:
        """Fill the three rows of `out`: the medians, the MADs and the counts."""
        start, pairs = self.first - self.back, comparators(self.width)
        _median_and_mad(*self.windows, start, pairs, np.empty((3, STRIP)), self._strip(), out)

    def count_round(self, out: Floats) -> None:
        """Count each window's values: those below its own element, those up to it, and all."""
        _count_round(*self.windows, self.first, self.back, self._strip(), out)

    def _strip(self) -> Array:
        strip = aligned((self.width, STRIP), self.windows.values.dtype)
        strip.fill(0)  # columns beyond the last window are sorted too
        return strip


@helper
def _fill(
    values: Array, begins: Ints, ends: Ints, start: int, strip: Array, counts: Floats
) -> bool:
    """Copy windows to the columns of a strip, and count them; tell whether all columns are full."""
    size, width = len(counts), len(strip)
    rows, odd, short = values[max(start, 0) : start + size + width - 1], 0, 0
    for i in range(len(rows)):
        odd += int(not abs(rows[i]) < np.inf)
    for i in range(size):
        counts[i] = ends[i] - begins[i]
        short += int(ends[i] - begins[i] < width)
    for r in range(width):
        low, high = max(-start - r, 0), min(len(values) - start - r, size)
        source, line = values[start + r + low :], strip[r][low:]
        for i in range(high - low):
            # Adding 0 leaves one kind of zero, so that every algorithm gives the same bits.
            value = source[i] + np.float32(0)
            line[i] = value if abs(value) < np.inf else np.float32(np.inf)
    for i in range(size if short else 0):  # blank what lies beyond a window that is cut short
        if counts[i] < width:
            for r in range(min(begins[i] - start - i, width)):
                strip[r, i] = np.inf
            for r in range(max(ends[i] - start - i, 0), width):
                strip[r, i] = np.inf
    if odd:
        for i in range(size):
            counts[i] = 0
        for r in range(width):
            line = strip[r]
            for i in range(size):
                counts[i] += line[i] < np.inf
    return odd + short == 0


@kernel("T[::1], i8[::1], i8[::1], i8, i8[:, ::1], f8[:, ::1], out T[:, ::1], out f8[:, ::1]")
def _quantiles(
    values: Array,
    begins: Ints,
    ends: Ints,
    start: int,
    pairs: Ints,
    levels: Floats,
    strip: Array,
    out: Floats,
) -> None:
    for at in range(0, len(begins), STRIP):
        counts = out[-1][at : at + STRIP]
        full = _fill(values, begins[at:], ends[at:], start + at, strip, counts)
        sort_strip(strip, pairs)
        # Full columns all have their answer in the same rows. The others are then read one by one.
        for level in range(len(levels)):
            fraction, method, found = levels[level, 0], int(levels[level, 1]), out[level][at:]
            quantile_across(strip, fraction, method, found[: len(counts)])
            for i in range(0 if full else len(counts)):
                if counts[i] < len(strip):
                    found[i] = quantile_of(strip[: int(counts[i]), i], fraction, method)


@kernel("T[::1], i8[::1], i8[::1], i8, i8[:, ::1], out f8[:, ::1], out T[:, ::1], out f8[:, ::1]")
def _median_and_mad(
    values: Array,
    begins: Ints,
    ends: Ints,
    start: int,
    pairs: Ints,
    spare: Floats,
    strip: Array,
    out: Floats,
) -> None:
    width, medians, inner, outer = len(strip), spare[0], spare[1], spare[2]
    for at in range(0, len(begins), STRIP):
        counts, to_medians, to_mads = out[2][at : at + STRIP], out[0][at:], out[1][at:]
        full = _fill(values, begins[at:], ends[at:], start + at, strip, counts)
        sort_strip(strip, pairs)
        quantile_across(strip, 0.5, _BY_MEDIAN, medians)
        _least_reach(strip, (width - 1) // 2, medians, inner)
        _least_reach(strip, width // 2, medians, outer)
        for i in range(len(counts)):
            to_medians[i], to_mads[i] = medians[i], interpolate(inner[i], outer[i], 0.5, _BY_MEDIAN)
        for i in range(0 if full else len(counts)):
            if counts[i] < width:
                to_medians[i], to_mads[i] = median_and_mad_of(strip[: int(counts[i]), i])


@helper
def _least_reach(strip: Array, k: int, medians: Floats, out: Floats) -> None:
    """Find distance number `k` from the median: the least reach of any k + 1 values in a row."""
    for i in range(STRIP):
        out[i] = np.inf
    for start in range(len(strip) - k):
        low, high = strip[start], strip[start + k]
        for i in range(STRIP):
            below, above, least = medians[i] - low[i], high[i] - medians[i], out[i]
            reach = below if below > above else above
            out[i] = (reach if reach < least else least) + 0.0  # see `sort_strip`


@kernel("T[::1], i8[::1], i8[::1], i8, i8, out T[:, ::1], out f8[:, ::1]")
def _count_round(
    values: Array, begins: Ints, ends: Ints, first: int, back: int, strip: Array, out: Floats
) -> None:
    for at in range(0, len(begins), STRIP):
        own, below, up_to = values[first + at :], out[0][at : at + STRIP], out[1][at : at + STRIP]
        _fill(values, begins[at:], ends[at:], first + at - back, strip, out[2][at : at + STRIP])
        for i in range(len(below)):
            below[i] = up_to[i] = 0
        for r in range(len(strip)):
            line = strip[r]
            for i in range(len(below)):
                below[i] += line[i] < own[i]
                up_to[i] += line[i] <= own[i]
