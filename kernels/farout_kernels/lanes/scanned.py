"""Long lanes: every statistic is a pass or two over chunks, in memory or not."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NoReturn, Self

import numpy as np

from farout_kernels.lanes.chunks import Chunks, Subset
from farout_kernels.lanes.protocol import Lanes
from farout_kernels.lanes.sorted import SortedLanes, sort_copy, up_to
from farout_kernels.layout.segments import Segments, join
from farout_kernels.runtime.arrays import LARGEST, Floats, Ints
from farout_kernels.runtime.tuning import CHUNK, LEVELS_PER_PASS, LONG_LANE
from farout_kernels.sort.quicksort import sort
from farout_kernels.stats import moments, ties
from farout_kernels.stats.brackets import BracketScan, merge_scans, scan_brackets
from farout_kernels.stats.quantiles import MEDIAN, Level, distances, encode_levels
from farout_kernels.stats.selection import Sample, select_quantiles

_NO_CENTERS = np.empty(0)


class ScannedLanes:
    """`Lanes` that are read chunk by chunk, and never whole.

    Parameters
    ----------
    chunks : Chunks
    size : int
        The number of lanes.
    infinities : bool
        Whether counts and order statistics take infinities as values. Moments never do.
    """

    def __init__(
        self, chunks: Chunks, size: int, subset: Subset | None = None, *, infinities: bool = False
    ) -> None:
        self._chunks, self._size, self._subset = chunks, size, subset or Subset()
        self._limit = np.inf if infinities else LARGEST
        self._count: Ints | None = None  # most passes learn it on the way

    def count(self) -> Ints:
        if self._count is None:
            self._count = self._reduce(partial(ties.count, limit=self._limit), added, "count")
        return self._count

    def quantiles(self, levels: Sequence[Level], method: str | None = None) -> Floats:
        wanted, out = encode_levels(levels, method), np.empty((len(levels), self._size))
        for first in range(0, len(levels), LEVELS_PER_PASS):
            some = slice(first, first + LEVELS_PER_PASS)
            out[some] = self._select(self._sample, wanted[some], self._limit, _NO_CENTERS)
        return out

    def median_and_mad(self) -> tuple[Floats, Floats]:
        median = self.quantiles([MEDIAN])[0]
        centers = np.where(np.isnan(median), 0.0, median)  # between -inf and inf, or no values
        sample = self._sample_of_distances(centers)
        mad = self._select(sample, encode_levels([MEDIAN]), np.inf, centers)[0]
        return median, np.where(np.isnan(median), np.nan, mad)

    def mean_and_std(self, ddof: int) -> tuple[Floats, Floats]:
        summary = self._reduce(moments.summarise, moments.merge_all, "moments")
        if self._limit == LARGEST:
            self._count = summary[0].astype(np.int64)
        return moments.mean_and_std(summary, ddof)

    def weight_between(self, lower: Floats, upper: Floats) -> Floats:
        ranges = np.array([np.maximum(lower, -self._limit), np.minimum(upper, self._limit)])
        return self._reduce(partial(ties.weigh, ranges=ranges), added, "ties")

    def two_values(self) -> Floats:
        found = ties.two_values(Segments.of_rows(self._drawn.values))
        if len(unsure := np.flatnonzero(found[0] != -np.inf)):
            lanes = self.select(unsure)
            found[:, unsure] = lanes._reduce(ties.two_values, ties.merge_two_values, "labels")
        return found

    def commonest(self) -> Floats:
        # The sample settles most lanes. It would have to be six standard errors out to mislead.
        drawn = up_to(Segments.of_rows(self._sample.values), self._limit)
        (value, copies), draws = ties.longest_runs(drawn), drawn.sizes
        possible = copies >= draws * ties.DOMINANT - 2.6 * np.sqrt(draws)
        if not possible.any():
            return np.full(self._size, np.nan)
        found = np.where(copies > draws / 2 + 3.5 * np.sqrt(draws), value, np.nan)
        if len(unsure := np.flatnonzero(possible & np.isnan(found))):
            found[unsure] = self.select(unsure)._commonest_quartile()
        return found

    def total(self, function: Callable[[Segments], Floats]) -> Floats:
        return self._reduce(function, added, "sums")

    def select(self, lanes: Ints) -> Self:
        chosen, ranges = self._subset
        chosen = lanes if chosen is None else chosen[lanes]
        return self._on(Subset(chosen, None if ranges is None else ranges[..., lanes]), len(lanes))

    def within(self, lower: Floats, upper: Floats) -> Self:
        ranges = self._ranges().copy()
        ranges[0] = np.maximum(ranges[0, 0], lower), np.minimum(ranges[0, 1], upper)
        return self._on(Subset(self._subset.lanes, ranges), self._size)

    def without(self, lower: Floats, upper: Floats) -> Lanes:
        rest = self._without(lower, upper)
        drawn = rest._drawn
        shares = ((drawn.values == drawn.values).sum(axis=1) + 1) / (drawn.values.shape[1] + 1)
        if shares @ drawn.lengths > min(LONG_LANE * self._size, CHUNK):
            return rest
        # So little is left that one pass brings it all, and saves those that would follow.
        return SortedLanes(sort_copy(rest._reduce(_itself, join, "rest"), self._limit))

    def tails(self, depth: int) -> tuple[Segments, Floats]:
        function, merge = partial(_tails_of, depth), partial(_merge_tails, depth)
        ends, middle = self._reduce(function, merge, "tails")
        if self._limit == LARGEST:
            self._count = middle[0].astype(np.int64) + ends.sizes
        return ends, middle

    def in_order(self) -> NoReturn:
        raise TypeError("a rule that calls in_order must set needs_sorted_lanes = True")

    def _commonest_quartile(self) -> Floats:
        quartiles = self.quantiles([0.25, 0.5, 0.75], "inverted_cdf")
        slack, everything = ties.ROUNDING * np.abs(quartiles), np.full((1, self._size), np.inf)
        total, *copies = self.weight_between(
            np.concatenate([-everything, quartiles - slack]),
            np.concatenate([everything, quartiles + slack]),
        )
        best, most = np.full(self._size, np.nan), np.full(self._size, ties.DOMINANT)
        for value, weight in zip(quartiles, copies, strict=True):
            with np.errstate(invalid="ignore"):  # shares that differ by rounding are a draw
                share = np.rint(weight / total / ties.WEIGHT_ROUNDING) * ties.WEIGHT_ROUNDING
            best, most = np.where(
                ties.is_commoner(value, share, best, most), [value, share], [best, most]
            )
        return best

    def _select(self, sample: Sample, levels: Floats, limit: float, centers: Floats) -> Floats:
        def scan(brackets: Floats, shares: Floats | None) -> BracketScan:
            function = partial(
                scan_brackets, brackets=brackets, limit=self._limit, centers=centers, shares=shares
            )
            purpose = "deviations" if len(centers) else "quantiles"
            return self._reduce(function, merge_scans, purpose, converts=True)

        found, self._count = select_quantiles(sample, levels, limit, scan)
        return found

    def _reduce[Result](
        self,
        function: Callable[[Segments], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        converts: bool = False,
    ) -> Result:
        converts &= self._subset.ranges is None  # a subset is cut from floats
        on_subset = partial(_on_subset, function, self._subset)
        return self._chunks.reduce(on_subset, merge, purpose, converts)

    def _without(self, lower: Floats, upper: Floats) -> Self:
        ranges = np.concatenate([self._ranges(), [[lower, upper]]])
        return self._on(Subset(self._subset.lanes, ranges), self._size)

    def _on(self, subset: Subset, size: int) -> Self:
        return type(self)(self._chunks, size, subset, infinities=self._limit == np.inf)

    def _ranges(self) -> Floats:
        """Return the subset's ranges, spelled out even if it has none."""
        if self._subset.ranges is None:
            return np.array([[[-self._limit], [self._limit]]]).repeat(self._size, axis=2)
        return self._subset.ranges

    @cached_property
    def _drawn(self) -> Sample:
        """The subset of the chunks' sample."""
        sample, (lanes, ranges) = self._chunks.sample(), self._subset
        if lanes is not None:
            sample = sample._replace(values=sample.values[lanes], lengths=sample.lengths[lanes])
        if ranges is not None:
            kept = Subset(None, ranges).read(Segments.of_rows(sample.values))
            values = np.full(sample.values.shape, np.nan)
            values[np.arange(values.shape[1]) < kept.sizes[:, None]] = kept.values
            sample = sample._replace(values=values)
        return sample

    @cached_property
    def _sample(self) -> Sample:
        """The same, sorted."""
        values = self._drawn.values.astype(np.float64, order="C")
        sort(values)
        return self._drawn._replace(values=values)

    def _sample_of_distances(self, centers: Floats) -> Sample:
        drawn = self._sample.values
        values = distances(centers, self._limit, Segments.of_rows(drawn)).values.reshape(
            drawn.shape
        )
        sort(values)
        return self._sample._replace(values=values)


def added[Numbers: (Floats, Ints)](parts: list[Numbers]) -> Numbers:
    """Merge sums."""
    return sum(parts[1:], parts[0])


def _itself(chunk: Segments) -> Segments:
    return chunk


def _tails_of(depth: int, chunk: Segments) -> tuple[Segments, Floats]:
    return SortedLanes(sort_copy(chunk)).tails(depth)


def _merge_tails(depth: int, parts: list[tuple[Segments, Floats]]) -> tuple[Segments, Floats]:
    ends, middle = _tails_of(depth, join([each for each, _ in parts]))
    return ends, moments.merge_all([middle, *[each for _, each in parts]])


def _on_subset[Result](
    function: Callable[[Segments], Result], subset: Subset, chunk: Segments
) -> Result:
    return function(subset.read(chunk))
