"""Where long lanes are kept, and which of their values a pass reads."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from farout_kernels.layout.lane_array import LaneBlock
from farout_kernels.layout.segments import Segments, Tile, as_stored, is_stored_as_segments
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.compiling import kernel
from farout_kernels.runtime.intrinsics import (
    WORD,
    bits_below,
    bits_up_to,
    count_ones,
    trailing_zeros,
)
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import CHUNK, TILE
from farout_kernels.stats.brackets import append
from farout_kernels.stats.selection import Sample

_RUN = 16 * WORD
"""Values converted at a time, which stay in the L1 cache."""


class Chunks(Protocol):
    """Parts of some lanes. Each chunk has a segment, perhaps empty, of every lane."""

    def reduce[Result](
        self,
        function: Callable[[Segments], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        converts: bool = False,
    ) -> Result:
        """Run a function on each chunk, and merge the results, all at once or in a tree.

        A function that `converts` also takes what `as_stored` gives.
        """

    def sample(self) -> Sample:
        """Return random values of each lane, the same ones each time."""


class BlockChunks:
    """`Chunks` of a block in memory, which threads read."""

    def __init__(self, block: LaneBlock) -> None:
        self._stored = block.weights is None and is_stored_as_segments(block)
        self._block = block
        self._sample: Sample | None = None

    def reduce[Result](
        self,
        function: Callable[[Segments], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        converts: bool = False,
    ) -> Result:
        block, stored = self._block, converts and self._stored
        if block.values.size <= CHUNK:
            return function(as_stored(block) if stored else self._whole.segments)
        in_place = stored or (block.is_plain and not block.interleaved)

        def run(rows: slice) -> Result:
            some = block[:, :, rows]
            return function(as_stored(some) if stored else Tile(some).segments)

        rows = max((CHUNK if in_place else TILE) // block.lanes, 1)
        return merge(parallel_map(run, spans(block.rows, rows)))

    def sample(self) -> Sample:
        if self._sample is None:
            block = LaneBlock(self._block.values, self._block.missing)
            whole = block.values.size <= CHUNK
            if whole and not self._stored:
                block = LaneBlock(self._whole.values[None])
            drawn = block.take(_sample_rows(block.rows)).floats().reshape(block.lanes, -1)
            self._sample = Sample(drawn, np.full(block.lanes, block.rows), 2.7 if whole else 3.8)
        return self._sample

    @cached_property
    def _whole(self) -> Tile:
        """A block of one chunk, converted once for all passes."""
        return Tile(self._block)


class Subset(NamedTuple):
    """Which lanes of the chunks to read and which of their values; it travels with each task."""

    lanes: Ints | None = None
    ranges: Floats | None = None
    """``(range, 2, lane)``: values are kept if they are in the first range and in no other."""

    def read(self, segments: Segments) -> Segments:
        """Return the subset of a chunk. What is left out, or has no weight, is dropped or NaN."""
        if self.lanes is not None:
            segments = segments.select(self.lanes)
        weights, ranges = segments.weights, self.ranges
        if ranges is None:
            if weights is None or weights.min(initial=1) > 0:
                return segments
            ranges = np.broadcast_to([[[-np.inf], [np.inf]]], (1, 2, segments.lanes))
        values, sizes = np.empty(segments.sizes.sum() + WORD), np.empty(segments.lanes, np.int64)
        own = np.empty(0 if weights is None else len(values))
        _restrict(
            *segments,
            own if weights is None else weights,
            ranges,
            np.empty((2, _RUN)),
            values,
            own,
            sizes,
        )
        size = sizes.sum()
        return Segments.end_to_end(values[:size], sizes, None if weights is None else own[:size])


@lru_cache(maxsize=8)
def _sample_rows(length: int) -> Ints:
    """Draw a row from each of many equal stretches, so that trends and periods do no harm."""
    draws = int(length ** (2 / 3))
    jitter = np.random.default_rng(length).random(draws)
    return np.minimum((np.arange(draws) + jitter) * (length / draws), length - 1).astype(np.int64)


@kernel(
    "T[::1], i8[::1], i8[::1], f8[::1], f8[:, :, :],"
    "out f8[:, ::1], out f8[::1], out f8[::1], out i8[::1]"
)
def _restrict(
    values: Array,
    starts: Ints,
    stops: Ints,
    weights: Floats,
    ranges: Floats,
    room: Floats,
    out: Floats,
    out_weights: Floats,
    sizes: Ints,
) -> None:
    size, run, own = 0, room[0], room[1]
    for lane in range(len(starts)):
        first = size
        for start in range(starts[lane], stops[lane], _RUN):
            source = values[start : min(start + _RUN, stops[lane])]
            weight = weights[start : start + len(source)]
            for i in range(len(source)):
                run[i] = source[i]
            for i in range(len(weight)):
                own[i] = weight[i]
            for i in range(len(source), len(source) + -len(source) % WORD):
                run[np.uint64(i)] = np.nan
            for at in range(0, len(source), WORD):
                kept = 0
                for r in range(len(ranges)):
                    low, high = ranges[r, 0, lane], ranges[r, 1, lane]
                    inside = bits_up_to(run, at, high) & ~bits_below(run, at, low)
                    inside = inside if low <= high else 0
                    kept = kept & ~inside if r else inside
                if len(weight):
                    kept &= ~bits_up_to(own, at, 0.0)
                    append(own, at, kept, out_weights, size)
                elif count_ones(kept) > WORD // 2 and at + WORD <= len(source):
                    some, target, dropped = run[at:], out[size:], ~kept  # blanking is quicker
                    for i in range(WORD):
                        target[i] = some[i]
                    while dropped:
                        target[trailing_zeros(dropped)], dropped = np.nan, dropped & (dropped - 1)
                    size += WORD
                    continue
                size = append(run, at, kept, out, size)
        sizes[lane] = size - first
