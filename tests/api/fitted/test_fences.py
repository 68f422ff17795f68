"""Rules, `fit`, and what `Fences` shows."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy import inf, nan
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import farout as fo
import farout.pandas
import farout.xarray
from farout._rules.base import RULES
from tests.containers import CONTAINERS, every_container, to_array
from tests.oracle import VERBS

B = [1.0, 2, 3, 4, 100]
TABLE = pd.DataFrame({"a": B, "b": np.multiply(B, 10)})


@pytest.mark.parametrize(
    "text",
    [
        "IQR(k=1.5)",
        "IQR(k=(1.0, 3.0), tail='upper', method='nearest')",
        "ZScore(k=3.0, ddof=1)",
        "MAD(k=3.29, scale=1.0)",
        "Quantiles(lower=0.05, upper=0.95)",
        "Quantiles(upper=0.9)",
        "Fixed(lower=0.0)",
    ],
)
def test_rules_are_frozen_values(text):
    rule = eval(text, vars(fo))
    assert repr(rule) == text
    assert {rule} == {pickle.loads(pickle.dumps(rule)), copy.deepcopy(rule)}
    with pytest.raises(AttributeError):
        rule.k = rule.lower = 2


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if rule.learns])
def test_a_string_is_the_default_rule(name):
    assert fo.fit(B, name).rule == RULES[name]()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[(lambda k=k: fo.IQR(k), "k must be") for k in (-1, nan, inf, "2", (1,), (1, 2, 3), None)],
        (lambda: fo.IQR(np.ones((2, 2))), "k must be"),
        (lambda: fo.IQR(tail="right"), "tail must be"),
        (lambda: fo.IQR(method="cubic"), "method"),
        (lambda: fo.ZScore(ddof=-1), "ddof must be"),
        (lambda: fo.MAD(scale=0), "scale"),
        (lambda: fo.Quantiles(0.05), "give both quantiles"),
        (lambda: fo.Quantiles(5, 95), "0.95, not 95"),
        (lambda: fo.Quantiles(0.9, 0.1), "crossed"),
        (lambda: fo.Fixed("0"), "lower must be a number"),
        (lambda: fo.Fixed(0, nan), "upper must be a number"),
        (lambda: fo.Fixed(0, {"a": 1}), "upper must be .* pandas Series .* DataArray"),
        (lambda: fo.Quantiles(TABLE["a"], 1), "lower must be a number, or None"),
        (lambda: fo.fit(B, "tukey"), "unknown rule 'tukey'; use one of .*'iqr'"),
        (lambda: fo.fit(B, "fixed"), "unknown rule"),
        (lambda: fo.fit(B, fo.IQR), "rule must be a rule.* class IQR, which needs its paren"),
        (lambda: fo.fit(TABLE, TABLE["a"]), "got a Series; name any other argument"),
        (lambda: fo.clip(TABLE, fo.fit(TABLE)), r"as in fences.clip\(data\)$"),
        (lambda: fo.clip(TABLE, fo.fit(TABLE, {"a": "iqr"})), r"as in fences.clip\(data\)$"),
        (lambda: fo.clip(TABLE.groupby("a")), "its keys as by="),
        (lambda: fo.fit(TABLE).clip(TABLE.iloc[0]), "one row as a dict"),
        (lambda: fo.fit(["1", "2"]), "holds text"),
        (lambda: fo.fit([1j]), "complex"),
        (lambda: fo.fit([[1, 2], [3]]), "rectangular"),
        (lambda: fo.fit({"a": B}), "pass a DataFrame"),
        (lambda: fo.fit(B, axis=1), "axis 1 is out of range"),
        (lambda: fo.fit(B, dim="time"), "dim is for xarray"),
        (lambda: fo.fit(B, columns="a"), "columns is for tables"),
        (lambda: fo.fit(B, {"a": "iqr"}), "mapping of rules is for tables"),
        (lambda: fo.fit(TABLE, axis=1), "axis is for arrays"),
        (lambda: fo.fit(TABLE, columns=["a", "c"]), "no column 'c'; the data has 'a', 'b'"),
        (lambda: fo.fit(TABLE, exclude="c"), "no column 'c'"),
        (lambda: fo.fit(TABLE, {"a": "iqr"}, columns="a"), "leave columns out"),
        (lambda: fo.fit(B, min_count=0.5), "min_count must be"),
        (lambda: fo.fit(B, fallback=None), "fallback must be"),
        (lambda: fo.fit(B, zero_spread="ignore"), "zero_spread must be"),
        (lambda: fo.clip(B, k=3), "unknown keyword 'k'"),
        (lambda: fo.clip(B, fall_back="skip"), "use .*'fallback', 'zero_spread'$"),
        (lambda: fo.trim(np.ones((2, 2)), axis=None), "one axis"),
        (lambda: fo.fit(TABLE).clip(TABLE[["a"]]), "lacks the fitted column 'b'"),
        (lambda: fo.fit(TABLE).clip(TABLE.astype(str)), "column 'a' holds"),
        (lambda: fo.fit(TABLE).clip(np.ones((2, 3))), "these 2 columns: 'a', 'b'"),
        (lambda: fo.fit(TABLE).clip(TABLE.to_xarray()), "cannot match xarray data"),
        (lambda: fo.fit(TABLE.values).clip(TABLE), "cannot match a table"),
        (lambda: fo.fit(TABLE.values).clip(B), r"needs shape \(any, 2\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_0d_array_is_a_number():
    assert fo.IQR(np.array(3)) == fo.IQR(np.array([3.0])[0]) == fo.IQR(3)


def test_statistics_come_in_the_datas_terms():
    for single in (B, pd.Series(B), pl.Series(B)):
        assert type(fo.fit(single).upper) is np.float64
    assert_array_equal(fo.fit(TABLE.values.T, axis=-1).upper, [7.0, 70.0], strict=True)
    assert fo.fit(np.ones((2, 3, 4)), axis=(0, 2)).count.tolist() == [8] * 3
    for table in (TABLE, pl.from_pandas(TABLE)):
        assert_series_equal(fo.fit(table).upper, pd.Series({"a": 7.0, "b": 70.0}, name="upper"))
        grouped = fo.fit(table, by=[4] * 5, min_count=1)
        assert_frame_equal(grouped.upper, pd.DataFrame({"a": 7.0, "b": 70.0}, [4]))
    expected = xr.Dataset({"a": 7.0, "b": 70.0})
    xr.testing.assert_equal(fo.fit(TABLE.to_xarray()).upper, expected)


def test_a_rule_for_each_column():
    table = TABLE.assign(c=B, d=B)
    for data in (table, pl.from_pandas(table), table.to_xarray()):
        clipped = fo.clip(data, {"d": "iqr", "b": fo.Fixed(upper=25), "a": "iqr"})
        assert to_array(clipped)[-1].tolist() == [7, 25, 100, 7]


def test_fences_of_a_table_take_any_table():
    fences = fo.fit(TABLE)
    for name in ("ndarray", "masked", "nullable", "arrow", "polars"):
        assert to_array(fences.clip(CONTAINERS[name]([50], [500]))).tolist() == [[7, 70]]


@pytest.mark.parametrize(
    ("values", "lower", "upper", "scale"),
    [
        ([1, 1, 1, 1, 100], 1, 1, 1),
        ([36] * 80 + [60] * 20, 36, 60, 24),
        ([0] * 40 + [11, 12, 13, 14, 100], 0, 17, 2),
        ([0] * 200 + [5] * 40 + [11, 12, 13, 14, 100], 0, 17, 2),
    ],
)
@pytest.mark.filterwarnings("ignore::farout.FitWarning")
def test_widening(values, lower, upper, scale):
    lane = fo.fit(values).table().iloc[0].tolist()
    status = "widened" if lower < upper else "collapsed"
    assert lane == [lower, upper, values[0], scale, len(values), status]
    assert fo.fit(values, fo.IQR(tail="upper")).lower == -inf


@every_container
def test_zero_spread_can_be_refused(container):
    with pytest.raises(ValueError, match=r"zero spread in .*('b'|column=b|lane 1)"):
        fo.fit(container(B, [5.0] * 5), zero_spread="raise", **container.options)
    fo.fit(container(B, [0, 0, 0, 0, 1]), zero_spread="raise", **container.options)


@pytest.mark.parametrize(
    "call", [fo.fit, fo.clip, fo.trim, fo.features, lambda table: table.farout.flag()]
)
def test_one_warning_at_the_callers_line(call):
    with pytest.warns(fo.FitWarning, match="columns 0, 1, .* and 12 more") as caught:
        call(pd.DataFrame(np.tile([0] * 24 + [60], (20, 1)).T))
    assert [each.filename for each in caught] == [__file__]


@every_container
def test_a_lane_without_finite_values_changes_nothing(container):
    fences = fo.fit(container([nan, inf, -inf]), **container.options)
    assert fences.table().iloc[0, :4].isna().all()
    assert_array_equal(to_array(fences.impute(container([1e300, inf]))), [[1e300], [inf]])


def test_float32_fences_are_rounded_before_use():
    fences, values = fo.fit([], fo.Fixed(-1e300, 0.1)), np.float32([-inf, 0.1, 1])
    assert fences.flag(values).tolist() == [True, False, True]
    assert not fences.flag(fences.clip(values)).any()


def test_wide_integers_are_fine_where_they_are_not_kept():
    assert fo.clip([1, 2, 3, 4, 2**53 + 1]).tolist() == [1, 2, 3, 4, 7]
    assert fo.trim(2**53 + np.array([1, 3, 5])).tolist() == [2**53 + n for n in (1, 3, 5)]


@every_container
def test_fences_are_immutable_and_pickle(container):
    values = np.array([B, B]).T
    fences = fo.fit(container.wrap(values), by=[1] * 5, min_count=1, **container.options)
    before, shown = fences.table(), fences.upper
    values[:] = 0
    shown *= 0
    with pytest.raises(AttributeError):
        fences.upper = 0
    for each in (fences, pickle.loads(pickle.dumps(fences)), copy.deepcopy(fences)):
        assert_frame_equal(each.table(), before)
        assert to_array(each.clip(container([50], [5]), by=[1])).tolist() == [[7, 5]]


@pytest.mark.parametrize("name", ["ndarray", "masked", "DataArray"])
@pytest.mark.parametrize("verb", [*VERBS, "trim", "signed_log", "percentile_rank"])
def test_a_result_is_new_even_if_nothing_changes(name, verb):
    data = CONTAINERS[name]([3.0, nan, 1.0, 2.0])
    result = getattr(fo, verb)(data, **({} if verb == "signed_log" else CONTAINERS[name].options))
    assert not np.shares_memory(result, data)
    assert name != "masked" or not np.shares_memory(np.ma.getmaskarray(result), data.mask)
    assert_array_equal(to_array(data)[:, 0], [3, nan, 1, 2])


@every_container
def test_the_repr_is_short_and_shows_the_fences(container):
    keys = np.arange(1000) // 5
    text = repr(fo.fit(container(B * 200, B * 200), by=keys, min_count=5, **container.options))
    assert text.startswith("Fences(IQR(k=1.5), 200 groups)\n")
    assert len(text.splitlines()) < 20
    assert text.splitlines()[3].split()[-6:] == ["-1.0", "7.0", "3.0", "2.0", "5", "ok"]


@pytest.mark.parametrize("data", [TABLE, TABLE["a"], TABLE.to_xarray(), TABLE["a"].to_xarray()])
def test_accessors(data):
    for verb in (*VERBS, "trim", "features"):
        assert getattr(data.farout, verb)("mad").equals(getattr(farout, verb)(data, "mad"))
    assert data.farout.fit("mad").rule == fo.MAD()
