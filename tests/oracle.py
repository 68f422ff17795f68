"""What farout should give, computed one lane at a time in the plainest way."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

import farout as fo

VERBS = ("flag", "score", "excess", "clip", "mask", "impute")


class Lane(NamedTuple):
    lower: float
    upper: float
    center: float
    scale: float
    count: int
    status: str


def multiples(rule):
    return rule.k if isinstance(rule.k, tuple) else (rule.k, rule.k)


def std(x, ddof=0):
    if len(x) <= ddof:
        return math.nan
    return 0.0 if x.min() == x.max() else x.std(ddof=ddof)


def mean(x):
    return x[0] if x.min() == x.max() else x.mean()


def around(center, scale, below, above):
    return center - below * scale, center + above * scale, center, scale


def iqr(x, rule):
    first, third = np.quantile(x, [0.25, 0.75], method=rule.method)
    (below, above), scale = multiples(rule), third - first
    return first - below * scale, third + above * scale, np.median(x), scale


def zscore(x, rule):
    return around(mean(x), std(x, rule.ddof), *multiples(rule))


def mad(x, rule):
    factor = 1.482602218505602 if rule.scale == "normal" else rule.scale
    return around(np.median(x), factor * np.median(abs(x - np.median(x))), *multiples(rule))


def quantiles(x, rule):
    low = x.min() if rule.lower is None else np.quantile(x, rule.lower, method=rule.method)
    high = x.max() if rule.upper is None else np.quantile(x, rule.upper, method=rule.method)
    return low, high, np.median(x), high - low


def medcouple(x):
    z = x - np.median(x)
    above, below, ties = z[z > 0][:, None], z[z < 0], np.count_nonzero(z == 0)
    tied_pairs = np.add.outer(np.arange(ties), np.arange(ties)) - (ties - 1)
    kernel = [
        ((above + below) / (above - below)).ravel(),
        np.ones(ties * len(above)),
        -np.ones(ties * len(below)),
        np.sign(tied_pairs).ravel(),
    ]
    return np.median(np.concatenate(kernel))


def adjusted_boxplot(x, rule):
    first, third = np.quantile(x, [0.25, 0.75])
    (below, above), scale, skew = multiples(rule), third - first, medcouple(x)
    left, right = (-4, 3) if skew >= 0 else (-3, 4)
    lower = first - below * math.exp(left * skew) * scale
    return lower, third + above * math.exp(right * skew) * scale, np.median(x), scale


def sigma_clip(x, rule):
    for _ in range(rule.max_iter):
        lower, upper, center, scale = around(np.median(x), std(x), *multiples(rule))
        x = x[(lower <= x) & (x <= upper)]
    return lower, upper, center, scale


def esd(x, rule):
    def critical(n):
        n = max(n, 3)  # fewer values have no test
        t = stats.t.ppf(1 - rule.alpha / (2 * n), n - 2)
        return (n - 1) * t / math.sqrt((n - 2 + t * t) * n)

    survivors = rest = x
    for _ in range(min(rule.max_outliers, max(1, len(x) // 4)) if len(x) > 2 else 0):
        distances, spread, limit = abs(rest - mean(rest)), std(rest, 1), critical(len(rest))
        rest = np.delete(rest, distances.argmax())
        if distances.max() > limit * spread:
            survivors = rest
    limit = critical(len(survivors))
    return around(mean(survivors), std(survivors, 1) if len(survivors) > 1 else 0, limit, limit)


TEXTBOOK = {f.__name__: f for f in (iqr, zscore, mad, quantiles, adjusted_boxplot, sigma_clip, esd)}


def widened(x, rule):
    """Return lower, upper and scale for a lane whose textbook scale is 0."""
    aside, (dominant, *_) = [], TEXTBOOK[rule.name](x, rule)
    while True:
        aside.append(dominant)
        x = x[x != dominant]
        if len(x) < 5:
            return min(aside), max(aside), max(aside) - min(aside) or 1
        lower, upper, _, scale = TEXTBOOK[rule.name](x, rule)
        if scale > 0:
            return min(lower, *aside), max(upper, *aside), scale
        dominant = lower


def with_open_sides(lane, rule):
    if isinstance(rule, fo.Quantiles | fo.Fixed):
        no_lower, no_upper = rule.lower is None, rule.upper is None
    else:
        tail = getattr(rule, "tail", "both")
        no_lower, no_upper = tail == "upper", tail == "lower"
    return lane._replace(
        lower=-math.inf if no_lower else lane.lower, upper=math.inf if no_upper else lane.upper
    )


def fit_lane(values, rule, zero_spread="widen"):
    x = np.asarray(values, float)
    x = x[np.isfinite(x)]
    if isinstance(rule, fo.Fixed):
        lane = Lane(rule.lower, rule.upper, 0, 1, len(x), "ok" if len(x) else "empty")
        return with_open_sides(lane, rule)
    if not len(x):
        return Lane(*[math.nan] * 4, 0, "empty")
    lane = Lane(*TEXTBOOK[rule.name](x, rule), len(x), "ok")
    if zero_spread == "collapse":
        lane = lane._replace(scale=1, status="collapsed") if lane.scale == 0 else lane
    elif set(x) == {0, 1}:
        lane = lane._replace(lower=0, upper=1, scale=1, status="indicator")
    elif lane.scale == 0:
        lower, upper, scale = widened(x, rule)
        lane = lane._replace(lower=lower, upper=upper, scale=scale, status="widened")
    return with_open_sides(lane, rule)


def fallback_lane(pooled, fallback):
    return pooled if fallback == "pooled" else Lane(*[math.nan] * 4, *pooled[4:])


def fit_group(values, pooled, rule, zero_spread="widen", min_count=10, fallback="pooled"):
    """Fit one group's values, given the fit of their whole column."""
    lane = fit_lane(values, rule, zero_spread)
    if lane.count < max(min_count, 1):
        status = "fallback" if pooled.count else "empty"
        return fallback_lane(pooled, fallback)._replace(count=lane.count, status=status)
    if pooled.status == "indicator":  # a group of all zeros must not erase a later 1
        return pooled._replace(center=lane.center, count=lane.count)
    return lane


def apply(verb, x, lower, upper, center, scale):
    """Apply a verb to floats, with fences that broadcast against them."""
    lower, upper = (np.asarray(fence).astype(x.dtype).astype(float) for fence in (lower, upper))
    dtype, x = x.dtype, x.astype(float)
    below, above = x < lower, x > upper
    if verb == "flag":
        return below | above
    with np.errstate(invalid="ignore"):
        when_below, when_above, inside = {
            "score": [(x - center) / scale] * 3,
            "excess": [(x - lower) / scale, (x - upper) / scale, np.where(np.isnan(x), x, 0)],
            "clip": [lower, upper, x],
            "mask": [np.nan, np.nan, x],
            "impute": [np.clip(center, lower, upper)] * 2 + [x],
        }[verb]
    return np.where(below, when_below, np.where(above, when_above, inside)).astype(dtype)
