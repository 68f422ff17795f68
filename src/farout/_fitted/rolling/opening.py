"""The function `rolling`: its arguments, checked."""

import math
from functools import partial
from typing import Any, Required, TypedDict, Unpack, overload

from farout._fitted.bridging import exclude_key
from farout._fitted.rolling.judge import MovingRule
from farout._fitted.rolling.verbs import Call, Rolling
from farout._fitted.rolling.windows import Box, Closed, Size, box_of, window_of
from farout._fitted.signatures import Keys, Missing, Names, Plain
from farout._rules.base import RULES, Rule, as_rule
from farout._rules.policy import check_choice
from farout_adapters import adapter_for
from farout_adapters.core.adapter import LaneChoice
from farout_kernels.layout.inputs import Axis, is_real, whole_number
from farout_kernels.runtime.arrays import Array
from farout_kernels.windows.bounds import Window


class _Options(TypedDict, total=False):
    """The keywords of `rolling`."""

    window: Required[Size]
    center: bool | None
    closed: Closed
    min_count: int
    min_scale: float | None
    axis: Axis
    dim: Names
    columns: Names
    exclude: Names
    by: Keys
    on: Keys
    missing: Missing


@overload
def rolling(data: Plain, rule: Rule | str = ..., **options: Unpack[_Options]) -> Rolling[Array]: ...
@overload
def rolling[Data](
    data: Data, rule: Rule | str = ..., **options: Unpack[_Options]
) -> Rolling[Data]: ...
def rolling(
    data: object,
    rule: Rule | str = "mad",
    *,
    window: Size,
    center: bool | None = None,
    closed: Closed = "right",
    min_count: int = 3,
    min_scale: float | None = None,
    axis: Axis = 0,
    dim: Names = None,
    columns: Names = None,
    exclude: Names = None,
    by: Keys = None,
    on: Keys = None,
    missing: Missing = None,
) -> Rolling[Any]:
    """Judge each element by the window round it.

    With the rule `MAD` and ``center=True``, this is the Hampel filter. Fences come from the
    window's finite values. The time it takes hardly grows with a window along one axis.

    Parameters
    ----------
    data : array, table or grid
    rule : Rule or str
        `MAD`, `IQR`, `ZScore` or `Quantiles`.
    window : int, duration, float, None, mapping or tuple
        A count of rows; a duration such as "7D"; with a numeric `on`, a span of that key; or None
        for all earlier rows. These are aligned as in pandas, and shortened at the ends. A
        neighbourhood is ``{"y": 5, "x": 5}``, or ``(5, 5)`` with an `axis` for each size.
    center : bool, optional
        Whether the window is centred on its element, as a neighbourhood always is. Other windows
        trail by default, and then never see later rows.
    closed : {"right", "left", "both", "neither"}
        Which ends belong to the window. "left" leaves the element out of its own trailing window.
    min_count : int
        An element whose window has fewer values gets no fences. A count, or a duration on evenly
        spaced times, that never holds so many is an error.
    min_scale : float, optional
        A floor on the scale. By default, rounded readings get the scale of a standard deviation of
        half their resolution, which is learned from nearby rows. 0 gives the textbook fences.
    axis, dim, columns, exclude, missing
        As in `fit`, with one axis or dimension unless the window is a neighbourhood.
    by : label, array_like or a list of them, optional
        No window crosses from one group to another. A row with a missing key gets no fences.
    on : label or array_like, optional
        The times for a duration, or the key for a span. Times default to the pandas index, the
        coordinate of `dim`, or the one date column of a Polars table. They must ascend within
        every group, or descend within every group.

    Returns
    -------
    Rolling

    Examples
    --------
    >>> import farout as fo
    >>> fo.rolling([1, 2, 3, 40, 5, 6, 7], window=5, center=True).impute()
    array([1., 2., 3., 5., 5., 6., 7.])
    """
    options = dict(locals())
    del options["data"]
    rule = as_rule(rule)
    if not rule.supports_windows:
        movers = ", ".join(kind.__name__ for kind in RULES.values() if kind.supports_windows)
        raise ValueError(f"{rule!r} does not work on moving windows; use one of {movers}")
    check_choice(closed, "closed", ("right", "left", "both", "neither"))
    min_count = max(whole_number(min_count, "min_count", 0), 1)
    if min_scale is not None and not (is_real(min_scale) and 0 <= min_scale < math.inf):
        raise ValueError(f"min_scale must be a finite number from 0 up; got {min_scale!r}")

    box = box_of(window, axis, dim, data)
    if box:
        trails = center is not None and not center
        if trails or closed != "right" or by is not None or on is not None:
            raise ValueError(
                "a neighbourhood is a whole box centred on its element; leave out center, closed, "
                "by and on, or give one size with one axis or dim"
            )
        dim = tuple(box.sizes) if box.named else dim
    if columns is None:
        exclude = exclude_key(data, on, exclude)
    adapter = adapter_for(data).select(LaneChoice(axis, dim, columns, exclude, by, missing=missing))
    adapter.refuse_overlap("moving windows")
    if not box and any(len(piece.axes) != 1 for piece in adapter.pieces):
        raise ValueError(
            "a window moves along exactly one axis or dimension; name it with axis= or dim=, or "
            'give a size for each, as in window={"y": 5, "x": 5}'
        )
    shape: Window | Box = box or window_of(window, bool(center), closed, adapter, on)
    most = math.prod(shape.sizes.values()) if isinstance(shape, Box) else shape.most_rows(min_count)
    if most < min_count:
        raise ValueError(
            f"a window of {window} never holds min_count={min_count} values; "
            "widen it, or lower min_count"
        )
    description = (
        f"window={window!r}"
        + ", center=True" * bool(center)
        + f", closed={closed!r}" * (closed != "right")
    )
    call = Call(description, by, on, partial(rolling, **options))
    floor = None if min_scale is None else float(min_scale)
    return Rolling(adapter, MovingRule(rule, min_count, floor), shape, call)
