"""One pass over long lanes: count the values round some brackets, and gather those inside.

A bracket is ``(low, high, tied)``. Its four *counts* are of the values below it, below what was
gathered, up to the end of what was gathered, and up to its end. Where `tied` is set, copies of
`low` and `high` fall in the two outer gaps, so that ties cost no memory. Counts add up across
chunks, whether those come from threads or from other machines.
"""

import math
import time
from typing import NamedTuple

import numpy as np

from farout_kernels.layout.lane_array import STORED_TYPES
from farout_kernels.layout.segments import Segments, join
from farout_kernels.runtime.arrays import Array, Floats, Ints
from farout_kernels.runtime.compiling import helper, kernel
from farout_kernels.runtime.intrinsics import (
    LINE,
    WORD,
    bits_below,
    bits_up_to,
    count_ones,
    prefetch,
    trailing_zeros,
)
from farout_kernels.runtime.planner import segment_tasks
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import PICKED_PER_TASK
from farout_kernels.stats.quantiles import distance

_RUN = 16 * WORD
"""Values that every bracket sees while they are in the L1 cache."""
_UNROLLED = 4
_NONE_MISSING = np.empty(0, np.bool_)


class BracketScan(NamedTuple):
    """What a pass found in one chunk."""

    totals: Array
    """``(lane,)``: how many values there are."""
    counts: Array
    """``(bracket, lane, 4)``"""
    kept: Segments
    """The values that were gathered, for each lane of each bracket."""


def scan_brackets(
    segments: Segments, brackets: Array, limit: float, centers: Array, shares: Array | None
) -> BracketScan:
    """Scan the values no larger in size than `limit`, or their distances from any `centers`.

    With `shares`, only that random part of what each bracket gathers is kept.
    """
    values, starts, stops = segments
    missing = _NONE_MISSING if segments.missing is None else segments.missing
    settled = np.isnan(brackets[..., 0]).all(axis=0)
    segments = Segments(values, starts, np.where(settled, starts, stops))
    lengths = segments.sizes
    most = int(lengths.sum())
    # A bracket seldom gathers more than the first guess; in sorted data one chunk gets it all.
    for room in (min(int(5 * (lengths ** (2 / 3)).sum()), most), most):
        totals = np.zeros(len(starts), np.int64)
        counts = np.zeros((*brackets.shape[:2], 4), np.int64)
        gathered = np.empty((len(brackets), room + _RUN + _UNROLLED))
        filled = np.zeros(len(brackets), np.int64)
        found = totals, counts, gathered, filled
        if _scan_brackets(*segments, missing, brackets, limit, centers, np.empty(_RUN), *found):
            break
    kept = np.concatenate([row[:size] for row, size in zip(gathered, filled, strict=True)])
    sizes = counts[..., 2] - counts[..., 1]
    if shares is not None:
        owner = np.repeat(np.arange(sizes.size), sizes.ravel())
        lucky = np.random.default_rng().random(len(kept)) < shares.ravel()[owner]
        kept = kept[lucky]
        sizes = np.bincount(owner[lucky], minlength=sizes.size).reshape(sizes.shape)
    return BracketScan(totals, counts, Segments.end_to_end(kept, sizes.ravel()))


def merge_scans(parts: list[BracketScan]) -> BracketScan:
    """Merge what a pass found in several chunks."""
    totals, counts, kept = zip(*parts, strict=True)
    return BracketScan(np.sum(totals, axis=0), np.sum(counts, axis=0), join(kept))


def pick(kept: Segments, ranks: Ints) -> Floats:
    """Return the kept values at ``ranks[bracket, lane, 2]``; NaN for a rank out of range."""
    pairs, sizes = ranks.reshape(-1, 2), kept.sizes
    out = np.empty(pairs.shape)
    seed = time.perf_counter_ns()  # pivots that no input can be built against

    def run(some: slice) -> None:
        work = np.empty((2, sizes[some].max() + _UNROLLED))
        _pick(*kept.select(some), pairs[some], seed, work, out[some])

    parallel_map(run, segment_tasks(len(pairs), len(kept.values), PICKED_PER_TASK))
    return out.reshape(ranks.shape)


@kernel(
    "T[::1], i8[::1], i8[::1], b1[::1], f8[:, :, ::1], f8, f8[::1],"
    "out f8[::1], out i8[::1], out i8[:, :, ::1], out f8[:, ::1], out i8[::1]",
    "".join(dtype.char for dtype in STORED_TYPES),
)
def _scan_brackets(
    values: Array,
    starts: Array,
    stops: Array,
    missing: Array,
    brackets: Array,
    limit: float,
    centers: Array,
    run: Array,
    totals: Array,
    counts: Array,
    gathered: Array,
    filled: Array,
) -> bool:
    """Fill the last four arrays, or give up if `gathered` runs out of room."""
    for lane in range(len(starts)):
        center = centers[lane] if len(centers) else 0.0
        for start in range(starts[lane], stops[lane], _RUN):
            source = values[start : min(start + _RUN, stops[lane])]
            total = 0
            for i in range(len(source)):
                value = np.float64(source[i])
                read = distance(value, center) if len(centers) else value
                run[i] = read if abs(value) <= limit else np.nan
                total += int(abs(value) <= limit)
            absent = missing[start : start + len(source)]
            for i in range(len(absent)):
                total -= absent[i] & (run[i] == run[i])
                run[i] += np.nan if absent[i] else 0.0  # a choice would be a slow, masked store
            totals[lane] += total
            for i in range(len(source), len(source) + -len(source) % WORD):
                run[np.uint64(i)] = np.nan
            for b in range(len(brackets)):
                low, high, tied = brackets[b, lane, 0], brackets[b, lane, 1], brackets[b, lane, 2]
                # With ties, the loop sees a bracket one float narrower, and the rest is counted.
                inner_low = np.nextafter(low, np.inf) if tied else low
                inner_high = np.nextafter(high, -np.inf) if tied else high
                out, size, before = gathered[b], filled[b], 0
                if size + _RUN + _UNROLLED > len(out):
                    return False
                for at in range(0, len(source), WORD):
                    for ahead in range(_RUN, _RUN + WORD, LINE):
                        prefetch(source, (at + ahead,))
                    under = bits_below(run, at, inner_low)
                    before += count_ones(under)
                    size = append(run, at, bits_up_to(run, at, inner_high) & ~under, out, size)
                below, through = before, before + size - filled[b]
                up_to, filled[b] = through, size
                if tied:
                    below = up_to = 0
                    for i in range(len(source)):
                        below += run[i] < low
                        up_to += run[i] <= high
                for edge, count in enumerate((below, before, through, up_to)):
                    counts[b, lane, edge] += count
    return True


@helper
def append(run: Array, at: int, bits: int, out: Array, size: int) -> int:
    """Append the values whose bits are set, and return the new size. It writes a few more."""
    end = size + count_ones(bits)
    # Writing a few values too many is cheaper than a branch that depends on the data.
    while True:
        for offset in range(_UNROLLED):
            out[np.uint64(size + offset)] = run[np.uint64(at + (trailing_zeros(bits) & WORD - 1))]
            bits &= bits - 1
        size += _UNROLLED
        if bits == 0:
            return int(end)


@kernel("f8[::1], i8[::1], i8[::1], i8[:, ::1], i8, out f8[:, ::1], out f8[:, ::1]")
def _pick(
    kept: Floats, starts: Ints, stops: Ints, ranks: Ints, seed: int, work: Floats, out: Floats
) -> None:
    for s in range(len(ranks)):
        source, out[s, 0], out[s, 1] = kept[starts[s] : stops[s]], np.nan, np.nan
        for side in range(2):
            rank = ranks[s, side]
            if 0 <= rank < len(source):
                before, size = _copy_near(source, rank, work[0])
                out[s, side], following = select(work[0, :size], work[1], rank - before, seed)
                if ranks[s, 1] == rank + 1:
                    out[s, 1] = following
                    break


@helper
def _copy_near(source: Floats, rank: int, out: Floats) -> tuple[int, int]:
    """Copy values that include a rank and the next; count those left out below, and the copied.

    A narrow bracket's values are spread about evenly, so a straight line tells where a rank lies.
    """
    if len(source) >= _RUN:
        low = high = source[0]
        for i in range(4 * WORD):
            value = source[i * len(source) // (4 * WORD)]
            low, high = min(low, value), max(high, value)
        guess = low + (high - low) * (rank / len(source))
        reach = (high - low) * (2 / math.sqrt(len(source)) + 1 / WORD)
        before, size, whole = 0, 0, len(source) - len(source) % WORD
        for at in range(0, whole, WORD):
            under = bits_below(source, at, guess - reach)
            before += count_ones(under)
            size = append(source, at, bits_up_to(source, at, guess + reach) & ~under, out, size)
        for value in source[whole:]:
            out[size], under = value, value < guess - reach
            before, size = before + under, size + ((value <= guess + reach) & (not under))
        if before <= rank and rank + 1 < before + size:
            return before, size
    for i in range(len(source)):
        out[i] = source[i]
    return 0, len(source)


@helper
def next_random(seed: int) -> int:
    """Step Knuth's linear congruential generator."""
    return int(
        np.int64(np.uint64(seed) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407))
    )


@helper
def random_pivot(run: Floats, seed: int) -> float:
    """Return the median of three random values."""
    a = run[((seed >> 43) & 0xFFFFF) * len(run) >> 20]
    b = run[((seed >> 23) & 0xFFFFF) * len(run) >> 20]
    c = run[((seed >> 3) & 0xFFFFF) * len(run) >> 20]
    return float(max(min(a, b), min(max(a, b), c)))


@helper
def select(run: Floats, spare: Floats, rank: int, seed: int) -> tuple[float, float]:
    """Return the values at a rank and at the next one (or NaN), using up both arrays.

    This is Hoare's quickselect, with no branch in the partition. Each round drops the pivot.
    """
    following = np.nan
    while True:
        seed = next_random(seed)
        pivot = random_pivot(run, seed)
        less = more = 0
        for i in range(len(run)):
            run[np.uint64(less)] = spare[np.uint64(more)] = value = run[i]
            less += value < pivot
            more += value > pivot
        above = len(run) - more
        if rank < less:
            run, following = run[:less], pivot
        elif rank >= above:
            run, spare, rank = spare[:more], run, rank - above
        elif rank + 1 < above:
            return pivot, pivot
        else:
            for i in range(more):
                following = following if following < spare[i] else spare[i]
            return pivot, following
