"""Quickselect in place of a sort, at the sizes where it takes over."""

import numpy as np
import pytest

import farout as fo
from farout import kernels
from farout_kernels.lanes import selected
from farout_kernels.runtime.tuning import FEWEST_SELECTED, SELECTED_LANE
from farout_kernels.sort.quicksort import QUICKLY_SORTED
from tests.kernels.support import PATTERNS, assert_same, spy, tuned


def lanes_of(pattern, rows, dtype):
    rng = np.random.default_rng(rows)
    x = np.array([PATTERNS[pattern](rng, rows) for _ in range(FEWEST_SELECTED // rows + 1)]).T
    with np.errstate(over="ignore"):
        x = x.astype(dtype)
    x[rng.random(x.shape) < rng.choice([0, 0, 0.01, 0.9], x.shape[1])] = np.nan
    x[0], x[1, ::7], x[2, ::5] = 1, np.inf, -np.inf
    return x


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("extra", [-1, 0, 1201])
def test_it_gives_what_sorting_does(pattern, dtype, extra):
    rows = max(SELECTED_LANE, QUICKLY_SORTED // np.dtype(dtype).itemsize + 1) + extra
    x, q = lanes_of(pattern, rows, dtype), [0, 0.01, 0.5, 1]
    before = x.copy()

    def results():
        with np.errstate(all="ignore"):
            tables = [fo.fit(x, rule, zero_spread=spread).table() for rule, spread in RULES]
        return kernels.quantile(x, q), tables

    with spy(selected, "_select") as calls:
        quantiles, tables = results()
    assert bool(calls) == (extra >= 0)
    with tuned(FEWEST_SELECTED=2**62):
        expected, expected_tables = results()
    assert_same(quantiles, expected)
    assert all(table.equals(each) for table, each in zip(tables, expected_tables, strict=True))
    assert_same(x, before)


RULES = [("iqr", "widen"), ("quantiles", "widen"), (fo.Fixed(-1, 2), "collapse")]
pytestmark = pytest.mark.filterwarnings("ignore::farout.FitWarning")


def test_poor_pivots_end_in_a_sort():
    x = lanes_of("normal", 1501, "f8")
    x[~np.isfinite(x)] = np.nan
    with tuned(_SPLITS_PER_BIT=0), spy(selected, "_select") as calls:
        assert_same(kernels.quantile(x, [0.3, 0.7]), np.nanquantile(x, [0.3, 0.7], axis=0))
    assert not any(done for _, done in calls)


def test_sums_after_a_selection_do_not_depend_on_the_threads():
    keys = np.repeat(np.arange(260), [50] + [1500] * 259)
    x, tables = np.random.default_rng(0).normal(size=len(keys)), []
    for threads in (1, 8):
        with tuned(threads):
            tables.append(fo.fit(x, fo.SigmaClip(max_iter=1), by=keys).table())
    assert tables[0].equals(tables[1])
