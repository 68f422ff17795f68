"""The one form that statistics kernels read: lanes end to end in a flat array of floats."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from farout_kernels.layout.groups import Batch, Groups
from farout_kernels.layout.lane_array import STORED_TYPES, LaneBlock
from farout_kernels.runtime.arrays import Array, Bools, Floats, Ints, float_type
from farout_kernels.runtime.compiling import kernel
from farout_kernels.runtime.intrinsics import LINE, prefetch, transpose_square
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import CHUNK
from farout_kernels.sort.quicksort import sort

_PREFETCHED = 1024
"""How many values ahead to ask for, so that they arrive in time."""
_AHEAD = 48
"""The same for scattered writes, each of which has a cache line of its own."""


class _Runs(NamedTuple):
    values: Array
    starts: Ints
    stops: Ints


class Segments(_Runs):
    """Lane ``i`` is ``values[starts[i]:stops[i]]``, with NaN for what is missing.

    It unpacks to those three, which is how kernels take it. `weights` is laid out as `values` is.
    """

    weights: Floats | None
    missing: Bools | None
    """Only from `as_stored`."""

    def __new__(
        cls,
        values: Array,
        starts: Ints,
        stops: Ints,
        weights: Floats | None = None,
        missing: Bools | None = None,
    ) -> Self:
        """Keep `weights` and `missing` beside the tuple."""
        segments = tuple.__new__(cls, (values, starts, stops))
        segments.weights, segments.missing = weights, missing
        return segments

    @property
    def lanes(self) -> int:
        """How many segments there are."""
        return len(self.starts)

    @classmethod
    def end_to_end(cls, values: Array, sizes: Ints, weights: Floats | None = None) -> Segments:
        """Cut values into segments of these sizes, with no gaps."""
        stops = sizes.cumsum()
        return cls(values, stops - sizes, stops, weights)

    @classmethod
    def of_rows(cls, table: Array) -> Segments:
        """Take each row of a table for a segment."""
        starts = np.arange(len(table), dtype=np.int64) * table.shape[1]
        return cls(table.reshape(-1), starts, starts + table.shape[1])

    @property
    def sizes(self) -> Ints:
        """The length of each segment."""
        return self.stops - self.starts

    def select(self, lanes: Array | slice) -> Segments:
        """Keep some of the lanes."""
        starts, stops = self.starts[lanes], self.stops[lanes]
        return Segments(self.values, starts, stops, self.weights, self.missing)


def is_stored_as_segments(block: LaneBlock) -> bool:
    """Tell whether `as_stored` takes a block."""
    values = block.values
    gapless = values.strides[2] == values.itemsize and not block.interleaved
    return gapless and values.flags.aligned and values.dtype in STORED_TYPES


def as_stored(block: LaneBlock) -> Segments:
    """Return lanes in their own dtype, with their mask, for a kernel that converts as it reads."""
    segments = Segments.of_rows(np.ascontiguousarray(block.values).reshape(block.lanes, block.rows))
    segments.missing = None if block.missing is None else block.missing.ravel()
    return segments


def join(parts: Sequence[Segments]) -> Segments:
    """Copy each lane's segments from several parts into one, in order and with no gaps."""
    sizes = np.sum([part.sizes for part in parts], axis=0)
    values = np.empty(sizes.sum(), parts[0].values.dtype)
    weights = None if parts[0].weights is None else np.empty(len(values))
    joined = Segments.end_to_end(values, sizes, weights)
    cursors = joined.starts
    for part in parts:
        _copy_segments(*part, cursors, values)
        if weights is not None and part.weights is not None:
            _copy_segments(part.weights, part.starts, part.stops, cursors, weights)
        cursors = cursors + part.sizes
    return joined


class Tile:
    """The lanes of a block, with each lane's values side by side.

    Attributes
    ----------
    values : ndarray
        ``(lane, slot)``
    segments : Segments
    """

    def __init__(self, block: LaneBlock) -> None:
        self._interleaved = block.interleaved
        self.values = _side_by_side(block.floats(), block.interleaved).reshape(
            block.lanes, block.rows
        )
        # An empty view shares no memory, yet may be read-only.
        self._borrowed = not self.values.size or np.may_share_memory(self.values, block.values)
        self.segments = Segments.of_rows(self.values)
        if block.weights is not None:
            self.segments.weights = Tile(LaneBlock(block.weights)).segments.values

    def own_segments(self) -> Segments:
        """Return the segments, which from now on are a copy if they were the caller's memory."""
        if self._borrowed:
            self.values, self._borrowed = self.values.copy(), False
            self.segments = Segments(
                self.values.reshape(-1), *self.segments[1:], self.segments.weights
            )
        return self.segments

    def sorted(self) -> Segments:
        """Return the segments, each sorted with NaN last. The tile's own order is lost."""
        self.sort_alike(self.own_segments().values)
        return self.segments

    def sort_alike(self, flat: Array) -> None:
        """Sort in place, segment by segment, an array that is laid out as the values are."""
        sort(flat.reshape(self.values.shape))

    @contextmanager
    def results(self, out: Array, complete: bool = True) -> Iterator[Array]:
        """Lend an array laid out as the values are, and then write it to ``(outer, inner, row)``.

        Unless the borrower will fill it `complete`, it starts as NaN.
        """
        direct = self._is_laid_out_as(out)
        flat = out.reshape(-1) if direct else np.empty(self.values.size, out.dtype)
        if not complete:
            flat.fill(np.nan)
        yield flat
        if not direct:
            self._store(flat.reshape(self.values.shape), out)

    def _is_laid_out_as(self, out: Array) -> bool:
        return out.flags.c_contiguous

    def _store(self, table: Array, out: Array) -> None:
        if self._interleaved:
            _transpose(table.reshape(out.shape).transpose(0, 2, 1), out.transpose(0, 2, 1))
        else:
            out[...] = table.reshape(out.shape)


class GroupTile(Tile):
    """One batch from `by_group`: a segment for each group in each lane, groups changing fastest."""

    def __init__(self, arranged: LaneBlock, groups: Groups, batch: Batch) -> None:
        self._groups, self._batch, self._borrowed = groups, batch, False
        own = arranged[:, :, batch.slots]
        self.values = np.ascontiguousarray(own.values).reshape(own.lanes, own.rows)
        grid = np.arange(own.lanes)[:, None] * own.rows + batch.starts
        weights = None if own.weights is None else own.weights.ravel()
        self.segments = Segments(
            self.values.reshape(-1), grid.ravel(), (grid + batch.sizes).ravel(), weights
        )

    def sort_alike(self, flat: Array) -> None:
        table = flat.reshape(self.values.shape)
        for start, stop, width in self._batch.equal_widths:
            sort(table[:, start:stop].reshape(len(table), -1, width))

    def _is_laid_out_as(self, out: Array) -> bool:
        return False

    def _store(self, table: Array, out: Array) -> None:
        _to_rows(table, self._groups.rows[self._batch.slots], _rows_at_a_time(out), out)


class RunTile(GroupTile):
    """A batch of groups that already lie in runs, and so are copied whole, out and back."""

    def __init__(self, source: Tile, groups: Groups, runs: Ints, batch: Batch) -> None:
        self._groups, self._batch, self._borrowed = groups, batch, False
        lanes, width = len(source.values), batch.slots.stop - batch.slots.start
        starts = (np.arange(lanes)[:, None] * width + batch.starts).ravel()
        self._origins = (source.segments.starts[:, None] + runs[batch.groups]).ravel()
        sizes = np.tile(batch.sizes, lanes)

        def copied(flat: Array) -> Array:
            out = np.full(lanes * width, np.nan, flat.dtype)
            _copy_segments(flat, self._origins, self._origins + sizes, starts, out)
            return out

        values, weights = copied(source.segments.values), source.segments.weights
        self.values = values.reshape(lanes, width)
        self.segments = Segments(
            values, starts, starts + sizes, None if weights is None else copied(weights)
        )

    def _store(self, table: Array, out: Array) -> None:
        if out.flags.c_contiguous:
            _copy_segments(table.reshape(-1), *self.segments[1:], self._origins, out.reshape(-1))
        else:
            super()._store(table, out)


def by_group(block: LaneBlock, groups: Groups) -> LaneBlock:
    """Copy a block and its weights, with each group's rows side by side and NaN between."""
    shape = *block.values.shape[:2], groups.width
    weights = block.weights
    return LaneBlock(
        _in_slots(block, groups).reshape(shape),
        weights=None if weights is None else _in_slots(LaneBlock(weights), groups).reshape(shape),
    )


def _in_slots(block: LaneBlock, groups: Groups) -> Array:
    out = np.empty((block.lanes, groups.width), float_type(block.values.dtype))
    out[:, groups.padding] = np.nan

    def move(rows: slice) -> None:
        floats = block[:, :, rows].floats()
        _to_slots(floats, groups.slots[rows], _rows_at_a_time(floats), out)

    parallel_map(move, spans(block.rows, CHUNK))
    return out


def _rows_at_a_time(folded: Array) -> int:
    """Return how many rows of one lane to move before turning to the next."""
    return LINE if LaneBlock(folded).interleaved else max(int(folded.shape[2]), 1)


def _side_by_side(floats: Array, interleaved: bool) -> Array:
    if not interleaved or floats.size < 4096:
        return np.ascontiguousarray(floats)
    out = np.empty(floats.shape, floats.dtype)
    _transpose(floats, out)
    return out


@kernel("T[::1], i8[::1], i8[::1], i8[::1], out T[::1]", "df?")
def _copy_segments(values: Array, starts: Ints, stops: Ints, to: Ints, out: Array) -> None:
    for s in range(len(starts)):
        source, target = values[starts[s] : stops[s]], out[to[s] :]
        for i in range(len(source)):
            target[i] = source[i]


@kernel("T[:, :, :], out T[:, :, :]", "df?")
def _transpose(source: Array, out: Array) -> None:
    """Copy from memory that runs along axis 1 to memory that runs along axis 2."""
    outer, inner, rows = source.shape
    gapless = source.strides[1] == out.strides[2] == source.itemsize <= source.strides[2]
    # A square that is short of lanes reads on into later rows, so the last ones go without.
    overrun = max(LINE - inner, 0) * source.itemsize
    squared = rows - math.ceil(overrun / max(source.strides[2], 1))
    squared = squared if gapless and squared >= LINE else 0
    ahead = max(_PREFETCHED // max(inner, 1), LINE)
    for o in range(outer):
        for row in range(0, squared, LINE):
            first = min(row, squared - LINE)  # the last squares overlap their neighbours
            for lane in range(0, inner, LINE):
                i = max(min(lane, inner - LINE), 0)
                # Rows lie too far apart for the processor to guess the next ones.
                for offset in range(min(inner, LINE)):
                    prefetch(source, (o, i, first + ahead + offset))
                    prefetch(out, (o, i + 2 * LINE + offset, first))
                transpose_square(source, out, (o, i, first), inner - i)
        for first in range(squared, rows, LINE):
            for i in range(inner):
                for row in range(first, min(first + LINE, rows)):
                    out[o, i, np.uint64(row)] = source[o, i, np.uint64(row)]


@kernel("T[:, :, :], i8[::1], i8, out T[:, ::1]")
def _to_slots(source: Array, slots: Array, rows_at_a_time: int, out: Array) -> None:
    outer, inner, _ = source.shape
    for o in range(outer):
        for first in range(0, len(slots), rows_at_a_time):
            some = slots[first : first + rows_at_a_time]
            for i in range(inner):
                prefetch(source, (o, i, first + LINE + i % LINE))
                lane, target = source[o, i, first:], out[o * inner + i]
                for row in range(len(some)):
                    prefetch(target, (slots[min(first + row + _AHEAD, len(slots) - 1)],))
                    if some[row] >= 0:
                        target[np.uint64(some[row])] = lane[row]


@kernel("T[:, ::1], i8[::1], i8, out T[:, :, :]", "df?")
def _to_rows(source: Array, rows: Array, rows_at_a_time: int, out: Array) -> None:
    outer, inner, _ = out.shape
    for o in range(outer):
        for first in range(0, len(rows), rows_at_a_time):
            some = rows[first : first + rows_at_a_time]
            for i in range(inner):
                lane, slots = out[o, i], source[o * inner + i, first:]
                for slot in range(len(some)):
                    prefetch(lane, (rows[min(first + slot + _AHEAD, len(rows) - 1)],))
                    if some[slot] >= 0:
                        lane[np.uint64(some[slot])] = slots[slot]
