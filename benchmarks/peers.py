"""The same jobs in other libraries, each in its best spelling and on data in its own best form.

A function here has the name of its job, and yields ``(peer, call)``. Where no one spelling always
wins there are several. Peers use their faster, NaN-blind functions when nothing is missing.
"""

import bottleneck as bn
import numbagg
import numpy as np
import pandas as pd
import polars as pl
import scipy.stats
import xarray as xr
from astropy import stats as astropy_stats
from feature_engine.outliers import Winsorizer
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.preprocessing import QuantileTransformer
from statsmodels.stats import stattools

from benchmarks.inputs import group_keys, new_values, to_array, to_polars

QUARTILES = [0.25, 0.75]
NORMAL_MAD = 1.482602218505602
ALL = pl.all()


def has_gaps(x):
    return bool(np.isnan(x).any())


def is_table(x):
    """Grids are left to the array libraries."""
    return x.ndim < 3


def select(frame, *expressions, engine="in-memory"):
    """Evaluate in Polars, whose default engine is the slower one for most of these."""
    return frame.lazy().select(*expressions).collect(engine=engine)


def in_polars(x, expression):
    if is_table(x):
        frame = to_polars(x)
        yield "Polars", lambda: select(frame, expression)


def tukey(low, high):
    return low - 1.5 * (high - low), high + 1.5 * (high - low)


def polars_quartiles(frame):
    """Yield each spelling, as a call that gives a row of lower and a row of upper quartiles."""
    both = ALL.quantile(QUARTILES, "linear")
    apart = [ALL.quantile(q, "linear").name.suffix(f" {q}") for q in QUARTILES]
    yield "Polars, list", lambda: np.transpose(select(frame, both).row(0))
    yield "Polars", lambda: np.reshape(select(frame, *apart).row(0), (2, -1))


def sorted_quartiles(x, gaps):
    """Interpolate in lanes sorted by NumPy, whose sort is vectorised."""
    ordered = np.sort(x, axis=0)
    last = len(x) - 1 - (np.isnan(ordered).sum(axis=0) if gaps else 0)
    position = np.multiply.outer(QUARTILES, last)
    below, above = position.astype(int), np.ceil(position).astype(int)
    if gaps:
        low, high = (np.take_along_axis(ordered, each, axis=0) for each in (below, above))
        return low + (high - low) * (position - below)
    return ordered[below] + ((ordered[above] - ordered[below]).T * (position - below)).T


def quartiles(x):
    gaps = has_gaps(x)
    yield "NumPy", lambda: (np.nanquantile if gaps else np.quantile)(x, QUARTILES, axis=0)
    yield "np.sort", lambda: sorted_quartiles(x, gaps)
    yield "numbagg", lambda: numbagg.nanquantile(x, QUARTILES, axis=0)
    if is_table(x):
        table = pd.DataFrame(x)
        yield "pandas", lambda: table.quantile(QUARTILES)
        yield from polars_quartiles(to_polars(x))


def mad(x):
    gaps = has_gaps(x)
    median, policy = (bn.nanmedian, "omit") if gaps else (bn.median, "propagate")
    yield "bottleneck", lambda: median(abs(x - median(x, axis=0)), axis=0)
    yield "SciPy", lambda: scipy.stats.median_abs_deviation(x, nan_policy=policy)
    yield from in_polars(x, (ALL - ALL.median()).abs().median())


def rank(x):
    if has_gaps(x):
        yield "bottleneck", lambda: bn.nanrankdata(x, axis=0) / numbagg.nancount(x, axis=0)
    else:
        yield "bottleneck", lambda: bn.rankdata(x, axis=0) / len(x)
        yield "SciPy", lambda: scipy.stats.rankdata(x, axis=0) / len(x)
    yield from in_polars(x, ALL.rank() / ALL.count())


def zscore(x):
    def standardise(mean, std, **options):
        out = x - mean(x, axis=0)
        out /= std(x, axis=0, **options)
        return out

    moments = (np.nanmean, np.nanstd) if has_gaps(x) else (np.mean, np.std)
    yield "NumPy", lambda: standardise(*moments)
    yield "bottleneck", lambda: standardise(bn.nanmean, bn.nanstd)
    yield "numbagg", lambda: standardise(numbagg.nanmean, numbagg.nanstd, ddof=0)
    yield from in_polars(x, (ALL - ALL.mean()) / ALL.std(ddof=0))


def clip(x):
    yield "NumPy", lambda: np.clip(x, -2.0, 2.0)
    floats = ALL.cast(pl.Float64) if x.dtype.kind == "i" else ALL
    yield from in_polars(x, floats.clip(-2.0, 2.0))


def medcouple(x):
    yield "statsmodels", lambda: stattools.medcouple(x)


def frozen_ranks(x):
    new = new_values(x)
    ordered, frame = to_polars(np.sort(x, axis=0)), to_polars(new)
    # One search is enough because no new value ties with a training value.
    searches = [pl.lit(each).search_sorted(pl.col(each.name)) / len(x) for each in ordered]
    yield "Polars", lambda: select(frame, *searches)
    transformer = QuantileTransformer(subsample=None).fit(x)
    yield "QuantileTransformer", lambda: transformer.transform(new)


def iqr_clip(data):
    if isinstance(data, xr.Dataset):  # xarray hands quantiles to numbagg when skipping NaN

        def in_xarray():
            both = data.quantile(QUARTILES, "time", skipna=True).drop_vars("quantile")
            return data.clip(*tukey(both.isel(quantile=0), both.isel(quantile=1)))

        yield "xarray", in_xarray
        return
    frame = to_polars(to_array(data))

    def clip_to(low, high):
        bounds = zip(frame.columns, *tukey(low, high), strict=True)
        return select(frame, *(pl.col(name).clip(*pair) for name, *pair in bounds))

    for name, fit in polars_quartiles(frame):
        yield name, lambda fit=fit: clip_to(*fit())


def iqr_clip_flag(table):
    def run():
        winsorizer = Winsorizer("iqr", tail="both", fold=1.5, add_indicators=True)
        out, width = winsorizer.fit_transform(table), table.shape[1]
        return out.iloc[:, :width], out.iloc[:, width::2] + out.iloc[:, width + 1 :: 2].to_numpy()

    yield "feature-engine", run


def winsorize(table, groups):
    frame = to_polars(to_array(table)).with_columns(key=group_keys(len(table), groups))
    values = pl.exclude("key")
    low, high = values.quantile(0.01, "linear"), values.quantile(0.99, "linear")
    inside, outside = values.clip(low.over("key"), high.over("key")), values.clip(low, high)

    def joined():
        bounds = frame.lazy().group_by("key").agg(low.name.suffix("<"), high.name.suffix(">"))
        wide = frame.lazy().join(bounds, on="key", maintain_order="left")
        return select(wide, *(pl.col(name).clip(f"{name}<", f"{name}>") for name in table))

    yield "Polars", lambda: select(frame, outside.over("key"))
    yield "Polars, streaming", lambda: select(frame, inside, engine="streaming")
    yield "Polars, join", joined


def sigma_clip(x):
    yield "astropy", lambda: astropy_stats.sigma_clip(x, axis=0, masked=False)


def hampel(x, window):
    half = window // 2
    windows, block = sliding_window_view(x, window), max(65536 // window, 1)

    def flags(median_of_rows):
        center = bn.move_median(x, window)[window - 1 :]
        spread = np.empty_like(center)
        for start in range(0, len(center), block):  # blocks stay in the cache
            rows = slice(start, start + block)
            spread[rows] = median_of_rows(abs(windows[rows] - center[rows, None]))
        return abs(x[half:-half] - center) > 3 * NORMAL_MAD * spread

    yield "bottleneck", lambda: flags(lambda rows: bn.median(rows, axis=1))
    yield "np.partition", lambda: flags(lambda rows: np.partition(rows, half, axis=1)[:, half])
    yield "np.sort", lambda: flags(lambda rows: np.sort(rows, axis=1)[:, half])


def record(table):
    winsorizer = Winsorizer("iqr", tail="both", fold=1.5).fit(table)
    row = table.iloc[:1] * 3
    yield "feature-engine", lambda: winsorizer.transform(row)


def audit(table):
    def summarise(column):
        low, median, high = column.quantile([0.25, 0.5, 0.75])
        mean, std = column.mean(), column.std(ddof=0)
        reach = 3.29 * NORMAL_MAD * (column - median).abs().median()
        n, skew = column.count(), column.skew()
        skew_log = (np.sign(column) * np.log1p(column.abs())).skew()
        by_z, by_mad = (mean - 3 * std, mean + 3 * std), (median - reach, median + reach)
        for lower, upper in tukey(low, high), by_z, by_mad:
            below, above = (column < lower).sum(), (column > upper).sum()
            counts = n, len(column) - n, below, above, (below + above) / n
            yield lower, upper, *counts, skew, column.clip(lower, upper).skew(), skew_log

    yield "pandas", lambda: pd.DataFrame([row for name in table for row in summarise(table[name])])
