"""Every rule, verb and container against one naive oracle."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import farout as fo
from farout._rules.base import RULES
from tests import oracle
from tests.containers import CONTAINERS, LAZY_CONTAINERS, each_of, to_array
from tests.oracle import SCANNED_ROWS

pytestmark = [
    pytest.mark.filterwarnings("ignore::farout.FitWarning"),
    pytest.mark.usefixtures("scan_long_lanes"),
]

multiples = st.sampled_from([1.5, 3.0, (1.25, 2.5)])
tails = st.sampled_from(["both", "lower", "upper"])
methods = st.sampled_from(["linear", "nearest", "median_unbiased"])
cuts = st.sampled_from([(0.05, 0.95), (None, 0.75), (0.25, None), (0.0, 1.0)])

RULE_STRATEGIES = {
    "iqr": st.builds(fo.IQR, multiples, tails, methods),
    "zscore": st.builds(fo.ZScore, multiples, tails, st.just(0)),
    "mad": st.builds(fo.MAD, multiples, tails, st.sampled_from(["normal", 1])),
    "quantiles": st.builds(lambda cut, method: fo.Quantiles(*cut, method), cuts, methods),
    "adjusted_boxplot": st.builds(lambda *each: fo.AdjustedBoxplot(*each), multiples, tails),
    "sigma_clip": st.builds(lambda k, n: fo.SigmaClip(k, max_iter=n), multiples, st.integers(1, 5)),
    "qn": st.builds(fo.Qn, multiples, tails),
    "biweight": st.builds(fo.Biweight, multiples, tails),
    "esd": st.builds(lambda most: fo.ESD(most), st.sampled_from([1, 10])),
    "fixed": st.sampled_from([fo.Fixed(0, 20), fo.Fixed(upper=0.1), fo.Fixed(lower=3)]),
}

SHAPES = {
    "heavy tails": lambda rng, n: 10 * rng.standard_t(2, n),
    "few values": lambda rng, n: rng.poisson(2, n),
    "mostly zeros": lambda rng, n: rng.lognormal(3, 1, n) * (rng.random(n) < 0.2),
    "two terms": lambda rng, n: rng.choice([36, 60], n, p=[0.8, 0.2]),
    "nested modes": lambda rng, n: np.where(
        rng.random(n) < 0.96, rng.choice([5, 9], n, p=[0.83, 0.17]), rng.normal(0, 30, n)
    ),
    "just short of flat": lambda rng, n: rng.lognormal(3, 1, n) * (rng.random(n) < 0.3),
    "rare label": lambda rng, n: 1 + (rng.random(n) < 0.1),
    "indicator": lambda rng, n: rng.random(n) < 0.1,
    "constant": lambda rng, n: np.full(n, 7.1),
}


def sample(rng, shapes, rows, dtype):
    values = np.array([SHAPES[shape](rng, rows) for shape in shapes], float).T
    if np.dtype(dtype).kind == "f":
        for special in (np.nan, np.inf, -np.inf):
            shares = rng.choice([0, 0.1, 1], len(shapes), p=[0.6, 0.36, 0.04])
            values[rng.random(values.shape) < shares] = special
    return values.astype(dtype)


def draw_keys(rng, rows, groups):
    """Keys of a large, a middling and a small group, one that is new if asked for, and NaN."""
    keys = [0.0, 1.0, 2.0, 3.0 if groups > 3 else 0.0, np.nan]
    return rng.choice(keys, rows, p=[0.55, 0.25, 0.08, 0.06, 0.06])


def check_table(fences, expected):
    table = fences.table()
    assert table["status"].tolist() == [lane.status for lane in expected]
    numbers = np.reshape([lane[:5] for lane in expected], (-1, 5))
    assert_allclose(table.iloc[:, :5].to_numpy(float), numbers, rtol=1e-9, atol=1e-9)
    return table.iloc[:, :4].to_numpy()


@each_of(CONTAINERS | LAZY_CONTAINERS)
@pytest.mark.parametrize("name", RULES)
@settings(max_examples=6, phases=[Phase.generate])  # a seed does not shrink
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_rules_verbs_and_containers(name, container, data, seed):
    rule = data.draw(RULE_STRATEGIES[name])
    rng = np.random.default_rng([seed, *f"{name}{container.wrap.__name__}".encode()])
    shapes, dtype = rng.choice(list(SHAPES), 3), rng.choice(["f8", "f4", "i8"])
    rows = rng.choice([1, 4, 13, 60, 300, SCANNED_ROWS + 100])
    train, test = sample(rng, shapes, rows, dtype), sample(rng, shapes, 30, dtype)
    zero_spread = str(rng.choice(["widen", "widen", "collapse"]))
    policy = {"min_count": rng.choice([1, 10]), "fallback": str(rng.choice(["pooled", "skip"]))}
    keys = draw_keys(rng, rows, 3) if rng.random() < 0.5 else None
    new_keys = None if keys is None else draw_keys(rng, len(test), 4)

    whole, fitted_by = container.keyed(train, keys)
    options = {"by": fitted_by, "zero_spread": zero_spread, **policy, **container.options}
    if rule.needs_sorted_lanes and container is LAZY_CONTAINERS["dask table"]:
        with pytest.raises(ValueError, match="whole lanes"):
            fo.fit(whole, rule, **options)
        return
    fences = fo.fit(whole, rule, **options)
    pooled = [oracle.fit_lane(column, rule, zero_spread) for column in train.T]
    # The verbs get the fitted numbers, once checked, so that rounding cannot cross a fence.
    by_row = np.tile(check_table(fences.pooled, pooled), (len(test), 1, 1))
    if keys is not None:
        groups = np.unique(keys[~np.isnan(keys)])
        expected = [
            oracle.fit_group(column[keys == key], column, rule, zero_spread, **policy)
            for key in groups
            for column in train.T
        ]
        keyed = np.isfinite(train[~np.isnan(keys)]).any(axis=0)
        expected = [
            lane if keyed[at % 3] else lane._replace(status="empty")
            for at, lane in enumerate(expected)
        ]
        if policy["fallback"] == "skip" and rule.learns:
            by_row[:] = np.nan
        for key, own in zip(groups, check_table(fences, expected).reshape(-1, 3, 4), strict=True):
            by_row[new_keys == key] = own

    new, by = container.keyed(test.copy(), new_keys)
    floats = test.astype("f4" if dtype == "f4" else "f8")
    for verb in oracle.VERBS:
        result = getattr(fences, verb)(new, by=by)
        wanted = oracle.apply(verb, floats, *by_row.transpose(2, 0, 1))
        plain = verb == "flag" and np.ma.isMaskedArray(new)
        assert type(result) is (np.ndarray if plain else type(new))
        assert_allclose(to_array(result), wanted, rtol=1e-15, strict=True, err_msg=verb)
    keep = ~oracle.apply("flag", floats, *by_row.transpose(2, 0, 1)).any(axis=1)
    assert_array_equal(to_array(fences.trim(new, by=by)), test[keep], strict=True)
    assert not to_array(fences.flag(fences.clip(new, by=by), by=by)).any()
    assert_array_equal(to_array(new), test, strict=True)

    verb = rng.choice([*oracle.VERBS, "trim"])
    assert_allclose(
        to_array(getattr(fo, verb)(whole, rule, **options)),
        to_array(getattr(fences, verb)(whole, by=fitted_by)),
        rtol=1e-9,
    )
