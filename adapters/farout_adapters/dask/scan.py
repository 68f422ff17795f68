"""Lanes that span many dask chunks, read in passes that each bring back a bounded amount."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from farout_adapters.dask import tasks
from farout_adapters.dask.tasks import Chunk, block_limit, needs_whole_lanes
from farout_kernels.lanes.driver import reduce_lanes
from farout_kernels.lanes.protocol import Lanes
from farout_kernels.lanes.scanned import ScannedLanes
from farout_kernels.lanes.weighted import WeightedLanes
from farout_kernels.layout.groups import Groups
from farout_kernels.layout.lane_array import LaneArray, LaneBlock
from farout_kernels.layout.segments import GroupTile, Segments, Tile, by_group
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.tuning import (
    LEAST_BUDGET,
    LEAST_SAMPLE,
    OVERLAPPED_ROWS,
    SEGMENTS_PER_PASS,
)
from farout_kernels.stats.selection import Sample

_SIGMAS = 5.0
"""A bracket that misses costs a pass over all the data, so under one in a million should."""


@dataclass(frozen=True)
class TallLanes:
    """Some lanes, each of which runs through all of some chunks."""

    chunks: Sequence[Chunk]
    read: Callable[..., LaneArray]
    """Given whether groups are wanted and a chunk, return it as ``(row, lane)``."""
    lanes: int
    groups: int
    weighted: bool
    obstacle: str
    """Why the lanes are not whole, and how to make them so."""

    def reduce(
        self, function: Callable[[Lanes], Array], width: int, grouped: bool, *, sort: bool
    ) -> Array:
        """Return ``(width, group, lane)``: this is a `Reducer`."""
        if len(self.chunks) == 1 and sort:
            whole = partial(_reduce_whole, self.read, function, width, grouped)
            return tasks.reduce("fit", whole, np.concatenate, self.chunks)
        if sort:
            other = "or use another rule, such as IQR or MAD, which reads chunk by chunk"
            raise needs_whole_lanes("this rule needs", f"{self.obstacle}; {other}")
        kind = WeightedLanes if self.weighted else ScannedLanes
        out = np.empty((width, self.groups if grouped else 1, self.lanes))
        for some in spans(out.shape[1], SEGMENTS_PER_PASS // self.lanes):
            size = self.lanes * (some.stop - some.start)
            found = function(kind(_Passes(self, some if grouped else None, size), size))
            out[:, some] = found.reshape(width, self.lanes, -1).transpose(0, 2, 1)
        return out


def _reduce_whole(
    read: Callable[..., LaneArray],
    function: Callable[[Lanes], Array],
    width: int,
    grouped: bool,
    *chunk: object,
) -> Array:
    return reduce_lanes(read(grouped, *chunk), function, width, grouped, sort=True)


class _Draws(NamedTuple):
    """Random values of some chunks, segment after segment."""

    values: Array
    counts: Ints
    sizes: Ints
    """How many values each segment has in those chunks."""
    strides: Floats
    """Each of a segment's values had one chance in this many."""


class _Passes:
    """`Chunks` whose segments are lanes, or a run of groups in each lane."""

    def __init__(self, tall: TallLanes, groups: slice | None, size: int) -> None:
        self._chunks, self._size = tall.chunks, size
        self._read = partial(_segments, tall.read, groups)
        self._room = block_limit() // 8  # in float64 values
        self._sample: Sample | None = None

    def reduce[Result](
        self,
        function: Callable[[Segments], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        converts: bool = False,
    ) -> Result:
        # The first pass draws the sample too, whatever it is for.
        draw = None if self._sample else partial(_draw, self._room // 2, len(self._chunks))
        most = self._room // 2 // self._size + 1
        merge_visits = partial(_merge_visits, merge, most)
        result, draws = tasks.reduce(
            purpose,
            partial(_visit, self._read, function, merge_visits, draw),
            merge_visits,
            [(seed, *chunk) for seed, chunk in enumerate(self._chunks)],
        )
        if draws:
            budget = max(2 * self._room // (3 * self._size), LEAST_BUDGET)  # for three quartiles
            self._sample = Sample(*_as_table(_pool([draws], most)), _SIGMAS, budget)
        return cast(Result, result)

    def sample(self) -> Sample:
        if self._sample is None:
            self.reduce(len, len, "sample")
        assert self._sample is not None
        return self._sample


type _Visit[Result] = tuple[Result, _Draws | None]


def _visit[Result](
    read: Callable[..., Iterator[Segments]],
    function: Callable[[Segments], Result],
    merge: Callable[[list[_Visit[Result]]], _Visit[Result]],
    draw: Callable[[Segments, int], _Draws] | None,
    seed: int,
    *chunk: object,
) -> _Visit[Result]:
    visits = [(function(part), draw(part, seed) if draw else None) for part in read(*chunk)]
    return merge(visits) if len(visits) > 1 else visits[0]


def _merge_visits[Result](
    merge: Callable[[list[Result]], Result], most: int, visits: list[_Visit[Result]]
) -> _Visit[Result]:
    drawn = [draws for _, draws in visits if draws]
    return merge([result for result, _ in visits]), _pool(drawn, most) if drawn else None


def _segments(
    read: Callable[..., LaneArray], some: slice | None, *chunk: object
) -> Iterator[Segments]:
    """Lay out a chunk by lane, and by some of the groups within each lane."""
    array = read(some is not None, *chunk)
    block, groups = array.block, array.groups
    if some is None or groups is None:
        yield Tile(block).segments
    elif groups.reach is None or not block.rows:
        yield _in_groups(block, groups.codes, some)
    else:  # a row is copied for each group that it helps to fit, so fewer go at a time
        numbers = np.arange(some.start, some.stop)
        for rows in spans(
            block.rows, max(block.rows // groups.reach[1].max(initial=1), OVERLAPPED_ROWS)
        ):
            part = Groups(groups.codes[rows], groups.count, groups.reach[:, rows])
            members = [part.rows_of(group) for group in numbers]
            taken = block[:, :, rows].take(np.concatenate(members))
            yield _in_groups(taken, numbers.repeat([*map(len, members)]), some)


def _in_groups(block: LaneBlock, codes: Ints, some: slice) -> Segments:
    chosen = np.where((some.start <= codes) & (codes < some.stop), codes - some.start, -1)
    groups = Groups(chosen, some.stop - some.start)
    (batch,) = groups.batches(2 * len(codes) + 1)  # room for all rows, with their padding
    in_order = np.arange(block.lanes)[:, None] * groups.count + np.argsort(batch.groups)
    return GroupTile(by_group(block, groups), groups, batch).segments.select(in_order.ravel())


def _draw(most: int, chunks: int, segments: Segments, seed: int) -> _Draws:
    """Draw a value from each of some equal stretches: this chunk's part of `most` in all."""
    sizes = segments.stops - segments.starts
    ends = sizes.cumsum()
    # Beyond this, a larger sample would cost more than the narrower brackets save.
    quota = int(min(most, 3 * ((sizes * chunks) ** (2 / 3)).sum() + LEAST_SAMPLE)) // chunks + 1
    stride = max(-(-int(ends[-1]) // quota), 1)
    places = np.arange(0, ends[-1], stride)
    places += np.random.default_rng(seed).integers(stride, size=len(places))
    counts = np.diff(np.searchsorted(places, ends), prepend=0)
    places = places[: counts.sum()] + np.repeat(segments.stops - ends, counts)
    values = segments.values[places]
    if segments.weights is not None:
        values[segments.weights[places] == 0] = np.nan
    return _Draws(values, counts, sizes, np.where(sizes > 0, stride, 1.0))


def _pool(draws: Sequence[_Draws], most: int) -> _Draws:
    """Thin draws until each segment has about `most` at most, all with one chance."""
    sizes = np.sum([each.sizes for each in draws], axis=0)
    strides = np.max([sizes / most, *[each.strides for each in draws]], axis=0)
    random, values, owners = np.random.default_rng(sizes.sum()), [], []
    for each in draws:
        owner = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), each.counts)
        lucky = random.random(len(owner)) < (each.strides / strides)[owner]
        values.append(each.values[lucky])
        owners.append(owner[lucky])
    owner = np.concatenate(owners)
    in_order = np.concatenate(values)[owner.argsort(stable=True)]
    return _Draws(in_order, np.bincount(owner, minlength=len(sizes)), sizes, strides)


def _as_table(draws: _Draws) -> tuple[Floats, Floats]:
    """Return ``(segment, draw)`` padded with NaN, and the length that a full row stands for."""
    width = max(int(draws.counts.max()), 1)
    table = np.full((len(draws.counts), width), np.nan)
    table[np.arange(width) < draws.counts[:, None]] = draws.values
    return table, draws.strides * (width + 1)
