"""Both sides of each switch of algorithm, at its real size, and each fallback by force."""

import numpy as np
import pytest
from scipy import stats

from farout import kernels
from farout_kernels import api
from farout_kernels.lanes import chunks, driver, scanned
from farout_kernels.lanes.driver import CHUNK, LONG_LANE, TILE
from farout_kernels.lanes.scanned import ScannedLanes
from farout_kernels.layout import segments
from farout_kernels.layout.lane_array import LaneBlock
from farout_kernels.layout.segments import Segments
from farout_kernels.ranks import argsort, within
from farout_kernels.ranks.argsort import SHARED_SORT
from farout_kernels.ranks.within import TIES
from farout_kernels.stats import brackets, moments
from farout_kernels.stats.selection import Sample
from tests.kernels.support import (
    PATTERNS,
    SMALL,
    assert_close,
    assert_same,
    exact_mean_std,
    spy,
    tuned,
)

pytestmark = pytest.mark.usefixtures("scan_long_lanes")

QUARTILES = [0.25, 0.5, 0.75]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check_reductions(x):
    q = [0, 0.001, *QUARTILES, 1]
    assert_same(kernels.quantile(x, q), np.nanquantile(x, q, axis=0))
    assert_same(kernels.mad(x), np.nanmedian(np.abs(x - np.nanmedian(x, axis=0)), axis=0))
    columns = np.asfortranarray(x)  # which NumPy sums pairwise
    expected = np.nanmean(columns, axis=0), np.nanstd(columns, axis=0)
    assert_close(np.array(kernels.mean_std(x)), np.array(expected))


def scipy_ranks(x, ties="average"):
    found = stats.rankdata(x, "ordinal" if ties == "first" else ties, axis=0, nan_policy="omit")
    return found / (np.nanmax(found, axis=0) if ties == "dense" else (x == x).sum(axis=0))


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("rows", [LONG_LANE - 1, LONG_LANE])
@pytest.mark.parametrize("order", "CF")
def test_lanes_are_scanned_from_long_lane_on(rng, pattern, rows, order):
    x = np.array([PATTERNS[pattern](rng, rows) for _ in range(3)]).T.copy(order)
    x[rng.random(x.shape) < [0, 0.05, 0.9]] = np.nan
    with tuned(LONG_LANE=LONG_LANE), spy(scanned, "scan_brackets") as passes:
        check_reductions(x)
        check_reductions(x[:, 1])
    assert bool(passes) == (rows >= LONG_LANE)


@pytest.mark.parametrize("extra", [0, 1])
def test_many_quantiles_sort_even_a_long_lane(rng, extra):
    x, q = rng.normal(size=LONG_LANE), rng.random(api.MOST_LEVELS_SCANNED + extra)
    with spy(scanned, "scan_brackets") as passes:
        assert_same(kernels.quantile(x, q), np.quantile(x, q))
    assert bool(passes) == (extra == 0)


@pytest.mark.parametrize("extra", [0, 1])
def test_a_lane_is_cut_beyond_one_chunk(rng, extra):
    x = rng.normal(size=CHUNK + extra)
    with spy(moments, "summarise") as chunks:
        check_reductions(x)
    assert len(chunks) == 1 + extra
    assert_same(kernels.clip(x, -1, 1), x.clip(-1, 1))


@pytest.mark.parametrize("extra", [0, 1])
@pytest.mark.parametrize("order", "CF")
def test_short_lanes_are_cut_beyond_one_tile(rng, extra, order):
    x = rng.normal(size=(101, TILE // 101 + extra)).copy(order)
    with tuned(threads=1), spy(driver, "SortedLanes") as tiles:
        assert_same(kernels.median(x), np.median(x, axis=0))
    assert len(tiles) == 1 + extra
    assert_same(kernels.percentile_rank(x), (x.argsort(axis=0).argsort(axis=0) + 1) / 101)


@pytest.mark.parametrize("rows", [1, *(4 * segments.LINE + np.array([-1, 0, 1]))])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_grid_is_transposed_in_bursts_of_rows(rng, rows, dtype):
    x = rng.normal(size=(2, rows, 4100)).astype(dtype)
    with spy(segments, "_transpose") as moves:
        assert_same(kernels.median(x, 1), np.median(x.astype(float), axis=1))
        assert_same(kernels.percentile_rank(x, 1), stats.rankdata(x.astype(float), axis=1) / rows)
    assert moves


@pytest.mark.parametrize("lanes", [7, 8, 9, 23])
@pytest.mark.parametrize("step", [1, 2, -1])
@pytest.mark.parametrize("dtype", ["f4", "f8", "?"])
def test_transposing_takes_squares_and_what_is_left(rng, lanes, step, dtype):
    table = rng.integers(2 if dtype == "?" else 10**6, size=(2, 19, lanes * abs(step)))
    source = table.astype(dtype)[..., ::step].transpose(0, 2, 1)
    room = np.zeros((2, lanes + 1, 20), dtype)
    segments._transpose(source, room[:, :-1, :-1])
    assert np.array_equal(room, np.pad(source, [(0, 0), (0, 1), (0, 1)]))


@pytest.mark.parametrize("length", [brackets.WORD, brackets._RUN, moments._RUN])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_scans_end_anywhere_in_a_word_or_run(rng, length, extra):
    with tuned(LONG_LANE=2):
        check_reductions(rng.normal(size=(length + extra, 2)))


@pytest.mark.parametrize("decoy", [-1e9, 1e9, 0.0, np.nan, np.inf])
def test_a_bracket_that_misses_is_replaced(rng, decoy):
    x = rng.normal(size=4 * LONG_LANE)
    x[chunks._sample_rows(len(x))] = decoy
    with spy(scanned, "scan_brackets") as passes:
        assert_same(kernels.quantile(x, QUARTILES), np.nanquantile(x, QUARTILES))
    assert len(passes) == (1 if np.isnan(decoy) else 2)  # no sample brackets everything
    assert kernels.mad(x) == np.nanmedian(np.abs(x - np.nanmedian(x)))


@pytest.mark.parametrize(
    "values", [[3.0], [0.0, 1.0], [-0.0, 0.0], [-np.inf, 1.0, np.inf]], ids=str
)
def test_heavy_ties_are_counted_and_not_gathered(rng, values):
    x = rng.permutation(np.repeat(values, 4 * LONG_LANE))
    with spy(scanned, "scan_brackets") as passes:
        found = kernels.quantile(x, QUARTILES, method="lower")
    assert_same(found, np.quantile(x, QUARTILES, method="lower"))
    assert [len(scan.kept.values) for _, scan in passes] == [0]


@pytest.mark.parametrize("dtype", segments.STORED_TYPES, ids=str)
@pytest.mark.parametrize("chunk", [CHUNK, 1000])
@pytest.mark.parametrize("share", [0, 0.1])
def test_integers_and_masks_are_scanned_as_they_are_stored(rng, dtype, chunk, share):
    x = rng.normal(0, 1e6, (3, LONG_LANE + 5)).astype(dtype).T
    absent = rng.random(x.shape) < share
    if dtype.kind == "f":
        x[::7], x[1::50] = np.nan, np.inf  # some of each are under the mask
    clean, given = np.where(absent, np.nan, x.astype(float)), np.ma.MaskedArray(x, absent)
    with tuned(CHUNK=chunk), spy(scanned, "scan_brackets") as passes:
        assert_same(kernels.quantile(given, QUARTILES), np.nanquantile(clean, QUARTILES, axis=0))
        assert_same(kernels.mad(given), np.nanmedian(abs(clean - np.nanmedian(clean, 0)), 0))
    read = [arguments[0] for arguments, _ in passes]
    assert {each.values.dtype for each in read} == {dtype}
    assert not share or all(each.missing is not None for each in read)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("extreme", [1.0, 1e308, np.inf])
def test_picking_is_exact_however_the_gathered_values_are_spread(rng, pattern, extreme):
    x = PATTERNS[pattern](rng, 2 * brackets._RUN + 5)
    x[0], x[-3:] = -extreme, extreme
    ranks = np.array([0, 1, *rng.integers(len(x) - 1, size=40), len(x) - 2])
    pairs = np.array([np.c_[ranks, ranks + 1], np.c_[ranks, ranks]])
    kept = Segments.of_rows(x[None]).select(np.zeros(2 * len(ranks), int))
    assert_same(brackets.pick(kept, pairs), np.sort(x)[pairs])


@pytest.mark.parametrize(("share", "fetched"), [(0.02, True), (0.45, False)])
def test_a_small_rest_is_fetched_in_one_pass(rng, share, fetched):
    x = rng.exponential(size=5 * LONG_LANE) * (rng.random(5 * LONG_LANE) < share)
    with tuned(LONG_LANE=LONG_LANE):
        whole = ScannedLanes(chunks.BlockChunks(LaneBlock(x[None, None])), 1)
        rest = whole.without(np.zeros(1), np.zeros(1))
    assert isinstance(rest, ScannedLanes) != fetched
    assert_same(rest.quantiles(QUARTILES)[:, 0], np.quantile(x[x > 0], QUARTILES))
    assert rest.count() == np.count_nonzero(x)


class Pieces:
    """One lane in several chunks, with a sample of the test's choosing."""

    def __init__(self, x, drawn, budget):
        self.x, self._sample = x, Sample(drawn[None], np.array([len(x)]), 3.0, budget)

    def reduce(self, function, merge, purpose, converts=False):
        return merge([function(Segments.of_rows(part[None])) for part in np.array_split(self.x, 5)])

    def sample(self):
        return self._sample


@pytest.mark.parametrize("pattern", ["normal", "sorted", "mostly zeros", "heavy tails"])
@pytest.mark.parametrize("sample", [np.s_[:1], np.s_[::5000]], ids=["one value", "few values"])
def test_gathering_is_thinned_to_a_budget(rng, pattern, sample):
    x, budget = PATTERNS[pattern](rng, 50_000), 500
    lanes = ScannedLanes(Pieces(x, x[sample], budget), 1)
    with spy(scanned, "scan_brackets") as calls:
        assert lanes.quantiles([0.9]).item() == np.quantile(x, 0.9)
    gathered = [np.diff(scan.counts[0, 0, 1:3]).item() for _, scan in calls]
    kept = [len(scan.kept.values) for _, scan in calls]
    assert max(gathered) > 2 * budget > max(kept)
    assert lanes.median_and_mad()[1].item() == stats.median_abs_deviation(x)


def near_one(rng, size, distinct):
    """Return neighbouring floats, which share their keys' top bits beside far-off values."""
    return np.append(1 + rng.integers(0, distinct, size) * 2.0**-52, [-1e300, np.nan, 1e300])


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("size", [argsort.SHORT_RUN, argsort.SHORT_RUN + 1, 5000])
def test_long_runs_of_equal_key_prefixes_are_sorted_again(rng, size, ties):
    x = np.array([near_one(rng, size, 20) for _ in range(3)]).T
    with spy(argsort, "_settle") as calls:
        assert_same(kernels.percentile_rank(x, ties=ties), scipy_ranks(x, ties))
    assert sum(listed for _, listed in calls) == (3 if size > argsort.SHORT_RUN else 0)


def test_a_large_offset_makes_no_long_run(rng):
    x = 1e9 + rng.normal(size=20_000)
    with spy(argsort, "_settle") as calls:
        assert_same(kernels.percentile_rank(x), scipy_ranks(x))
    assert [listed for _, listed in calls] == [0]


def test_the_low_bits_of_a_key_fit_beside_the_largest_row_number():
    key, (shifts, lost) = np.array([np.inf]).view(np.int64), np.empty((2, 1), np.int64)
    argsort._plan(-key, key, key, 31, shifts, lost)
    assert shifts[0] + 31 <= 63
    assert 64 - shifts[0] + 31 <= 63


@pytest.mark.parametrize("ties", TIES)
def test_the_greatest_entry_is_not_taken_for_a_missing_value(ties):
    x = np.array([np.nan, 0, np.nan, np.nextafter(2, 0)])  # every key bit and row bit is set
    assert_same(kernels.percentile_rank(x, ties=ties), np.array([np.nan, 0.5, np.nan, 1]))


@pytest.mark.parametrize("size", [SHARED_SORT - 1, SHARED_SORT])
def test_threads_share_the_sort_of_one_long_lane(rng, size):
    order = rng.permutation(size)
    with tuned(threads=2), spy(argsort, "_sort_together") as sorts:
        assert_same(kernels.percentile_rank(np.sqrt(order)), (order + 1) / size)
    assert len(sorts) == (3 if size >= SHARED_SORT else 0)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("pattern", [*PATTERNS, "near one"])
def test_a_shared_sort_keeps_ties_and_runs_whole(rng, pattern, ties):
    x = near_one(rng, 900, 5000) if pattern == "near one" else PATTERNS[pattern](rng, 900)
    x[rng.random(len(x)) < 0.2] = np.nan
    with tuned(**SMALL), spy(argsort, "_sort_together") as sorts:
        assert_same(kernels.percentile_rank(x, ties=ties), scipy_ranks(x, ties))
        assert np.isnan(kernels.percentile_rank(x * np.nan, ties=ties)).all()
    assert len(sorts) > 2


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize(
    ("dtype", "least", "wide"),
    [
        ("i8", 2**53 - 9, False),
        ("i8", 2**53 - 8, True),
        ("i8", -(2**63), True),
        (">i8", 2**63 - 10, True),
        ("u8", 2**64 - 10, True),
    ],
)
def test_wide_integers_are_ranked_exactly(rng, dtype, least, wide, ties):
    small = rng.integers(0, 10, (60, 3))
    x = (small.astype(object) + least).astype(dtype)
    with spy(within, "break_ties") as calls:
        assert_same(kernels.percentile_rank(x, ties=ties), scipy_ranks(small, ties))
    assert bool(calls) == wide
    masked = kernels.percentile_rank(np.ma.array(x, mask=small == 4), ties=ties)
    assert_same(masked.filled(np.nan), scipy_ranks(np.where(small == 4, np.nan, small), ties))


@pytest.mark.parametrize("tuning", [{}, SMALL], ids=["runs", "chunks"])
@pytest.mark.parametrize("size", [7, moments._RUN + 99])
@pytest.mark.parametrize("unit", [1e-310, 1e-200, 1e-160, 1e160, 1e200, 1.7e308])
def test_moments_are_rescaled_where_squares_leave_the_range(rng, unit, size, tuning):
    x = np.sort(rng.uniform(-1, 1, size)) * unit
    expected = exact_mean_std(x)
    with np.errstate(all="ignore"):
        assert x.std() != pytest.approx(expected[1], rel=1e-9, abs=0)
    with tuned(**tuning):
        assert_close(kernels.mean_std(x), expected, atol=1e-12 * unit)
        assert_close(kernels.zscore(x), stats.zscore(x / unit), atol=1e-11)


@pytest.mark.parametrize("first", [0.0, 1e15, -1e200])
def test_moments_survive_a_first_value_far_from_the_mean(rng, first):
    x = np.append(first, 1e9 + rng.normal(size=moments._RUN - 1))
    assert_close(kernels.mean_std(x), exact_mean_std(x), rtol=1e-13, atol=0)
