"""`fit`: open the data, fit each piece, and report what needed care."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, TypedDict

import numpy as np

from farout._fitted.fences import Fences
from farout._fitted.signatures import Keys, Missing, Names
from farout._fitted.warning import (
    fallback_note,
    name_lanes,
    skipped_groups,
    unjudged_note,
    warn_once,
)
from farout._rules.base import RULES, Rule, as_rule
from farout._rules.estimation import fit_statistics
from farout._rules.limits import Fixed
from farout._rules.policy import Fallback, Policy, ZeroSpread
from farout._rules.statistics import COUNT, POOLED, STATISTICS, STATUS, Status
from farout_adapters import adapter_for
from farout_adapters.core.adapter import Adapter, LaneChoice
from farout_adapters.core.piece import Piece
from farout_adapters.core.schemas import listing
from farout_kernels.layout.inputs import Axis
from farout_kernels.runtime.arrays import Bools, Floats

type RuleLike = Rule | str | Mapping[Any, Rule | str]
type Rules = Rule | dict[Hashable, Rule]


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`."""

    axis: Axis
    dim: Names
    columns: Names
    exclude: Names
    by: Keys
    weights: Keys
    missing: Missing
    min_count: int
    fallback: Fallback
    zero_spread: ZeroSpread


def fit(
    data: object,
    rule: RuleLike = "iqr",
    *,
    axis: Axis = 0,
    dim: Names = None,
    columns: Names = None,
    exclude: Names = None,
    by: Keys = None,
    weights: Keys = None,
    missing: Missing = None,
    min_count: int = 10,
    fallback: Fallback = "skip",
    zero_spread: ZeroSpread = "widen",
) -> Fences:
    """Learn fences from data, and freeze them.

    Each lane gets a pair: a column or a grid cell, within each group. Missing values and
    infinities are left out. A lane of two labels, such as 0 and 1, keeps both, and a constant
    lane gets no fences.

    Parameters
    ----------
    data : array_like, Series, DataFrame, DataArray or Dataset
        From NumPy, pandas, Polars, xarray or dask.
    rule : Rule, str or mapping
        A mapping from column (or variable) to rule fits only those columns.
    axis : int, tuple of int or None
        For arrays: the axes to fit along. None pools everything.
    dim : str or sequence of str, optional
        For xarray: the dimensions to fit along. None pools each variable.
    columns : label or sequence of labels, optional
        The columns or variables to fit. By default, the numeric ones that are not in `by`.
    exclude : label or sequence of labels, optional
        Columns to leave alone, such as a target or an id.
    by : label, array_like or a list of them, optional
        Fit each group apart. Names (of columns, index levels or coordinates, or such as
        ``"time.month"``) are looked up again in new data; arrays must be passed again.
    weights : label, array_like or DataArray, optional
        How much each row, or each value, counts. A row of zero or missing weight is left out of
        the fit, and is still judged. For `IQR`, `MAD`, `ZScore`, `Quantiles` and `Fixed`.
    missing : number, sequence or mapping, optional
        Codes that mean "no value", such as -999, for all columns or by column.
    min_count : int
        A group with fewer values in a lane takes the fallback there.
    fallback : {"skip", "pooled", "raise"}
        What small groups, missing keys and new groups get: no fences, the ungrouped ones, or an
        error.
    zero_spread : {"widen", "collapse", "raise"}
        For a lane that one value dominates: set that value aside and fit the rest, keep the
        textbook fences that flatten it, or raise an error.

    Returns
    -------
    Fences

    Warns
    -----
    FitWarning
        Once, if fences would make a varying lane constant, or if most rows took the fallback.

    Examples
    --------
    >>> import farout as fo
    >>> fences = fo.fit([1, 2, 3, 4, 100], fo.IQR(1.5))
    >>> fences.clip([-5, 5, 50])
    array([-1.,  5.,  7.])
    """
    options = {"axis": axis, "dim": dim, "columns": columns, "exclude": exclude, "by": by}
    options |= {"weights": weights, "missing": missing}
    policy = {"min_count": min_count, "fallback": fallback, "zero_spread": zero_spread}
    return fit_adapter(*open_for_fit(data, rule, options | policy))


def open_for_fit(
    data: object, rule: RuleLike, options: Mapping[str, Any]
) -> tuple[Adapter, Rules, Policy]:
    """Check the arguments of `fit`, and open the data."""
    unknown = options.keys() - FitOptions.__annotations__.keys()
    if unknown:
        known = ", ".join(map(repr, FitOptions.__annotations__))
        raise TypeError(f"unknown keyword {listing(unknown)}; use {known}")
    rules: Rules = (
        {name: as_rule(each) for name, each in rule.items()}
        if isinstance(rule, Mapping)
        else as_rule(rule)
    )
    policy = Policy(**{key: value for key, value in options.items() if hasattr(Policy, key)})
    chosen = {key: value for key, value in options.items() if not hasattr(Policy, key)}
    if options.get("weights") is not None:
        _check_takes_weights([rules] if isinstance(rules, Rule) else rules.values())
    choice = LaneChoice(**chosen, apart=None if isinstance(rules, Rule) else rules)
    return adapter_for(data).select(choice, strict=policy.strict), rules, policy


def _check_takes_weights(rules: Iterable[Rule]) -> None:
    for rule in rules:
        if not rule.supports_weights:
            known = ", ".join(kind.__name__ for kind in RULES.values() if kind.supports_weights)
            raise ValueError(f"{rule!r} takes no weights; use one of {known}")


def rule_for(piece: Piece, rules: Rules) -> Rule:
    """Return the rule that fits a piece."""
    return rules if isinstance(rules, Rule) else rules[piece.name]


def fits_lazily(adapter: Adapter, rules: Rules) -> bool:
    """Tell whether each block can be fitted on its own, once the caller computes the result."""
    own = [rule_for(piece, rules) for piece in adapter.pieces if piece.lazy]
    labelled = any(isinstance(rule, Fixed) and rule.labelled for rule in own)
    return 0 < len(own) == len(adapter.pieces) and not labelled


def fit_adapter(
    adapter: Adapter, rules: Rules, policy: Policy, *, warn: bool = True, one_shot: bool = False
) -> Fences:
    """Fit data that has been opened; fences for `one_shot` use are applied to it and dropped."""
    grouping = adapter.grouping
    shape = len(STATISTICS), 1 if grouping is None else len(grouping.labels) + 2

    def fit_piece(piece: Piece) -> Floats:
        rule, grouped = rule_for(piece, rules), grouping is not None
        function = partial(fit_statistics, rule, policy, grouped, keep_pooled=not one_shot)
        part = piece.summarise(function, shape).reshape(*shape, -1)
        if isinstance(rule, Fixed) and rule.labelled:
            rule.place(part, adapter.schema, grouping.labels if grouping else None, piece.lanes)
        return part

    for groups in {piece.groups for piece in adapter.pieces[1:] if type(piece) is Piece}:
        if groups:
            groups.prepare()
    parts = adapter.map(fit_piece)
    if len(parts) == 1:
        table = parts[0]
    else:
        table = np.empty((*shape, adapter.schema.size))
        for piece, part in zip(adapter.pieces, parts, strict=True):
            table[..., piece.lanes] = part
    fences = Fences(rules, adapter.schema.in_memory(), grouping, policy, table)
    refuse_lanes(statuses_in_use(table, policy), policy, partial(name_lanes, adapter))
    if warn:
        warn_once(_notes_on(adapter, table, policy, one_shot))
    return fences


def statuses_in_use(table: Floats, policy: Policy) -> Floats:
    """Return ``(group, lane)`` statuses, with the pooled ones last if any row can get them."""
    if table.shape[1] == 1:
        return np.asarray(table[STATUS])
    return np.asarray(table[STATUS, : POOLED + (policy.fallback == "pooled")])


def refuse_lanes(statuses: Floats, policy: Policy, name: Callable[[Bools], str]) -> None:
    """Raise for the lanes that the policy forbids; `name` describes them from a mask."""
    if policy.zero_spread == "raise" and (flat := statuses == Status.COLLAPSED).any():
        raise ValueError(
            f"zero spread in {name(flat)}: one value dominates; "
            'leave it out, or use zero_spread="widen" or "collapse"'
        )
    if policy.strict:
        policy.refuse_small(statuses == Status.FALLBACK, name)


def _notes_on(adapter: Adapter, table: Floats, policy: Policy, one_shot: bool) -> list[str]:
    notes = []
    flattened = statuses_in_use(table, policy) == Status.COLLAPSED.value
    if policy.zero_spread == "widen" and np.count_nonzero(flattened):
        notes.append(
            f"the fences of {name_lanes(adapter, flattened)} stand on one value and flag all "
            "others, so clipping would leave a constant. If those are not spikes, leave it out "
            'or give it Fixed limits; if they are, zero_spread="collapse" says so'
        )
    if adapter.grouping is None:
        return notes
    if one_shot and policy.fallback == "skip":
        # A group with no values in a lane has none there to judge.
        return notes + unjudged_note(adapter, skipped_groups(table, least=1))
    own = table[COUNT, :POOLED][table[STATUS, :POOLED] != Status.FALLBACK].sum()
    return notes + fallback_note(own, table[COUNT, POOLED].sum(), policy)
