"""Rows in groups, and how to lay them out so that each group's values lie side by side."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from farout_kernels.runtime.arrays import Array, Bools, Ints
from farout_kernels.runtime.compiling import kernel
from farout_kernels.runtime.memory import allocate
from farout_kernels.runtime.planner import spans, task_size
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import LEAST_TASK


class Batch(NamedTuple):
    """Some groups laid end to end, each padded so that similar ones have equal widths."""

    groups: Array
    slots: slice
    """Its part of the layout of all groups."""
    starts: Array
    sizes: Array
    equal_widths: list[tuple[int, int, int]]
    """Start, stop and width of each run of equally wide groups: one call sorts it."""


class Groups:
    """The group of each row: a code in ``range(count)``, or -1 for none.

    Groups may overlap in fitting, as windows of calendar days do. `reach` is then ``(2, row)``:
    the first group that each row helps to fit, and how many in all, going round after the last.
    """

    def __init__(self, codes: Array, count: int, reach: Array | None = None) -> None:
        self.codes = np.ascontiguousarray(codes, np.int64)
        self.count, self.reach = count, reach

    @cached_property
    def sizes(self) -> Ints:
        """How many rows each group has."""
        return np.asarray(self._counted[1].sum(axis=0)[:-1])

    def count_rows(self, chosen: Bools) -> int:
        """Count the rows in the chosen groups, the last of which is for rows in none."""
        if not chosen[:-1].any() and self.codes.min(initial=0) >= 0:
            return 0
        return int(np.append(self.sizes, len(self.codes) - self.sizes.sum())[chosen].sum())

    @cached_property
    def runs(self) -> Ints | None:
        """The first row of each group, if the groups come one after another."""
        if self.reach is not None or not self._counted[2]:
            return None
        return np.asarray(len(self.codes) - self.sizes[::-1].cumsum()[::-1])

    def prepare(self) -> None:
        """Work out where the rows go now, before several threads each ask for that at once."""
        if self.reach is None and self.runs is None:
            _ = self.slots, self.padding

    def rows_of(self, group: int) -> Ints:
        """Return, in order, the rows that a group is fitted on."""
        if self.reach is not None:
            first, number = self.reach
            ahead = group - first
            return np.flatnonzero(ahead + self.count * (ahead < 0) < number)
        return self.rows[self.starts[group] :][: self.sizes[group]]

    def batches(self, slots: int) -> list[Batch]:
        """Make batches of about `slots` slots; a group of that many goes alone."""
        order, widths, edges = self._layout
        alone = np.flatnonzero(widths >= slots)
        marks = np.searchsorted(edges, np.arange(0, edges[-1], slots))
        cuts = np.unique(np.concatenate([[0, self.count], marks, alone]))
        batches = []
        for first, last in pairwise(cuts.tolist()):
            groups, wide = order[first:last], widths[first:last]
            starts = edges[first : last + 1] - edges[first]
            changes = [0, *(np.flatnonzero(wide[1:] != wide[:-1]) + 1).tolist(), len(wide)]
            equal_widths = [
                (starts[a], starts[b], wide[a]) for a, b in pairwise(changes) if wide[a] > 1
            ]
            part = slice(edges[first], edges[last])
            batches.append(Batch(groups, part, starts[:-1], self.sizes[groups], equal_widths))
        return batches

    @property
    def width(self) -> int:
        """How many slots the groups take, with their padding."""
        return int(self._layout[2][-1])

    @cached_property
    def slots(self) -> Array:
        """The slot of each row, in row order within a group; -1 for a row in none."""
        return self._placed(allocate(self.codes.shape, np.int64), inverse=False)

    @cached_property
    def rows(self) -> Ints:
        """The row in each slot; -1 is padding."""
        rows = allocate((self.width,), np.int64)
        rows[self.padding] = -1
        return self._placed(rows, inverse=True)

    @cached_property
    def padding(self) -> Array:
        """The slots that no row fills."""
        order, widths, edges = self._layout
        spare = widths - self.sizes[order]
        return np.asarray(np.repeat(edges[1:] - spare.cumsum(), spare) + np.arange(spare.sum()))

    @cached_property
    def _counted(self) -> tuple[list[slice], Ints, bool]:
        """Return runs of rows, each run's count for each group, and whether the codes ascend."""
        rows = len(self.codes)
        runs = spans(rows, max(task_size(rows, LEAST_TASK, rows), self.count))
        counts = np.zeros((len(runs), self.count + 1), np.int64)
        ordered = parallel_map(
            lambda n: _count_rows(self.codes[runs[n]], counts[n]), range(len(runs))
        )
        joined = all(self.codes[run.start - 1] <= self.codes[run.start] for run in runs[1:])
        return runs, counts, joined and all(ordered)

    def _placed(self, out: Ints, *, inverse: bool) -> Ints:
        """A counting sort: each run of rows starts, in each group, where the one before stops."""
        runs, counts, _ = self._counted
        cursors = (counts.cumsum(axis=0) - counts)[:, :-1] + self.starts
        parallel_map(
            lambda n: _place_rows(self.codes[runs[n]], runs[n].start, inverse, cursors[n], out),
            range(len(runs)),
        )
        return out

    @cached_property
    def starts(self) -> Ints:
        """The first slot of each group."""
        order, _, edges = self._layout
        starts = np.empty(self.count, np.int64)
        starts[order] = edges[:-1]
        return starts

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array]:
        """Return the groups by size, their widths, and where each starts."""
        order = np.argsort(self.sizes)
        sizes = self.sizes[order]
        # Sizes that agree in four significant bits share the largest as their width. That leaves
        # few widths, and pads by an eighth at most.
        spare_bits = np.maximum(np.frexp(sizes)[1] - 4, 0)
        classes = sizes >> spare_bits << spare_bits
        widths = sizes[np.searchsorted(classes, classes, side="right") - 1]
        return order, widths, np.concatenate([[0], np.cumsum(widths)])


@kernel("i8[::1], out i8[::1]")
def _count_rows(codes: Ints, sizes: Ints) -> bool:
    descents = 0
    for row in range(len(codes) - 1):
        descents += codes[row + 1] < codes[row]
    for code in codes:
        sizes[code] += 1
    return descents == 0


@kernel("i8[::1], i8, b1, out i8[::1], out i8[::1]")
def _place_rows(codes: Ints, first: int, inverse: bool, cursors: Ints, out: Ints) -> None:
    for at in range(len(codes)):
        code, row, slot = codes[at], first + at, -1
        if code >= 0:
            slot = cursors[np.uint64(code)]
            cursors[np.uint64(code)] = slot + 1
        if not inverse:
            out[np.uint64(row)] = slot
        elif code >= 0:
            out[np.uint64(slot)] = row
