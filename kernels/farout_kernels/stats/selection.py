"""Exact quantiles of long lanes, without sorting or copying them.

A small sorted sample gives a narrow bracket round each quantile. One pass counts the values below
each bracket and gathers those inside, and the quantile is selected among them. A bracket that
missed, or that holds more than memory allows, is replaced by a better one for another pass.
This is Floyd and Rivest's (1975) selection, for several ranks at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from farout_kernels.layout.segments import Segments
from farout_kernels.runtime.arrays import Array
from farout_kernels.runtime.compiling import kernel
from farout_kernels.stats.brackets import BracketScan, pick
from farout_kernels.stats.quantiles import count_below, interpolate, position

_MOST_PASSES = 100
CHANGED = "the data changed between passes over it; persist or copy it first"


class Sample(NamedTuple):
    """Random values of some lanes, and how boldly to use them."""

    values: Array
    """``(lane, draw)``, with NaN where a lane has no value to show."""
    lengths: Array
    """How many values each lane has at most."""
    sigmas: float
    """Half the width of a bracket, in standard errors: more where a second pass costs more."""
    budget: float = math.inf
    """How many values one bracket may gather."""


def select_quantiles(
    sample: Sample,
    levels: Array,
    limit: float,
    scan: Callable[[Array, Array | None], BracketScan],
) -> tuple[Array, Array]:
    """Return ``(level, lane)`` quantiles and each lane's count, given a sorted sample."""
    shape = (len(levels), len(sample.values))
    brackets, expected = np.empty((*shape, 3)), np.empty(shape)
    _bracket(sample.values, levels, limit, sample.sigmas, brackets, expected)
    expected *= sample.lengths
    known = np.full((*shape, 2), (-np.inf, np.inf))
    pairs, pending = np.empty((*shape, 2)), np.ones(shape, np.bool_)
    ranks, out = np.empty((*shape, 2), np.int64), np.empty(shape)
    for attempt in range(_MOST_PASSES):
        thinned = expected > sample.budget
        shares = sample.budget / np.maximum(expected, 1) if thinned.any() else None
        found = scan(brackets, shares)
        if attempt == 0:  # later passes skip the lanes that are done
            totals = found.totals
            _rank(levels, totals, ranks)
        counts = found.counts
        wanted = ranks - counts[..., 1:2]
        if shares is not None:
            wanted[thinned] = _ranks_round(wanted[thinned], shares[thinned], sample.sigmas)
            # A rank past the kept values would leave the bracket wide, while `expected` shrank.
            last = found.kept.sizes.reshape(shape)[thinned] - 1
            wanted[thinned, 0] = np.minimum(wanted[thinned, 0], last)
            expected[thinned] = np.diff(wanted[thinned])[:, 0] / shares[thinned]
        picked = pick(found.kept, wanted)
        _advance(picked, ranks, counts, totals, thinned, brackets, known, expected, pairs, pending)
        if not pending.any():
            _blend(pairs, levels, totals, out)
            return out, totals
    raise ValueError(CHANGED)


def quantiles_of_kept(kept: Segments, skipped: Array, totals: Array, levels: Array) -> Array:
    """Return ``(level, lane)`` quantiles, given how many values before each were not kept."""
    ranks, out = np.empty((*skipped.shape, 2), np.int64), np.empty(skipped.shape)
    _rank(levels, totals, ranks)
    by_level = kept.select(np.tile(np.arange(kept.lanes), len(levels)))
    _blend(pick(by_level, ranks - skipped[..., None]), levels, totals, out)
    return out


def _ranks_round(ranks: Array, shares: Array, sigmas: float) -> Array:
    """Return ranks among a random share of some values that very likely enclose `ranks`."""
    centers = np.maximum(ranks, 0) * shares[:, None]
    return np.asarray(centers + (sigmas * np.sqrt(centers) + sigmas) * [-1, 1], np.int64)


@kernel("f8[:, ::1], f8[:, ::1], f8, f8, out f8[:, :, ::1], out f8[:, ::1]", brief=True)
def _bracket(
    sample: Array, levels: Array, limit: float, sigmas: float, brackets: Array, shares: Array
) -> None:
    for lane in range(len(sample)):
        first = count_below(sample[lane], -limit, False)
        drawn = sample[lane, first : count_below(sample[lane], limit, True)]
        size = len(drawn)
        for b in range(len(levels)):
            fraction = levels[b, 0]
            margin = sigmas * (math.sqrt(size * fraction * (1 - fraction)) + 1)
            low, high = math.floor(size * fraction - margin), math.ceil(size * fraction + margin)
            brackets[b, lane, 0] = drawn[low] if low >= 0 else -np.inf
            brackets[b, lane, 1] = drawn[high] if high < size else np.inf
            tied = False
            for edge in (low, high):
                for left in range(max(edge - 1, 0), min(edge + 1, size - 1)):
                    tied |= drawn[left] == drawn[left + 1]
            brackets[b, lane, 2] = tied
            shares[b, lane] = (min(high, size) - max(low, -1)) / (sample.shape[1] + 1)


@kernel("f8[:, ::1], i8[::1], out i8[:, :, ::1]", brief=True)
def _rank(levels: Array, totals: Array, ranks: Array) -> None:
    for b in range(len(levels)):
        for lane in range(len(totals)):
            low, high, _ = position(totals[lane], levels[b, 0], int(levels[b, 1]))
            ranks[b, lane, 0], ranks[b, lane, 1] = low, high


@kernel(
    "f8[:, :, ::1], i8[:, :, ::1], i8[:, :, ::1], i8[::1], b1[:, ::1],"
    "out f8[:, :, ::1], out f8[:, :, ::1], out f8[:, ::1], out f8[:, :, ::1], out b1[:, ::1]",
    brief=True,
)
def _advance(
    picked: Array,
    ranks: Array,
    counts: Array,
    totals: Array,
    thinned: Array,
    brackets: Array,
    known: Array,
    expected: Array,
    pairs: Array,
    pending: Array,
) -> None:
    """Settle each pending pair of ranks, or give it a better bracket within `known`."""
    for b in range(len(ranks)):
        for lane in range(len(totals)):
            if not pending[b, lane]:
                continue
            rank, count, bracket = ranks[b, lane], counts[b, lane], brackets[b, lane]
            low, high = bracket[0], bracket[1]
            gathered = rank[1] >= count[1] and rank[0] < count[2]
            if totals[lane] and rank[0] < count[0]:
                low, high, size = known[b, lane, 0], low, count[0]
            elif totals[lane] and rank[1] >= count[3]:
                low, high, size = high, known[b, lane, 1], totals[lane] - count[3]
            elif gathered and thinned[b, lane] and totals[lane]:
                known[b, lane, 0], known[b, lane, 1] = low, high
                low = low if math.isnan(picked[b, lane, 0]) else picked[b, lane, 0]
                high = high if math.isnan(picked[b, lane, 1]) else picked[b, lane, 1]
                size = min(count[2] - count[1], int(expected[b, lane]))
            else:
                for side in range(2):
                    edge = low if rank[side] < count[1] else high
                    inside = count[1] <= rank[side] < count[2]
                    pairs[b, lane, side] = picked[b, lane, side] if inside else edge
                low, high, size = np.nan, np.nan, 0  # a bracket that gathers nothing
                pending[b, lane] = False
            bracket[0], bracket[1], bracket[2], expected[b, lane] = low, high, 1.0, size


@kernel("f8[:, :, ::1], f8[:, ::1], i8[::1], out f8[:, ::1]", brief=True)
def _blend(pairs: Array, levels: Array, totals: Array, out: Array) -> None:
    for b in range(len(levels)):
        method = int(levels[b, 1])
        for lane in range(len(totals)):
            weight = position(totals[lane], levels[b, 0], method)[2]
            blend = interpolate(pairs[b, lane, 0], pairs[b, lane, 1], weight, method)
            out[b, lane] = blend if totals[lane] else np.nan
