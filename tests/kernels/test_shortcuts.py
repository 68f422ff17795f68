"""Each shortcut gives what the general path gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from farout import kernels
from farout_kernels import api, driver, lone_lane, memory, ordering, scanned_lanes, sifting
from farout_kernels.ranks import TIES
from tests.kernels.support import assert_same, spy, tuned

CALLS = [
    lambda x: kernels.quantile(x, [0, 0.3, 1]),
    kernels.median,
    lambda x: kernels.mad(x, scale="normal"),
    kernels.zscore,
    lambda x: kernels.clip(x, -1, 2.5),
    *[lambda x, ties=ties: kernels.percentile_rank(x, ties=ties) for ties in TIES],
]


def check_against_a_column(lane):
    for call in CALLS:
        assert_same(call(lane), call(lane[:, None])[..., 0])


@given(st.lists(st.floats() | st.integers(-2, 2), max_size=30))
def test_a_lone_lane_equals_a_table_of_one_column(values):
    lane = np.array(values, float)
    assert lone_lane.is_lone_lane(lane)
    check_against_a_column(lane)


@pytest.mark.parametrize("size", [api._FEW_TO_RANK, lone_lane.SMALL])
@pytest.mark.parametrize("extra", [-1, 0])
def test_a_lone_lane_on_both_sides_of_its_limits(size, extra):
    check_against_a_column(np.random.default_rng(0).normal(size=size + extra).round(2))


@pytest.mark.parametrize("extra", [-1, 0])
def test_a_few_long_lanes_are_sorted(extra):
    x = np.random.default_rng(0).normal(size=(driver.LONG_LANE, driver._FEWEST_SCANNED + extra))
    with spy(scanned_lanes, "sift") as passes:
        assert_same(kernels.median(x), np.median(x, axis=0))
    assert bool(passes) == (extra == 0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("ties", ["average", "first"])
def test_sorted_values_are_ranked_without_a_sort(sign, ties):
    x = sign * np.sort(np.random.default_rng(0).normal(size=5000).round(2))
    with spy(ordering, "_sort_if_monotonic") as checks:
        found = kernels.percentile_rank(x, ties=ties)
    assert [skipped for _, skipped in checks] == [True]
    assert_same(found, stats.rankdata(x, "ordinal" if ties == "first" else ties) / len(x))


def test_a_chunk_that_gathers_too_much_is_sifted_again():
    x = np.linspace(0, 1, 1 << 20)
    with tuned(CHUNK=1 << 14), spy(sifting, "_sift") as attempts:
        assert kernels.median(x) == np.median(x)
    assert not all(fitted for _, fitted in attempts)


def test_a_column_of_results_starts_on_a_huge_page():
    column = memory.allocate((1_000_000, 1), np.float64)
    assert column.shape == (1_000_000, 1)
    assert column.ctypes.data % memory._HUGE_PAGE == 0
