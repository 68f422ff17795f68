"""Fitting and applying in one call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Unpack, cast, overload

from farout._fitted.bridging import exclude_key, in_memory, is_bridged, plan_bridge
from farout._fitted.deferring import when_collected
from farout._fitted.fences import (
    bridge_with,
    flag_and_bridge,
    rebuild,
    summary_with,
    trim_with,
    verb_results,
)
from farout._fitted.fitting import (
    FitOptions,
    RuleLike,
    Rules,
    fit_adapter,
    fits_lazily,
    open_for_fit,
    refuse_lanes,
    rule_for,
    statuses_in_use,
)
from farout._fitted.signatures import ImputeOptions, Keys, Method, Plain, Typed
from farout._fitted.summary import Summary
from farout._rules.base import Rule
from farout._rules.estimation import fit_statistics
from farout._rules.policy import Policy
from farout._rules.statistics import COUNT
from farout_adapters.core.adapter import Adapter, Results
from farout_adapters.core.piece import ResultType
from farout_kernels import verbs
from farout_kernels.lanes.driver import reduce_lanes
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.runtime.arrays import Array, Floats, float_type
from farout_kernels.verbs import Verb
from farout_kernels.verbs.formulas import clip_whole, impute_whole

type Treatment = Callable[[LaneArray, Floats], Array]
"""A function of some lanes, and of their lower, upper, center and scale."""

_DOCSTRING = """{summary}

    This is ``fit(data, rule, min_count=1, **options).{name}(data)``, so each group is judged by
    its own values. To treat test data, fit on the training data and keep the `Fences` instead.

    Parameters
    ----------
    data : array, table or grid
    rule : Rule, str or mapping
    **options
        The keywords of `fit`.{more}

    Returns
    -------
    same container
        As from `Fences.{name}`.

    Examples
    --------
    >>> import farout as fo
    >>> fo.{name}([1, 2, 3, 4, 100], "iqr").tolist()
    {example}
    """


class _ClipOptions(FitOptions, total=False):
    keep_dtype: bool


class _ImputeOptions(FitOptions, ImputeOptions, total=False):
    pass


class OneShot(Protocol):
    """A function that fits data and maps it to the same kind of data."""

    @overload
    def __call__(
        self, data: Plain, rule: RuleLike = "iqr", **options: Unpack[FitOptions]
    ) -> Array: ...
    @overload
    def __call__[Data](
        self, data: Data, rule: RuleLike = "iqr", **options: Unpack[FitOptions]
    ) -> Data: ...


class _Clip(Protocol):
    @overload
    def __call__(
        self, data: Plain, rule: RuleLike = "iqr", **options: Unpack[_ClipOptions]
    ) -> Array: ...
    @overload
    def __call__[Data](
        self, data: Data, rule: RuleLike = "iqr", **options: Unpack[_ClipOptions]
    ) -> Data: ...


class _Impute(Protocol):
    @overload
    def __call__(
        self, data: Plain, rule: RuleLike = "iqr", **options: Unpack[_ImputeOptions]
    ) -> Array: ...
    @overload
    def __call__[Data](
        self, data: Data, rule: RuleLike = "iqr", **options: Unpack[_ImputeOptions]
    ) -> Data: ...


def _describe(
    function: object, name: str, summary: str, example: Sequence[float], more: str = ""
) -> None:
    more = more and f"\n    {more}\n        As in `Fences.{name}`."
    function.__doc__ = _DOCSTRING.format(summary=summary, name=name, example=example, more=more)


def _open(data: object, rule: RuleLike, options: FitOptions) -> tuple[Adapter, Rules, Policy]:
    return open_for_fit(data, rule, {"min_count": 1} | options)


def _treat(verb: Verb, data: object, rule: RuleLike, options: FitOptions) -> object:
    adapter, rules, policy = _open(data, rule, options)
    return rebuild(adapter, verb, fit_and_apply(verb, adapter, rules, policy))


def _one_shot(verb: Verb, summary: str, example: Sequence[float]) -> OneShot:
    def function(data: object, rule: RuleLike = "iqr", **options: Unpack[FitOptions]) -> object:
        return _treat(verb, data, rule, options)

    function.__name__ = function.__qualname__ = verb.name
    _describe(function, verb.name, summary, example)
    return cast(OneShot, when_collected(function))


flag = _one_shot(verbs.flag, "Tell which values are outliers.", [False] * 4 + [True])
score = _one_shot(verbs.score, "Compute ``(x - center) / scale``.", [-1.0, -0.5, 0.0, 0.5, 48.5])
excess = _one_shot(
    verbs.excess, "Compute how far outliers lie beyond the fences.", [0.0] * 4 + [46.5]
)
mask = _one_shot(verbs.mask, "Make outliers missing.", [1.0, 2.0, 3.0, 4.0, float("nan")])


@Typed[_Clip]()
@when_collected
def clip(
    data: object, rule: RuleLike = "iqr", *, keep_dtype: bool = False, **options: Unpack[FitOptions]
) -> object:
    return _treat(clip_whole if keep_dtype else verbs.clip, data, rule, options)


@Typed[_Impute]()
@when_collected
def impute(
    data: object,
    rule: RuleLike = "iqr",
    *,
    method: Method = "center",
    limit: int | None = None,
    on: Keys = None,
    keep_dtype: bool = False,
    **options: Unpack[FitOptions],
) -> object:
    if not is_bridged(method, limit, on, keep_dtype):
        return _treat(impute_whole if keep_dtype else verbs.impute, data, rule, options)

    def bridge_all(data: object) -> object:
        exclude = options.get("exclude")
        if options.get("columns") is None and not isinstance(rule, Mapping):
            exclude = exclude_key(data, on, exclude)
        adapter, rules, policy = _open(data, rule, options | {"exclude": exclude})
        bridge = plan_bridge(adapter, method, limit, options.get("by"), on)
        if not fits_lazily(adapter, rules):
            return bridge_with(fit_adapter(adapter, rules, policy, one_shot=True), adapter, bridge)
        treatment = partial(flag_and_bridge, bridge)
        return adapter.replace(lazily(treatment, float_type, adapter, rules, policy), "impute")

    return in_memory(bridge_all, data, f"method={method!r}")


_describe(clip, "clip", "Limit outliers to the fences.", [1.0, 2.0, 3.0, 4.0, 7.0], "keep_dtype")
_describe(
    impute,
    "impute",
    "Replace outliers, by the center or from their neighbours.",
    [1.0, 2.0, 3.0, 4.0, 3.0],
    "method, limit, on, keep_dtype",
)


def summary(data: object, rule: RuleLike = "iqr", **options: Unpack[FitOptions]) -> Summary:
    """Count the outliers in each lane, and take the mean and deviation of the other values.

    This is ``fit(data, rule, min_count=1, **options).summary(data)``. With `SigmaClip`, its mean is
    the sigma-clipped mean.

    Parameters
    ----------
    data : array, table or grid
    rule : Rule, str or mapping
    **options
        The keywords of `fit`.

    Returns
    -------
    Summary

    Examples
    --------
    >>> import farout as fo
    >>> frames = [[10, 20], [11, 21], [12, 22], [13, 23], [900, 24]]
    >>> fo.summary(frames, "mad").mean
    array([11.5, 22. ])
    """
    adapter, rules, policy = _open(data, rule, options)
    return summary_with(fit_adapter(adapter, rules, policy, one_shot=True), adapter)


@overload
def trim(
    data: Plain, rule: RuleLike = "iqr", *, aligned: None = None, **options: Unpack[FitOptions]
) -> Array: ...
@overload
def trim[Data](
    data: Data, rule: RuleLike = "iqr", *, aligned: None = None, **options: Unpack[FitOptions]
) -> Data: ...
@overload
def trim(
    data: object, rule: RuleLike = "iqr", *, aligned: object, **options: Unpack[FitOptions]
) -> tuple[Any, ...]: ...
@when_collected
def trim(
    data: object, rule: RuleLike = "iqr", *, aligned: object = None, **options: Unpack[FitOptions]
) -> object:
    """Drop the rows that have an outlier.

    This is ``fit(data, rule, min_count=1, **options).trim(data, *aligned)``.

    Parameters
    ----------
    data : array, table or grid
    rule : Rule, str or mapping
    aligned : tuple of array_like, optional
        Targets or weights, which pair with the rows by position and are cut alike. One alone
        needs no tuple.
    **options
        The keywords of `fit`.

    Returns
    -------
    same container, or a tuple of it and each of `aligned`

    Examples
    --------
    >>> import farout as fo
    >>> fo.trim([1, 2, 3, 4, 100], aligned=([0, 1, 0, 1, 1],))
    (array([1, 2, 3, 4]), [0, 1, 0, 1])
    """
    others: Sequence[object] = () if aligned is None else (aligned,)
    if isinstance(aligned, tuple) or (
        isinstance(aligned, list) and all(getattr(each, "shape", ()) for each in aligned)
    ):
        others = aligned
    adapter, rules, policy = _open(data, rule, options)
    return trim_with(fit_adapter(adapter, rules, policy, one_shot=True), adapter, others)


def fit_and_apply(verb: Verb, adapter: Adapter, rules: Rules, policy: Policy) -> Results:
    """Fit data that is open, and apply a verb to each of its pieces."""
    if fits_lazily(adapter, rules):
        return lazily(partial(verbs.apply_verb, verb), verb.result_type, adapter, rules, policy)
    return verb_results(fit_adapter(adapter, rules, policy, one_shot=True), verb, adapter)


def lazily(
    treatment: Treatment, dtype: ResultType, adapter: Adapter, rules: Rules, policy: Policy
) -> Results:
    """Fit and treat block by block, when the caller computes the result."""
    results = []
    for piece in adapter.pieces:
        name = "the data" if piece.name is None else repr(piece.name)
        function = partial(_fit_and_treat, treatment, rule_for(piece, rules), policy, name)
        results.append(piece.transform(function, dtype))
    return results


def _fit_and_treat(
    treatment: Treatment, rule: Rule, policy: Policy, name: str, array: LaneArray
) -> Array:
    table = fit_statistics(
        rule, policy, array.groups is not None, partial(reduce_lanes, array), keep_pooled=False
    )
    refuse_lanes(statuses_in_use(table, policy), policy, lambda _: name)
    return treatment(array, table[:COUNT])
