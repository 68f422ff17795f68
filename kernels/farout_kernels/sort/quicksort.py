"""Sorting in place: by NumPy, except on the one processor where that is slow.

Beyond 2 KiB, NumPy's AVX-512 sort partitions with an instruction that AMD's Zen 4 runs in
microcode, and takes up to seven times as long as this quicksort, which stands in for it there.
Stopped once some ranks are in place, the quicksort also selects quantiles, on any processor.
"""

from collections.abc import Callable

import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features

from farout_kernels.runtime.arrays import Array, DType, Ints
from farout_kernels.runtime.compiling import helper, kernel
from farout_kernels.runtime.intrinsics import LINE, contiguous
from farout_kernels.sort.vector_steps import copy_line, deal_line, network

# A virtual machine may hide AVX-512, or list no features at all.
_AVX512 = "+avx512f" in get_host_cpu_features()
QUICKSORT = _AVX512 and get_host_cpu_name() == "znver4"
_NUMPY_NETWORK_BYTES = 2048
QUICKLY_SORTED = _NUMPY_NETWORK_BYTES if _AVX512 else 0
"""Bytes of a lane that NumPy sorts in one network, which is quicker than selecting in it."""
_SPLITS_PER_BIT = 3
_LEAF = 128
SHORTEST_PLACED = _LEAF // 2
_BLOCK = 4 * LINE
"""Values dealt before the end to read from is chosen again."""
_EVERY_RANK = np.empty(0, np.int64)
_sort_leaf, _sort_half_leaf = network(_LEAF), network(_LEAF // 2)


def sort(lanes: Array) -> None:
    """Sort floats or int64 along the last axis, which has no gaps, with NaN last."""
    if not _quicksorted(lanes, _EVERY_RANK):
        lanes.sort()


def partition(lane: Array, cut: int) -> None:
    """Move the `cut` least values to the front."""
    if not _quicksorted(lane, np.array([cut])):
        lane.partition(cut)


def scratch(length: int, dtype: DType) -> tuple[Array, Ints]:
    """Return the room that `place_ranks` needs, for lanes up to this length."""
    return np.empty(3 * _BLOCK, dtype), np.empty(
        (_SPLITS_PER_BIT * length.bit_length() + 4, 3), np.int64
    )


def _quicksorted(lanes: Array, ranks: Ints) -> bool:
    if not QUICKSORT or lanes.shape[-1] * lanes.itemsize <= _NUMPY_NETWORK_BYTES:
        return False
    return _quicksort(
        lanes[(None,) * (3 - lanes.ndim)], ranks, *scratch(lanes.shape[-1], lanes.dtype)
    )


@kernel(
    "out T[:, :, :], i8[::1], out T[::1], out i8[:, ::1]",
    "df" + np.dtype(np.int64).char,
    needed=QUICKSORT,
)
def _quicksort(lanes: Array, ranks: Ints, held: Array, stack: Array) -> bool:
    """Place ranks in each lane, with NaN last."""
    for o in range(lanes.shape[0]):
        for i in range(lanes.shape[1]):
            lane = contiguous(lanes[o, i])
            missing = 0
            for at in range(len(lane)):
                missing += lane[at] != lane[at]
            for at in range(len(lane) if missing else 0):
                lane[at] = lane[at] if lane[at] == lane[at] else np.inf
            done = _sort_lane(lane, ranks, held, stack)
            at = len(lane)
            while missing:  # the last infinities stood for NaN
                at -= 1
                if lane[at] == np.inf:
                    lane[at], missing = np.nan, missing - 1
            if not done:
                return False
    return True


def _quickselect(
    sort_leaf: Callable[[Array, int, int], None], leaf: int
) -> Callable[[Array, Ints, Array, Ints], bool]:
    """Make a function that puts some ranks, or with none given all, where a sort would.

    Its lane has no NaN and at least `leaf` values. It gives up where pivots are too poor.
    """

    @helper
    def place(lane: Array, ranks: Ints, held: Array, stack: Ints) -> bool:
        stack[0, 0], stack[0, 1], stack[0, 2], size = 0, len(lane), 0, 1
        while size:
            size -= 1
            start, stop, depth = stack[size, 0], stack[size, 1], stack[size, 2]
            wanted = len(ranks) == 0
            for rank in ranks:
                wanted |= (start <= rank) & (rank < stop)
            if not wanted or stop - start < 2:
                continue
            if stop - start <= leaf:
                sort_leaf(lane, start, stop)
            elif depth + 2 >= len(stack):
                return False
            else:
                part = lane[start:stop]
                pivot = _pivot(part)
                # If the pivot is the greatest value, a strict split puts its copies in place.
                below, strict, cut = stop, False, -1
                while below == stop:
                    below = start + _split(part, pivot, strict, held)
                    cut, strict = max(cut, below), True
                stack[size, 0], stack[size, 1], stack[size, 2] = cut, stop, depth + 1
                stack[size + 1, 0], stack[size + 1, 1], stack[size + 1, 2] = start, below, depth + 1
                size += 2
        return True

    return place


@helper
def _small_leaf(lane: Array, start: int, stop: int) -> None:
    # A network spills over into the next parts, but moves no value out of its own.
    _sort_half_leaf(lane, min(start, len(lane) - SHORTEST_PLACED))


@helper
def _any_leaf(lane: Array, start: int, stop: int) -> None:
    if stop - start <= SHORTEST_PLACED:
        _small_leaf(lane, start, stop)
    else:
        _sort_leaf(lane, min(start, len(lane) - _LEAF))


_sort_lane, place_ranks = _quickselect(_any_leaf, _LEAF), _quickselect(_small_leaf, SHORTEST_PLACED)


@helper
def _pivot(part: Array) -> float:
    """Return Tukey's ninther."""
    step = (len(part) // 9 - 1) | 1
    some = part[step // 2 :]
    return _middle(
        _middle(some[0], some[3 * step], some[6 * step]),
        _middle(some[step], some[4 * step], some[7 * step]),
        _middle(some[2 * step], some[5 * step], some[8 * step]),
    )


@helper
def _middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@helper
def _split(part: Array, pivot: float, strict: bool, held: Array) -> int:
    """Move the values up to `pivot`, or if `strict` below it, to the front, and count them."""
    # Values from both ends are held aside, to leave room for whole lines to be written there.
    for i in range(-2 * _BLOCK, _BLOCK, LINE):
        copy_line(part, i + len(part) if i < 0 else i, held, i + 2 * _BLOCK)
    odd = len(part) % _BLOCK
    left, right = 0, len(part)
    start, stop = _BLOCK, len(part) - _BLOCK - odd
    while start < stop:
        if start - left <= right - stop:
            at, step, start = start, LINE, start + _BLOCK
        else:
            at, step, stop = stop - LINE, -LINE, stop - _BLOCK
        for line in range(_BLOCK // LINE):
            count = deal_line(part, at + line * step, pivot, strict, part, (left, right))
            left, right = left + count, right - LINE + count
    at = _BLOCK - odd
    while at % LINE:
        part[np.uint64(left)] = part[np.uint64(right - 1)] = value = held[np.uint64(at)]
        count = (value < pivot) | ((value == pivot) & (not strict))
        left, right, at = left + count, right - 1 + count, at + 1
    while at < 3 * _BLOCK:
        count = deal_line(held, at, pivot, strict, part, (left, right))
        left, right, at = left + count, right - LINE + count, at + LINE
    return left
