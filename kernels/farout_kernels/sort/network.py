"""Sorting many short lanes at once, by a network of comparisons across them.

Each row of a strip holds one value of many lanes. Putting two rows in order is then a plain loop
of ``min`` and ``max``, which vectorises in any dtype and needs no transpose.
"""

from functools import cache

import numpy as np

from farout_kernels.runtime.arrays import Array, Ints
from farout_kernels.runtime.compiling import NARROW_INTEGERS, helper, kernel
from farout_kernels.runtime.intrinsics import contiguous, prefetch
from farout_kernels.runtime.memory import aligned

STRIP = 128
"""Lanes sorted at a time, so that all their rows stay in the L1 cache."""
TYPES = "df" + NARROW_INTEGERS


@cache
def comparators(length: int) -> Ints:
    """List the pairs of Batcher's merge exchange (Knuth, Sorting and Searching, 5.2.2 M)."""
    pairs, top = [], 1 << (length - 1).bit_length() >> 1
    bit = top
    while bit:
        span, wanted, gap = top, 0, bit
        while gap:
            pairs += [(i, i + gap) for i in range(length - gap) if i & bit == wanted]
            span, wanted, gap = span >> 1, bit, span - bit
        bit >>= 1
    return np.array(pairs, np.int64).reshape(-1, 2)


def sort_across(values: Array, limit: float) -> tuple[Array, Ints]:
    """Sort ``(lane, row)`` into ``(strip, row, lane of the strip)``, and count each lane's values.

    NaN, and what is larger in size than `limit`, is not counted and comes last, as infinity.
    """
    lanes, rows = values.shape
    strips = aligned((-(-lanes // STRIP), rows, STRIP), values.dtype)
    counts = np.empty(len(strips) * STRIP, np.int64)
    _sort_across(values, comparators(rows), limit, values.dtype.kind == "f", strips, counts)
    return strips, counts[:lanes]


@kernel("T[:, :], i8[:, ::1], f8, b1, out T[:, :, ::1], out i8[::1]", TYPES)
def _sort_across(
    values: Array, pairs: Ints, limit: float, floats: bool, strips: Array, counts: Ints
) -> None:
    for s in range(len(strips)):
        strip, some, own = strips[s], values[s * STRIP : (s + 1) * STRIP], counts[s * STRIP :]
        for row in range(len(strip)):
            for i in range(0, STRIP, 64 // values.itemsize):  # too many streams to be guessed
                prefetch(some, (i + 2 * STRIP, row))
            _copy_row(some[:, row], strip[row])
        for i in range(STRIP):
            own[i] = len(strip)
        if floats and not _all_finite(strip):
            for row in range(len(strip)):
                line = strip[row]
                for i in range(STRIP):
                    counted = abs(line[i]) <= limit
                    line[i] = (line[i] if counted else np.inf) + 0.0  # see `sort_strip`
                    own[i] -= not counted
        sort_strip(strip, pairs)


@helper
def sort_strip(strip: Array, pairs: Ints) -> None:
    """Sort each column of ``(row, STRIP)`` values, none of which is NaN.

    Where a float may be left as it was, LLVM stores it under a mask, which on AMD's Zen 3 makes
    this seven times as slow. Adding zero makes each store a plain one.
    """
    zero = strip.dtype.type(0)
    for pair in range(len(pairs)):
        low, high = strip[np.uint64(pairs[pair, 0])], strip[np.uint64(pairs[pair, 1])]
        for i in range(STRIP):
            a, b = low[i], high[i]
            low[i], high[i] = (a if a < b else b) + zero, a if a > b else b


@helper
def _copy_row(source: Array, out: Array) -> None:
    if source.strides[0] == source.itemsize and len(source) == STRIP:
        gapless = contiguous(source)
        for i in range(STRIP):
            out[i] = gapless[i]
        return
    for i in range(len(source)):
        out[i] = source[i]
    for i in range(len(source), STRIP):
        out[i] = 0


@helper
def _all_finite(strip: Array) -> bool:
    odd = False
    for row in range(len(strip)):
        line = strip[row]
        for i in range(STRIP):
            odd |= line[i] - line[i] != 0
    return not odd
