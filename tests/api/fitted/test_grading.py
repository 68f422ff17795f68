"""QARTOD codes from rules, fences, moving windows and flags."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_array_equal

import farout as fo
from tests.api.fitted.support import IN_ORDER
from tests.containers import CONTAINERS, LAZY_CONTAINERS, each_of, to_array

VALUES = np.array([[-6, -5, -1, 0, 30, 31, 40, 41, nan, -999], [10] * 10]).T
CODES = np.array([[4, 3, 3, 1, 1, 3, 3, 4, 9, 9], [1] * 10], np.uint8).T
SUSPECT, FAIL = fo.Fixed(0, 30), fo.Fixed(-5, 40)


@each_of(CONTAINERS | LAZY_CONTAINERS)
def test_the_gross_range_test(container):
    data, options = container.wrap(VALUES), container.options
    found = fo.grade(data, suspect=SUSPECT, fail=FAIL, missing=-999, **options)
    assert_array_equal(to_array(found), CODES, strict=True)
    fences = fo.fit(data, FAIL, missing=-999, **options)
    found = fo.grade(data, suspect=[SUSPECT], fail=fences, **options)
    assert_array_equal(to_array(found), CODES, strict=True)


def test_against_ioos_qc():
    qartod = pytest.importorskip("ioos_qc.qartod")
    values = np.random.default_rng(0).integers(-10, 50, 500).astype(float)
    values[::9] = nan
    expected = qartod.gross_range_test(values, fail_span=(-5, 40), suspect_span=(0, 30))
    assert_array_equal(fo.grade(values, suspect=SUSPECT, fail=FAIL), np.ma.getdata(expected))


@each_of(IN_ORDER)
def test_windows_and_flags(container):
    values = np.array([[1.0, 2, 3, 2, 1, 50, 2, nan]] * 2).T
    data, options = container.wrap(values), container.options
    spikes = fo.rolling(data, window=5, **options)
    assert to_array(fo.grade(data, suspect=spikes))[:, 0].tolist() == [2, 2, 1, 1, 1, 3, 1, 9]
    flags = fo.flag(data, fo.Fixed(1.5), **options)
    found = fo.grade(data, suspect=spikes, fail=flags)
    assert to_array(found)[:, 1].tolist() == [4, 1, 1, 1, 4, 3, 1, 9]


def test_tests_of_different_columns():
    table = pd.DataFrame({"a": [1, 50, 2], "site": "x", "b": [1.0, nan, 50], "c": 0.0})
    found = fo.grade(table, suspect={"b": FAIL}, fail=[{"a": FAIL}, [True, False, False]])
    assert found.to_dict("list") == {"a": [4, 4, 1], "b": [4, 9, 3]}
    assert list(fo.grade(table, fail=table["a"] > 9)) == ["a", "b", "c"]
    assert list(fo.grade(table, fail=fo.fit(table, FAIL), exclude="a")) == ["b", "c"]
    query = pl.from_pandas(table).lazy()
    assert fo.grade(query, fail={"b": FAIL}).collect()["b"].to_list() == [1, 9, 4]
    assert fo.grade({"a": 50, "b": None, "c": 0}, fail=fo.fit(table, FAIL)) == {
        "a": 4,
        "b": 9,
        "c": 1,
    }


def test_a_test_of_the_steps_says_nothing_of_what_is_missing():
    series = pd.Series([1.0, 2, 3, 4, 5, 6])
    found = fo.grade(series, suspect=fo.rolling(series.diff(), window=3))
    assert found.tolist() == [2, 2, 2, 1, 1, 1]


def test_flags_broadcast_by_dimension_and_cf_attributes_are_set():
    grid = xr.DataArray(np.eye(2), {"x": [1, 2], "y": [3, 4]}, name="t", attrs={"units": "K"})
    for data in (grid, grid.to_dataset(), xr.DataTree.from_dict({"a": grid.to_dataset()})):
        found = fo.grade(data, suspect=grid["y"] == 4, fail=(grid > 0).T & (grid["x"] == 1))
        found = found if data is grid else found["a/t" if "a" in data else "t"]
        assert found.values.tolist() == [[4, 3], [1, 3]]
        assert found.attrs["flag_values"].tolist() == [1, 2, 3, 4, 9]
        assert "units" not in found.attrs
    with pytest.raises(ValueError, match="dimensions and labels"):
        fo.grade(grid, fail=(grid > 0).assign_coords(x=[2, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "at least one test"),
        ({"fail": 3}, "a test must be"),
        ({"fail": np.array([1.5, 2])}, "got numbers"),
        ({"fail": [True]}, "each of the 2 rows"),
        ({"fail": pd.Series([True, False], [1, 0])}, "index of a test differs"),
        ({"fail": [True, False], "min_count": 3}, "no test is one"),
        ({"fail": pd.DataFrame({"x": [True, False]})}, "a test is for 'x'"),
        ({"fail": fo.IQR}, "parenth"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fo.grade(pd.Series([1.0, 2]), **options)


def test_the_rules_of_fitted_fences_are_a_test():
    table = pd.DataFrame(VALUES, columns=["a", "b"])
    rules = fo.fit(table, {"a": SUSPECT, "b": SUSPECT}).rule
    assert_array_equal(fo.grade(table, suspect=rules, fail=FAIL, missing=-999), CODES)
