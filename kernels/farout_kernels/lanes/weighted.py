"""Lanes whose values have weights, of any length, in memory or not."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, Self

import numpy as np

from farout_kernels.lanes.scanned import ScannedLanes, added
from farout_kernels.layout.segments import Segments, join
from farout_kernels.runtime.arrays import Floats
from farout_kernels.runtime.intrinsics import WORD
from farout_kernels.stats import moments, ties, weighted
from farout_kernels.stats.quantiles import MEDIAN, Level, distances, encode_levels
from farout_kernels.stats.selection import Sample


class OneTile:
    """`Chunks` for lanes that are short enough to select from as they are, with no sample."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments

    def reduce[Result](
        self,
        function: Callable[[Segments], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        converts: bool = False,
    ) -> Result:
        return function(self._segments)

    def sample(self) -> Sample:
        size = self._segments.lanes
        return Sample(np.empty((size, 0)), np.zeros(size), 0.0)


class WeightedLanes(ScannedLanes):
    """`Lanes` of chunks that carry weights. A quantile takes two passes, whatever they are.

    The sample cuts a lane into bins of about equally many values. One pass weighs the bins, and
    the next gathers those that hold a quantile.
    """

    def quantiles(self, levels: Sequence[Level], method: str | None = None) -> Floats:
        return self._read(levels, weighted.check_method(method), None)

    def median_and_mad(self) -> tuple[Floats, Floats]:
        median = self.quantiles([MEDIAN])[0]
        return median, self._read([MEDIAN], weighted.check_method(None), median)[0]

    def mean_and_std(self, ddof: int) -> tuple[Floats, Floats]:
        summary = self._reduce(moments.summarise, moments.merge_all, "moments")
        return moments.mean_and_std(summary, ddof, self.count() if ddof else None)

    def two_values(self) -> Floats:
        # The sample may hold values that have no weight, so it proves nothing.
        return self._reduce(ties.two_values, ties.merge_two_values, "labels")

    def commonest(self) -> Floats:
        return self._commonest_quartile()

    def without(self, lower: Floats, upper: Floats) -> Self:
        return self._without(lower, upper)

    def tails(self, depth: int) -> NoReturn:
        raise TypeError("tails has no meaning with weights; set supports_weights = False")

    def _read(self, levels: Sequence[Level], method: str, centers: Floats | None) -> Floats:
        """Return quantiles of the values, or of their distances from `centers`."""
        limit = self._limit if centers is None else np.inf
        sample = self._sample if centers is None else self._sample_of_distances(centers)

        def scan[Result](
            function: Callable[[Segments], Result], merge: Callable[[list[Result]], Result]
        ) -> Result:
            if centers is not None:
                function = partial(_on_distances, function, centers, self._limit)
            return self._reduce(function, merge, "quantiles" if centers is None else "deviations")

        methods = np.array(
            [weighted.METHODS[0] if each is MEDIAN else method for each in levels], str
        )
        edges = _edges(sample)
        bins = scan(partial(weighted.weigh_bins, edges, limit), added)
        line = bins[:, :-1].cumsum(axis=1)
        sums = np.array([line[:, -1], bins[:, -1]])
        places = weighted.stretches(encode_levels(levels)[:, 0], methods == "linear", sums)

        # The bracket runs from the start of the first bin that is needed to the end of the last.
        sought = (places + np.array([-2, 2])[:, None, None] * ties.WEIGHT_ROUNDING) * sums[0]
        ends = np.pad(edges, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        first, last = (line < sought[..., None]).sum(axis=-1)
        brackets = np.array([ends[np.arange(self._size), at] for at in (first, last + 1)])
        kept = scan(partial(weighted.condense, brackets, limit), join)
        averaged = np.repeat(methods == weighted.METHODS[0], self._size)
        found = weighted.read_line(kept, places.reshape(2, -1), averaged, limit)
        return found.reshape(len(levels), self._size)


def _edges(sample: Sample) -> Floats:
    """Choose the bins' upper edges from a sorted sample."""
    drawn = sample.values
    wanted = min(np.sqrt(sample.lengths.max(initial=0)) / 8, drawn.shape[1], WORD * WORD)
    bins = max(int(wanted) // WORD, 1) * WORD if wanted >= 4 else 1
    present = (drawn == drawn).sum(axis=1, keepdims=True)
    edges = np.full((len(drawn), bins), np.inf)
    edges[:, :-1] = np.take_along_axis(drawn, present * np.arange(1, bins) // bins, axis=1)
    return np.where(np.isnan(edges), np.inf, edges)


def _on_distances[Result](
    function: Callable[[Segments], Result], centers: Floats, limit: float, chunk: Segments
) -> Result:
    return function(distances(centers, limit, chunk))
