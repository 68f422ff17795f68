"""Rules whose fences the user names: as quantiles, or as values."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy import xarray as xr

from farout._rules.base import Estimate, Rule
from farout._rules.statistics import CENTER, LOWER, UPPER
from farout_adapters.core.limits import Limit
from farout_adapters.core.metadata.grids import Labels
from farout_adapters.core.schemas import Schema
from farout_kernels.lanes.protocol import Lanes, Statistics
from farout_kernels.layout.inputs import is_real
from farout_kernels.runtime.arrays import Array, Floats
from farout_kernels.stats.quantiles import MEDIAN, encode_levels

type Limits = float | Limit | pd.Series[float] | pd.DataFrame | xr.DataArray | None


def _checked(limit: object, name: str, kinds: str = "a number") -> float | None:
    if limit is None:
        return None
    if not (is_real(limit) and limit == limit):
        raise ValueError(f"{name} must be {kinds}, or None for no limit; got {limit!r}")
    return float(cast(float, limit))


def _refuse_crossed(lower: ArrayLike, upper: ArrayLike) -> None:
    lower, upper = np.broadcast_arrays(lower, upper)
    if (crossed := lower > upper).any():
        raise ValueError(
            f"crossed limits: lower {lower[crossed][0]} is above upper {upper[crossed][0]}; "
            "swap them"
        )


@dataclass(frozen=True, repr=False)
class Quantiles(Rule):
    """Fences at two quantiles, as in winsorizing.

    `center` is the median. `scale` is the distance between the cuts, where an open side counts
    as the least or the greatest value.

    Parameters
    ----------
    lower, upper : float, optional
        Fractions from 0 to 1. Give both, or one by keyword to leave the other side open. With
        neither, they are 0.05 and 0.95.
    method : str, optional
        Any method of `numpy.quantile`. The default is "linear", or with weights
        "averaged_inverted_cdf".

    Examples
    --------
    >>> import farout as fo
    >>> fo.clip([1, 2, 3, 4, 100], fo.Quantiles(upper=0.75))
    array([1., 2., 3., 4., 4.])
    """

    lower: float | None = None
    upper: float | None = None
    method: str | None = None
    name = "quantiles"
    robust = False
    supports_windows = supports_weights = True

    def __new__(cls, *given: object, **named: object) -> Quantiles:
        """Refuse one bare fraction, which could mean either tail or both."""
        if len(given) == 1 and "upper" not in named:
            raise TypeError(
                "give both quantiles, as in Quantiles(0.05, 0.95), or one as lower= or upper="
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self._set(lower=_checked(self.lower, "lower"), upper=_checked(self.upper, "upper"))
        if all(self.open_sides):
            self._set(lower=0.05, upper=0.95)
        low, high = self._cuts
        if not any(self.open_sides):
            _refuse_crossed(low, high)
        if not 0 <= low < high <= 1:
            raise ValueError(
                f"quantiles need 0 <= lower < upper <= 1 (0.95, not 95); got {low} and {high}"
            )
        encode_levels(self._cuts, self.method)

    @property
    def open_sides(self) -> tuple[bool, bool]:
        return self.lower is None, self.upper is None

    @property
    def _cuts(self) -> tuple[float, float]:
        return self.lower or 0.0, 1.0 if self.upper is None else self.upper

    def estimate(self, lanes: Statistics) -> Estimate:
        low, high, median = lanes.quantiles([*self._cuts, MEDIAN], self.method)
        return Estimate(low, high, median, high - low)


@dataclass(frozen=True, repr=False)
class Fixed(Rule):
    """Fences that you know from the domain, such as an age from 0 to 120.

    `center` is the median of the values inside, or with none, the allowed value nearest to 0.
    `scale` is 1, so `excess` is in the data's units.

    Parameters
    ----------
    lower, upper : float, Series, DataFrame or DataArray, optional
        None leaves that side open. Labelled limits vary by column, cell or group, as those of
        `Fences` do, and NaN among them is no fence. `center` is then the median of all of a
        lane's values, brought within its limits.

    Examples
    --------
    >>> import farout as fo
    >>> fo.mask([34, -1, 51, 999], fo.Fixed(0, 120))
    array([34., nan, 51., nan])
    """

    lower: Limits = None
    upper: Limits = None
    name = "fixed"
    learns = robust = False
    supports_weights = True

    def __post_init__(self) -> None:
        kinds = "a number, a pandas Series or DataFrame or a DataArray of limits by label"
        for name, given in ("lower", self.lower), ("upper", self.upper):
            self._set(**{name: Limit.of(given) or _checked(given, name, kinds)})
        if isinstance(self.lower, float) and isinstance(self.upper, float):
            _refuse_crossed(self.lower, self.upper)

    @property
    def open_sides(self) -> tuple[bool, bool]:
        return self.lower is None, self.upper is None

    @property
    def labelled(self) -> bool:
        """Whether a limit varies by label, so that `place` must set the fences."""
        return isinstance(self.lower, Limit) or isinstance(self.upper, Limit)

    def place(
        self, table: Floats, schema: Schema, groups: Labels | None, lanes: slice | Array
    ) -> None:
        """Put the limits in a table of ``(statistic, group, lane)`` that `estimate` left open."""
        for row, name, limit in (LOWER, "lower", self.lower), (UPPER, "upper", self.upper):
            if isinstance(limit, Limit):
                found = limit.align(schema, groups, lanes, name)
                # Limits that vary by group have none for rows in no group.
                table[row] = (
                    found
                    if len(found) == 1
                    else np.pad(found, [(0, 2), (0, 0)], constant_values=np.nan)
                )
        _refuse_crossed(table[LOWER], table[UPPER])
        table[CENTER] = np.fmin(np.fmax(table[CENTER], table[LOWER]), table[UPPER])

    def estimate(self, lanes: Lanes) -> Estimate:
        ones = np.ones(len(lanes.count()))
        lower = ones * (self.lower if isinstance(self.lower, float) else -np.inf)
        upper = ones * (self.upper if isinstance(self.upper, float) else np.inf)
        median = lanes.within(lower, upper).quantiles([MEDIAN])[0]
        return Estimate(lower, upper, np.nan_to_num(median).clip(lower, upper), ones)
