"""`Trimmed`: an estimator that learns from the rows without outliers, and predicts them all."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from functools import partial, update_wrapper
from inspect import signature
from types import MethodType
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import sparray
from scipy.stats import hypergeom
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from farout._estimators.base import FenceEstimator
from farout._estimators.frames import Table, TableLike, as_array
from farout._fitted.fences import Fences
from farout._fitted.fitting import RuleLike, fit
from farout._fitted.signatures import Missing, Names
from farout._fitted.warning import FitWarning
from farout._rules.limits import Fixed
from farout._rules.policy import Fallback, ZeroSpread
from farout_adapters.core.schemas import listing
from farout_kernels.layout.inputs import is_from
from farout_kernels.runtime.arrays import Array, Ints

_PASSED_ON = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")
# A class is singled out if it loses this many times the share of rows that the others lose, at
# least this much more, and by a margin that chance would give this rarely.
_TIMES_AS_MUCH, _MUCH_MORE, _CHANCE = 2, 0.1, 0.001
_WAYS_OUT = "use a wider rule, exclude the columns that mark that class, or clip instead"


class _Mirrored:
    """A method that exists, and lists ``sample_weight``, only where the estimator's does.

    scikit-learn has no tag for either: it looks the method up, and reads its signature.
    """

    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method

    def __get__(self, trimmed: Trimmed | None, owner: type | None = None) -> object:
        if trimmed is None:
            return self._method
        name, bound = self._method.__name__, MethodType(self._method, trimmed)
        estimator = trimmed.estimator
        inner = getattr(
            estimator if name == "fit" else vars(trimmed).get("estimator_", estimator), name
        )
        own = signature(bound)
        if "sample_weight" not in own.parameters or "sample_weight" in signature(inner).parameters:
            return bound
        others = [each for each in own.parameters.values() if each.name != "sample_weight"]
        unweighted = update_wrapper(partial(bound), bound)
        vars(unweighted)["__signature__"] = own.replace(parameters=others)
        return unweighted


def _mirrored[Method: Callable[..., object]](method: Method) -> Method:
    return cast(Method, _Mirrored(method))


class Trimmed(MetaEstimatorMixin, FenceEstimator):  # type: ignore[misc]
    """Fit an estimator on the rows that have no outlier, and predict and score every row.

    No row is dropped at predict time, so a search cannot gain by discarding the hard ones. It
    is a classifier or a regressor as `estimator` is, and has the same methods to predict with.

    Parameters
    ----------
    estimator : estimator
        A clone of it is fitted. It may be a Pipeline, and gets `X` in the container it came in,
        with the codes in `missing` turned into missing values. If it takes a precomputed kernel
        or distances, the dropped samples leave the columns of `X` too.
    rule : Rule, str or mapping
    columns, exclude, by, weights, missing, min_count, fallback, zero_spread
        As in `farout.fit`, but `by` and `weights` must name columns of `X`. The columns of an
        array are named by position.

    Attributes
    ----------
    estimator_ : estimator
    fences_ : Fences
        Learned from all rows of `X`. `weights` moves them, and `sample_weight` does not.
    n_trimmed_ : int
        How many training rows were dropped.
    n_features_in_ : int
    feature_names_in_ : ndarray
        If `X` had names that are all text.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from farout.sklearn import Trimmed
    >>> X, y = [[1], [2], [3], [4], [100]], [1, 2, 3, 4, 0]
    >>> model = Trimmed(LinearRegression()).fit(X, y)
    >>> model.n_trimmed_, model.predict(X).round()
    (1, array([  1.,   2.,   3.,   4., 100.]))
    """

    # Under metadata routing it is `estimator` that asks for weights.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        estimator: BaseEstimator,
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
        self.estimator = estimator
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

    @_mirrored
    def fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Learn the fences, drop the rows beyond them, and fit the estimator on the rest.

        Parameters
        ----------
        X : array_like or DataFrame
        y, sample_weight : array_like, optional
            They pair with the rows by position, and are cut alike.
        **params
            For the estimator's `fit`, such as a Pipeline's ``step__sample_weight``. Those with an
            entry for each row are cut alike, except validation data (names that end in ``_val``).

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If every row, or every row of a class, would be dropped.

        Warns
        -----
        FitWarning
            If a class loses a much larger share of its rows than the others do.
        """
        data = self._open_to_fit(X)
        fences, rows = self._learn(fit, data), len(data)
        _, kept = fences.trim(data, np.arange(rows))
        if not len(kept):
            raise ValueError("trimming would leave no rows; use a wider rule, or fewer columns")
        pairwise = get_tags(self).input_tags.pairwise
        if pairwise and data.shape[1] != rows:
            raise ValueError(f"this estimator takes a square X; got the shape {data.shape}")
        X, y, sample_weight = indexable(X, y, sample_weight)
        if y is not None and is_classifier(self.estimator):
            _check_classes(y, kept)
        params = {
            name: _cut(value, kept) if _length(value) == rows and name[-4:] != "_val" else value
            for name, value in self._routed("fit", params, sample_weight).items()
        }
        decoder = None
        if self.missing is not None:
            columns = None if self._labels is None else self._fitted_labels(fences)
            decoder = fit(data, Fixed(-np.inf, np.inf), columns=columns, missing=self.missing)
        samples = kept if pairwise else None
        estimator = clone(self.estimator)
        estimator.fit(_cut(_prepared(X, data, decoder, samples), kept), _cut(y, kept), **params)
        self.estimator_, self.fences_, self.n_trimmed_ = estimator, fences, rows - len(kept)
        self._decoder, self._samples = decoder, samples
        return self

    @_mirrored
    def predict(self, X: TableLike, **params: object) -> Array:
        """Return the estimator's prediction for every row."""
        return self._call("predict", X, params)

    @_mirrored
    def predict_proba(self, X: TableLike, **params: object) -> Array:
        """Return the estimator's class probabilities for every row."""
        return self._call("predict_proba", X, params)

    @_mirrored
    def predict_log_proba(self, X: TableLike, **params: object) -> Array:
        """Return the logarithms of the estimator's class probabilities for every row."""
        return self._call("predict_log_proba", X, params)

    @_mirrored
    def decision_function(self, X: TableLike, **params: object) -> Array:
        """Return the estimator's decision function for every row."""
        return self._call("decision_function", X, params)

    @_mirrored
    def score(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> float:
        """Return the estimator's score on every row, outliers included."""
        X = self._for_estimator(X)
        return cast(
            float, self.estimator_.score(X, y, **self._routed("score", params, sample_weight))
        )

    @property
    def classes_(self) -> Array:
        """The classes of a fitted classifier."""
        return cast(Array, self.estimator_.classes_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route metadata, such as weights, to each method of the estimator that asks for it."""
        methods = MethodMapping()
        for method in ("fit", *_PASSED_ON):
            methods.add(caller=method, callee=method)
        return MetadataRouter(type(self).__name__).add(
            estimator=self.estimator, method_mapping=methods
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.pairwise = inner.input_tags.pairwise
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        return tags

    def _call(self, method: str, X: TableLike, params: Mapping[str, object]) -> Array:
        X = self._for_estimator(X)
        return cast(Array, getattr(self.estimator_, method)(X, **self._routed(method, params)))

    def _for_estimator(self, X: TableLike) -> TableLike:
        check_is_fitted(self)
        if self._decoder is None and self._samples is None:
            return X
        return _prepared(X, self._open_to_apply(X), self._decoder, self._samples)

    def _routed(
        self, method: str, params: Mapping[str, object], sample_weight: ArrayLike | None = None
    ) -> Mapping[str, object]:
        if sample_weight is not None:
            params = {**params, "sample_weight": sample_weight}
        if not get_config()["enable_metadata_routing"]:
            return params
        return dict(process_routing(self, method, **params).estimator[method])


def _prepared(
    X: TableLike, opened: Table, decoder: Fences | None, samples: Ints | None
) -> TableLike:
    """Turn codes into missing values, and keep a pairwise matrix's columns for the kept samples."""
    if decoder is not None:
        X = decoder.clip(opened) if opened is X else as_array(decoder.clip(opened))
    if samples is not None:
        X = _safe_indexing(X if opened is X else np.asarray(X), samples, axis=1)
    return X


def _length(value: object) -> int | None:
    if isinstance(value, list | tuple | range):
        return len(value)
    return (getattr(value, "shape", None) or (None,))[0]


def _cut(values: object, kept: Ints) -> object:
    return None if values is None else _safe_indexing(values, kept)


def _check_classes(y: ArrayLike, kept: Ints) -> None:
    """Refuse to lose a class, and warn if one is singled out."""
    sparse = is_from("scipy.sparse", y, "sparray", "spmatrix")
    labels, notes = cast(sparray, y).toarray() if sparse else np.asarray(y), []
    for output in labels.reshape(len(labels), -1).T:
        codes, classes = pd.Index(output).factorize(use_na_sentinel=False)
        sizes = np.bincount(codes)
        dropped = sizes - np.bincount(codes[kept], minlength=len(sizes))
        if lost := classes[dropped == sizes].tolist():
            check_classification_targets(y)  # a continuous target is the deeper fault
            raise ValueError(
                f"trimming would drop every row of the class {listing(lost)}; {_WAYS_OUT}"
            )
        own, rest = dropped / sizes, (dropped.sum() - dropped) / np.maximum(len(codes) - sizes, 1)
        uneven = (own >= _TIMES_AS_MUCH * rest) & (own >= rest + _MUCH_MORE)
        # Fisher's exact test, so that a row or two of a small class raise no alarm.
        uneven[uneven] = (
            hypergeom.sf(dropped[uneven] - 1, len(codes), dropped.sum(), sizes[uneven]) < _CHANCE
        )
        notes += [
            f"{share:.0%} of the class {label!r} but {others:.0%} of the other rows"
            for label, share, others in zip(
                classes[uneven].tolist(), own[uneven], rest[uneven], strict=True
            )
        ]
    if notes:
        warnings.warn(
            f"trimming drops {', and '.join(notes)}, so the model would learn little of its "
            f"extremes; {_WAYS_OUT}",
            FitWarning,
            stacklevel=3,
        )
