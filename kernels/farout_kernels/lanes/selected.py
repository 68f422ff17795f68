"""Lanes of some hundreds or thousands of values, where a few quantiles do not need a whole sort."""

from collections.abc import Callable, Sequence

import numpy as np

from farout_kernels.lanes.sorted import SortedLanes
from farout_kernels.layout.segments import Segments, Tile
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.compiling import kernel
from farout_kernels.runtime.tuning import VALUES_PER_LEVEL
from farout_kernels.sort.quicksort import place_ranks, scratch
from farout_kernels.stats import ties
from farout_kernels.stats.quantiles import MEDIAN, Level, encode_levels, position, quantile_of
from farout_kernels.stats.ties import quartile_at


class SelectedLanes(SortedLanes):
    """`SortedLanes` that answer a first few quantiles by quickselect, and sort for anything more.

    Every segment of the tile must have at least `SHORTEST_PLACED` values, missing or not.
    """

    def __init__(self, tile: Tile, *, infinities: bool = False) -> None:
        super().__init__(tile, infinities=infinities)
        self._placed: Segments | None = None
        self._has_quartiles = False

    def count(self) -> Ints:
        return super().count() if self._placed is None else self._placed.sizes

    def quantiles(self, levels: Sequence[Level], method: str | None = None) -> Floats:
        tile = self._source
        few = (
            isinstance(tile, Tile)
            and 0 < len(levels) * VALUES_PER_LEVEL <= tile.segments.sizes.min()
        )
        if self._placed or not isinstance(tile, Tile) or not few:
            return super().quantiles(levels, method)
        values, starts, stops = tile.own_segments()
        quartiles = 0.25 in levels and 0.75 in levels and MEDIAN in levels
        ranks = np.empty(2 * len(levels) + 1 + 3 * quartiles, np.int64)
        self._placed = Segments(values, starts, stops.copy())
        out, room = (
            np.empty((len(levels), len(starts))),
            scratch(tile.values.shape[1], values.dtype),
        )
        if not _select(
            *self._placed, encode_levels(levels, method), self._limit, ranks, *room, out
        ):
            return super().quantiles(levels, method)
        self._has_quartiles = quartiles
        return out

    def commonest(self) -> Floats:
        if self._placed and self._has_quartiles:
            return ties.commonest(self._placed, in_order=False)
        return super().commonest()

    def in_order(self) -> Segments:
        if self._placed and isinstance(self._source, Tile):
            self._source.sorted()
            self._source = self._placed
        return super().in_order()

    def total(self, function: Callable[[Segments], Floats]) -> Floats:
        self._settle()
        return super().total(function)

    def _summarise(self) -> Floats:
        self._settle()
        return super()._summarise()

    def _settle(self) -> None:
        """Finish the sort, so that sums round as in a tile that had no selection."""
        if self._placed:
            self.in_order()

    def _in_any_order(self) -> Segments:
        return self._placed or super()._in_any_order()


@kernel(
    "out T[::1], i8[::1], out i8[::1], f8[:, ::1], f8,"
    "out i8[::1], out T[::1], out i8[:, ::1], out f8[:, ::1]"
)
def _select(
    values: Array,
    starts: Ints,
    stops: Ints,
    levels: Floats,
    limit: float,
    ranks: Ints,
    held: Array,
    stack: Ints,
    out: Floats,
) -> bool:
    """Read the levels, and leave each segment's counted values up to its new stop."""
    done = True
    for s in range(len(starts)):
        lane, count = values[starts[s] : stops[s]], 0
        for i in range(len(lane)):
            count += abs(lane[i]) <= limit
        for i in range(len(lane) if count < len(lane) else 0):
            lane[i] = (lane[i] if abs(lane[i]) <= limit else np.inf) + 0.0  # see `sort_strip`
        stops[s], ranks[0] = starts[s] + count, count
        for level in range(len(levels)):
            low, high, _ = position(count, levels[level, 0], int(levels[level, 1]))
            ranks[2 * level + 1], ranks[2 * level + 2] = low, high
        for quartile in range(1, len(ranks) - 2 * len(levels)):
            ranks[2 * len(levels) + quartile] = quartile_at(count, quartile)
        done &= place_ranks(lane, ranks, held, stack)
        for level in range(len(levels)):
            out[level, s] = quantile_of(lane[:count], levels[level, 0], int(levels[level, 1]))
    return done
