"""Times and durations as integers, for moving windows."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from farout_kernels.compiling import Array

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def nanoseconds(duration: Any) -> int:
    """Return the length of a positive duration, such as "7D"."""
    advice = f'window must be a count of rows or a fixed duration such as "7D"; got {duration!r}'
    if not isinstance(duration, str | timedelta | np.timedelta64 | pd.DateOffset):
        raise TypeError(advice)
    try:
        given: Any = pd.Timedelta(duration) if isinstance(duration, np.timedelta64) else duration
        length = int(pd.tseries.frequencies.to_offset(given).nanos)
    except ValueError:
        raise ValueError(advice) from None
    if length <= 0:
        raise ValueError(advice)
    return length


def ticks_of(times: Any) -> tuple[Array, int]:
    """Return times as integers, and how many nanoseconds one of those is."""
    index: Any = times if times is None or isinstance(times, pd.Index) else pd.Index(times)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif index is not None and index.inferred_type in ("date", "datetime", "datetime64"):
        zone = getattr(getattr(index.dtype, "pyarrow_dtype", index.dtype), "tz", None)
        index = pd.DatetimeIndex(index.tolist() if index.dtype == object else index, tz=zone)
    if getattr(index, "asi8", None) is None:
        raise ValueError(
            "a duration needs times: index the data by them, name them with on=, "
            "or give window as a count of rows"
        )
    if index.hasnans:
        raise ValueError("some times are missing; drop those rows, or give window as a count")
    # A cftime index has no unit, and counts microseconds.
    return np.ascontiguousarray(index.asi8), _NANOSECONDS[getattr(index, "unit", "us")]
