"""Inputs that common tools get wrong, and input that is refused."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import farout as fo
from farout import kernels
from tests.kernels.support import SMALL, assert_close, assert_same, exact_mean_std, tuned

pytestmark = pytest.mark.usefixtures("scan_long_lanes")

inf, nan = np.inf, np.nan


@pytest.fixture(params=["sorted", "scanned", "chunked"])
def _every_path(request):
    paths = {"sorted": {}, "scanned": {"LONG_LANE": 1}, "chunked": {"LONG_LANE": 1, "CHUNK": 2}}
    with tuned(**paths[request.param]):
        yield


every_path = pytest.mark.usefixtures("_every_path")


def test_a_missing_value_does_not_take_the_tail():
    assert_same(kernels.clip([1, 2, 3, 4, 100, nan], -1, 7), np.array([1, 2, 3, 4, 7, nan]))


@every_path
def test_masks_are_honoured():
    x = np.ma.array([1, 2, 3, 900, 900], mask=[0, 0, 0, 1, 1])
    assert kernels.median(x) == 2
    assert kernels.clip(x, 2, 5).tolist() == [2, 2, 3, None, None]
    assert kernels.clip(x[2:], None, [[1], [2]]).tolist() == [[1, None, None], [2, None, None]]
    assert kernels.clip([9, 9], None, x[2:4]).tolist() == [3, 9]


@every_path
def test_masks_inside_lists_are_honoured():
    x = np.ma.array([1, 2, 3, 900, 900], mask=[0, 0, 0, 1, 1])
    assert kernels.median(list(x)) == 2
    assert kernels.median([x, x + 1], axis=1).tolist() == [2, 3]
    assert kernels.median([[x], [list(x + 1)]], axis=2).tolist() == [[2], [3]]


@every_path
@pytest.mark.parametrize(
    ("x", "q", "right"),
    [
        ([1, 2, inf], 0.5, 2),
        ([1, 2, 3, inf], 1, inf),
        ([1, 2, 3, inf], 0.7, inf),
        ([-inf, 1, 2, 3, 4], 0.125, -inf),
        ([inf, inf], 0.3, inf),
        ([-inf, inf], 0.5, nan),
        ([-1.5e308, 1.5e308], 0.5, 0),
        ([-1.5e308, 1.5e308], 0.75, 0.75e308),
        ([1.5e308, 1.7e308], 0.5, 1.6e308),
        (np.array([-100, 100], np.int8), 0.5, 0),
        (np.array([-3e38, 3e38], np.float32), 0.5, 0),
        (np.array([3, 1, 2], ">f8"), 0.5, 2),
        (np.array([3, 1, 2], np.float16), 0.5, 2),
    ],
)
def test_interpolation_meets_infinities_and_overflow(x, q, right):
    assert_close(kernels.quantile(x, q), np.float64(right), rtol=1e-15)
    if q == 0.5:
        assert_close(kernels.median(x), np.float64(right), rtol=1e-15)


@every_path
@pytest.mark.parametrize(
    ("x", "right"),
    [
        ([1, 2, 3, 4, inf], 1),
        ([1, inf, inf], 0),
        ([-inf, 0, inf], inf),
        ([-inf, inf], nan),
        ([-1.5e308, 1.5e308], 1.5e308),
    ],
)
def test_mad_meets_infinities_and_overflow(x, right):
    assert_same(kernels.mad(x), np.float64(right))


@every_path
def test_an_infinity_does_not_destroy_the_moments():
    assert_close(kernels.zscore([1, 3, inf, -inf]), np.array([-1, 1, inf, -inf]))


@pytest.mark.parametrize("columns", [(), (3,)])
def test_float32_is_summed_in_float64(columns):
    x = np.add.outer(np.arange(1_000_000) % 2 + 1000, np.zeros(columns)).astype(np.float32)
    mean, std = kernels.mean_std(x)
    assert_close(mean, np.full(columns, 1000.5))
    assert_close(std, np.full(columns, 0.5))


@every_path
@pytest.mark.parametrize("value", [0.1, 1e-320, 1e9 + 0.1, -1.7e308])
@pytest.mark.parametrize("size", [3, 101])
def test_rounding_noise_is_not_spread(value, size):
    assert kernels.mean_std([value] * size) == (value, 0)
    assert kernels.zscore([value] * size).tolist() == [0] * size


@every_path
@pytest.mark.parametrize("unit", [1e200, 1e-200, 2.0**-53])
def test_scores_do_not_depend_on_the_unit(unit):
    assert kernels.zscore(np.array([1, 2, 3, 4, 10]) * unit)[-1] == pytest.approx(1.8973665961)


@every_path
def test_a_deviation_beyond_float64_is_infinite_without_a_warning():
    assert kernels.mean_std([-1.7e308, 1.7e308], ddof=1) == (0, inf)


@every_path
def test_too_few_values_for_ddof_have_no_scores():
    assert np.isnan(kernels.zscore([1, 2], ddof=2)).all()


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30))
def test_moments_of_any_floats_match_exact_arithmetic(values):
    tolerance = max(1e-14 * max(map(abs, values)), 2e-323)
    for tuning in ({}, {"LONG_LANE": 1, "CHUNK": 3}):
        with tuned(**tuning):
            assert_close(kernels.mean_std(values), exact_mean_std(values), atol=tolerance)


@pytest.mark.parametrize("tuning", [{}, SMALL], ids=["whole", "chunked"])
def test_nist_reference_sets(data_dir, tuning):
    folder = data_dir / "nist"
    certified = pd.read_csv(folder / "certified.csv")
    assert len(certified) == 9
    for row in certified.itertuples():
        y = np.loadtxt(folder / f"{row.dataset}.csv", skiprows=1)
        with tuned(**tuning):
            found = kernels.mean_std(y, ddof=1)
        assert_close(found, (row.exact_mean_of_float64, row.exact_sd_of_float64), atol=0)
        assert_close(found, (row.certified_mean, row.certified_sd), rtol=1e-8, atol=0)


@every_path
def test_quartiles_do_not_depend_on_chunks():
    found = kernels.quantile([1, 2, 3, 4, 5, 6, 7, 100], [0.25, 0.5, 0.75])
    assert found.tolist() == [2.75, 4.5, 6.25]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, object])
def test_64_bit_integers_keep_their_order(dtype):
    x = np.array([2**53 + 1, 2**53, 2**53 + 2], dtype)
    assert kernels.percentile_rank(x).tolist() == [2 / 3, 1 / 3, 1]


def test_clip_refuses_to_alter_an_inlier():
    x = 2**53 + np.array([1, 3, 5, 7, 9])
    with pytest.raises(ValueError, match=f"x holds the integer {2**53 + 1}.*convert it to float"):
        kernels.clip(x, 0, None)
    assert kernels.clip(x, 0, 10).tolist() == [10] * 5
    assert kernels.clip(x + 1, 0, None).tolist() == (x + 1).tolist()
    assert kernels.clip(np.ma.array(x, mask=True), 0, None).mask.all()


def test_integers_take_a_fractional_bound():
    assert_same(kernels.clip(np.array([1, 100]), None, 8.5), np.array([1, 8.5]))
    assert_same(kernels.clip(np.array([1, 100]), None, None), np.array([1.0, 100.0]))


def test_float32_takes_bounds_beyond_its_range():
    x, largest = np.array([-inf, 1, inf], np.float32), np.finfo(np.float32).max
    assert_same(kernels.clip(x, -1e300, 1e300), np.array([-largest, 1, largest], np.float32))


def test_numbers_of_any_python_type_are_read():
    assert kernels.median([Decimal("1.5"), Fraction(5, 2), None, pd.NA, True, 10**30]) == 2


ONE_OF_EACH = [
    lambda x, **options: kernels.quantile(x, 0.5, **options),
    kernels.median,
    kernels.mad,
    kernels.mean_std,
    kernels.zscore,
    kernels.percentile_rank,
]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (["1", "2"], TypeError, "x holds text.*convert"),
        ([1, None, "a"], TypeError, "x holds 'a', which is not a real number"),
        ([1j, 2], TypeError, "x holds complex numbers"),
        (np.array(["2020-01-01"], "M8[D]"), TypeError, "x holds dates"),
        (np.array([1], "m8[s]"), TypeError, "x holds durations"),
        ([np.timedelta64(1, "s"), None], TypeError, "x holds .*timedelta64.*not a real number"),
        (np.zeros(2, "f8,f8"), TypeError, "x holds records"),
        (np.ma.zeros(2, "f8,f8"), TypeError, "x holds records"),
        ({1, 2}, TypeError, "not a real number"),
        ([[1, 2], [3]], ValueError, "x must be rectangular"),
        ([10**400, 1], ValueError, "x holds a number too large"),
    ],
)
def test_bad_data_is_refused(x, error, message):
    for function in [*ONE_OF_EACH, lambda x: kernels.clip(x, 0, 1)]:
        with pytest.raises(error, match=message):
            function(x)


@pytest.mark.parametrize(
    ("axis", "error", "message"),
    [
        (1, ValueError, "axis 1 is out of range for an array of 1 dim"),
        (-2, ValueError, "axis -2 is out of range"),
        ((0, -1), ValueError, "names an axis twice"),
        ("time", TypeError, "axis must be an int, a tuple of ints or None; got 'time'"),
        (0.0, TypeError, "axis must be an int"),
        (np.array([0, 1]), TypeError, "axis must be an int"),
    ],
)
def test_a_bad_axis_is_refused(axis, error, message):
    for function in ONE_OF_EACH:
        with pytest.raises(error, match=message):
            function([1, 2], axis=axis)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (kernels.quantile, {"q": 95}, r"q must be from 0 to 1 \(0.95, not 95\)"),
        (kernels.quantile, {"q": [0.5, -0.1]}, "q must be from 0 to 1.*got -0.1"),
        (kernels.quantile, {"q": nan}, "q must be from 0 to 1"),
        (kernels.quantile, {"q": np.ma.array([0.5], mask=True)}, "q must be from 0 to 1"),
        (kernels.quantile, {"q": 0.5, "method": "cubic"}, "unknown method 'cubic'; use .*linear"),
        (kernels.mad, {"scale": "gauss"}, 'scale must be "normal" or a positive number'),
        (kernels.mad, {"scale": 0}, "scale must be"),
        (kernels.mean_std, {"ddof": -1}, "ddof must be a whole number, at least 0"),
        (kernels.zscore, {"ddof": 0.5}, "ddof must be a whole number"),
        (kernels.percentile_rank, {"ties": "mean"}, "unknown ties 'mean'; use one of average"),
        (kernels.clip, {"lower": 5, "upper": 2}, "crossed bounds: lower 5 is above upper 2"),
        (kernels.clip, {"lower": [0, 5], "upper": 2}, "crossed bounds: lower 5"),
        (kernels.clip, {"lower": [0, 0, 0], "upper": 2}, r"shapes \(3,\).*do not broadcast"),
    ],
)
def test_a_bad_argument_is_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function([1.0, 2.0], **arguments)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(3), r"out must be a float64 array of shape \(2,\)"),
        (np.zeros(2, np.int64), "out must be a float64 array"),
        ([0.0, 0.0], "out must be a float64 array"),
        (np.broadcast_to(0.0, 2), "out is read-only"),
    ],
)
def test_a_bad_out_is_refused_and_left_alone(out, message):
    with pytest.raises(ValueError, match=message):
        kernels.clip([1, 2], 0, 1, out=out)
    assert not np.any(out)


@pytest.mark.parametrize("n", [0, -1, 1.5, "2", None])
def test_a_bad_thread_count_is_refused(n):
    before = fo.get_num_threads()
    with pytest.raises(ValueError, match="whole number of threads, at least 1"):
        fo.set_num_threads(n)
    assert fo.get_num_threads() == before


def test_wide_integers_stay_exact_beside_a_missing_value():
    x = [2**53 + 1, None, 2**53]
    np.testing.assert_array_equal(kernels.percentile_rank(x), [1, np.nan, 0.5])
    with pytest.raises(ValueError, match=str(2**53 + 1)):
        kernels.clip(x, 0, None)
