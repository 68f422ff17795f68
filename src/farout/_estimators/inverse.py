"""From one kind of feature back to the values that it was made from."""

import numpy as np
from scipy.special import ndtr

from farout._estimators.frames import Labels, Table, values_of, with_values
from farout._fitted.features import Features
from farout._fitted.fences import Fences
from farout_adapters.core.schemas import listing
from farout_kernels.runtime.arrays import Floats

_BEST_FIRST = ("log", "score", "rank", "normal", "clip")


def invertible_kind(kinds: tuple[str, ...]) -> str:
    """Return the kind that says the most about the values."""
    for kind in _BEST_FIRST:
        if kind in kinds:
            return kind
    raise ValueError(
        f"the kinds {listing(kinds)} do not say what a value was; add one of "
        f"{listing(_BEST_FIRST)}, or set keep_original=True"
    )


def undo(kind: str, features: Features, table: Table, fitted: Labels) -> Table:
    """Return the values behind a table whose `fitted` columns each hold a feature of this kind."""
    values = values_of(table, fitted)
    if kind == "log":
        values = np.sign(values) * np.expm1(np.abs(values))
    elif kind == "score":
        values = _unscored(features.fences, table, fitted, values)
    elif kind != "clip" and features.ranks is not None:
        shares = ndtr(values) if kind == "normal" else np.clip(values, 0, 1)
        quantiles: Table = features.ranks.quantile(with_values(table, fitted, shares))
        return quantiles
    return with_values(table, fitted, values)


def _unscored(fences: Fences, table: Table, fitted: Labels, scores: Floats) -> Floats:
    """Invert each row's score, a straight line, from where it puts two values.

    Asking for scores leaves it to the fences to find the row's group, and what it falls back on.
    """

    def scores_at(values: Floats) -> Floats:
        rows = np.broadcast_to(values, scores.shape)
        return values_of(fences.score(with_values(table, fitted, rows)), fitted)

    # Any two would serve. These suit the column's magnitude, and are not round, as codes are.
    overall = fences.pooled
    center, scale = (np.nan_to_num(np.asarray(x, float)) for x in (overall.center, overall.scale))
    step = np.where(scale > 0, scale, 1) * np.pi
    low, high = center - step, center + step
    at_low, at_high = scores_at(low), scores_at(high)
    with np.errstate(all="ignore"):
        return np.asarray(low + (high - low) * (scores - at_low) / (at_high - at_low))
