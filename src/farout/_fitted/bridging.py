"""The arguments of `impute`, and the series that flagged values are bridged along."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import cast

import numpy as np
lazy import pandas as pd

from farout._fitted.signatures import Keys, Names
from farout._rules.policy import check_choice
from farout_adapters import adapter_for
from farout_adapters.core.adapter import Adapter
from farout_adapters.core.labels import is_label, several
from farout_adapters.core.rows import several_keys
from farout_kernels.layout.inputs import is_from, whole_number
from farout_kernels.runtime.arrays import Floats, Ints
from farout_kernels.verbs.bridging import METHODS, Bridge, Series
lazy from farout_adapters.core.grouping import learn_groups
lazy from farout_adapters.core.keys import Key, as_series
lazy from farout_adapters.core.schemas import Labels
lazy from farout_adapters.core.times import ticks_of
lazy from farout_adapters.lazy.polars import deferred

_CALENDAR_PARTS = ("month", "quarter", "day_of_year", "day_of_week", "hour", "year")


def is_bridged(method: str, limit: int | None, on: object = None, keep_dtype: bool = False) -> bool:
    """Check the arguments of `impute`, and tell whether values come from their neighbours."""
    check_choice(method, "method", ("center", *METHODS))
    if limit is not None:
        whole_number(limit, "limit", 1)
    if method == "center" and (limit is not None or on is not None):
        raise ValueError('limit and on are for method="linear", "previous" or "nearest"')
    if method != "center" and keep_dtype:
        raise ValueError(
            f"method={method!r} may leave a value missing, so it gives floats; leave out keep_dtype"
        )
    return method != "center"


def exclude_key(data: object, on: Keys, exclude: Names) -> Names:
    """Add to `exclude` the column that `on` names, if it names one: a key is no reading."""
    if on is None or not is_label(on) or on not in (names := adapter_for(data).names):
        return exclude
    return [cast(Hashable, on), *([] if exclude is None else several(exclude, names))]


def in_memory(function: Callable[[object], object], data: object, what: str) -> object:
    """Call a function that needs a table's rows all at once; on a LazyFrame, when it is read."""
    if is_from("dask.dataframe", data, "DataFrame", "Series"):
        raise TypeError(
            f"{what} cannot run on a dask table as a whole; compute() it, or if its partitions "
            "stand alone, use map_partitions with fitted Fences"
        )
    if is_from("polars", data, "LazyFrame"):
        return deferred(lambda frame: function(frame.collect()).lazy(), data)  # type: ignore[attr-defined]
    return function(data)


def plan_bridge(adapter: Adapter, method: str, limit: int | None, by: object, on: object) -> Bridge:
    """Find the series in opened data. `by` is the caller's, or None for the fitted names."""
    lengths = {tuple(piece.shape[axis] for axis in piece.axes) for piece in adapter.pieces}
    (length, *more), *others = [each or (1,) for each in lengths] or [(0,)]
    if more or others:
        raise ValueError(
            f"method={method!r} works along one axis or dimension; fit with that axis= or dim="
        )
    if length != length:
        raise ValueError(
            f"method={method!r} needs chunks of known size; call compute_chunk_sizes()"
        )
    times = (
        None
        if length < 2
        else _as_index(adapter.times(on if on is not None else _date_name(adapter.data)))
    )
    codes = None if length < 2 else _series_codes(adapter, by, times)
    return Bridge(method, limit, Series.arrange(length, codes, _clock(times, named=on is not None)))


def _date_name(data: object) -> Hashable:
    """Name the one column or level of dates in pandas data whose index is not its times."""
    if not is_from("pandas", data, "Series", "DataFrame"):
        return None
    table = cast("pd.DataFrame", data)
    if table.index.dtype.kind in "mM" or isinstance(table.index, pd.PeriodIndex):
        return None
    dtypes = list(table.dtypes.items()) if table.ndim == 2 else []
    dtypes += table.index.dtypes.items() if isinstance(table.index, pd.MultiIndex) else []
    dates = [name for name, dtype in dtypes if dtype.kind == "M"]
    return dates[0] if len(dates) == 1 else None


def _as_index(key: Key | None) -> Labels | None:
    return key if key is None or isinstance(key, pd.Index) else pd.Index(as_series(key))


def _clock(times: Labels | None, *, named: bool) -> Floats | None:
    """Return each row's time or place as a float, or None if rows are to be counted instead."""
    if times is None:
        return None
    clock, known = np.full(len(times), np.nan), ~np.asarray(pd.isna(times.to_flat_index()))
    with suppress(ValueError):  # these are no times
        ticks = ticks_of(times[known])[0]
        if len(ticks):  # in the longest unit that fits, floats hold them exactly
            ticks = ticks - ticks.min()
            clock[known] = ticks // max(np.gcd.reduce(ticks), 1)
        return clock if len(ticks) else None
    if not named:
        return None
    if times.dtype.kind not in "fiu":
        raise TypeError(f"on must hold times or numbers; it holds {times.dtype}")
    numbers = times[known].to_numpy()
    clock[known] = (
        numbers - numbers.min() if numbers.dtype.itemsize == 8 and known.any() else numbers
    )
    return clock


def _series_codes(adapter: Adapter, by: object, times: Labels | None) -> Ints | None:
    """Code the rows by those of their keys that are not seasons.

    The keys are read afresh, since all groups that were not fitted share one code.
    """
    grouping = adapter.grouping
    if grouping is None or grouping.calendar is not None:
        return None
    parts: Sequence[object] = (
        grouping.by or ()
        if by is None
        else several_keys(by, lambda _: True)
        if grouping.labels.nlevels > 1
        else several_keys(by, adapter.names.__contains__)
    )
    keys = [_as_index(adapter.times(part)) for part in parts if not _names_a_season(adapter, part)]
    keys = [key for key in keys if key is not None and not _is_season(key, times)]
    return learn_groups(keys, None, strict=False)[1].codes if keys else None


def _names_a_season(adapter: Adapter, part: object) -> bool:
    """Tell whether a key is a part of a date that xarray made, such as "time.month"."""
    if not is_from("xarray", adapter.data, "DataArray", "Dataset", "DataTree"):
        return False
    name: Hashable = getattr(part, "name", None)
    if isinstance(part, str):
        return "." in part and part not in (*adapter.names, *adapter.data.coords)
    return name == "season" and is_from("xarray", part, "DataArray")


def _is_season(key: Labels, times: Labels | None) -> bool:
    """Tell whether a key is, row for row, a part of the times such as their month."""
    if times is None or key.dtype.kind not in "fiu" or key.hasnans:
        return False
    if times.dtype.kind == "M" and not isinstance(times, pd.DatetimeIndex):
        times = pd.DatetimeIndex(times)
    # The first rows rule out most parts, before they are worked out for all.
    return any(
        np.array_equal(getattr(times[:8], part), key[:8])
        and np.array_equal(getattr(times, part), key)
        for part in _CALENDAR_PARTS
        if hasattr(times[:0], part)
    )
