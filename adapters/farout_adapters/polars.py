"""Polars Series and DataFrames. NaN and null are both missing."""

from collections.abc import Hashable, Sequence
from typing import Any

import polars as pl

from farout_adapters.table import Names, TableView, stack
from farout_adapters.view import Results
from farout_kernels.compiling import Array


class PolarsView(TableView):
    """A DataFrame, or a Series as a frame of one column."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, pl.LazyFrame):
            raise TypeError("a LazyFrame has no values yet; call .collect() first")
        super().__init__(data)
        self.single = isinstance(data, pl.Series)
        self._series: list[pl.Series] = [data] if self.single else data.get_columns()
        self._dtypes = [data.dtype] if self.single else data.dtypes
        self.names = [data.name] if self.single else data.columns
        self.rows = len(data)

    def _numeric(self) -> list[bool]:
        return [dtype.is_numeric() for dtype in self._dtypes]

    def _storage(self, positions: Sequence[int]) -> list[Hashable]:
        return [type(self._dtypes[position]) for position in positions]

    def _load(self, positions: Sequence[int]) -> tuple[Array, Array | None]:
        dtype = self._dtypes[positions[0]]
        if not (dtype.is_numeric() or dtype == pl.Null):
            raise self._not_numbers(positions[0], f"values of dtype {dtype}")
        if dtype.is_float() and len(positions) > 1:
            return pl.DataFrame([self._series[p] for p in positions]).to_numpy(), None
        return stack([self._read(position) for position in positions])

    def _read(self, position: int) -> tuple[Array, Array | None]:
        column, dtype = self._series[position], self._dtypes[position]
        if dtype.is_integer() and str(dtype).endswith("128"):
            column = column.cast(pl.Int64, strict=False)
            if column.null_count() > self._series[position].null_count():
                raise self._not_numbers(position, "integers beyond 64 bits")
        if dtype.is_integer() and column.null_count():  # to_numpy would round them to floats
            return column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        if not (dtype.is_integer() or dtype.is_float()):
            column = column.cast(pl.Float64)
        return column.to_numpy(), None

    def _is_own_column(self, key: Any) -> bool:
        named = isinstance(key, pl.Series) and key.name in self._positions
        return named and key.equals(self._series[self._positions[key.name]])

    def _key(self, name: Hashable) -> Any:
        if name not in self._positions or self.single:
            return None
        return as_key(self._series[self._positions[name]])

    def _own_times(self) -> Any:
        clocks = [each for each in self._series if each.dtype in (pl.Date, pl.Datetime)]
        return as_key(clocks[0]) if len(clocks) == 1 else None

    def _assemble(self, results: Sequence[tuple[str, Results]], order: Array, names: Names) -> Any:
        columns = list(self._series)
        for kind, each in results:
            for result, positions in zip(each, self._columns, strict=True):
                for values, position in zip(result.T, positions, strict=True):
                    columns.append(_write(values, self._series[position], kind))
        if not isinstance(names, list):
            names = [self.names[position] for position in names]
        return pl.DataFrame({n: columns[at] for n, at in zip(names, order.tolist(), strict=True)})

    def _finish(self, table: Any) -> Any:
        return table.to_series().alias(self.data.name) if self.single else table

    def _keep_rows(self, keep: Array) -> Any:
        return self.data.filter(keep)


def _write(values: Array, source: pl.Series, kind: str) -> pl.Series:
    """Wrap a result. A null stays null and a NaN stays NaN; what `mask` removes is null."""
    result = pl.Series(source.name, values)
    if kind == "mask":
        valid = result.is_not_nan()
        if source.dtype.is_float():
            valid |= source.is_nan().fill_null(False)
    elif kind != "flag" and source.null_count():
        valid = source.is_not_null()
    else:
        return result
    return result.zip_with(valid, result.clear(1))


def as_key(column: pl.Series) -> Any:
    """Return keys in a form that pandas can factorise, with no Python object for each row."""
    import pandas as pd

    keys: Any
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        labels = column.drop_nulls().unique().sort().cast(pl.String)
        codes = column.cast(pl.Enum(labels)).to_physical().cast(pl.Int64).fill_null(-1)
        keys = pd.Categorical.from_codes(codes.to_numpy(), pd.Index(labels.to_list()))
    elif column.dtype.is_integer() and column.null_count():
        keys = pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    elif zone := getattr(column.dtype, "time_zone", None):
        keys = pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone)
    else:
        keys = column.to_numpy()
    return pd.Series(keys, name=column.name, copy=False)
