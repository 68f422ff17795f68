"""Grids that are chunked along time, and too large to rechunk."""

import sys
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.utils import key_split
from numpy.testing import assert_allclose, assert_array_equal

import farout as fo
from farout.extend import Estimate

pytestmark = pytest.mark.filterwarnings("ignore::farout.FitWarning")

STEPS, CELLS, CHUNK = 600, 60, 30
RANDOM = np.random.default_rng(0)
SEASONS = 280 + 9 * np.sin(np.arange(STEPS) / 58)[:, None] + RANDOM.normal(size=(STEPS, CELLS))


def untidy():
    x = SEASONS.copy()
    x[RANDOM.random(x.shape) < 0.1] = np.nan
    x[::50, 10:20], x[1::90, 20:25], x[2::70, 25] = -9999, np.inf, -np.inf
    x[:, 0], x[:, 1], x[:, 2] = np.nan, 7, x[:, 2] > 280
    x[:, 3] = RANDOM.exponential(size=STEPS) * (RANDOM.random(STEPS) < 0.3)
    x[3:, 4], x[1:, 5], x[:, 6] = np.nan, np.nan, RANDOM.lognormal(0, 5, STEPS)
    x[::3, 7], x[:, 8] = 280, 1 + RANDOM.integers(0, 900, STEPS) * 2.0**-52
    x[:, 9] = RANDOM.choice([-1, 1], STEPS) * RANDOM.uniform(0.1, 1, STEPS) * 3e38
    x[:, 26:40] = x[:, 26:40].round(1)
    return x


@pytest.fixture
def passes():
    """Make every grid count as large, and list the names of each computation's own tasks."""
    seen = []

    def scheduler(graph, keys, **options):
        names = set(map(key_split, graph.__dask_graph__()))
        seen.append({name.removeprefix("farout-") for name in names if name.startswith("farout")})
        return dask.get(graph, keys, **options)

    with dask.config.set({"array.chunk-size": "7KiB", "scheduler": scheduler}):
        yield seen


def purposes(passes):
    return [min(names - {"arguments", "missing"}, key=len) for names in passes]


def assert_same(found, expected, rtol=0):
    found, expected = found.table(), expected.table()
    assert_array_equal(found.pop("status"), expected.pop("status"))
    assert_allclose(found, expected, rtol=rtol)


@pytest.mark.parametrize("method", ["linear", "lower", "hazen", "closest_observation"])
@pytest.mark.parametrize("cuts", [(0.25, 0.75), (0.002, 0.999), (0.499, 0.501)])
def test_quantiles_take_two_reads_and_equal_numpy(passes, cuts, method):
    fences = fo.fit(da.from_array(SEASONS, (CHUNK, -1)), fo.Quantiles(*cuts, method=method))
    assert_array_equal([fences.lower, fences.upper], np.quantile(SEASONS, cuts, 0, method=method))
    assert_array_equal(fences.center, np.median(SEASONS, axis=0))
    assert purposes(passes) == ["sample", "bins", "quantiles"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("iqr", ["sample", "bins", "quantiles"]),
        ("zscore", ["sample", "moments", "whole-lanes"]),
        ("mad", ["fit"]),
        ("sigma_clip", ["fit"]),
    ],
)
def test_untidy_cells_are_fitted_as_in_memory(passes, rule, expected, dtype):
    x = untidy().astype(dtype)
    found = fo.fit(da.from_array(x, (CHUNK, -1)), rule, missing=-9999)
    assert_same(found, fo.fit(x, rule, missing=-9999), 1e-12 if rule == "zscore" else 0)
    assert purposes(passes) == expected


def test_moments_take_one_read(passes):
    fences = fo.fit(da.from_array(SEASONS, (CHUNK, -1)), "zscore")
    assert_allclose([fences.center, fences.scale], [SEASONS.mean(0), SEASONS.std(0)], rtol=1e-12)
    assert purposes(passes) == ["sample", "moments"]


def test_a_grid_of_mostly_zeros_is_rechunked_at_once(passes):
    rain = np.maximum(SEASONS - 283, 0)
    assert_same(fo.fit(da.from_array(rain, (CHUNK, -1))), fo.fit(rain))
    assert purposes(passes) == ["sample", "fit"]


@pytest.mark.parametrize("dry", [0, 1, 2])
def test_only_the_pillars_of_mostly_zeros_are_rechunked(passes, dry):
    x = SEASONS.T[None] + np.arange(3)[:, None, None]
    x[dry] = np.maximum(x[dry] - 285, 0)
    reads = np.zeros(3, int)

    def read(block, block_id=None):
        reads[block_id[0]] += block_id[2] == 0
        return block

    lazy = da.from_array(x, (1, -1, (75, *[25] * 21))).map_blocks(read, meta=x[:0])
    assert_same(fo.fit(lazy, axis=2), fo.fit(x, axis=2))
    assert reads.tolist() == [2 if pillar == dry else 3 for pillar in range(3)]  # with the sample
    assert purposes(passes).count("bins") == 2


def test_all_pillars_are_rechunked_together_for_a_rule_that_needs_it(passes):
    x = np.hstack([SEASONS, -SEASONS])
    assert_same(fo.fit(da.from_array(x, (CHUNK, (60, 0, 59, 1))), "mad"), fo.fit(x, "mad"))
    assert purposes(passes) == ["fit"]


def test_a_grid_is_rechunked_without_pyarrow(passes, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    fences = fo.fit(da.from_array(SEASONS, (CHUNK, -1)))
    assert_array_equal(fences.center, np.median(SEASONS, axis=0))
    assert purposes(passes) == ["fit"]


def test_any_dimensions_and_chunks(passes):
    counts = np.ma.masked_less((SEASONS * 100).astype(np.int32), 27_000).reshape(20, 30, 2, 30)
    chunks = ((0, 3, *[1] * 17), 15, 1, 30)
    found = fo.fit(da.from_array(counts, chunks).transpose(3, 0, 2, 1), axis=(1, 3))
    assert_same(found, fo.fit(counts.transpose(3, 0, 2, 1), axis=(1, 3)))
    grid = xr.DataArray(SEASONS.T.reshape(6, 10, STEPS), dims=["lat", "lon", "time"])
    assert_same(fo.fit(grid.chunk(time=CHUNK), dim="time"), fo.fit(grid, dim="time"))
    assert purposes(passes)[-3:] == ["sample", "bins", "quantiles"]


def test_a_rule_may_ask_for_more_than_it_did_at_first(passes):
    @dataclass(frozen=True)
    class Moody(fo.Rule):
        def estimate(self, lanes):
            low, high = lanes.quantiles([0.1, 0.9])
            center, scale = lanes.median_and_mad() if low.min() > 99 else (low, high)
            return Estimate(low, high, center, scale)

    assert_same(fo.fit(da.from_array(SEASONS, (CHUNK, -1)), Moody()), fo.fit(SEASONS, Moody()))
    assert purposes(passes)[-1] == "whole-lanes"


def test_a_rule_that_refuses_some_values_is_judged_by_the_real_ones(passes):
    class Positive(fo.Rule):
        def estimate(self, lanes):
            least, low, high = lanes.quantiles([0, 0.1, 0.9])
            if (least <= 0).any():
                raise ValueError("only for positive values")
            return Estimate(low, high, low, high - low)

    lazy = da.from_array(SEASONS, (CHUNK, -1))
    assert_same(fo.fit(lazy, Positive()), fo.fit(SEASONS, Positive()))


def test_data_that_changes_between_reads_is_refused(passes):
    lazy = da.from_array(SEASONS, (CHUNK, -1))
    with pytest.raises(ValueError, match="changed between passes"):
        fo.fit(lazy.map_blocks(lambda block: block + RANDOM.normal(size=block.shape)))
