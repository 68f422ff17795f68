"""Polars LazyFrames: fitted a few columns at a time, and treated batch by batch as they stream."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NoReturn, cast

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from farout_adapters.core.adapter import Results
from farout_adapters.core.grouping import Grouping
from farout_adapters.lazy.batches import (
    EagerTable,
    Finish,
    Plan,
    as_one_array,
    column_of,
    refuse_wide_integers,
)
from farout_adapters.lazy.table import LazyTable, PlannedColumns, keep_unflagged
from farout_adapters.tables.polars import PolarsAdapter
from farout_kernels.lanes.driver import Reducer
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.layout.weights import refuse_zero_weights
from farout_kernels.runtime.arrays import Array, Ints
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import single_threaded
from farout_kernels.runtime.tuning import VALUES_PER_QUERY


class _Columns(PlannedColumns):
    """The columns that share a rule."""

    def __init__(self, table: LazyFrameAdapter, lanes: Ints, columns: list[Hashable]) -> None:
        super().__init__(lanes, columns)
        self.table = table

    def lane_array(self, *, ordered: bool = False) -> LaneArray:
        adapter = self.table.read(self.columns)
        refuse_wide_integers(adapter)
        return as_one_array(adapter)

    def summarise(self, function: Callable[[Reducer], Array], shape: tuple[int, int]) -> Array:
        out = np.empty((*shape, len(self.columns)))
        for some in self.table.few_at_a_time(len(self.columns)):
            adapter = self.table.read(self.columns[some])
            found = adapter.map(lambda piece: piece.summarise(function, shape))
            for piece, each in zip(adapter.pieces, found, strict=True):
                out[..., some][..., piece.lanes] = each
            del adapter, piece  # before the next columns are read
        return out

    def scan[Result](
        self,
        function: Callable[[LaneArray, object], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        beside: object = None,
    ) -> Result:
        total: list[Result] = []
        for adapter in self.table.stream(self.columns, beside):
            found = function(as_one_array(adapter), column_of(adapter, beside, ()))
            total = [merge([*total, found])]
        return total[0]


class LazyFrameAdapter(LazyTable):
    """A LazyFrame."""

    data: pl.LazyFrame

    def __init__(self, data: pl.LazyFrame) -> None:
        super().__init__(data, PolarsAdapter(data.collect_schema().to_frame()))

    def head(self, rows: int) -> EagerTable:
        return PolarsAdapter(self.data.head(rows).collect())

    def read(self, columns: list[Hashable]) -> EagerTable:
        """Open some columns whole. Their keys are read with them, as row order may vary."""
        opener = self.opener_of(columns)
        adapter = opener.open([self._only(self._needed(columns)).collect()])
        refuse_zero_weights(p.weights for p in adapter.pieces[:1] if p.weights is not None)
        return adapter

    def stream(self, columns: list[Hashable], beside: object) -> Iterator[EagerTable]:
        """Open some columns batch by batch; there is at least one, which may be empty."""
        if not isinstance(beside, str | None):
            self._companion(beside, "target")
        opener, query = self.opener_of(columns), self._only(self._needed([*columns, beside]))
        yield opener.open([query.collect_schema().to_frame()])
        for batch in query.collect_batches():
            yield opener.open([batch])

    def few_at_a_time(self, columns: int) -> list[slice]:
        """Cut some columns into the runs that are read together."""
        return spans(columns, VALUES_PER_QUERY // max(self._rows, 1) if columns > 1 else 1)

    @cached_property
    def _rows(self) -> int:
        return int(self.data.select(pl.len()).collect().item())

    def _only(self, columns: Sequence[Hashable]) -> pl.LazyFrame:
        # By position, since Polars takes a name such as "*" or "^x$" for a pattern.
        wanted = set(columns)
        return self.data.select(pl.nth([at for at, n in enumerate(self.names) if n in wanted]))

    def _companion(self, given: object, name: str) -> NoReturn:
        raise TypeError(
            f"on a LazyFrame, {name} takes column names; make it a column with with_columns"
        )

    def stand_in(self, given: object, name: str) -> object:
        if isinstance(given, pl.Expr | pl.LazyFrame):
            self._companion(given, name)
        return super().stand_in(given, name)

    def _time_columns(self) -> list[Hashable]:
        schema = self._twin.data.schema
        return [name for name, dtype in schema.items() if dtype in (pl.Date, pl.Datetime)]

    def _read_groups(self) -> Grouping | None:
        if self._opener.by is None:
            return None
        return self._opener.groups_of([self._only(self._needed([])).collect()])

    def _piece(self, lanes: Ints, columns: list[Hashable]) -> PlannedColumns:
        return _Columns(self, lanes, columns)

    def trim(self, flags: Results, aligned: Sequence[object]) -> list[object]:
        if any(other is not None for other in aligned):
            raise TypeError(
                "the rows of a LazyFrame pair with nothing outside it; make each of aligned a "
                "column of it, and name that in exclude"
            )
        return [self._query({"flag": self._joined(flags)}, keep_unflagged, None), *aligned]

    def _query(
        self, plans: Mapping[str, Plan | None], finish: Finish, columns: list[Hashable] | None
    ) -> pl.LazyFrame:
        by_row = not any(plan and plan.whole_lanes for plan in plans.values())
        grouping = self.grouping if by_row else self._opener.grouping
        treat = cast(
            Callable[[pl.DataFrame], pl.DataFrame],
            partial(replace(self._opener, grouping=grouping).treat, plans, finish),
        )
        query = self.data if columns is None else self._only(columns)
        return query.map_batches(
            partial(_alone, treat) if by_row else treat,
            schema=treat(query.collect_schema().to_frame()).schema,
            streamable=by_row,
            slice_pushdown=by_row and finish is not keep_unflagged,
        )


def _alone(treat: Callable[[pl.DataFrame], pl.DataFrame], batch: pl.DataFrame) -> pl.DataFrame:
    with single_threaded():  # Polars treats a batch on each core
        return treat(batch)


def deferred(
    function: Callable[..., object], data: object, /, *arguments: object, **options: object
) -> pl.LazyFrame:
    """Put off a call that reads a LazyFrame and returns another, until that is collected."""
    source, build = cast(pl.LazyFrame, data), cast(Callable[..., pl.LazyFrame], function)
    trial: object = build(source.clear(), *arguments, **options)
    if not isinstance(trial, pl.LazyFrame):  # a tuple from `trim`, which no query can give
        return build(source, *arguments, **options)
    schema = trial.collect_schema()

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        query = build(source, *arguments, **options)
        query = query if rows is None else query.head(rows)
        query = query if predicate is None else query.filter(predicate)
        if columns is not None:
            query = query.select(pl.nth([schema.names().index(name) for name in columns]))
        yield from query.collect_batches()

    return register_io_source(batches, schema=schema, explain_name="farout")
