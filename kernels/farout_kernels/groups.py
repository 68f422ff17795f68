"""Rows in groups, and how to lay them out so that each group's values lie side by side."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from farout_kernels.compiling import Array, kernel


class Batch(NamedTuple):
    """Some groups laid end to end, each padded so that similar ones have equal widths."""

    groups: Array
    rows: Array
    """The row that fills each slot, in row order within a group; -1 is padding."""
    starts: Array
    sizes: Array
    shelves: list[tuple[int, int, int]]
    """Start, stop and width of each run of equally wide groups: one call of NumPy sorts it."""


class Groups:
    """The group of each row: a code in ``range(count)``, or -1 for none."""

    def __init__(self, codes: Array, count: int) -> None:
        self.codes = np.ascontiguousarray(codes, np.int64)
        self.count = count

    @cached_property
    def sizes(self) -> Array:
        """How many rows each group has."""
        sizes = np.zeros(self.count + 1, np.int64)
        _count_rows(self.codes, sizes)
        return sizes[:-1]

    def batches(self, slots: int, long: int) -> list[Batch]:
        """Make batches of about `slots` slots; a group of that many, or of `long`, goes alone."""
        order, widths, edges, rows = self._layout
        alone = np.flatnonzero(widths >= min(slots, long))
        marks = np.searchsorted(edges, np.arange(0, edges[-1], slots))
        cuts = np.unique(np.concatenate([[0, self.count], marks, alone]))
        batches = []
        for first, last in pairwise(cuts.tolist()):
            groups, wide = order[first:last], widths[first:last]
            starts = edges[first : last + 1] - edges[first]
            changes = [0, *(np.flatnonzero(wide[1:] != wide[:-1]) + 1).tolist(), len(wide)]
            shelves = [(starts[a], starts[b], wide[a]) for a, b in pairwise(changes) if wide[a] > 1]
            filled = rows[edges[first] : edges[last]]
            batches.append(Batch(groups, filled, starts[:-1], self.sizes[groups], shelves))
        return batches

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array, Array]:
        """Return the groups by width, their widths, where each starts, and the rows."""
        # Rounding up to four significant bits leaves few widths, and pads by an eighth at most.
        spare_bits = np.maximum(np.frexp(self.sizes)[1] - 4, 0)
        widths = -(-self.sizes >> spare_bits) << spare_bits
        order = np.argsort(widths)
        widths = widths[order]
        edges = np.concatenate([[0], np.cumsum(widths)])
        cursors = np.empty(self.count, np.int64)
        cursors[order] = edges[:-1]
        rows = np.full(edges[-1], -1, np.int64)
        _place_rows(self.codes, cursors, rows)
        return order, widths, edges, rows


@kernel("i8[::1], out i8[::1]")
def _count_rows(codes: Array, sizes: Array) -> None:
    for code in codes:
        sizes[code] += 1


@kernel("i8[::1], out i8[::1], out i8[::1]")
def _place_rows(codes: Array, cursors: Array, rows: Array) -> None:
    for row, code in enumerate(codes):
        if code >= 0:
            rows[cursors[code]] = row
            cursors[code] += 1
