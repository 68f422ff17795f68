"""Data with moving fences, and its verbs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
lazy from matplotlib.figure import Figure

from farout._fitted.bridging import in_memory, is_bridged, plan_bridge
from farout._fitted.fences import rebuild
from farout._fitted.rolling.judge import MovingRule, Shape
from farout._fitted.rolling.windows import Box
from farout._fitted.signatures import Method, Names
from farout._fitted.warning import warn_once
from farout._rules.statistics import CENTER, LOWER, SCALE, STATISTICS, UPPER
from farout_adapters.core.adapter import Adapter, Results
from farout_adapters.core.needs import Sliding
from farout_adapters.core.piece import Piece, ResultType
from farout_kernels import verbs
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.runtime.arrays import FLOAT64, Array, float_type
from farout_kernels.verbs import Verb
from farout_kernels.windows.bounds import Window
from farout_kernels.windows.resolution import context
lazy from farout._fitted.rolling.picture import plot_rolling


class Call(NamedTuple):
    """What the user asked `rolling` for."""

    description: str
    by: object
    on: object
    again: Callable[[object], Any]
    """The same call, on other data."""


class Rolling[Data]:
    """Data with moving fences, from `rolling`.

    The verbs mean what those of `Fences` do, and take no data. Each verb and statistic is computed
    when it is asked for, and has the data's shape.

    Examples
    --------
    >>> import farout as fo
    >>> moving = fo.rolling([1, 2, 3, 40, 5, 6, 7], window=5, center=True)
    >>> moving
    Rolling(MAD(k=3.29), window=5, center=True)
    >>> moving.center
    array([2. , 2.5, 3. , 5. , 6. , 6.5, 6. ])
    """

    def __init__(
        self, adapter: Adapter, rule: MovingRule, window: Window | Box, call: Call
    ) -> None:
        self._adapter, self._rule, self._window = adapter, rule, window
        self._call = call

    def __repr__(self) -> str:
        return f"Rolling({self._rule.rule!r}, {self._call.description})"

    @property
    def lower(self) -> Data:
        """Each element's lower fence: NaN if its window has under `min_count` values."""
        return self._statistic(LOWER)

    @property
    def upper(self) -> Data:
        """Each element's upper fence: NaN if its window has under `min_count` values."""
        return self._statistic(UPPER)

    @property
    def center(self) -> Data:
        """The center of each element's window, such as its median."""
        return self._statistic(CENTER)

    @property
    def scale(self) -> Data:
        """The scale of each element's window: at least `min_scale`, which may be 0."""
        return self._statistic(SCALE)

    def flag(self) -> Data:
        """Tell which values are beyond their fences."""
        return self._apply(verbs.flag)

    def score(self) -> Data:
        """Compute ``(x - center) / scale``. Where the scale is 0, that is 0 or infinite."""
        return self._apply(verbs.score)

    def excess(self) -> Data:
        """Compute how many scales each value lies beyond its fence: 0 inside, negative below."""
        return self._apply(verbs.excess)

    def clip(self) -> Data:
        """Limit values to their fences."""
        return self._apply(verbs.clip)

    def mask(self) -> Data:
        """Make the values beyond their fences missing."""
        return self._apply(verbs.mask)

    def impute(self, *, method: Method = "center", limit: int | None = None) -> Data:
        """Replace the values beyond their fences.

        Parameters
        ----------
        method : {"center", "linear", "previous", "nearest"}
            "center" writes the window's center, as the Hampel filter does. The others take the
            nearest values in the group that are neither flagged nor missing, as in `Fences.impute`.
        limit : int, optional
            For those others: a flagged value in a longer run of bad rows becomes missing.

        Examples
        --------
        >>> import farout as fo
        >>> fo.rolling([1, 2, 3, 40, 5, 6, 7], window=5, center=True).impute(method="linear")
        array([1., 2., 3., 4., 5., 6., 7.])
        """
        if not is_bridged(method, limit):
            return self._apply(verbs.impute)
        self._warn_if_blind()

        def bridge(data: object) -> object:  # a LazyFrame comes back here once it is read
            opened = self if data is self._adapter.data else self._call.again(data)
            return opened._bridge(method, limit)

        return cast(Data, in_memory(bridge, self._adapter.data, f"method={method!r}"))

    def percentile_rank(self) -> Data:
        """Compute each value's rank in its own window, from above 0 to 1.

        Ties share their average rank, as in pandas' ``rolling().rank(pct=True)``. A value that
        `closed` leaves out of its window is ranked as if it had joined it.

        Examples
        --------
        >>> import farout as fo
        >>> fo.rolling([3, 1, 2, 9, 2], window=4).percentile_rank().round(3)
        array([  nan,   nan, 0.667, 1.   , 0.625])
        """
        results = self._transform(self._rule.percentile_rank, lambda _: FLOAT64)
        return cast(Data, self._adapter.derive(results, "rank"))

    def plot(self, *, columns: Names = None) -> Figure:
        """Draw each series, the band between its fences, and its flagged values.

        Each column, cell and group has a panel; of many, those with the most flags are drawn.

        Parameters
        ----------
        columns : label or sequence of labels, optional
            Which of the columns or variables to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import farout as fo
        >>> figure = fo.rolling([1, 2, 3, 40, 5, 6, 7], window=5, center=True).plot()
        >>> figure.axes[0].get_title("left")
        'value: 1 of 7 flagged (14.3%)'
        """
        if isinstance(self._window, Box):
            raise ValueError(
                "plot draws series along one axis; for a neighbourhood, draw flag() as an image"
            )
        self._warn_if_blind()
        return plot_rolling(
            self._adapter, self._rule, self._window, self._call.on, columns, repr(self)
        )

    def _statistic(self, which: int) -> Data:
        results = self._transform(partial(self._rule.statistic, which), lambda _: FLOAT64)
        return cast(Data, self._adapter.derive(results, STATISTICS[which]))

    def _apply(self, verb: Verb) -> Data:
        if verb is not verbs.score:
            self._warn_if_blind()
        results = self._transform(partial(self._rule.apply, verb), verb.result_type)
        return cast(Data, rebuild(self._adapter, verb, results))

    def _bridge(self, method: Method, limit: int | None) -> object:
        adapter = self._adapter
        if isinstance(self._window, Box):
            raise ValueError(
                f'method={method!r} works along one axis; a neighbourhood takes "center"'
            )
        bridge = plan_bridge(adapter, method, limit, self._call.by, self._call.on)
        function = partial(self._rule.bridge, bridge, self._window)
        results = adapter.map(lambda piece: piece.transform(function, float_type))
        return adapter.replace(results, "impute")

    def _transform(
        self, function: Callable[[Shape, LaneArray], Array], dtype: ResultType
    ) -> Results:
        adapter, window = self._adapter, self._window

        def transform(piece: Piece) -> object:
            if isinstance(window, Box):
                return piece.transform(partial(function, window.over(adapter, piece)), dtype)
            rows = context(window.trailing) if self._rule.min_scale is None else (0, 0)
            return piece.transform(Sliding(function, window, rows), dtype)

        return adapter.map(transform)

    def _warn_if_blind(self) -> None:
        """Warn if the window is so short that a value in it can never reach its own fences."""
        window, least = self._window, self._rule.least_window()
        if isinstance(window, Box):
            most, other_way = math.prod(window.sizes.values()), ""
        else:
            most = window.most_rows(least) if window.ahead >= 0 else least
            other_way = ', closed="left" to leave each value out of its own trailing window'
        if most < least:
            note = (
                f"{self._rule.rule!r} can flag no finite value in a window of {most} values, as "
                f"each inflates its own scale. Use a window of at least {least}{other_way}, "
                'or the rule "mad"'
            )
            warn_once([note])


def judgements[Data](moving: Rolling[Data]) -> tuple[Adapter, Results]:
    """Return the opened data, and `MovingRule.judgements` of each of its pieces."""
    moving._warn_if_blind()
    return moving._adapter, moving._transform(moving._rule.judgements, lambda _: np.dtype(np.uint8))
