import weakref
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal, assert_series_equal

import farout as fo
import farout.polars
from farout_adapters import adapter_for
from farout_adapters.core.adapter import LaneChoice

pytestmark = pytest.mark.filterwarnings("ignore::farout.FitWarning")

ROWS = 120
VERBS = ["flag", "score", "excess", "clip", "mask", "impute", "trim"]


def make_table():
    random = np.random.default_rng(0)
    gaps = random.random(ROWS) < 0.2
    return pl.DataFrame(
        {
            "amount": pl.Series(np.where(gaps, np.nan, random.standard_t(2, ROWS))).fill_nan(None),
            "shop": random.choice(["a", "b", "c", None], ROWS).tolist(),
            "small": random.lognormal(size=ROWS).astype("f4"),
            "items": pl.Series(random.poisson(3, ROWS)).set(pl.Series(gaps[::-1].copy()), None),
            "week": np.arange(ROWS) // 45,
            "when": [datetime(2020, 1, 1) + timedelta(hours=7 * n) for n in range(ROWS)],
        }
    )


TABLE = make_table()


def scanned(table=TABLE, reads=None):
    """Return a query that gives uneven batches, and notes which columns each run reads."""

    def batches(columns, predicate, rows, _):
        if reads is not None:
            reads.append(columns)
        some = table if rows is None else table.head(rows)
        some = some if predicate is None else some.filter(predicate)
        some = some if columns is None else some.select(columns)
        yield from (some[:7], some[7:7], some[7:8], some[8:])

    return register_io_source(batches, schema=table.schema)


@pytest.mark.parametrize("by", [None, "shop", ["shop", "week"]])
@pytest.mark.parametrize(
    "rule", ["iqr", "mad", "zscore", "adjusted_boxplot", {"small": "mad", "items": "iqr"}]
)
def test_fences_equal_the_eager_ones(rule, by):
    assert fo.fit(scanned(), rule, by=by).table().equals(fo.fit(TABLE, rule, by=by).table())


def test_a_fit_holds_the_keys_and_a_few_columns(monkeypatch):
    monkeypatch.setattr("farout_adapters.lazy.polars.VALUES_PER_QUERY", 2 * ROWS)
    reads = []
    fences = fo.fit(scanned(reads=reads), by="shop")
    assert [set(each) for each in reads[-2:]] == [
        {"shop", "amount", "small"},
        {"shop", "items", "week"},
    ]
    assert fences.table().equals(fo.fit(TABLE, by="shop").table())


def test_columns_are_let_go_without_the_garbage_collector():
    adapter = adapter_for(scanned()).select(LaneChoice(by="shop", weights="week")).read(["small"])
    columns = weakref.ref(adapter.data)
    del adapter
    assert columns() is None


CALLS = {
    **{verb: getattr(fo.fit(TABLE[:90], by="shop"), verb) for verb in VERBS},
    **{f"one-shot {v}": lambda x, v=v: getattr(fo, v)(x, "mad", by="shop") for v in VERBS},
    "two rules": lambda x: fo.clip(x, {"items": "iqr", "amount": "mad"}),
    "features": lambda x: fo.features(x, kinds=["flag", "rank", "log"], by="week"),
    "frozen ranks": fo.fit_ranks(TABLE[:90], by="shop").percentile_rank,
    "ranks": lambda x: fo.percentile_rank(x, ties="first", by="shop"),
    "window of rows": lambda x: fo.rolling(x, window=9, center=True, by="shop").clip(),
    "window of time": lambda x: fo.rolling(x, window="3D", by="shop").upper,
    "log": fo.signed_log,
    "nothing to fit": lambda x: fo.clip(x.select("shop")),
    "codes": lambda x: fo.clip(x, missing={"items": [3, 4]}),
    "weights": lambda x: fo.score(x, weights="week", by="shop"),
    "days of the year": lambda x: fo.score(x, by=fo.DayOfYear(11)),
}


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_calls_read_nothing_and_equal_their_eager_twins(call, engine):
    reads, expected = [], call(TABLE)
    query = call(scanned(reads=reads))
    assert query.collect_schema() == expected.schema
    assert reads == []
    assert_frame_equal(query.collect(engine=engine), expected, check_exact=True)


@pytest.mark.parametrize("name", ["clip", "trim", "one-shot clip", "one-shot trim", "ranks"])
def test_later_steps_are_not_pushed_ahead_of_a_verb(name):
    for step in (
        lambda x: x.head(30),
        lambda x: x.tail(5),
        lambda x: x.filter(pl.col("small") > 0.5).select("items", "amount").head(9),
        lambda x: x.select(pl.len()),
    ):
        assert_frame_equal(step(CALLS[name](scanned())).collect(), step(CALLS[name](TABLE)))


def test_parquet_in_and_out(tmp_path):
    table = TABLE.rename({"small": "^s.*$", "items": "*"})
    table.write_parquet(tmp_path / "in.parquet", row_group_size=16)
    pl.scan_parquet(tmp_path / "in.parquet").farout.mask(by="shop").sink_parquet(tmp_path / "out")
    assert pl.read_parquet(tmp_path / "out").rows() == fo.mask(table, by="shop").rows()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fo.fit(TABLE).clip(x.drop("small")), ValueError, "lacks the fitted column"),
        (lambda x: CALLS["clip"](x.drop("shop")), ValueError, "no column .*'shop'"),
        (lambda x: fo.clip(x, columns="absent"), ValueError, "no column 'absent'"),
        (lambda x: fo.fit(x, by="absent"), ValueError, "no column .*'absent'.* a key for each row"),
        (lambda x: fo.fit(x, weights="absent"), ValueError, "'absent'.* a weight for each row"),
        (lambda x: fo.clip(x, columns="shop"), TypeError, "'shop' holds"),
        (lambda x: fo.clip(x, by=np.zeros(ROWS)), TypeError, "by takes column names"),
        (lambda x: fo.fit(x, weights=pl.col("week")), TypeError, "weights takes column names"),
        (lambda x: fo.fit(TABLE).trim(x, np.zeros(ROWS)), TypeError, "make each of aligned"),
        (lambda x: fo.trim(x, aligned=np.zeros(ROWS)), TypeError, "make each of aligned"),
    ],
)
def test_mistakes_are_reported_as_the_query_is_built(call, error, message):
    reads = []
    with pytest.raises(error, match=message):
        call(scanned(reads=reads))
    assert reads == []


def test_weights_that_are_all_zero():
    with pytest.raises(ValueError, match="all zero"):
        fo.fit(scanned().with_columns(week=0), weights="week")


@pytest.mark.parametrize("verb", [*VERBS[:-1], "percentile_rank", "normal_score"])
def test_an_expression_over_groups_equals_by(verb):
    table = TABLE.drop_nulls("shop")
    columns = ["amount", "small", "items"]
    expected = getattr(fo, verb)(table, by="shop", columns=columns).select(columns)
    query = table.lazy().select(getattr(pl.col(columns).farout, verb)().over("shop"))
    assert query.collect_schema() == expected.schema
    assert_frame_equal(query.collect(), expected, check_exact=True)


def test_expressions_take_options_and_weights():
    found = TABLE.select(pl.col("small").farout.score("mad", weights="week", zero_spread="raise"))
    assert_series_equal(found["small"], TABLE["small"].farout.score("mad", weights=TABLE["week"]))
    with pytest.raises(TypeError, match=r"\.over\(\)"):
        pl.col("small").farout.clip(by="shop")
    with pytest.raises(ValueError, match="nonsense"):
        pl.col("small").farout.clip("nonsense")


def test_accessors_have_every_function_of_data():
    for name in ("fit", "clip", "audit", "rolling", "summary", "grade", "normal_score"):
        assert getattr(TABLE.farout, name).__doc__ == getattr(farout, name).__doc__
