"""Frozen fences, and the verbs that apply them."""

from collections.abc import Hashable, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, cast, overload

import numpy as np
lazy import pandas as pd
lazy import xarray as xr
lazy from matplotlib.figure import Figure

from farout._fitted.bridging import in_memory, is_bridged, plan_bridge
from farout._fitted.saving import Saveable
from farout._fitted.signatures import (
    ClipMethod,
    ImputeMethod,
    Keys,
    Method,
    Names,
    Plain,
    Statistic,
    Typed,
    verb_method,
)
from farout._fitted.summary import Summary, abridged, lane_index, summarise
from farout._fitted.warning import skipped_groups, unjudged_note, warn_once
from farout._rules.base import Rule
from farout._rules.policy import Policy
from farout._rules.statistics import (
    CENTER,
    COUNT,
    LOWER,
    POOLED,
    SCALE,
    STATISTICS,
    STATUS,
    UPPER,
    Status,
)
from farout._storage.contents import Contents, FenceTable
from farout_adapters import adapter_for
from farout_adapters.core.adapter import Adapter, Results
from farout_adapters.core.schemas import Labels, Schema, TableSchema
from farout_adapters.tables.record import RecordAdapter
from farout_kernels import verbs
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.runtime.arrays import Array, Bools, Floats, float_type
from farout_kernels.verbs import Verb
from farout_kernels.verbs.bridging import Bridge
from farout_kernels.verbs.formulas import clip_whole, impute_whole
lazy from farout._fitted.drawing import plot_fences, refuse_dask
lazy from farout_adapters.core.grouping import Grouping
lazy from farout_adapters.xarray.export import as_dataset


class Fences(Saveable):
    """Fences learned by `fit`, which apply unchanged to any later data.

    Statistics come in the fitted data's own terms: a scalar for 1-D data, an array without
    `axis`, a Series by column for a table, and a DataArray or Dataset without `dim`. With groups,
    each has a leading dimension for them.

    Every verb takes `by` again if the group keys came as an array, and all but `trim` take one
    record, as a dict. A value on a fence is inside, and a missing value stays missing.

    Examples
    --------
    >>> import pandas as pd
    >>> import farout as fo
    >>> fences = fo.fit(pd.DataFrame({"amount": [1, 2, 3, 4, 100]}))
    >>> fences
    Fences(IQR(k=1.5))
            lower  upper  center  scale  count status
    amount   -1.0    7.0     3.0    2.0      5     ok
    >>> fences.clip({"amount": 50, "id": "a"})
    {'amount': 7.0, 'id': 'a'}
    """

    def __init__(
        self,
        rules: Rule | dict[Hashable, Rule],
        schema: Schema,
        grouping: Grouping | None,
        policy: Policy,
        table: Array,
    ) -> None:
        self._rules, self._schema, self._grouping, self._policy = rules, schema, grouping, policy
        self._table = np.ascontiguousarray(table)  # (statistic, group, lane)
        self._table.flags.writeable = False
        self._skipped: Bools | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Fences, (self._rules, self._schema, self._grouping, self._policy, self._table)

    def __repr__(self) -> str:
        by = "" if self._grouping is None else f", {len(self._grouping.labels)} groups"
        return f"Fences({self._rules!r}{by})\n{abridged(self.table())}"

    @property
    def rule(self) -> Rule | MappingProxyType[Hashable, Rule]:
        """The rule, or a mapping from column to rule."""
        return self._rules if isinstance(self._rules, Rule) else MappingProxyType(self._rules)

    @property
    def lower(self) -> Statistic:
        """The lower fences: -inf for an open side, and NaN for a lane that has none."""
        return self._present(LOWER)

    @property
    def upper(self) -> Statistic:
        """The upper fences: inf for an open side, and NaN for a lane that has none."""
        return self._present(UPPER)

    @property
    def center(self) -> Statistic:
        """What `score` measures from, such as the median."""
        return self._present(CENTER)

    @property
    def scale(self) -> Statistic:
        """The unit of `score` and `excess`, such as the interquartile range."""
        return self._present(SCALE)

    @property
    def count(self) -> Statistic:
        """How many finite values each lane had."""
        return self._present(COUNT)

    @property
    def groups(self) -> Labels | None:
        """The labels of the fitted groups, in order; None without `by`."""
        return None if self._grouping is None else self._grouping.labels.copy()

    @property
    def pooled(self) -> Fences:
        """The fences of the same data without groups."""
        if self._grouping is None:
            return self
        return Fences(self._rules, self._schema, None, self._policy, self._table[:, [POOLED]])

    def table(self) -> pd.DataFrame:
        """List each lane's statistics and status.

        Returns
        -------
        DataFrame
            With the columns lower, upper, center, scale, count and status. The status is "ok",
            "indicator", "widened", "collapsed", "constant", "unjudged", "fallback" or "empty".

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([[1, 0], [2, 0], [3, 1]]).table()["status"].tolist()
        ['ok', 'indicator']
        """
        index, own = (
            lane_index(self._schema, self._grouping),
            self._own.reshape(len(STATISTICS), -1),
        )
        labels = np.array([status.label for status in Status], object)
        columns = [*own[:COUNT], own[COUNT].astype(np.int64), labels[own[STATUS].astype(np.intp)]]
        return pd.DataFrame(dict(zip(STATISTICS, columns, strict=True)), index)

    def to_dataset(self) -> xr.Dataset:
        """Gather the statistics in a Dataset that can be written to netCDF.

        Returns
        -------
        xarray.Dataset
            With the variables of `table`; for the fences of a Dataset, ``{variable}_{name}``.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([[1, 10], [2, 20], [3, 30]]).to_dataset()["upper"].values
        array([ 4., 40.])
        """
        statistics = dict(zip(STATISTICS, self._own.copy(), strict=True))
        statistics["count"] = statistics["count"].astype(np.int64)
        statuses = [status.name.lower() for status in Status]
        return as_dataset(self._schema, statistics, self.groups, statuses)

    def summary(self, data: object, *, by: Keys = None) -> Summary:
        """Count the values beyond each fence, and take the mean of the others, in one pass.

        Parameters
        ----------
        data : array, table or grid
        by : array_like, optional

        Returns
        -------
        Summary

        Examples
        --------
        >>> import farout as fo
        >>> summary = fo.fit([1, 2, 3, 4, 100]).summary([4, 6, 50, 60])
        >>> print(summary.above, summary.share, summary.mean)
        2 0.5 5.0
        """
        return summary_with(self, open_for(self, data, by))

    @verb_method
    def flag(self, data: object, *, by: Keys = None) -> object:
        """Tell which values are beyond a fence.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional

        Returns
        -------
        same container
            Plain booleans, for the fitted columns. A missing value is never flagged.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).flag([7, 8, None])
        array([False,  True, False])
        """
        return self._apply(verbs.flag, data, by)

    @verb_method
    def score(self, data: object, *, by: Keys = None) -> object:
        """Compute ``(x - center) / scale``.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional

        Returns
        -------
        same container
            Floats, for the fitted columns.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).score([3, 8])
        array([0. , 2.5])
        """
        return self._apply(verbs.score, data, by)

    @verb_method
    def excess(self, data: object, *, by: Keys = None) -> object:
        """Compute how many scales each value lies beyond its fence: 0 inside, negative below.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional

        Returns
        -------
        same container
            Floats, for the fitted columns.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).excess([-3, 5, 8])
        array([-1. ,  0. ,  0.5])
        """
        return self._apply(verbs.excess, data, by)

    @Typed[ClipMethod]()
    def clip(self, data: object, *, by: Keys = None, keep_dtype: bool = False) -> object:
        """Limit values to the fences.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional
        keep_dtype : bool
            Whether whole numbers keep their dtype, and stay exact. Fences then round inward, or
            outward if no whole number lies between them.

        Returns
        -------
        same container
            Every column; the fitted ones as floats, and the others untouched.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).clip([5, 50])
        array([5., 7.])
        """
        return self._apply(clip_whole if keep_dtype else verbs.clip, data, by)

    @verb_method
    def mask(self, data: object, *, by: Keys = None) -> object:
        """Make the values beyond a fence missing.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional

        Returns
        -------
        same container
            Every column; the fitted ones as floats, and the others untouched.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).mask([5, 50])
        array([ 5., nan])
        """
        return self._apply(verbs.mask, data, by)

    @Typed[ImputeMethod]()
    def impute(
        self,
        data: object,
        *,
        by: Keys = None,
        method: Method = "center",
        limit: int | None = None,
        on: Keys = None,
        keep_dtype: bool = False,
    ) -> object:
        """Replace the values beyond a fence, by the center or from their neighbours.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional
        method : {"center", "linear", "previous", "nearest"}
            "center" puts in `center`, itself limited to the fences. The others use the nearest
            good values along the fitted axis, by time if the data has times. They never cross
            from one group to another, unless the groups are seasons such as the month. With a
            good value on one side only, "linear" and "nearest" take it; with none, the result is
            missing. "previous" never looks ahead.
        limit : int, optional
            A gap of more rows than this between good values, flagged or missing, is left missing.
            "previous" fills its first `limit` rows.
        on : label or array_like, optional
            The times, or a numeric key such as depth. By default, an index or coordinate of times,
            or a table's only column of dates.
        keep_dtype : bool
            As in `clip`, for "center".

        Returns
        -------
        same container
            Every column; the fitted ones as floats, and the others untouched.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).impute([5, 50, None])
        array([ 5.,  3., nan])
        >>> fo.fit([1, 2, 3, 4, 100]).impute([1, 50, 60, 4], method="linear")
        array([1., 2., 3., 4.])
        """
        if not is_bridged(method, limit, on, keep_dtype):
            return self._apply(impute_whole if keep_dtype else verbs.impute, data, by)

        def bridge(data: object) -> object:
            adapter = open_for(self, data, by)
            return bridge_with(self, adapter, plan_bridge(adapter, method, limit, by, on))

        return in_memory(bridge, data, f"method={method!r}")

    @overload
    def trim(self, data: Plain, /, *, by: Keys = None) -> Array: ...
    @overload
    def trim[Data](self, data: Data, /, *, by: Keys = None) -> Data: ...
    @overload
    def trim(
        self, data: object, first: object, /, *aligned: object, by: Keys = None
    ) -> tuple[Any, ...]: ...
    def trim(self, data: object, *aligned: object, by: Keys = None) -> object:
        """Drop the rows that have a value beyond a fence.

        Parameters
        ----------
        data : array, table or grid
        *aligned : array_like
            Targets or weights, which pair with the rows by position and are cut alike.
        by : array_like, optional

        Returns
        -------
        same container, or a tuple of it and each of `aligned`
            With dtypes unchanged.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit([1, 2, 3, 4, 100]).trim([5, 50, 6], ["a", "b", "c"])
        (array([5, 6]), ['a', 'c'])
        """
        return trim_with(self, open_for(self, data, by), aligned)

    def plot(self, data: object, *, by: Keys = None, columns: Names = None) -> Figure:
        """Draw a box plot and a histogram of each column with the fences, or a map for a grid.

        Parameters
        ----------
        data : array, table or grid
        by : array_like, optional
        columns : label or sequence of labels, optional
            Which of the fitted columns to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import farout as fo
        >>> values = [1, 2, 3, 4, 100]
        >>> fo.fit(values).plot(values)
        <Figure size ...>
        """
        refuse_dask(data)
        return plot_fences(open_for(self, data, by), self._rules, self._table, columns)

    def _contents(self) -> Contents:
        fences = FenceTable(self._rules, self._table)
        return Contents(self._schema, self._grouping, self._policy, fences)

    @property
    def _own(self) -> Array:
        return self._table if self._grouping is None else self._table[:, :POOLED]

    def _present(self, statistic: int) -> Statistic:
        values = self._own[statistic].astype(np.int64 if statistic == COUNT else np.float64)
        return self._schema.present(values, self.groups, STATISTICS[statistic])

    def _apply(self, verb: Verb, data: object, by: Keys) -> object:
        adapter = open_for(self, data, by)
        if isinstance(adapter, RecordAdapter) and (verb.whole or not adapter.exact):
            own = self._table[:COUNT, adapter.code]
            results = verbs.apply_to_row(verb, adapter.values, own).tolist()
            for lane, name in enumerate(
                cast(TableSchema, self._schema).columns if verb.whole else ()
            ):
                if isinstance(value := adapter.data.get(name), int | np.integer):
                    found = verbs.apply_verb(
                        verb, LaneArray(np.array([value]), (0,)), own[:, [lane]]
                    )
                    results[lane] = type(value)(found[0])
            return adapter.write(results, whole=verb.keeps_values)
        return rebuild(adapter, verb, verb_results(self, verb, adapter))


def open_for(fences: Fences, data: object, by: object) -> Adapter:
    """Match data with some fences, and warn of rows that have none."""
    grouping, policy = fences._grouping, fences._policy
    adapter = adapter_for(data).match(fences._schema, grouping, by, strict=policy.strict)
    if grouping is not None and policy.fallback == "skip":
        if fences._skipped is None:
            fences._skipped = skipped_groups(fences._table)
        if not isinstance(adapter, RecordAdapter) or np.any(fences._skipped[adapter.code]):
            warn_once(unjudged_note(adapter, fences._skipped))
    return adapter


def verb_results(fences: Fences, verb: Verb, adapter: Adapter) -> Results:
    """Apply a verb to each piece of data that is open."""
    function, table = partial(verbs.apply_verb, verb), fences._table[:COUNT]
    return adapter.map(lambda piece: piece.apply(function, verb.result_type, piece.own(table)))


def trim_with(fences: Fences, adapter: Adapter, aligned: Sequence[object]) -> object:
    """Carry out `Fences.trim` on data that is open."""
    cut = adapter.trim(verb_results(fences, verbs.flag, adapter), aligned)
    return tuple(cut) if aligned else cut[0]


def summary_with(fences: Fences, adapter: Adapter) -> Summary:
    """Carry out `Fences.summary` on data that is open."""
    return summarise(adapter, fences._schema, fences._table[:CENTER])


def bridge_with(fences: Fences, adapter: Adapter, bridge: Bridge) -> object:
    """Impute data that is open, from the neighbours of each flagged value."""
    function, table = partial(flag_and_bridge, bridge), fences._table[:COUNT]
    results = adapter.map(lambda piece: piece.transform(function, float_type, piece.own(table)))
    return adapter.replace(results, "impute")


def flag_and_bridge(bridge: Bridge, array: LaneArray, fences: Floats) -> Array:
    """Bridge whole lanes, given the parameters of a verb."""
    return bridge(array, array.fold(verbs.apply_verb(verbs.flag, array, fences)))


def rebuild(adapter: Adapter, verb: Verb, results: Results) -> object:
    """Put a verb's results in the container that the data came in."""
    return (adapter.replace if verb.keeps_values else adapter.derive)(results, verb.name)
