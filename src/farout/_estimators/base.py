"""What the scikit-learn estimators share: their parameters, and how they take `X`."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, replace
from typing import Self, cast

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from farout._estimators.frames import Labels, Table, TableLike, as_frame, is_frame
from farout._fitted.fences import Fences
from farout._fitted.fitting import RuleLike
from farout._fitted.saving import contents_of
from farout._fitted.signatures import Missing, Names
from farout._rules.base import as_rule
from farout._rules.policy import Fallback, ZeroSpread
from farout_adapters.core.schemas import TableSchema, listing
from farout_kernels.layout.inputs import is_masked, real_values
from farout_kernels.runtime.arrays import Array


class FenceEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that takes a rule, and the keywords that `farout.fit` has for tables."""

    fences_: Fences

    def __init__(
        self,
        rule: RuleLike = "iqr",
        *,
        columns: Names = None,
        exclude: Names = None,
        by: Names = None,
        weights: Hashable = None,
        missing: Missing = None,
        min_count: int = 10,
        fallback: Fallback = "pooled",
        zero_spread: ZeroSpread = "widen",
    ) -> None:
        self.rule = rule
        self.columns = columns
        self.exclude = exclude
        self.by = by
        self.weights = weights
        self.missing = missing
        self.min_count = min_count
        self.fallback = fallback
        self.zero_spread = zero_spread

    def set_params(self, **params: object) -> Self:
        """Set parameters, including the rule's own, such as ``rule__k``.

        Returns
        -------
        self

        Examples
        --------
        >>> from farout.sklearn import OutlierClipper
        >>> OutlierClipper("mad").set_params(rule__k=5)
        OutlierClipper(rule=MAD(k=5.0))
        """
        nested = [name for name in params if name.startswith("rule__")]
        if nested:  # rules are frozen, so scikit-learn cannot set these in place
            rule = as_rule(cast(str, params.get("rule", self.rule)))
            changes = {name.removeprefix("rule__"): params.pop(name) for name in nested}
            known = [each.name for each in fields(rule)]
            if unknown := changes.keys() - known:
                raise ValueError(
                    f"{rule!r} has no parameter {listing(unknown)}; use {listing(known)}"
                )
            params["rule"] = replace(rule, **changes)
        super().set_params(**params)
        return self

    def _learn[Fitted](self, fit: Callable[..., Fitted], data: Table) -> Fitted:
        """Call `fit` or its like with this estimator's parameters."""
        levels = data.index.names if isinstance(data, pd.DataFrame) else ()
        for option, named in ("by", self.by), ("weights", self.weights):
            if named is not None and not _is_among(named, {*(self._labels or ()), *levels}):
                raise ValueError(
                    f"{option} must name columns of X, from {listing(self._labels or ())}; values "
                    "held outside X would not follow its rows through a split, so add them as a "
                    "column"
                )
        return fit(
            data,
            self.rule,
            columns=self.columns,
            exclude=self.exclude,
            by=self.by,
            weights=self.weights,
            missing=self.missing,
            min_count=self.min_count,
            fallback=self.fallback,
            zero_spread=self.zero_spread,
        )

    def _open_to_fit(self, X: TableLike) -> Table:
        """Return `X` as a frame, or as an array if nothing picks among its columns."""
        self._labels: list[Hashable] | None
        self._fitted_on_frame = is_frame(X)
        if is_frame(X):
            validate_data(self, X, skip_check_array=True)
            self._labels = list(X.columns)
            return X
        named = self.columns, self.exclude, self.by, self.weights
        picks = any(each is not None for each in named) or any(
            isinstance(each, Mapping) for each in (self.rule, self.missing)
        )
        array = self._validated(X, reset=True, mixed=picks)
        self._labels = list(range(array.shape[1])) if picks else None
        return self._labelled(array)

    def _open_to_apply(self, X: TableLike) -> Table:
        """Return `X` with the fitted labels: `X` itself if it is a frame that has them."""
        check_is_fitted(self, "fences_")
        if self._fitted_on_frame and is_frame(X) and set(X.columns) == set(self._labels or ()):
            validate_data(self, X, reset=False, skip_check_array=True)
            if list(X.columns) != self._labels:  # scikit-learn checks only names that are text
                raise ValueError(f"X must have its columns in order: {listing(self._labels or ())}")
            return X
        return self._labelled(self._validated(X, reset=False, mixed=self._labels is not None))

    def _validated(self, X: TableLike, *, reset: bool, mixed: bool) -> Array:
        if is_masked(X):  # scikit-learn would read through the mask
            values, masked = real_values(X, "X")
            X = values if masked is None else np.where(masked, np.nan, values)
        dtype = object if mixed and np.asarray(X).dtype.kind in "OSU" else "numeric"
        return np.asarray(validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite=False))

    def _labelled(self, array: Array) -> Table:
        return array if self._labels is None else as_frame(array, self._labels)

    def _all_labels(self) -> Labels:
        return self._labels or range(self.n_features_in_)

    def _fitted_labels(self, fences: Fences) -> Labels:
        """Return the columns that have fences, in the order in which they were chosen."""
        schema = contents_of(fences).schema
        return list(schema.columns) if isinstance(schema, TableSchema) else self._all_labels()


def _is_among(named: object, names: set[Hashable]) -> bool:
    """Tell whether this is one of the names, or several of them."""
    if isinstance(named, list | tuple) and all(_is_among(each, names) for each in named):
        return True
    return is_hashable(named) and named in names
