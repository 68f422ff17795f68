import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import farout as fo
from farout_adapters import adapter_for
from farout_kernels.stats import selection

pytestmark = pytest.mark.filterwarnings("ignore::farout.FitWarning")

VERBS = ["flag", "score", "excess", "clip", "mask", "impute"]
WHOLE, TALL = "128MiB", "1B"
ORDER_RULES = [fo.IQR(), fo.MAD(), fo.Quantiles(0.1, 0.8, "nearest"), fo.Quantiles(upper=0.9)]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def blocks_of(size):
    return dask.config.set({"array.chunk-size": size})


def no_computing():
    def refuse(*args, **kwargs):
        raise AssertionError("dask computed")

    return dask.config.set(scheduler=refuse)


def counted(array):
    """Return the array, and a function that tells how many times it has been read."""
    reads = []

    def read(block):
        reads.append(block.size)
        return block

    return array.map_blocks(read, meta=array._meta), lambda: sum(reads) / array.size


def statistics(fences):
    return fences.table().drop(columns="status").to_numpy()


@st.composite
def chunked(draw):
    """Draw an array with ties, gaps or order, and chunks that may be empty."""
    shape = draw(st.tuples(st.integers(1, 40), st.integers(1, 3)))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    values = random.standard_t(2, shape) * draw(st.sampled_from([0.4, 3, 1000]))
    values = values.round() if draw(st.booleans()) else values
    values = np.sort(values, axis=0) if draw(st.booleans()) else values
    values[random.random(shape) < draw(st.sampled_from([0, 0.3, 1]))] = np.nan
    values[random.random(shape) < draw(st.sampled_from([0, 0.1]))] = np.inf
    values = values.astype(draw(st.sampled_from(["f8", "f4"])))
    cuts = [sorted(draw(st.lists(st.integers(0, n), max_size=min(n, 4)))) for n in shape]
    chunks = [tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, shape, strict=True)]
    by = random.choice([0, 1, 2, np.nan], shape[0]) if draw(st.booleans()) else None
    return values, da.from_array(values, tuple(chunks)), by


@pytest.mark.parametrize("limit", [WHOLE, "320B", TALL])
@given(chunked(), st.sampled_from([*ORDER_RULES, fo.ZScore(1.5)]), st.sampled_from(VERBS))
def test_any_chunks_give_the_eager_result(limit, case, rule, verb):
    values, lazy, by = case
    eager = fo.fit(values, rule, by=by, min_count=3)
    with blocks_of(limit):
        fences = fo.fit(lazy, rule, by=by, min_count=3)
        result = getattr(fo, verb)(lazy, rule, by=by, min_count=3)
    assert result.chunks == lazy.chunks
    if rule in ORDER_RULES:
        assert_array_equal(statistics(fences), statistics(eager))
        assert_array_equal(result.compute(), getattr(eager, verb)(values, by=by), strict=True)
    else:
        size = np.abs(values[np.isfinite(values)]).max(initial=0)
        assert_allclose(statistics(fences), statistics(eager), rtol=1e-12, atol=1e-14 * size)


@pytest.mark.parametrize("limit", [WHOLE, TALL])
def test_quartiles_do_not_depend_on_chunks(limit):
    with blocks_of(limit):
        fences = fo.fit(da.from_array(np.array([1, 2, 3, 4, 5, 6, 7, 100]), 2), fo.IQR(0))
    assert (fences.lower, fences.center, fences.upper) == (2.75, 4.5, 6.25)


@pytest.mark.parametrize("limit", [WHOLE, TALL])
@pytest.mark.parametrize("axis", [1, (0, 2), None])
def test_any_axes_and_memory_order(limit, axis):
    values = np.random.default_rng(0).normal(size=(5, 6, 7)).T
    lazy = da.from_array(values.T, (3, 4, 5)).T
    by = None if axis != (0, 2) else np.arange(35).reshape(7, 5) % 2
    with blocks_of(limit):
        result = fo.score(lazy, "mad", axis=axis, by=by)
    assert_array_equal(result.compute(), fo.score(values, "mad", axis=axis, by=by))


SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "sorted": lambda random, n: np.sort(random.lognormal(size=n)),
    "few values": lambda random, n: random.integers(0, 7, n).astype(float),
    "some ties": lambda random, n: random.normal(size=n).round(2),
    "mostly zeros": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.2),
    "mostly missing": lambda random, n: np.where(random.random(n) < 0.9, np.nan, random.random(n)),
    "two clusters": lambda random, n: random.random(n) + 1e300 * (np.arange(n) % 2),
}


@pytest.mark.parametrize("sigmas", [5.0, 0.2])
@pytest.mark.parametrize("shape", SHAPES)
def test_little_memory_takes_more_passes_and_stays_exact(shape, sigmas, monkeypatch):
    values = SHAPES[shape](np.random.default_rng(1), 200_000)
    eager = fo.fit(values, "mad")
    gathered, pick = [], selection.pick

    def spy(kept, ranks):
        gathered.append(kept.sizes.max())
        return pick(kept, ranks)

    monkeypatch.setattr(selection, "pick", spy)
    monkeypatch.setattr("farout_adapters.dask.scan._SIGMAS", sigmas)  # narrow brackets miss
    lazy = da.from_array(values, ((150_000, 0, 1, 49_999),))
    with blocks_of("4KiB"):
        box = fo.fit(lazy, fo.IQR(0), zero_spread="collapse")
        mad = fo.fit(lazy, "mad")
    assert_array_equal([box.lower, box.upper], np.nanquantile(values, [0.25, 0.75]))
    assert_array_equal(statistics(mad), statistics(eager))
    assert max(gathered) < (4000 if sigmas == 5 else 50_000)


@pytest.mark.parametrize(("rule", "passes"), [("iqr", 2), ("mad", 3), ("zscore", 1)])
def test_passes_over_tall_lanes_in_unequal_chunks(rule, passes):
    values = np.sort(np.random.default_rng(2).normal(size=(200_000, 2)), axis=0)
    lazy, reads = counted(da.from_array(values, ((100, 120_000, 900, 79_000), 2)))
    with blocks_of("1MiB"):
        fo.fit(lazy, rule)
    assert reads() == passes


def test_a_grid_is_read_once_in_blocks_within_the_limit():
    lazy, reads = counted(da.random.default_rng(0).normal(size=(50, 12, 10), chunks=(5, 12, 10)))
    with blocks_of(10_000):
        fo.fit(lazy, "mad")
        whole = adapter_for(lazy)._piece((0,))._whole_lanes(lazy)
    assert reads() == 1
    assert whole.chunksize == (50, 2, 10)


def test_many_groups_are_fitted_in_batches(monkeypatch):
    monkeypatch.setattr("farout_adapters.dask.scan.SEGMENTS_PER_PASS", 100)
    random = np.random.default_rng(3)
    values, by = random.normal(size=(5000, 2)), random.integers(0, 200, 5000)
    with blocks_of("8KiB"):
        fences = fo.fit(da.from_array(values, (2000, 2)), by=by)
    assert_array_equal(fences.center, pd.DataFrame(values).groupby(by).median())


def test_verbs_ranks_and_features_are_lazy():
    values = np.random.default_rng(4).standard_t(2, (60, 4))
    lazy, by = da.from_array(values, (25, 3)), np.arange(60) % 3
    fences, ranks = fo.fit(values, by=by), fo.fit_ranks(lazy, by=by)
    calls = [
        *[lambda x, verb=verb: getattr(fences, verb)(x, by=by) for verb in [*VERBS, "trim"]],
        lambda x: fo.clip(x, "mad", by=by),
        lambda x: fo.percentile_rank(x, ties="first", by=by),
        lambda x: ranks.percentile_rank(x, by=by),
        lambda x: fo.features(x, kinds=["flag", "rank", "log", "excess"], by=by),
        lambda x: fo.features(x[:, 0], keep_original=False),
        fo.signed_log,
    ]
    for call in calls:
        with no_computing():
            result = call(lazy)
        assert result.dtype == call(values).dtype
        assert result.shape[1] == call(values).shape[1]
        assert_array_equal(result.compute(), call(values), strict=True)


def test_large_arguments_enter_the_graph_once():
    values = np.random.default_rng(5).normal(size=(20, 5000))
    lazy = da.zeros((200, 5000), chunks=(2, 2500))
    for frozen, verb in [(fo.fit(values), "clip"), (fo.fit_ranks(values), "percentile_rank")]:
        graph = dict(dask.optimize(getattr(frozen, verb)(lazy))[0].dask)
        apart = sum(len(pickle.dumps(task)) for task in graph.values())
        assert apart < 6 * len(pickle.dumps(frozen))  # there are 200 blocks


def test_masked_blocks_stay_masked():
    values = np.ma.masked_equal([1, 2, 900, 3, 4, 100, 900], 900)
    for limit in (WHOLE, TALL):
        with blocks_of(limit):
            result = fo.mask(da.from_array(values, 3)).compute()
        assert result.tolist() == [1, 2, None, 3, 4, None, None]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (4, 0)])
def test_empty_arrays(shape):
    assert fo.clip(da.zeros(shape, chunks=2)).compute().shape == shape
    assert np.shape(fo.fit(da.zeros(shape, chunks=2)).lower) == shape[1:]


def test_trim_and_the_unknown_sizes_it_leaves():
    lazy = da.from_array(np.array([[1, 2, 3, 4, 100]]).T, 2)
    rows, y, names = fo.trim(lazy, aligned=(da.arange(5, chunks=3), list("abcde")))
    assert (y.compute().tolist(), names) == ([0, 1, 2, 3], list("abcd"))
    assert fo.score(rows).compute().ravel().tolist() == [-1, -1 / 3, 1 / 3, 1]
    assert fo.trim(rows, fo.Fixed(2, 3)).compute().tolist() == [[2], [3]]
    for call in (fo.percentile_rank, lambda x: fo.fit(x, axis=1), lambda x: fo.fit(x, by=[0] * 4)):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call(rows)


@pytest.mark.parametrize(
    "call",
    [
        fo.fit_ranks,
        lambda x: fo.features(x, kinds="rank"),
        lambda x: fo.fit(x, "adjusted_boxplot"),
    ],
)
def test_what_needs_whole_lanes_is_refused_at_once(call):
    with (
        blocks_of(100),
        no_computing(),
        pytest.raises(ValueError, match=r"whole lanes.*chunk-size"),
    ):
        call(da.arange(100, chunks=10))


def test_errors_name_the_variable():
    with no_computing(), pytest.raises(TypeError, match="'z' holds complex"):
        fo.clip(xr.DataArray(da.ones(4, dtype=complex, chunks=2), name="z"))
    wide = xr.Dataset({"id": ("row", 2**53 + np.array([1, 3, 5, 7, 9]))}).chunk(row=2)
    for result in (fo.clip(wide), fo.fit(wide).clip(wide)):
        with pytest.raises(ValueError, match="'id' holds the integer"):
            result.compute()


@pytest.mark.parametrize("limit", [WHOLE, TALL])
def test_chunked_datasets(limit):
    random = np.random.default_rng(6)
    eager = xr.Dataset(
        {
            "t": (("time", "x"), random.standard_t(3, (90, 4)).astype("f4"), {"units": "K"}),
            "p": (("x", "time"), random.integers(0, 50, (4, 90))),
            "height": ("x", np.arange(4.0)),
        },
        {"time": pd.date_range("2020", periods=90), "x": list("abcd")},
    )
    lazy, options = eager.chunk(time=40, x=3), {"dim": "time", "by": "time.month"}
    with blocks_of(limit):
        fences = fo.fit(lazy, **options)
        xr.testing.assert_identical(fo.trim(lazy, **options).compute(), fo.trim(eager, **options))
    xr.testing.assert_identical(fences.upper, fo.fit(eager, **options).upper)
    with no_computing():
        clipped, features = fences.clip(lazy.sel(x=["d", "a"])), fo.features(lazy, **options)
    assert features.chunks == lazy.chunks
    xr.testing.assert_identical(clipped.compute(), fo.clip(eager, **options).sel(x=["d", "a"]))
    xr.testing.assert_identical(features.compute(), fo.features(eager, **options))
