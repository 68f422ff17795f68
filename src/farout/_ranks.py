"""Percentile ranks, within some data or frozen on training data."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from farout._estimation import Fallback, Policy
from farout._fitting import fallback_note, name_lanes, too_few, warn_once
from farout._saving import Saveable
from farout._typing import Data, verb_method
from farout_adapters import view_of
from farout_adapters.layouts import Layout
from farout_adapters.piece import map_pieces
from farout_adapters.view import Results, Selection, View
from farout_kernels.compiling import Array
from farout_kernels.driver import reduce_lanes
from farout_kernels.frozen_ranks import Training, exact_keys, rank_against, sort_training
from farout_kernels.inputs import Axis
from farout_kernels.lanes import Lanes
from farout_kernels.order import MEDIAN
from farout_kernels.ranks import check_ties, rank_lanes
from farout_kernels.sheet import FLOAT64, Sheet
from farout_kernels.threads import parallel_map

if TYPE_CHECKING:
    from farout_adapters.grouping import Grouping


@overload
def percentile_rank(data: Sequence[Any] | Array, **options: Any) -> Array: ...
@overload
def percentile_rank(data: Data, **options: Any) -> Data: ...
def percentile_rank(  # type: ignore[misc]
    data: Any,
    *,
    ties: str = "average",
    axis: Axis = 0,
    dim: Hashable | Iterable[Hashable] = None,
    columns: Any = None,
    exclude: Any = None,
    by: Any = None,
) -> Any:
    """Compute each value's rank within the data itself, divided by the count.

    This equals pandas' ``rank(pct=True)``. For a model's features use `fit_ranks`, under which a
    row's rank does not depend on the rows scored with it.

    Parameters
    ----------
    data : array, table or grid
    ties : {"average", "min", "max", "first", "dense"}
    axis, dim, columns, exclude, by
        As in `fit`. A row with a missing key has no rank.

    Returns
    -------
    same container
        float64, for the chosen columns. It is exact for 64-bit integers.

    Examples
    --------
    >>> import farout as fo
    >>> fo.percentile_rank([30, 10, 20, 5], by=["a", "a", "b", "b"])
    array([1. , 0.5, 1. , 0.5])
    """
    check_ties(ties)
    view = view_of(data).select(Selection(axis, dim, columns, exclude, by))
    function = partial(rank_lanes, ties=ties)
    return view.derive(map_pieces(lambda p: p.transform(function, rank_type), view.pieces), "rank")


class Ranks(Saveable):
    """Training values, frozen by `fit_ranks`, that later data is ranked among.

    It holds all the training values, and so does its saved file: keep both as private as they.

    Examples
    --------
    >>> import farout as fo
    >>> fo.fit_ranks([10, 20, 30, 40])
    Ranks(1 lane, 4 training values)
    """

    def __init__(
        self,
        layout: Layout,
        grouping: "Grouping | None",
        policy: Policy,
        values: Array,
        bounds: Array,
        integers: Array,
        wide: Array,
    ) -> None:
        self._layout, self._grouping, self._policy = layout, grouping, policy
        self._values = values
        self._bounds = bounds  # (start and stop, group, lane); the last group is for strays
        # Lanes marked wide had integers beyond 2**53. Their values are positions in this list.
        self._integers, self._wide = integers, wide

    def __repr__(self) -> str:
        lanes = f"{self._layout.size} lane{'' if self._layout.size == 1 else 's'}"
        groups = "" if self._grouping is None else f", {len(self._grouping.labels)} groups"
        spans = (
            np.unique(self._bounds.reshape(2, -1), axis=1)
            if self._policy.fallback != "pooled"
            else self._bounds[:, -1]
        )
        return f"Ranks({lanes}{groups}, {(spans[1] - spans[0]).sum()} training values)"

    @verb_method
    def percentile_rank(self, data: Any, *, by: Any = None) -> Any:
        """Rank values among the training values.

        This equals ``scipy.stats.percentileofscore(train, data, kind="rank") / 100``.

        Parameters
        ----------
        data : array, table, grid or record
        by : array_like, optional
            The group keys, if they came as an array when fitting.

        Returns
        -------
        same container
            float64 from 0 to 1, for the fitted columns.

        Examples
        --------
        >>> import farout as fo
        >>> fo.fit_ranks([10, 20, 30, 40]).percentile_rank([5, 20, 25, 99])
        array([0. , 0.5, 0.5, 1. ])
        """
        view = view_of(data).match(self._layout, self._grouping, by, strict=self._policy.strict)
        return view.derive(self._results(view), "rank")

    def _results(self, view: View) -> Results:
        function = partial(rank_against, self._values, self._integers)
        return map_pieces(
            lambda piece: piece.apply(
                function, rank_type, piece.own(self._bounds), piece.own(self._wide)
            ),
            view.pieces,
        )


def fit_ranks(
    data: Any,
    *,
    axis: Axis = 0,
    dim: Hashable | Iterable[Hashable] = None,
    columns: Any = None,
    exclude: Any = None,
    by: Any = None,
    min_count: int = 10,
    fallback: Fallback = "pooled",
) -> Ranks:
    """Freeze training values, so that later data can be ranked among them.

    Parameters
    ----------
    data : array, table or grid
    axis, dim, columns, exclude, by, min_count, fallback
        As in `fit`. Under ``fallback="skip"``, rows that fall back have no rank.

    Returns
    -------
    Ranks

    Examples
    --------
    >>> import pandas as pd
    >>> import farout as fo
    >>> ranks = fo.fit_ranks(pd.DataFrame({"amount": [10, 20, 30, 40]}))
    >>> ranks.percentile_rank({"amount": 35})
    {'amount': 0.75}
    """
    policy = Policy(min_count, fallback)
    view = view_of(data).select(Selection(axis, dim, columns, exclude, by), strict=policy.strict)
    return freeze_ranks(view, policy)


def freeze_ranks(view: View, policy: Policy, *, warn: bool = True) -> Ranks:
    """Freeze data that has been opened."""
    groups = 0 if view.grouping is None else len(view.grouping.labels)
    sheets = map_pieces(lambda piece: piece.sheet(), view.pieces)
    is_wide = [sheet.block.has_wide_integers() for sheet in sheets]
    keys = [
        exact_keys(s.block.values).ravel() for s, wide in zip(sheets, is_wide, strict=True) if wide
    ]
    integers = np.unique(np.concatenate([np.empty(0, np.complex128), *keys]))
    jobs = [(n, True) for n in range(len(sheets)) if groups]
    jobs += [(n, False) for n in range(len(sheets))]

    def sort(job: tuple[int, bool]) -> Training:
        return sort_training(sheets[job[0]], integers if is_wide[job[0]] else None, grouped=job[1])

    bounds = np.zeros((2, groups + 1, view.layout.size), np.int64)
    wide, runs, offset, total = np.zeros(view.layout.size, np.bool_), [np.empty(0)], 0, 0
    has_values = np.zeros(view.layout.size, np.bool_)
    for (n, grouped), training in zip(jobs, parallel_map(sort, jobs), strict=True):
        lanes, found = (
            view.pieces[n].lanes,
            training.bounds.reshape(2, groups if grouped else 1, -1),
        )
        wide[lanes] = is_wide[n]
        if not grouped:
            has_values[lanes], total = (
                found[1, 0] > found[0, 0],
                total + (found[1] - found[0]).sum(),
            )
        if grouped or view.grouping is None or policy.fallback == "pooled":
            bounds[:, slice(groups) if grouped else slice(groups, None), lanes] = found + offset
            runs += training.runs
            offset += sum(map(len, training.runs))
    if view.grouping is not None:
        counts = bounds[1, :-1] - bounds[0, :-1]
        small = counts < max(policy.min_count, 1)
        if policy.strict and (small & has_values).any():
            raise ValueError(too_few(policy, name_lanes(view, small & has_values)))
        warn_once(fallback_note(counts[~small].sum(), total, policy) if warn else [])
        np.copyto(bounds[:, :-1], bounds[:, -1:].copy(), where=small)
    return Ranks(view.layout, view.grouping, policy, np.concatenate(runs), bounds, integers, wide)


def rank_in_place(policy: Policy, sheet: Sheet) -> Array:
    """Return what freezing a sheet and ranking it would, without keeping the training values."""
    ranks, groups = rank_lanes(sheet, "average"), sheet.groups
    if groups is None:
        return ranks
    counts = reduce_lanes(sheet, _count_ordered, 1, True, infinities=True)[0]
    small = np.concatenate([counts < policy.min_count, np.ones((1, *sheet.lane_shape), np.bool_)])
    if policy.strict and (small[:-1] & counts.any(axis=0)).any():
        raise ValueError(too_few(policy, "some groups"))
    falls_back = sheet.unfold(np.moveaxis(sheet.fold_lanes(small)[groups.codes], 0, 2))
    sheet.groups = None
    return np.where(
        falls_back, rank_lanes(sheet, "average") if policy.fallback == "pooled" else np.nan, ranks
    )


def _count_ordered(lanes: Lanes) -> Array:
    lanes.quantiles(MEDIAN)  # after an order statistic, the count includes infinities
    return lanes.count()[None]


def rank_type(_: np.dtype[Any]) -> np.dtype[Any]:
    """Return float64: a float32 could not tell the ranks of a long lane apart."""
    return FLOAT64
