"""What reaches each chunk, and what comes back from it."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.utils import key_split
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import farout as fo

pytestmark = pytest.mark.filterwarnings("ignore::farout.FitWarning")

whole_and_tall = pytest.mark.parametrize("limit", ["128MiB", "64B"], ids=["whole", "tall"])
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.standard_t(3, (300, 3)).round(2)
WEIGHTS = RANDOM.integers(0, 4, 300) * (np.arange(300) >= 100)  # the first chunk has none


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def blocks_of(size):
    return dask.config.set({"array.chunk-size": size})


def test_a_few_named_results_come_back_from_each_pass():
    passes = []

    def scheduler(graph, keys, **options):
        results = dask.get(graph, keys, **options)
        names = {key_split(key) for key in graph.__dask_graph__()}
        passes.append((len(results), {name for name in names if name.startswith("farout")}))
        return results

    values = RANDOM.normal(size=70_000)
    with blocks_of("256KiB"), dask.config.set(scheduler=scheduler):
        fences = fo.fit(da.from_array(values, 1000), "mad")
    assert fences.center == np.median(values)
    assert passes == [
        (5, {"farout-arguments", f"farout-{purpose}", f"farout-{purpose}-merge"})
        for purpose in ("sample", "quantiles", "deviations")
    ]


@whole_and_tall
@pytest.mark.parametrize("lazy_weights", [False, True])
@pytest.mark.parametrize(("rule", "grouped"), [("iqr", True), ("mad", False), ("zscore", False)])
def test_whole_weights_equal_repeated_rows(limit, lazy_weights, rule, grouped):
    by = np.arange(300) % 2 if grouped else None
    weights = da.from_array(WEIGHTS, 70) if lazy_weights else WEIGHTS
    with blocks_of(limit):
        found = fo.fit(da.from_array(VALUES, (100, 2)), rule, weights=weights, by=by)
    twin = fo.IQR(method="averaged_inverted_cdf") if rule == "iqr" else rule
    expected = fo.fit(VALUES.repeat(WEIGHTS, 0), twin, by=by.repeat(WEIGHTS) if grouped else None)
    assert_allclose(found.upper, expected.upper, rtol=1e-12)


@whole_and_tall
def test_weights_that_broadcast_by_dimension(limit):
    grid = xr.DataArray(VALUES.reshape(30, 10, 3), {"lat": np.arange(10) * 9}, ("time", "lat", "x"))
    options = {"dim": ["time", "lat"], "weights": np.cos(np.deg2rad(grid.lat))}
    with blocks_of(limit):
        found = fo.clip(grid.chunk(time=20, lat=4), **options)
    xr.testing.assert_identical(found.compute(), fo.clip(grid, **options))


def test_weights_of_a_table():
    table = pd.DataFrame(VALUES, columns=[*"abc"]).assign(w=WEIGHTS, key=np.arange(300) % 2)
    lazy, expected = dd.from_pandas(table, npartitions=3), fo.fit(table, by="key", weights="w")
    for weights in ("w", lazy["w"]):
        assert_frame_equal(fo.fit(lazy, by="key", weights=weights).table(), expected.table())


@pytest.mark.parametrize(("weight", "message"), [(0, "all zero"), (-1, "negative")])
def test_bad_lazy_weights(weight, message):
    weights = da.full(300, weight, chunks=100)
    with pytest.raises(ValueError, match=message):
        fo.fit(da.from_array(VALUES, 100), weights=weights)
    with pytest.raises(ValueError, match=message):
        fo.fit(dd.from_array(VALUES, 100, [*"abc"]).assign(w=weight), weights="w")


@whole_and_tall
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_missing_codes_reach_each_block(limit, dtype):
    values = np.where(VALUES > 1, -999, VALUES * 10).astype(dtype)
    with blocks_of(limit):
        found = fo.clip(da.from_array(values, (100, 2)), missing=-999).compute()
        filled = xr.DataArray(values, attrs={"_FillValue": -999})
        assert fo.fit(filled.chunk(100)).count == (VALUES <= 1).sum()
    assert_array_equal(found, fo.clip(values, missing=-999), strict=True)
    assert_array_equal(np.isnan(found), VALUES > 1)


def test_codes_by_column():
    table = pd.DataFrame((VALUES * 3).round(), columns=[*"abc"])
    codes = {"a": 0, "c": [1, 2]}
    fences = fo.fit(dd.from_pandas(table, npartitions=3), missing=codes)
    expected = fo.clip(table, missing=codes)
    assert_frame_equal(fences.clip(dd.from_pandas(table, npartitions=2)).compute(), expected)
    assert_array_equal(fences.clip(da.from_array(table.to_numpy(), (100, 2))).compute(), expected)


@pytest.mark.parametrize("form", ["whole", "tall", "table", "column"])
def test_days_of_the_year_overlap_across_chunks(form):
    days = pd.date_range("2003", "2005-12-31", name="time")
    series = pd.Series(RANDOM.normal(size=len(days)), days, name="t")
    options = {"by": fo.DayOfYear(window=31)}
    if form in ("whole", "tall"):
        lazy, options["dim"] = series.to_xarray().chunk(400), "time"
    else:
        lazy = dd.from_pandas(series if form == "table" else series.reset_index(), npartitions=3)
    with blocks_of("4KiB" if form == "tall" else "1MiB"):
        fences = fo.fit(lazy, fo.Quantiles(0.1, 0.9), **options)
    assert_array_equal(
        np.ravel(fences.center)[0],
        series[(days.day_of_year <= 16) | ((days.month == 12) & (days.day >= 17))].median(),
    )
    expected = fo.fit(series, fo.Quantiles(0.1, 0.9), by=options["by"])
    assert_array_equal(np.ravel(fences.upper), expected.upper)
    clipped = fences.clip(lazy).compute()
    assert_array_equal(clipped["t"] if form == "column" else clipped, expected.clip(series))


TABLE = pd.DataFrame(RANDOM.standard_t(2, (80, 6)), columns=[*"abcdey"]).assign(key=[0, 1] * 40)


@pytest.mark.parametrize("other", ["same files", "same read", "other files", "as many files"])
def test_rows_from_separate_reads_are_paired(tmp_path, other):
    dd.from_pandas(TABLE, npartitions=8).to_parquet(tmp_path / "all")
    source = tmp_path / ("all" if other.startswith("same") else "rest")
    if not source.exists():
        edges = [0, 33, 79] if other == "other files" else [0, 1, 2, 3, 4, 5, 40, 41, 79]
        dd.from_pandas(TABLE, npartitions=1).repartition(edges).to_parquet(source)
    whole = dd.read_parquet(tmp_path / "all")
    x = whole[[*"abcde"]] if other == "same read" else dd.read_parquet(tmp_path / "all", [*"abcde"])
    y, key = (
        (whole if other == "same read" else dd.read_parquet(source, [name]))[name]
        for name in ("y", "key")
    )
    kept, target = fo.trim(x, aligned=y, by=key)
    expected = fo.trim(TABLE[[*"abcde"]], aligned=TABLE["y"], by=TABLE["key"])
    assert_frame_equal(kept.compute(), expected[0])
    assert_series_equal(target.compute(), expected[1])
    assert_series_equal(dask.compute(kept, target)[1], expected[1])


def test_rows_that_do_not_pair_are_refused():
    with pytest.raises(ValueError, match="each of the 80 rows; it has 79"):
        fo.trim(dd.from_pandas(TABLE, 2), aligned=dd.from_pandas(TABLE["y"][1:], 2))


@pytest.mark.parametrize(
    "call", [fo.percentile_rank, lambda x: fo.rolling(x, window=5).score(), fo.score]
)
@pytest.mark.parametrize("divisions", [True, False])
def test_a_result_can_be_assigned_to_its_table(tmp_path, call, divisions):
    dd.from_pandas(TABLE, npartitions=4).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path, calculate_divisions=divisions)
    found = lazy.assign(new=call(lazy[["a"]])["a"]).compute()
    assert_frame_equal(found.sort_index(), TABLE.assign(new=call(TABLE["a"])))
