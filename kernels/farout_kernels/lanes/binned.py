"""Many lanes that come a few rows at a time, as a grid's do when it is chunked along time."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Protocol, cast

import numpy as np

from farout_kernels.lanes.driver import Statistic, reduce_lanes
from farout_kernels.lanes.protocol import Lanes
from farout_kernels.lanes.sorted import SortedLanes, up_to
from farout_kernels.layout.groups import Groups
from farout_kernels.layout.lane_array import LaneArray, LaneBlock
from farout_kernels.layout.segments import Segments, Tile
from farout_kernels.runtime.arrays import LARGEST, Array, Bools, Floats, Ints
from farout_kernels.stats import bins, moments, ties
from farout_kernels.stats.quantiles import Level, encode_levels
from farout_kernels.stats.selection import CHANGED, quantiles_of_kept

type Parcel = tuple[Array, Array]
"""The lanes of some values, counted from the first of their slab, and the values."""

_ANSWERED = frozenset({"count", "quantiles", "mean_and_std", "commonest", "two_values"})
_LANES_IN_SLAB = 1 << 16
"""At most, so that two bytes tell which lane a value is from."""
_REHEARSED = 4096
_MOST_TIED = 0.2
"""With a greater share of lanes to be fitted whole, bins would save nothing."""


class Rows(Protocol):
    """Chunks of ``(row, lane)`` floats in C order. A *slab* is the run of lanes of one task."""

    lanes: int
    length: int
    """Of each lane."""
    room: int
    """How many values to send to one slab."""

    def sample(self) -> Array:
        """Return a few rows from all over, the same ones each time."""

    def reduce[Result](
        self,
        purpose: str,
        visit: Callable[[Array], Result],
        merge: Callable[[list[Result]], Result],
    ) -> Result:
        """Run a function on each chunk, and merge the results."""

    def transpose[Result](
        self, purpose: str, shrink: Callable[[Array], Array], finish: Callable[[Array], Result]
    ) -> list[Result]:
        """Shrink each value to a byte, and finish each slab from all of its rows."""

    def exchange[Result](
        self,
        purpose: str,
        split: Callable[[Array], list[Parcel]],
        finishers: Sequence[Callable[[list[Parcel]], Result]],
    ) -> list[Result]:
        """Split each chunk into a parcel for each slab, and finish each slab from its parcels."""


def suits(rows: Rows, function: Statistic) -> bool:
    """Tell whether `BinnedLanes` could answer for most lanes without moving them."""
    lane, asked = _sorted(np.arange(float(min(rows.length, _REHEARSED)))[:, None]), set()

    class Rehearsal:
        def __getattr__(self, name: str) -> object:
            asked.add(name)
            return getattr(lane, name)

    try:
        function(cast(Lanes, Rehearsal()))
    except Exception:  # a user's rule may refuse made-up values; it will see the real ones
        return False
    if not asked <= _ANSWERED:
        return False
    drawn = _sorted(rows.sample()).in_order()
    copies = ties.longest_runs(drawn)[1]
    return bool(np.mean(copies > np.maximum(drawn.sizes * ties.DOMINANT, 1)) <= _MOST_TIED)


def reduce_binned(rows: Rows, function: Statistic, width: int) -> Floats:
    """Return ``(width, lane)`` from a function of `Lanes`."""
    return BinnedLanes(rows, function, width).reduce()


class BinnedLanes(SortedLanes):
    """`Lanes` that know their quantiles and moments, and leave the rest to whole lanes.

    A lane that is asked anything else, as one with a dominant value is, passes for empty. Its
    values are then brought together, and the whole function is run again on them.
    """

    def __init__(self, rows: Rows, function: Statistic, width: int) -> None:
        super().__init__(_empty(rows.lanes))
        self._rows, self._function = rows, function
        self._count: Ints | None = None
        self._unanswered, self._refitted = np.zeros((2, rows.lanes), np.bool_)
        self._refits, self._screened = np.empty((width, rows.lanes)), False

    def reduce(self) -> Floats:
        """Run the function."""
        found = self._function(self)
        if (left := self._unanswered & ~self._refitted).any():
            ends = np.where(left, [[[0]], [[bins.LAST_BIN]]], [[[1]], [[0]]]).astype(np.uint8)
            none = np.zeros(len(left), np.uint8)
            located = bins.Located(ends, none[None][:0], none, left * self._rows.length, left)
            self._gather("whole-lanes", located, encode_levels([]))
        return np.where(self._refitted, self._refits, found)

    def count(self) -> Ints:
        if self._count is None:
            self._count = self._summarise()[0].astype(np.int64)
        return self._count

    def quantiles(self, levels: Sequence[Level], method: str | None = None) -> Floats:
        wanted = encode_levels(levels, method)
        if not len(wanted):
            return np.empty((0, self._rows.lanes))
        shrink, locate = partial(bins.to_bins, self._scale), partial(bins.locate, wanted)
        parts = self._rows.transpose("bins", shrink, locate)
        located = bins.Located(*[np.concatenate(each, -1) for each in zip(*parts, strict=True)])
        self._count, self._screened = located.counts.astype(np.int64), True
        return self._gather("quantiles", located, wanted)

    def commonest(self) -> Floats:
        return np.full(self._rows.lanes, np.nan) if self._screened else super().commonest()

    def two_values(self) -> Floats:
        found = _sorted(self._rows.sample()).two_values()
        self._unanswered |= (found[0] != -np.inf) & (self.count() > 0)
        return found

    def select(self, lanes: Ints) -> SortedLanes:
        self._unanswered[lanes] = True
        return SortedLanes(_empty(len(lanes)))

    def in_order(self) -> Segments:
        self._unanswered[:] = True
        return super().in_order()

    def _in_any_order(self) -> Segments:
        return self.in_order()

    def _summarise(self) -> Floats:
        if self._summary is None:
            self._summary = self._rows.reduce("moments", _summarise, moments.merge_all)
        return self._summary

    @cached_property
    def _scale(self) -> Array:
        return bins.scales(self._rows.sample())

    def _gather(self, purpose: str, located: bins.Located, levels: Floats) -> Floats:
        """Read the values in some bins: return the levels among them, and refit crowded lanes."""
        load = np.cumsum(located.kept, dtype=np.int64) // self._rows.room
        cuts = {*(np.flatnonzero(np.diff(load)) + 1), *range(0, len(load), _LANES_IN_SLAB)}
        slabs = [slice(*ends) for ends in pairwise(sorted({*cuts, len(load)}))]
        finish = partial(_finish, self._function, len(self._refits), levels)
        parts = self._rows.exchange(
            purpose,
            partial(_split, self._scale, located.bins, slabs),
            [partial(finish, *[each[..., slab] for each in located[1:]]) for slab in slabs],
        )
        found, refits = (np.hstack(each) for each in zip(*parts, strict=True))
        self._refits[:, located.crowded] = refits
        self._refitted |= located.crowded
        return found


def _empty(lanes: int) -> Segments:
    return Segments.of_rows(np.empty((lanes, 0)))


def _sorted(rows: Array) -> SortedLanes:
    return SortedLanes(up_to(Tile(LaneBlock(rows.T[None])).sorted(), LARGEST))


def _summarise(rows: Array) -> Floats:
    return reduce_lanes(LaneArray(rows, (0,)), lambda lanes: lanes.total(moments.summarise), 4)[
        :, 0
    ]


def _split(scale: Array, ends: Array, slabs: list[slice], rows: Array) -> list[Parcel]:
    return [bins.keep(scale, ends, rows, slab) for slab in slabs]


def _finish(
    function: Statistic,
    width: int,
    levels: Floats,
    skipped: Array,
    counts: Array,
    kept: Array,
    crowded: Bools,
    parcels: list[Parcel],
) -> tuple[Floats, Floats]:
    """Return a slab's quantiles, and the function of each of its crowded lanes."""
    lanes, values = (np.concatenate(each) for each in zip(*parcels, strict=True))
    sizes = np.bincount(lanes, minlength=len(counts))
    if len(levels) and (sizes != kept).any():
        raise ValueError(CHANGED)
    by_lane = Segments.end_to_end(values[lanes.argsort(stable=True)].astype(np.float64), sizes)
    found = quantiles_of_kept(
        by_lane, skipped, np.where(crowded, 0, counts).astype(np.int64), levels
    )
    if not crowded.any():
        return found, np.empty((width, 0))
    own = crowded[lanes]
    groups = Groups(crowded.cumsum()[lanes[own]] - 1, int(crowded.sum()))
    return found, reduce_lanes(LaneArray(values[own], (0,), None, groups), function, width, True)
