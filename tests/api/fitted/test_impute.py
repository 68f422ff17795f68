"""Imputing from neighbours, and treating whole numbers in their own dtype."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import farout as fo
from tests.api.fitted.support import DASK_TABLE, IN_ORDER
from tests.containers import CONTAINERS, LAZY_CONTAINERS, each_of, to_array

seeds = st.integers(0, 2**32).map(np.random.default_rng)
METHODS = ["linear", "previous", "nearest"]
LIMITS = fo.Fixed(-5, 5)


def readings(rng, *shape):
    return rng.choice([0, 100, nan], shape, p=[0.6, 0.3, 0.1]) + rng.random(shape)


def with_pandas(series, method):
    good = series.where(series < 5)
    if method == "linear":
        filled = good.interpolate("index", limit_direction="both")
    elif method == "nearest":
        filled = (good.interpolate("nearest") if good.count() > 1 else good).ffill().bfill()
    else:
        filled = good.ffill()
    return filled.where(series.notna())


@pytest.mark.parametrize("method", METHODS)
@given(seeds)
def test_by_time_within_groups_in_any_order(method, rng):
    times = pd.to_datetime(rng.integers(1, 4, 40).cumsum(), unit="h").rename("time")
    table = pd.DataFrame({"x": readings(rng, 40), "site": rng.choice(["a", "b"], 40)}, times)
    expected = table.groupby("site")["x"].transform(with_pandas, method)
    found = fo.impute(table.sample(frac=1, random_state=rng), LIMITS, by="site", method=method)
    assert_allclose(found["x"].sort_index(), expected, rtol=1e-9)
    for data in (table.reset_index(), table.set_index("site", append=True)):
        assert_allclose(fo.impute(data, LIMITS, by="site", method=method)["x"], expected)
    in_polars = pl.from_pandas(table.reset_index())
    for data in (in_polars, in_polars.lazy()):
        found = fo.impute(data, LIMITS, by="site", method=method).lazy().collect()
        assert_allclose(found["x"], expected, rtol=1e-9)


@each_of(IN_ORDER)
@pytest.mark.parametrize("method", METHODS)
def test_by_position_in_every_container(container, method):
    values, keys = readings(np.random.default_rng(0), 50, 3), np.arange(50) % 2
    expected = pd.DataFrame(values).groupby(keys).transform(with_pandas, method)
    data, options = container.wrap(values), {"by": keys, **container.options}
    assert_allclose(to_array(fo.impute(data, LIMITS, method=method, **options)), expected)
    found = fo.fit(data, LIMITS, **options).impute(data, by=keys, method=method)
    assert_allclose(to_array(found), expected)


def test_limit():
    values = [1, 9, 3, 9, nan, 9, 3, 9, 9]
    found = fo.impute(values, LIMITS, method="linear", limit=2)
    assert_array_equal(found, [1, 2, 3, nan, nan, nan, 3, 3, 3])
    found = fo.impute(values, LIMITS, method="previous", limit=1)
    assert_array_equal(found, [1, 1, 3, 3, nan, nan, 3, 3, nan])


def test_seasons_do_not_cut_the_series():
    times = pd.date_range("2021-01-20", "2021-02-11", name="time")
    line = pd.Series(np.arange(23) / 10, times)
    series = line.where(times != "2021-02-01", 99)
    grid, options = series.to_xarray(), {"method": "linear"}
    for data, by in [
        (series, times.month),
        (series, [times.month, ["site"] * 23]),
        (series, fo.DayOfYear()),
        (grid, "time.month"),
        (grid, grid["time.month"]),
    ]:
        assert_allclose(fo.impute(data, LIMITS, by=by, **options), line)
    table = series.reset_index(name="x").assign(month=times.month)
    assert_allclose(fo.impute(table, LIMITS, by="month", **options)["x"], line)
    sites = np.where(times.month == 1, 7, 8)
    assert fo.impute(series, LIMITS, by=sites, **options)["2021-02-01"] == line["2021-02-02"]


def test_new_groups_stay_apart():
    train = pd.DataFrame({"x": np.arange(10.0), "site": "a"})
    new = pd.DataFrame({"x": [1.0, 99, 3], "site": ["b", "c", "c"]})
    found = fo.fit(train, by="site", fallback="pooled").impute(new, method="linear")
    assert found["x"].tolist() == [1, 3, 3]


def test_along_a_numeric_key_and_another_calendar():
    table = pd.DataFrame({"depth": [0, 10, 40], "x": [0.0, 99, 4]})
    found = fo.impute(table, LIMITS, method="linear", on="depth")
    assert found.to_dict("list") == {"depth": [0, 10, 40], "x": [0, 1, 4]}
    days = xr.date_range("2000-02-29", periods=5, calendar="360_day", use_cftime=True)[[0, 1, 4]]
    grid = xr.DataArray(table["x"].to_numpy(), {"time": days})
    assert fo.impute(grid, LIMITS, method="linear").values.tolist() == [0, 1, 4]


def test_a_row_without_a_time_has_no_neighbours():
    series = pd.Series([1.0, 99, 99, 3], pd.to_datetime([0, None, 1, 2], unit="D"))
    assert_array_equal(fo.impute(series, LIMITS, method="linear"), [1, nan, 2, 3])


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i4", "i8", "u8"])
@given(seeds, st.sampled_from("CF"))
def test_whole_numbers_stay_whole(dtype, rng, order):
    values, keys = rng.integers(0, 100, (60, 3)).astype(dtype, order=order), np.arange(60) % 2
    fences = fo.fit(values, fo.IQR(rng.choice([0.1, 9])), by=keys)
    lower, upper = np.ceil(fences.lower[keys]), np.floor(fences.upper[keys])
    clipped = fences.clip(values, by=keys, keep_dtype=True)
    assert clipped.dtype == np.dtype(dtype).newbyteorder("=")
    assert_array_equal(clipped, values.clip(lower, upper))
    expected = np.where(fences.flag(values, by=keys), np.rint(fences.center[keys]), values)
    assert_array_equal(fences.impute(values, by=keys, keep_dtype=True), expected)


@each_of(CONTAINERS | LAZY_CONTAINERS)
def test_wide_integers_are_exact(container):
    values = np.array([[-(2**63), 2**53 + 1, 2**60 + 1, 2**63 - 1]]).T
    for rule, expected in [
        (fo.Fixed(0.5, 2**60), [1, 2**53 + 1, 2**60, 2**60]),
        (fo.Fixed(-1e30, 2.0**63), values[:, 0].tolist()),
    ]:
        found = fo.clip(container.wrap(values), rule, keep_dtype=True, **container.options)
        assert to_array(found)[:, 0].tolist() == expected


def test_nulls_codes_floats_and_records():
    table = pd.DataFrame({"n": pd.array([1, None, 99], "Int8"), "m": [1, -999, 99], "x": 7.5})
    fences = fo.fit(table, fo.Fixed(0, 5.5), missing=-999)
    expected = pd.DataFrame({"n": pd.array([1, None, 5], "Int8"), "m": [1, -999, 5], "x": 5.5})
    pd.testing.assert_frame_equal(fences.clip(table, keep_dtype=True), expected)
    record = fences.clip({"n": 99, "m": None, "x": 9.0}, keep_dtype=True)
    assert repr(record) == "{'n': 5, 'm': None, 'x': 5.5}"


def test_fences_with_no_whole_number_between_them_round_outward():
    assert fo.clip([0, 1, 2, 9], fo.Fixed(1.2, 1.8), keep_dtype=True).tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1], {"method": "cubic"}, "method must be one of"),
        ([1], {"limit": 2}, "limit and on are for"),
        ([1], {"method": "linear", "limit": 0}, "limit must be"),
        ([1], {"method": "linear", "keep_dtype": True}, "leave out keep_dtype"),
        ([[1, 2]], {"method": "linear", "axis": None}, "along one axis"),
        ([1, 2], {"method": "linear", "on": np.array(["a", "b"])}, "times or numbers"),
        (np.uint8([1]), {"rule": fo.Fixed(300), "keep_dtype": True}, "uint8 holds no value"),
        ([2**53 + 1, 1], {"rule": fo.Fixed(0), "method": "linear"}, "cannot hold exactly"),
        (DASK_TABLE([1.0]), {"method": "linear"}, "map_partitions"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fo.impute(data, **options)


@pytest.mark.parametrize("key", ["depth", 0, ("depth", "m")])
def test_the_column_of_a_key_is_left_alone_whatever_its_label(key):
    table = pd.DataFrame({key: [1, 2, 3, 6, 7, 8, 500], "x": [1, 2, 90, 6, 7, 8, 9]})
    found = fo.impute(table, method="linear", on=key)
    assert found[key].equals(table[key])
    assert found["x"].tolist() == [1, 2, 3, 6, 7, 8, 9]
