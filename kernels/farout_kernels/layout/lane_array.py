"""An array of any shape, layout and real dtype, seen as lanes of equal length."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from farout_kernels.layout.groups import Groups
from farout_kernels.runtime.arrays import Array, Bools, Floats, Ints, float_type
from farout_kernels.runtime.compiling import kernel
from farout_kernels.runtime.intrinsics import LINE, contiguous, prefetch
from farout_kernels.runtime.memory import allocate

STORED_TYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4")))
"""Long lanes are sampled and scanned in these. Each costs a compile, so others are converted."""
_TAKEN = (*STORED_TYPES, np.dtype(np.bool_))


class LaneBlock:
    """Some lanes, as a view ``(outer, inner, row)`` of the caller's memory.

    `missing` and `weights`, if there are any, have the shape of `values`.
    """

    __slots__ = ("missing", "values", "weights")

    def __init__(
        self, values: Array, missing: Bools | None = None, weights: Floats | None = None
    ) -> None:
        self.values, self.missing, self.weights = values, missing, weights

    def __getitem__(self, index: slice | tuple[slice, ...]) -> LaneBlock:
        missing, weights = self.missing, self.weights
        return LaneBlock(
            self.values[index],
            None if missing is None else missing[index],
            None if weights is None else weights[index],
        )

    @property
    def lanes(self) -> int:
        """The number of lanes."""
        return int(self.values.shape[0] * self.values.shape[1])

    @property
    def rows(self) -> int:
        """The length of each lane."""
        return int(self.values.shape[2])

    @property
    def interleaved(self) -> bool:
        """Whether neighbours in memory belong to different lanes, as in a C-order table."""
        _, inner, rows = self.values.shape
        _, lane_step, row_step = self.values.strides
        return inner > 1 and (rows == 1 or abs(lane_step) < abs(row_step))

    @property
    def is_plain(self) -> bool:
        """Whether a kernel can read this memory as it is: native floats, no mask and no gaps."""
        values = self.values
        step = values.strides[1 if self.interleaved else 2]
        native = values.dtype == float_type(values.dtype) and values.flags.aligned
        return native and self.missing is None and step == values.itemsize

    def floats(self) -> Array:
        """Return the values as native floats, NaN where missing: a view if they already are."""
        values, dtype = self.values, float_type(self.values.dtype)
        if values.dtype != dtype or not values.flags.aligned:
            values = values.astype(dtype)
        if self.missing is None:
            return values
        order = (0, 2, 1) if self.interleaved else (0, 1, 2)
        values, missing = (np.ascontiguousarray(a.transpose(order)) for a in (values, self.missing))
        out = np.empty_like(values)
        _blank(values.ravel(), missing.ravel(), out.ravel())
        return out.transpose(order)

    def take(self, rows: Ints) -> LaneBlock:
        """Copy some rows."""
        missing, weights = self.missing, self.weights
        return LaneBlock(
            _take(self.values, rows),
            None if missing is None else _take(missing, rows),
            None if weights is None else _take(weights, rows),
        )

    def has_wide_integers(self) -> bool:
        """Tell whether there is an integer beyond 2**53, which float64 may not hold."""
        values = self.values
        if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
            return False
        return bool(values.min() < -(2**53) or values.max() > 2**53)


class LaneArray:
    """An array whose `axes` run along its lanes; each position on the other axes is one lane.

    Axes are put in memory order and merged, which copies nothing for the usual layouts.

    Parameters
    ----------
    values : ndarray
        Real numbers.
    axes : tuple of int
        Ascending and not negative.
    missing : ndarray of bool, optional
        Values to ignore, beside NaN.
    groups : Groups, optional
        Codes for the positions along `axes`, in C order.
    weights : ndarray of float64, optional
        Finite and not negative, with the dimensions of `values` and a size of 1 on any axis
        that they do not vary along. Statistics leave out a value whose weight is 0.
    ordered : bool
        Whether rows must keep their C order, which costs a copy if memory has another.
    """

    def __init__(
        self,
        values: Array,
        axes: tuple[int, ...],
        missing: Array | None = None,
        groups: Groups | None = None,
        *,
        weights: Floats | None = None,
        ordered: bool = False,
    ) -> None:
        self.axes, self.groups = axes, groups
        self._plan = _plan(values.shape, values.strides, axes, ordered or groups is not None)
        self.lane_shape = self._plan.lane_shape
        self.block = LaneBlock(self.fold(values), None if missing is None else self.fold(missing))
        if weights is not None:
            self.block.weights = self._fold_weights(weights, values.shape)

    def fold(self, array: Array) -> Array:
        """View an array of the input's shape as ``(outer, inner, row)``."""
        return array.transpose(self._plan.order).reshape(self._plan.folded)

    def unfold(self, array: Array) -> Array:
        """Undo `fold`."""
        return array.reshape(self._plan.permuted).transpose(self._plan.undo)

    def fold_lanes(self, array: Array) -> Array:
        """Turn ``(n, *lane_shape)`` into a contiguous ``(n, outer, inner)``."""
        permuted = array.transpose(self._plan.lane_order)
        return np.ascontiguousarray(permuted).reshape(len(array), *self._plan.folded[:2])

    def unfold_lanes(self, array: Array) -> Array:
        """Turn ``(m, n, outer, inner)`` into ``(m, n, *lane_shape)``."""
        permuted = array.reshape(array.shape[:2] + self._plan.permuted[: len(self.lane_shape)])
        return permuted.transpose(self._plan.undo_lanes)

    def empty(self, dtype: DTypeLike) -> Array:
        """Allocate a folded result that is laid out as the input is."""
        outer, inner, rows = self._plan.folded
        if self.block.interleaved:
            return allocate((outer, rows, inner), dtype).transpose(0, 2, 1)
        return allocate(self._plan.folded, dtype)

    def _fold_weights(self, weights: Floats, shape: tuple[int, ...]) -> Floats:
        own = [size if axis in self.axes else 1 for axis, size in enumerate(shape)]
        if any(given > size for given, size in zip(weights.shape, own, strict=True)):
            return self.fold(np.broadcast_to(weights, shape))
        # All lanes share them, so one lane's are enough.
        lane = np.broadcast_to(weights, own).transpose(self._plan.order).ravel()
        return np.broadcast_to(lane, self._plan.folded)


class _Plan(NamedTuple):
    """How the axes of an array are permuted and merged."""

    lane_shape: tuple[int, ...]
    order: tuple[int, ...]
    undo: tuple[int, ...]
    permuted: tuple[int, ...]
    folded: tuple[int, int, int]
    lane_order: tuple[int, ...]
    """For ``(n, *lane_shape)``."""
    undo_lanes: tuple[int, ...]
    """For ``(m, n, *permuted lanes)``."""


@lru_cache(maxsize=256)
def _plan(
    shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...], ordered: bool
) -> _Plan:
    def step(axis: int) -> float:
        return -abs(strides[axis]) if shape[axis] > 1 else -np.inf

    others = [axis for axis in range(len(shape)) if axis not in axes]
    lane_axes = sorted(others, key=step)
    order = lane_axes + (list(axes) if ordered else sorted(axes, key=step))
    # The inner lanes are the run of fastest axes that merge without a copy.
    cut = max(len(lane_axes) - 1, 0)
    while cut and (
        shape[lane_axes[cut - 1]] == 1
        or strides[lane_axes[cut - 1]] == strides[lane_axes[cut]] * shape[lane_axes[cut]]
    ):
        cut -= 1
    sizes, lanes = tuple(shape[axis] for axis in order), len(others)
    return _Plan(
        tuple(shape[axis] for axis in others),
        tuple(order),
        tuple(order.index(axis) for axis in range(len(shape))),
        sizes,
        (prod(sizes[:cut]), prod(sizes[cut:lanes]), prod(sizes[lanes:])),
        (0, *[others.index(axis) + 1 for axis in lane_axes]),
        (0, 1, *[lane_axes.index(axis) + 2 for axis in others]),
    )


def _take(folded: Array, rows: Ints) -> Array:
    if folded.dtype not in _TAKEN or not folded.flags.aligned:
        return folded[:, :, rows]
    outer, inner, _ = folded.shape
    if LaneBlock(folded).interleaved:
        out = np.empty((outer, len(rows), inner), folded.dtype).transpose(0, 2, 1)
    else:
        out = np.empty((outer, inner, len(rows)), folded.dtype)
    _take_rows(folded, rows, out)
    return out


@kernel("T[:, :, :], i8[::1], out T[:, :, :]", "".join(dtype.char for dtype in _TAKEN))
def _take_rows(source: Array, rows: Ints, out: Array) -> None:
    """Ask for rows well ahead, since each is a cache miss that NumPy's indexing would wait for."""
    outer, inner, _ = source.shape
    gapless = inner > 1 and source.strides[1] == out.strides[1] == source.itemsize
    for o in range(outer):
        for i in range(0 if gapless else inner):
            for n in range(len(rows)):
                prefetch(source, (o, i, rows[min(n + 32, len(rows) - 1)]))
                out[o, i, n] = source[o, i, np.uint64(rows[n])]
        for n in range(len(rows) if gapless else 0):
            for i in range(0, inner, LINE):
                prefetch(source, (o, i, rows[min(n + 4, len(rows) - 1)]))
            row, target = contiguous(source[o, :, rows[n]]), contiguous(out[o, :, n])
            for i in range(inner):
                target[i] = row[i]


@kernel("T[::1], b1[::1], out T[::1]")
def _blank(values: Array, missing: Array, out: Array) -> None:
    for i in range(len(values)):
        # A choice between the two would be compiled to a branch; this product vectorises.
        out[i] = values[i] * (np.float32(np.nan) if missing[i] else np.float32(1))
