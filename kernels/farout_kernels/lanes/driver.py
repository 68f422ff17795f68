"""The one walk over an array's lanes, groups and threads, which picks the class that answers."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from farout_kernels.lanes.chunks import BlockChunks
from farout_kernels.lanes.protocol import Lanes
from farout_kernels.lanes.scanned import ScannedLanes
from farout_kernels.lanes.selected import SelectedLanes
from farout_kernels.lanes.short import ShortLanes
from farout_kernels.lanes.sorted import SortedLanes
from farout_kernels.lanes.weighted import OneTile, WeightedLanes
from farout_kernels.layout.groups import Batch, Groups
from farout_kernels.layout.lane_array import LaneArray, LaneBlock
from farout_kernels.layout.segments import GroupTile, RunTile, Tile, by_group, is_stored_as_segments
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.memory import allocate
from farout_kernels.runtime.planner import Index, lane_tasks, task_size
from farout_kernels.runtime.threads import get_num_threads, parallel_map
from farout_kernels.runtime.tuning import (
    CHUNK,
    FEWEST_IN_NETWORK,
    FEWEST_SCANNED,
    FEWEST_SELECTED,
    LANES_SIDE_BY_SIDE,
    LARGE_GROUP,
    LEAST_TASK,
    LONG_LANE,
    SELECTED_LANE,
    SHORT_LANE,
    SMALL,
    TILE,
)
from farout_kernels.sort.quicksort import QUICKLY_SORTED, SHORTEST_PLACED

type Statistic = Callable[[Lanes], Array]
"""A function that gives ``(width, lane)``."""


class Reducer(Protocol):
    """`reduce_lanes`, bound to some data that is in memory or not."""

    def __call__(self, function: Statistic, width: int, grouped: bool, *, sort: bool) -> Floats: ...


def reduce_lanes(
    array: LaneArray,
    function: Statistic,
    width: int,
    grouped: bool = False,
    *,
    infinities: bool = False,
    sort: bool = False,
) -> Floats:
    """Return ``(width, group, *lane_shape)`` from a function of `Lanes`.

    With `sort`, lanes are never scanned, however long they are. The order in which values are
    summed never depends on the number of threads.
    """
    block, groups = array.block, array.groups if grouped else None
    if (
        groups is None
        and block.weights is None
        and 0 < block.values.size < SMALL
        and block.lanes < FEWEST_IN_NETWORK
    ):
        found = function(SortedLanes(Tile(block), infinities=infinities))
        return array.unfold_lanes(np.asarray(found, np.float64).reshape(width, 1, block.lanes))
    out = allocate((width, groups.count if groups else 1, *block.values.shape[:2]), np.float64)

    many = block.values.size >= FEWEST_SELECTED

    def tiled(tile: Tile) -> Lanes:
        if block.weights is None:
            least = max(SELECTED_LANE, SHORTEST_PLACED, QUICKLY_SORTED // tile.values.itemsize + 1)
            long = many and tile.segments.sizes.min() >= least
            return (SelectedLanes if long else SortedLanes)(tile, infinities=infinities)
        return WeightedLanes(OneTile(tile.segments), tile.segments.lanes, infinities=infinities)

    def scanned(long: LaneBlock) -> Lanes:
        kind = ScannedLanes if block.weights is None else WeightedLanes
        return kind(BlockChunks(long), long.lanes, infinities=infinities)

    def reduce_rows(source: LaneBlock, rows: Ints | slice, target: Floats) -> None:
        """Reduce all lanes over some rows, which each task takes for itself."""
        length = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        shape, total = (*source.values.shape[:2], length), source.lanes * length
        long = not sort and length >= LONG_LANE and total >= LONG_LANE * FEWEST_SCANNED
        short = 0 < length <= SHORT_LANE and source.lanes >= FEWEST_IN_NETWORK

        def run(index: Index) -> None:
            some = source[*index, rows] if isinstance(rows, slice) else source[index].take(rows)
            if short and block.weights is None:
                lanes: Lanes = ShortLanes(some, infinities=infinities)
            else:
                lanes = scanned(some) if long else tiled(Tile(some))
            put_lanes(target, function(lanes), index, None)

        if long:
            size = CHUNK if is_stored_as_segments(source) else CHUNK // 2
            tasks = lane_tasks(shape, size, LANES_SIDE_BY_SIDE if source.interleaved else 1)
        else:
            tasks = lane_tasks(shape, task_size(total, LEAST_TASK, TILE))
        parallel_map(run, tasks)

    def reduce_runs(source: LaneBlock, starts: Ints, sizes: Ints, target: Floats) -> None:
        rows = [
            slice(start, start + size)
            for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)
        ]
        parallel_map(lambda n: reduce_rows(source, rows[n], target[:, n, None]), range(len(rows)))

    def reduce_moved(groups: Groups, index: Index) -> None:
        reduce_runs(by_group(block[index], groups), groups.starts, groups.sizes, out[:, :, *index])

    if groups is None:
        reduce_rows(block, slice(0, block.rows), out)
    elif groups.reach is None and block.values.size < LARGE_GROUP * groups.count:
        walk_tiles(block, groups, lambda tile, *at: put_lanes(out, function(tiled(tile)), *at))
    elif groups.runs is not None:
        reduce_runs(block, groups.runs, groups.sizes, out)
    elif groups.reach is not None or (block.interleaved and block.lanes >= LANES_SIDE_BY_SIDE):
        # Each row fills cache lines of its own, so a group's rows are read at no loss.
        parallel_map(
            lambda n: reduce_rows(block, groups.rows_of(n), out[:, n, None]), range(groups.count)
        )
    else:
        groups.prepare()
        parallel_map(partial(reduce_moved, groups), lane_tasks(block.values.shape, CHUNK))
    return array.unfold_lanes(out)


def put_lanes(out: Array, results: Array, index: Index, batch: Batch | None) -> None:
    """Write a tile's ``(width, segment)`` results into ``(width, group, outer, inner)``."""
    target = out[:, :, index[0], index[1]]
    if batch is None:
        target[:] = results.reshape(target.shape)
    else:
        by_lane = results.reshape(len(out), *target.shape[2:], len(batch.groups))
        target[:, batch.groups] = by_lane.transpose(0, 3, 1, 2)


def walk_tiles(
    block: LaneBlock, groups: Groups | None, visit: Callable[[Tile, Index, Batch | None], None]
) -> None:
    """Visit, in parallel, tiles that between them hold every lane or every group in each lane."""
    shape, size = block.values.shape, task_size(block.values.size, LEAST_TASK, TILE)
    if groups is None:
        parallel_map(lambda index: visit(Tile(block[index]), index, None), lane_tasks(shape, size))
        return
    wide = block.interleaved and block.lanes >= LANES_SIDE_BY_SIDE * get_num_threads()
    lanes = max(size // max(block.rows, 1), 8 if wide else 1)
    batches = groups.batches(max(size // lanes, 1))

    groups.prepare()

    def visit_batches(index: Index) -> None:
        some = block[index]
        tile_of: Callable[[Batch], Tile]
        if groups.runs is not None:
            tile_of = partial(RunTile, Tile(some), groups, groups.runs)
        else:
            tile_of = partial(GroupTile, by_group(some, groups), groups)
        parallel_map(lambda batch: visit(tile_of(batch), index, batch), batches)

    parallel_map(visit_batches, lane_tasks(shape, size, lanes))
