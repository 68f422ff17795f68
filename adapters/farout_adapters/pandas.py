"""pandas Series and DataFrames, with NumPy, nullable and Arrow columns."""

from collections.abc import Hashable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from farout_adapters.table import TableView, stack
from farout_adapters.view import Results
from farout_kernels.compiling import Array
from farout_kernels.inputs import real_values

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray)


class PandasView(TableView):
    """A DataFrame, or a Series as a frame of one column."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.single = isinstance(data, pd.Series)
        self.names = [data.name] if self.single else data.columns.tolist()
        self.rows, self.index = len(data), data.index
        self._dtypes: list[Any] = [data.dtype] if self.single else data.dtypes.tolist()

    def _column(self, position: int) -> "pd.Series[Any]":
        column: pd.Series[Any] = self.data if self.single else self.data.iloc[:, position]
        return column

    def _numeric(self) -> list[bool]:
        return [dtype.kind in "fiu" or self._is_decimal(p) for p, dtype in enumerate(self._dtypes)]

    def _is_decimal(self, position: int) -> bool:
        dtype = self._dtypes[position]
        if isinstance(dtype, pd.ArrowDtype):
            return str(dtype).startswith("decimal")
        if dtype != np.dtype(object):
            return False
        values = self._column(position).to_numpy()
        likely = pd.api.types.infer_dtype(values[:16]) in ("decimal", "empty", "floating")
        return likely and pd.api.types.infer_dtype(values) == "decimal"

    def _storage(self, positions: Sequence[int]) -> list[Hashable]:
        return [p if self._dtypes[p].kind == "O" else self._dtypes[p] for p in positions]

    def _is_one_array(self, positions: Sequence[int]) -> bool:
        if not isinstance(self._dtypes[positions[0]], np.dtype):
            return False
        top = self.data.iloc[:2]
        return np.may_share_memory(
            self._some(top, positions).to_numpy(), top.iloc[:, positions[0]].to_numpy()
        )

    def _some(self, frame: Any, positions: Sequence[int]) -> Any:
        """Take columns, by a slice if they are a run: pandas 2 copies otherwise."""
        first, count = positions[0], len(positions)
        if list(positions) != list(range(first, first + count)):
            return frame.iloc[:, positions]
        return frame if count == len(self.names) else frame.iloc[:, first : first + count]

    def _load(self, positions: Sequence[int]) -> tuple[Array, Array | None]:
        dtype = self._dtypes[positions[0]]
        if len(positions) == 1:
            return stack([self._read(positions[0], self._column(positions[0]))])
        some = self._some(self.data, positions)
        if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
            return some.to_numpy(), None
        return stack(
            [self._read(p, column) for p, (_, column) in zip(positions, some.items(), strict=True)]
        )

    def _read(self, position: int, column: "pd.Series[Any]") -> tuple[Array, Array | None]:
        dtype: Any = column.dtype
        if isinstance(column.array, _NULLABLE):
            # The public way to these buffers copies them.
            values, mask = column.array._data, column.array._mask  # type: ignore[union-attr]
            return values, mask if mask.any() else None
        if isinstance(dtype, pd.ArrowDtype) and (dtype.kind in "fiu" or self._is_decimal(position)):
            from farout_adapters.arrow import read_arrow

            return read_arrow(column.array)
        if dtype.kind in "fiu":
            return column.to_numpy(), None
        if dtype != np.dtype(object):
            raise self._not_numbers(position, f"values of dtype {dtype}")
        return real_values(column.to_numpy(), f"column {self.names[position]!r}")

    def _key(self, name: Hashable) -> Any:
        if name in self._positions and not self.single:
            return self._column(self._find([name])[0])
        return self.index.get_level_values(name) if name in self.index.names else None

    def _names_in(self, by: Any) -> list[Hashable]:
        if isinstance(by, pd.Series) and not self.single and by.name in self._positions:
            return [by.name] if by.equals(self._key(by.name)) else []
        return [] if self.single else super()._names_in(by)

    def times(self) -> Any:
        return self.index

    def _assemble(self, results: Sequence[tuple[str, Results]], order: Array, names: Any) -> Any:
        frames = [
            self._frame(result, self._dtypes[columns[0]])
            for _, each in results
            for result, columns in zip(each, self._columns, strict=True)
        ]
        kept = order < len(self.names)
        if kept.any() or not frames:
            whole = self.data.to_frame() if self.single else self.data
            frames.insert(0, whole.iloc[:, order[kept]])
        order = np.where(kept, kept.cumsum() - 1, order - len(self.names) + kept.sum())
        table = frames[0] if len(frames) == 1 else pd.concat(frames, axis=1, ignore_index=True)
        if (order != np.arange(len(order))).any():
            table = table.iloc[:, order]
        if isinstance(names, list):
            table.columns = pd.Index(names, tupleize_cols=False)
        elif not self.single:
            table.columns = self.data.columns if names is None else self.data.columns[names]
        table.attrs = deepcopy(self.data.attrs)
        return table

    def _frame(self, result: Array, source: Any) -> pd.DataFrame:
        """Wrap results without a copy, in the family of the dtype that they came from."""
        if result.dtype == np.bool_ or isinstance(source, np.dtype | pd.SparseDtype):
            return pd.DataFrame(result, self.index, copy=False)
        columns: list[Any] = [np.ascontiguousarray(column) for column in result.T]
        if isinstance(source, pd.ArrowDtype):
            from farout_adapters.arrow import write_arrow

            columns = [pd.arrays.ArrowExtensionArray(write_arrow(column)) for column in columns]
        else:
            columns = [pd.arrays.FloatingArray(column, np.isnan(column)) for column in columns]
        return pd.DataFrame(dict(enumerate(columns)), self.index, copy=False)

    def _finish(self, table: Any) -> Any:
        if not self.single:
            return table
        column = table.iloc[:, 0]
        column.name = self.data.name
        return column

    def _keep_rows(self, keep: Array) -> Any:
        return self.data.take(np.flatnonzero(keep))
