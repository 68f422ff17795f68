"""The transformers: one clips, and one makes features. Neither ever drops a row."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from farout._estimators.base import FenceEstimator
from farout._estimators.frames import (
    Table,
    TableLike,
    as_array,
    is_frame,
    picked,
    with_plain_floats,
)
from farout._estimators.inverse import invertible_kind, undo
from farout._fitted.features import fit_features
from farout._fitted.fitting import RuleLike, fit
from farout._fitted.signatures import Missing, Names
from farout._rules.policy import Fallback, ZeroSpread
from farout_adapters.core.labels import feature_names
from farout_adapters.core.schemas import listing
from farout_kernels.runtime.arrays import Array


class _Transformer(TransformerMixin, FenceEstimator):  # type: ignore[misc]
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fences_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class OutlierClipper(OneToOneFeatureMixin, _Transformer):  # type: ignore[misc]
    """Limit values to fences learned in `fit`, with one column out for each one in.

    Parameters
    ----------
    rule : Rule, str or mapping
    columns, exclude, by, weights, missing, min_count, fallback, zero_spread
        As in `farout.fit`, but `by` and `weights` must name columns of `X`. The columns of an
        array are named by position.

    Attributes
    ----------
    fences_ : Fences
    n_features_in_ : int
    feature_names_in_ : ndarray
        If `X` had names that are all text.

    Examples
    --------
    >>> from farout.sklearn import OutlierClipper
    >>> OutlierClipper().fit([[1], [2], [3], [4], [100]]).transform([[5], [50]])
    array([[5.],
           [7.]])
    """

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn the fences.

        Parameters
        ----------
        X : array_like or DataFrame
        y : ignored

        Returns
        -------
        self
        """
        self.fences_ = self._learn(fit, self._open_to_fit(X))
        return self

    def transform(self, X: TableLike) -> Table:
        """Clip the fitted columns, and pass the others through.

        Parameters
        ----------
        X : array_like or DataFrame

        Returns
        -------
        ndarray or DataFrame
            A DataFrame if `X` is one here and was in `fit`, unless `set_output` says otherwise.
        """
        data = self._open_to_apply(X)
        clipped: Table = self.fences_.clip(data)
        return clipped if data is X else as_array(clipped)

    def inverse_transform(self, X: TableLike) -> Table:
        """Return `X` unchanged: clipping keeps the units, and what it cut off is lost.

        This lets a pipeline that clips be inverted, as `TransformedTargetRegressor` needs.

        Parameters
        ----------
        X : array_like or DataFrame

        Returns
        -------
        ndarray or DataFrame
        """
        check_is_fitted(self)
        return _with_width(X, self.n_features_in_)


class OutlierFeatures(_Transformer):
    """Make ``{column}_{kind}`` features, after the columns that pass through.

    Parameters
    ----------
    rule : Rule, str or mapping
    kinds : sequence of {"clip", "flag", "score", "excess", "rank", "normal", "log"}
        As in `farout.fit_features`, but a flag is 0.0 or 1.0. With "rank" or "normal", the
        estimator holds the training values.
    keep_original : bool
        Whether the fitted columns pass through too.
    columns, exclude, by, weights, missing, min_count, fallback, zero_spread
        As in `farout.fit`, but `by` and `weights` must name columns of `X`. The columns of an
        array are named by position.

    Attributes
    ----------
    features_ : Features
    fences_ : Fences
    n_features_in_ : int
    feature_names_in_ : ndarray
        If `X` had names that are all text.

    Examples
    --------
    >>> from farout.sklearn import OutlierFeatures
    >>> features = OutlierFeatures().fit([[1], [2], [3], [4], [100]])
    >>> features.transform([[50]])
    array([[7., 1.]])
    >>> features.get_feature_names_out().tolist()
    ['x0_clip', 'x0_flag']
    """

    def __init__(
        self,
        rule: RuleLike = "iqr",
        kinds: str | Iterable[str] = ("clip", "flag"),
        keep_original: bool = False,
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
        self.kinds = kinds
        self.keep_original = keep_original
        super().__init__(
            rule,
            columns=columns,
            exclude=exclude,
            by=by,
            weights=weights,
            missing=missing,
            min_count=min_count,
            fallback=fallback,
            zero_spread=zero_spread,
        )

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn the fences, and the training values if ranks were asked for.

        Parameters
        ----------
        X : array_like or DataFrame
        y : ignored

        Returns
        -------
        self
        """
        freeze = partial(fit_features, kinds=self.kinds, keep_original=self.keep_original)
        self.features_ = self._learn(freeze, self._open_to_fit(X))
        self.fences_ = self.features_.fences
        return self

    def transform(self, X: TableLike) -> Table:
        """Make the features.

        Parameters
        ----------
        X : array_like or DataFrame

        Returns
        -------
        ndarray or DataFrame
            A DataFrame if `X` is one here and was in `fit`, unless `set_output` says otherwise.
        """
        data = self._open_to_apply(X)
        result: Table = self.features_.transform(data)
        if data is not X or not is_frame(result):
            return as_array(result)
        if not hasattr(self, "feature_names_in_"):  # later steps refuse 0 beside "0_clip"
            result.columns = self.get_feature_names_out().tolist()
        return with_plain_floats(result, len(self._kept_labels()))

    def inverse_transform(self, X: TableLike) -> Table:
        """Go back from features to the columns that they were made from.

        It uses the first of these that the features have: the original columns, "log" or "score",
        which give the values back; "rank" or "normal", which give quantiles of the training
        values; and "clip", which gives the clipped values.

        Parameters
        ----------
        X : array_like or DataFrame
            With the columns that `transform` gives, in that order.

        Returns
        -------
        ndarray or DataFrame
            A DataFrame if `X` is one here and was in `fit`.

        Raises
        ------
        ValueError
            If the only kinds are "flag" and "excess", which do not say what a value was.

        Examples
        --------
        >>> from farout.sklearn import OutlierFeatures
        >>> features = OutlierFeatures(kinds="score").fit([[1], [2], [3], [4], [100]])
        >>> features.inverse_transform([[0], [1.5]])
        array([[3.],
               [6.]])
        """
        check_is_fitted(self)
        labels, kept = self._all_labels(), self._kept_labels()
        fitted, kinds = self._fitted_labels(self.fences_), self.features_.kinds
        table = _with_width(X, len(kept) + len(fitted) * len(kinds))
        if is_frame(table) and all(isinstance(name, str) for name in table.columns):
            self._check_names_out(list(table.columns))
        kind = None if self.features_.keep_original else invertible_kind(kinds)
        position = {label: at for at, label in enumerate(kept)}
        if kind is not None:
            first = len(kept) + kinds.index(kind)
            position |= {label: first + n * len(kinds) for n, label in enumerate(fitted)}
        sources = [position[label] for label in labels]
        as_given = is_frame(table) and self._fitted_on_frame
        if is_frame(table) and as_given:
            table = picked(table, sources, labels)
        else:
            table = self._labelled(as_array(table)[:, sources])
        if kind is not None:
            table = undo(kind, self.features_, table, fitted)
        return table if as_given else as_array(table)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : sequence of str, optional
            Names for the columns of `X`. By default its own, or else x0, x1 and so on.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        # The mixin's method is scikit-learn's public way to check and default the input's names.
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        name_of = dict(zip(self._all_labels(), names, strict=True))
        kept = [name_of[label] for label in self._kept_labels()]
        fitted = [name_of[label] for label in self._fitted_labels(self.fences_)]
        return np.array(kept + feature_names(kept, fitted, self.features_.kinds), object)

    def _kept_labels(self) -> list[Hashable]:
        dropped = set(() if self.features_.keep_original else self._fitted_labels(self.fences_))
        return [label for label in self._all_labels() if label not in dropped]

    def _check_names_out(self, names: Sequence[Hashable]) -> None:
        expected = self.get_feature_names_out().tolist()
        if names != expected and set(names) == set(expected):
            raise ValueError(f"X must have its columns in order: {listing(expected)}")


def _with_width(X: TableLike, width: int) -> Table:
    """Return a frame as it is and anything else as an array, if it has this many columns."""
    table: Table = X if is_frame(X) else check_array(X, dtype=None, ensure_all_finite=False)
    if table.shape[1] != width:
        raise ValueError(f"X has {table.shape[1]} features, but transform gives {width}")
    return table
