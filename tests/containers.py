"""The same ``(row, column)`` numbers in every container, and the way back to an array."""

from collections.abc import Callable
from typing import NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr


class Container(NamedTuple):
    wrap: Callable
    """From a 2-D array, with NaN for missing."""
    options: dict
    """What `fit` needs to take each column as a lane."""

    def keyed(self, values, keys):
        """Return the values in this container, and group keys in the form that goes with it."""
        data = self.wrap(values)
        if keys is not None and self.wrap is query:  # it takes keys by name only
            return data.with_columns(key=pl.Series(keys)), "key"
        lazy = keys is not None and self.wrap is partitions
        return data, partitions(keys[:, None])["a"].rename("key") if lazy else keys

    def __call__(self, *columns, dtype=None):
        return self.wrap(np.array(columns, dtype).T)


def named(values):
    return dict(zip("abcdefgh", values.T, strict=False))


def masked(values):
    missing = np.isnan(values)
    return np.ma.MaskedArray(np.where(missing, values.dtype.type(99), values), missing)


def nullable(values):
    kind = pd.arrays.FloatingArray if values.dtype.kind == "f" else pd.arrays.IntegerArray
    return pd.DataFrame({n: kind(c.copy(), np.isnan(c)) for n, c in named(values).items()})


def arrow_table(values):
    return pa.table({n: pa.array(c.copy(), from_pandas=True) for n, c in named(values).items()})


def arrow(values):
    return arrow_table(values).to_pandas(types_mapper=pd.ArrowDtype)


def polars(values):
    return pl.DataFrame(
        [pl.Series(n, c.copy(), nan_to_null=True) for n, c in named(values).items()]
    )


def data_array(values):
    return xr.DataArray(values, {"column": list(named(values))}, ("row", "column"), name="a")


def dataset(values):
    return xr.Dataset({name: ("row", column) for name, column in named(values).items()})


CONTAINERS = {
    "ndarray": Container(np.ascontiguousarray, {}),
    "masked": Container(masked, {}),
    "pandas": Container(lambda values: pd.DataFrame(named(values)), {}),
    "nullable": Container(nullable, {}),
    "arrow": Container(arrow, {}),
    "polars": Container(polars, {}),
    "pyarrow": Container(arrow_table, {}),
    "DataArray": Container(data_array, {"dim": "row"}),
    "Dataset": Container(dataset, {"dim": "row"}),
}


TABLES = {name: CONTAINERS[name] for name in ("pandas", "nullable", "arrow", "polars", "pyarrow")}


def parts(values):
    """Cut rows into four parts, of which the second is empty."""
    third = len(values) // 3 + 1
    return [slice(0, third), slice(0, 0), slice(third, 2 * third), slice(2 * third, None)]


def sizes(values):
    return tuple(len(values[part]) for part in parts(values))


def blocks(values):
    return da.from_array(values, (sizes(values), 2))


def partitions(values):
    table = pd.DataFrame(named(values))
    return dd.from_map(lambda part: table[part], parts(values), meta=table[:0])


def query(values):
    return pl.concat([polars(values[part]).lazy() for part in parts(values)])


def chunked(values):
    return dataset(values).chunk(row=sizes(values))


LAZY_CONTAINERS = {
    "dask array": Container(blocks, {}),
    "dask table": Container(partitions, {}),
    "LazyFrame": Container(query, {}),
    "chunked Dataset": Container(chunked, {"dim": "row"}),
}


def each_of(containers):
    return pytest.mark.parametrize("container", containers.values(), ids=containers)


every_container = each_of(CONTAINERS)


def to_array(data):
    """Return the numbers of any container, with NaN for missing."""
    if isinstance(data, pl.LazyFrame):
        data = data.drop("key", strict=False).collect()
    if hasattr(data, "compute"):
        data = data.compute(scheduler="sync")
    if isinstance(data, xr.Dataset):
        return np.array([each.values for each in data.values()]).T
    if isinstance(data, pd.DataFrame):
        return np.array([to_array(column) for _, column in data.items()]).T
    if isinstance(data, pd.Series) and hasattr(data.dtype, "numpy_dtype"):
        missing = {"na_value": np.nan} if data.hasnans else {}
        return data.to_numpy(data.dtype.numpy_dtype, **missing)
    if np.ma.is_masked(data):
        return data.filled(np.nan)
    if isinstance(data, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return np.asarray(data)
    return data.to_numpy() if hasattr(data, "to_numpy") else np.asarray(data)
