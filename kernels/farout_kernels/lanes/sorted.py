"""Lanes that fit in the cache: sort a tile of them once, then read every statistic from it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from farout_kernels.layout.segments import Segments, Tile, join
from farout_kernels.runtime.arrays import LARGEST, Floats, Ints
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.sort.quicksort import sort
from farout_kernels.stats import moments, ties
from farout_kernels.stats.quantiles import (
    Level,
    encode_levels,
    narrow,
    sorted_median_and_mad,
    sorted_quantiles,
)


class SortedLanes:
    """`Lanes` in a tile, which is sorted when the first order statistic is asked for.

    Parameters
    ----------
    source : Tile or Segments
        Segments must be sorted already, and hold nothing that is missing.
    infinities : bool
        Whether order statistics take infinities as values. Moments never do.
    """

    def __init__(self, source: Tile | Segments, *, infinities: bool = False) -> None:
        self._source = source
        self._limit = np.inf if infinities else LARGEST
        self._summary: Floats | None = None

    def count(self) -> Ints:
        return self._source.sizes if isinstance(self._source, Segments) else self._count_unsorted()

    def quantiles(self, levels: Sequence[Level], method: str | None = None) -> Floats:
        segments = self.in_order()
        out = np.empty((len(levels), len(segments.starts)))
        sorted_quantiles(*segments, encode_levels(levels, method), out)
        return out

    def median_and_mad(self) -> tuple[Floats, Floats]:
        segments = self.in_order()
        out = np.empty((2, len(segments.starts)))
        sorted_median_and_mad(*segments, out)
        return out[0], out[1]

    def mean_and_std(self, ddof: int) -> tuple[Floats, Floats]:
        return moments.mean_and_std(self._summarise(), ddof)

    def weight_between(self, lower: Floats, upper: Floats) -> Floats:
        ranges = zip(lower, upper, strict=True)
        return np.array([narrowed(self.in_order(), *each).sizes for each in ranges], np.float64)

    def two_values(self) -> Floats:
        return ties.two_values(self._in_any_order())

    def commonest(self) -> Floats:
        return ties.commonest(self.in_order())

    def total(self, function: Callable[[Segments], Floats]) -> Floats:
        return function(self._in_any_order())

    def select(self, lanes: Ints) -> SortedLanes:
        return SortedLanes(self.in_order().select(lanes))

    def within(self, lower: Floats, upper: Floats) -> SortedLanes:
        return SortedLanes(narrowed(self.in_order(), lower, upper))

    def without(self, lower: Floats, upper: Floats) -> SortedLanes:
        copies = narrowed(self.in_order(), lower, upper)
        return SortedLanes(cut_out(self.in_order(), copies))

    def tails(self, depth: int) -> tuple[Segments, Floats]:
        values, starts, stops = self.in_order()
        first = np.minimum(starts + depth, stops)
        middle = Segments(values, first, np.maximum(stops - depth, first))
        return cut_out(self.in_order(), middle), moments.summarise(middle)

    def in_order(self) -> Segments:
        if isinstance(self._source, Tile):
            self._source = up_to(self._source.sorted(), self._limit)
        return self._source

    def _in_any_order(self) -> Segments:
        return self._source.segments if isinstance(self._source, Tile) else self._source

    def _count_unsorted(self) -> Ints:
        if self._summary is not None and self._limit == LARGEST:
            return np.asarray(self._summary[0], np.int64)
        return ties.count(self._in_any_order(), self._limit)

    def _summarise(self) -> Floats:
        if self._summary is None:
            self._summary = moments.summarise(self._in_any_order())
        return self._summary


def narrowed(segments: Segments, lower: Floats, upper: Floats) -> Segments:
    """Keep the values of sorted segments that lie from `lower` to `upper`."""
    result = Segments(segments.values, segments.starts.copy(), segments.stops.copy())
    narrow(*result, lower, upper)
    return result


def up_to(segments: Segments, limit: float) -> Segments:
    """Keep the values of sorted segments that are no larger in size than `limit`."""
    return narrowed(segments, *_ends(limit))


@cache
def _ends(limit: float) -> tuple[Floats, Floats]:
    return np.array([-limit]), np.array([limit])


def sort_copy(segments: Segments, limit: float = LARGEST) -> Segments:
    """Sort a copy of a few long segments, and keep the values no larger in size than `limit`."""
    values, starts, stops = segments
    out = Segments.end_to_end(np.empty(segments.sizes.sum(), values.dtype), segments.sizes)

    def fill(lane: int) -> None:
        copy = out.values[out.starts[lane] : out.stops[lane]]
        copy[:] = values[starts[lane] : stops[lane]]
        sort(copy)

    parallel_map(fill, range(len(starts)))
    return up_to(out, limit)


def cut_out(segments: Segments, parts: Segments) -> Segments:
    """Copy segments without one part of each."""
    values, starts, stops = segments
    return join([Segments(values, starts, parts.starts), Segments(values, parts.stops, stops)])
