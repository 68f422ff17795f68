"""The one form that statistics kernels read: lanes end to end in a flat array of floats."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from farout_kernels.compiling import Array, kernel
from farout_kernels.groups import Batch
from farout_kernels.sheet import Block

_BURST = 8
"""Rows moved together when transposing: a cache line of float64."""


class Segments(NamedTuple):
    """Lane ``i`` is ``values[starts[i]:stops[i]]``, with NaN for what is missing."""

    values: Array
    starts: Array
    stops: Array

    def select(self, lanes: Array | slice) -> "Segments":
        """Keep some of the lanes."""
        return Segments(self.values, self.starts[lanes], self.stops[lanes])


class Tile:
    """The lanes of a block, or of a batch of its groups, with each lane's values side by side.

    With a batch, there is a segment for each group in each lane, groups changing fastest.
    """

    def __init__(self, block: Block, batch: Batch | None = None) -> None:
        floats, lanes = block.floats(), block.lanes
        self._batch, self._interleaved = batch, block.interleaved
        if batch is None:
            self.values = _side_by_side(floats, self._interleaved).reshape(lanes, block.rows)
            starts = np.arange(lanes, dtype=np.int64) * block.rows
            stops = starts + block.rows
        else:
            self.values = np.empty((lanes, len(batch.rows)), floats.dtype)
            _gather(floats, batch.rows, self._burst, self.values)
            grid = np.arange(lanes)[:, None] * len(batch.rows) + batch.starts
            starts, stops = grid.ravel(), (grid + batch.sizes).ravel()
        # An empty view shares no memory, yet may be read-only.
        self._borrowed = not self.values.size or np.may_share_memory(self.values, block.values)
        self.segments = Segments(self.values.reshape(-1), starts, stops)

    def sorted(self) -> Segments:
        """Return the segments, each sorted with NaN last. The tile's own order may be lost."""
        values = self.segments.values.copy() if self._borrowed else self.segments.values
        self.sort_alike(values)
        return Segments(values, self.segments.starts, self.segments.stops)

    def sort_alike(self, flat: Array) -> None:
        """Sort in place, segment by segment, an array that is laid out as the values are."""
        table = flat.reshape(self.values.shape)
        if self._batch is None:
            table.sort()
            return
        for start, stop, width in self._batch.shelves:
            table[:, start:stop].reshape(len(table), -1, width).sort()

    @contextmanager
    def results(self, out: Array, complete: bool = True) -> Iterator[Array]:
        """Lend an array laid out as the values are, and then write it to ``(outer, inner, row)``.

        Unless the borrower will fill it `complete`, it starts as NaN.
        """
        direct = self._batch is None and out.flags.c_contiguous
        flat = out.reshape(-1) if direct else np.empty(self.values.size, out.dtype)
        if not complete:
            flat.fill(np.nan)
        yield flat
        if self._batch is not None:
            _scatter(flat.reshape(self.values.shape), self._batch.rows, self._burst, out)
        elif self._interleaved and not direct:
            _transpose(flat.reshape(out.shape).transpose(0, 2, 1), out.transpose(0, 2, 1))
        elif not direct:
            out[...] = flat.reshape(out.shape)

    @property
    def _burst(self) -> int:
        return _BURST if self._interleaved else max(self.values.shape[1], 1)


def _side_by_side(floats: Array, interleaved: bool) -> Array:
    if not interleaved or floats.size < 4096:
        return np.ascontiguousarray(floats)
    out = np.empty(floats.shape, floats.dtype)
    _transpose(floats, out)
    return out


@kernel("T[:, :, :], out T[:, :, :]", "df?")
def _transpose(source: Array, out: Array) -> None:
    """Copy from memory that runs along axis 1 to memory that runs along axis 2."""
    outer, inner, rows = source.shape
    whole = rows - rows % _BURST
    for o in range(outer):
        for first in range(0, whole, _BURST):
            for i in range(inner):
                for offset in range(_BURST):
                    row = np.uint64(first + offset)
                    out[o, i, row] = source[o, i, row]
        for i in range(inner):
            for last in range(whole, rows):
                out[o, i, np.uint64(last)] = source[o, i, np.uint64(last)]


@kernel("T[:, :, :], i8[::1], i8, out T[:, ::1]")
def _gather(source: Array, rows: Array, burst: int, out: Array) -> None:
    outer, inner, _ = source.shape
    for o in range(outer):
        for first in range(0, len(rows), burst):
            some = rows[first : first + burst]
            for i in range(inner):
                lane, slots = source[o, i], out[o * inner + i, first:]
                for slot in range(len(some)):
                    slots[slot] = lane[np.uint64(some[slot])] if some[slot] >= 0 else np.nan


@kernel("T[:, ::1], i8[::1], i8, out T[:, :, :]", "df?")
def _scatter(source: Array, rows: Array, burst: int, out: Array) -> None:
    outer, inner, _ = out.shape
    for o in range(outer):
        for first in range(0, len(rows), burst):
            some = rows[first : first + burst]
            for i in range(inner):
                lane, slots = out[o, i], source[o * inner + i, first:]
                for slot in range(len(some)):
                    if some[slot] >= 0:
                        lane[np.uint64(some[slot])] = slots[slot]
