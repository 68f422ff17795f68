"""What a rule is: it turns the statistics of some lanes into fences, whatever holds the lanes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, fields
from functools import cache
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from farout_kernels.lanes.protocol import Lanes
from farout_kernels.layout.inputs import is_real
from farout_kernels.runtime.arrays import Bools, Floats

type Multiple = float | tuple[float, float]
type Tail = Literal["both", "lower", "upper"]

RULES: dict[str, type[Rule]] = {}
"""Every rule, by its string."""


class Estimate(NamedTuple):
    """A rule's textbook fences on both sides, with one float for each lane.

    Attributes
    ----------
    lower, upper : ndarray
        The fences. Where `scale` is 0, both stand on the lane's dominant value.
    center, scale : ndarray
        What scores are measured from, and their unit.

    Examples
    --------
    >>> import numpy as np
    >>> from farout.extend import Estimate
    >>> Estimate(*np.array([[-1.0], [7.0], [3.0], [2.0]])).upper
    array([7.])
    """

    lower: Floats
    upper: Floats
    center: Floats
    scale: Floats


@dataclass(frozen=True, repr=False)
class Rule(ABC):
    """The base of all rules: small frozen values that say where fences go.

    A subclass is a frozen dataclass with an `estimate` method. It may set these class attributes.

    Attributes
    ----------
    name : str or None
        Stands for the rule in strings and saved files. Without one, it cannot be saved.
    learns : bool
        Whether the fences come from the data, so that labels and dominant values matter.
    robust : bool
        Whether the fences follow the bulk of a lane, and so are widened if one value dominates.
    supports_windows : bool
        Whether it asks only for `count`, `quantiles`, `median_and_mad` and `mean_and_std`, which
        moving windows can answer.
    supports_weights : bool
        Whether it has a meaning with weights, which its lanes then apply.
    needs_sorted_lanes : bool
        Whether it asks for `Lanes.in_order`, which needs whole lanes in memory.

    Examples
    --------
    >>> import farout as fo
    >>> isinstance(fo.IQR(), fo.Rule)
    True
    """

    name: ClassVar[str | None] = None
    learns: ClassVar[bool] = True
    robust: ClassVar[bool] = True
    supports_windows: ClassVar[bool] = False
    supports_weights: ClassVar[bool] = False
    needs_sorted_lanes: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A subclass with other fences must not be saved as its parent.
        cls.name = vars(cls).get("name")
        if cls.name is None:
            return
        # The same class comes again when a notebook's cell is rerun, or a worker unpickles it.
        taken = RULES.get(cls.name, cls)
        if (taken.__module__, taken.__name__) != (cls.__module__, cls.__name__):
            raise ValueError(f"the name {cls.name!r} is taken by {taken.__name__}; choose another")
        RULES[cls.name] = cls

    def __repr__(self) -> str:
        shown = [(f.name, getattr(self, f.name), f.default) for f in fields(self)]
        kept = [f"{n}={v!r}" for n, v, default in shown if v != default or n == "k"]
        return f"{type(self).__name__}({', '.join(kept)})"

    @abstractmethod
    def estimate(self, lanes: Lanes) -> Estimate:
        """Return the textbook fences of some lanes, on both sides."""

    def widens(self, value: Floats) -> Bools:
        """Tell for which dominant values the fences may be widened."""
        return np.full(len(value), self.robust)

    @property
    def open_sides(self) -> tuple[bool, bool]:
        """Whether there is no lower fence, and whether there is no upper one."""
        return False, False

    @property
    def multiples(self) -> tuple[float, float]:
        """How far the lower fence and the upper one move out for each unit of scale."""
        return 0.0, 0.0

    def open(self, lower: Floats, upper: Floats) -> None:
        """Remove, in place, the fences that this rule does not have."""
        for is_open, fence, sign in zip(self.open_sides, (lower, upper), (-1, 1), strict=True):
            if is_open:
                fence[~np.isnan(fence)] = sign * np.inf

    def _set(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, repr=False)
class MultipleRule(Rule):
    """The base of rules whose fences stand `k` scales out.

    Parameters
    ----------
    k : float or (float, float)
        A pair is (lower, upper).
    tail : {"both", "lower", "upper"}
        Which sides have a fence.

    Examples
    --------
    >>> import farout as fo
    >>> fo.IQR((1, 3)).multiples
    (1.0, 3.0)
    """

    k: Multiple
    tail: Tail = "both"

    def __post_init__(self) -> None:
        k = self.k.tolist() if isinstance(self.k, np.ndarray) else self.k
        given = list(k) if isinstance(k, tuple | list) else [k]
        pair = isinstance(k, tuple | list)
        if len(given) != 1 + pair or not all(is_real(k) and 0 <= k < math.inf for k in given):
            raise ValueError(
                "k must be a finite number from 0 up, or a (lower, upper) pair of them; "
                f"got {self.k!r}. To leave a side open, use tail"
            )
        if self.tail not in ("both", "lower", "upper"):
            raise ValueError(f'tail must be "both", "lower" or "upper"; got {self.tail!r}')
        self._set(k=tuple(map(float, given)) if pair else float(given[0]))

    @property
    def open_sides(self) -> tuple[bool, bool]:
        return self.tail == "upper", self.tail == "lower"

    @property
    def multiples(self) -> tuple[float, float]:
        return self.k if isinstance(self.k, tuple) else (self.k, self.k)

    def around(self, center: Floats, scale: Floats) -> Estimate:
        """Return the fences that stand `k` scales from a center."""
        below, above = self.multiples
        return Estimate(center - below * scale, center + above * scale, center, scale)


def as_rule(rule: object) -> Rule:
    """Return a rule, given it or its string."""
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, str) and rule in RULES and RULES[rule].learns:
        return _default(RULES[rule])
    known = ", ".join(repr(name) for name, kind in sorted(RULES.items()) if kind.learns)
    if not isinstance(rule, str):
        raise TypeError(
            f"rule must be a rule such as IQR(1.5), or one of {known}; got {_not_a_rule(rule)}"
        )
    raise ValueError(f"unknown rule {rule!r}; use one of {known}, or a rule such as Fixed(0, 1)")


@cache
def _default(kind: Callable[[], Rule]) -> Rule:
    return kind()


def _not_a_rule(value: object) -> str:
    """Describe what came in a rule's place, without printing a whole table."""
    if isinstance(value, type):
        return f"the class {value.__name__}, which needs its parentheses"
    if isinstance(getattr(value, "rule", None), Rule | Mapping):
        return "fitted fences, which have their own verbs, as in fences.clip(data)"
    if isinstance(value, Sized):
        return f"a {type(value).__name__}; name any other argument, as in columns= or kinds="
    return repr(value)
