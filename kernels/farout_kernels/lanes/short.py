"""Lanes of a few dozen values at most, such as the pixels of a stack of frames."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from farout_kernels.lanes.sorted import SortedLanes
from farout_kernels.layout.lane_array import LaneBlock
from farout_kernels.layout.segments import Segments, Tile
from farout_kernels.runtime.arrays import LARGEST, Array, Floats, Ints
from farout_kernels.runtime.compiling import kernel
from farout_kernels.sort.network import STRIP, TYPES, sort_across
from farout_kernels.stats.quantiles import Level, encode_levels, quantile_across, quantile_of


class ShortLanes(SortedLanes):
    """`SortedLanes` that a network sorts where they lie. They are transposed only if need be."""

    def __init__(self, block: LaneBlock, *, infinities: bool = False) -> None:
        self._block, self._limit, self._summary = block, np.inf if infinities else LARGEST, None
        self._strips: tuple[Array, Ints] | None = None

    def count(self) -> Ints:
        return self._count_unsorted() if self._strips is None else self._strips[1]

    def quantiles(self, levels: Sequence[Level], method: str | None = None) -> Floats:
        out = np.empty((len(levels), self._block.lanes))
        _read_strips(*self._sort(), encode_levels(levels, method), out)
        return out

    def in_order(self) -> Segments:
        return self._transposed

    @cached_property
    def _transposed(self) -> Segments:
        strips, counts = self._sort()
        values, starts, _ = Tile(LaneBlock(strips.transpose(0, 2, 1))).segments
        return Segments(values, starts[: len(counts)], starts[: len(counts)] + counts)

    def _in_any_order(self) -> Segments:
        return self._unsorted if self._strips is None else self._transposed

    @cached_property
    def _unsorted(self) -> Segments:
        return Tile(self._block).segments

    def _sort(self) -> tuple[Array, Ints]:
        if self._strips is None:
            values, dtype = self._block.values, self._block.values.dtype
            readable = dtype.char in TYPES and dtype.isnative and values.flags.aligned
            if not readable or self._block.missing is not None:
                values = self._block.floats()
            lanes = values.reshape(self._block.lanes, self._block.rows)
            self._strips = sort_across(lanes, self._limit)
        return self._strips


@kernel("T[:, :, ::1], i8[::1], f8[:, ::1], out f8[:, ::1]", TYPES)
def _read_strips(strips: Array, counts: Ints, levels: Floats, out: Floats) -> None:
    for s in range(len(strips)):
        strip, own, full = strips[s], counts[s * STRIP : (s + 1) * STRIP], 0
        for i in range(len(own)):
            full += own[i] == len(strip)
        for level in range(len(levels)):
            fraction, method = levels[level, 0], int(levels[level, 1])
            found = out[level][s * STRIP : s * STRIP + len(own)]
            quantile_across(strip, fraction, method, found)
            for i in range(len(own) if full < len(own) else 0):
                if own[i] < len(strip):
                    found[i] = quantile_of(strip[: own[i], i], fraction, method)
