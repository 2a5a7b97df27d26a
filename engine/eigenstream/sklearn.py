"""A scikit-learn estimator. It needs the extra [sklearn]."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from eigenstream.api.functions import accumulate, decompose, fit
from eigenstream.api.model import Model
from eigenstream.compute.wide.choice import choose
from eigenstream.data.rows import Rows, checked_weights
from eigenstream.data.schema import numbered, plain_schema
from eigenstream.data.tables import MAX_COLUMNS, check_values, check_width
from eigenstream.errors import EigenstreamError, Invalid, NotPossible
from eigenstream.linalg.sparse_rows import as_csr, is_sparse
from eigenstream.moments.accumulator import Accumulator, blas_for_one_walk
from eigenstream.moments.column_statistics import statistics_of
from eigenstream.moments.moments import Moments, empty_moments
from eigenstream.options import FitOptions

__all__ = ["PCA"]


@dataclass(frozen=True)
class _Result:
    #: None if no column varies.
    model: Model | None
    rows: int
    mean: np.ndarray
    variances: np.ndarray
    #: The model's axes, and then any that were asked for beyond its rank.
    components: np.ndarray
    explained: np.ndarray


class _State:
    """Reading a result changes this, and so leaves the estimator's own attributes as they were."""

    def __init__(self, width: int) -> None:
        self.schema = plain_schema(numbered("x", width))
        #: None after a fit that was too wide for Moments.
        self.moments: Moments | None = empty_moments(self.schema)
        self.accumulator: Accumulator | None = None
        self.result: _Result | None = None

    def total(self) -> Moments:
        assert self.moments is not None
        if self.accumulator is not None:
            self.moments, self.accumulator = self.moments + self.accumulator.finish(), None
        return self.moments

    def __getstate__(self) -> dict[str, Any]:
        if self.accumulator is not None:  # it may hold a few rows as they came
            self.total()
        return vars(self)


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Exact PCA, in place of scikit-learn's `PCA` and `IncrementalPCA`.

    Parameters
    ----------
    n_components : int, float or None
        How many to keep, or a share of the variance between 0 and 1. By default, all.
    whiten : bool
        Give scores unit variance.
    svd_solver, tol, random_state, copy, batch_size
        Taken so that scikit-learn's callers keep working. They have no effect.

    Examples
    --------
    >>> pca = PCA(1).partial_fit([[1, 1]]).partial_fit([[1, 2], [4, 4], [5, 4]])
    >>> pca.explained_variance_ratio_.round(4)
    array([0.9744])
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        random_state: Any = None,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.random_state = random_state
        self.copy = copy
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Whole-numbered weights count as repeats of their rows, and others as importance."""
        values = self._checked(X, reset=True, ensure_min_samples=2)
        (count, width), weighing = values.shape, _weighing(sample_weight, values.shape[0])
        wanted, state = self._wanted(width), _State(width)
        if choose(count, width, FitOptions(**wanted), None) == "moments":
            state.moments = accumulate(values, **weighing)
            state.result = self._decomposed(state.moments)
        else:
            state.moments = None
            model = _up_to_the_rank(lambda **options: fit(values, **weighing, **options), wanted)
            assert model.variances is not None
            state.result = self._completed(model, model.rows, model.mean, model.variances)
        self._state = state
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size. Nothing is decomposed until a result is read."""
        is_first = not self.__sklearn_is_fitted__()
        # There is no accumulator while a result is held, so none goes stale here.
        accumulator = None if is_first else self._state.accumulator
        if accumulator and sample_weight is None and self._is_plain(X):
            with blas_for_one_walk(X.shape[1]):
                if accumulator.try_add(X):
                    return self
        values = self._checked(X, reset=is_first, ensure_min_samples=int(is_first))
        rows = Rows(values, **_weighing(sample_weight, values.shape[0]))
        if is_first:
            check_width(values.shape[1], MAX_COLUMNS)
            self._wanted(values.shape[1])
        state = _State(values.shape[1]) if is_first else self._state
        if state.moments is None:
            message = "that fit was too wide to keep Moments; use partial_fit from the first batch"
            raise NotPossible("no_moments", message)
        state.accumulator = state.accumulator or Accumulator(state.schema)
        with blas_for_one_walk(values.shape[1]):
            state.accumulator.add(rows)
        state.result, self._state = None, state
        return self

    def transform(self, X: Any) -> np.ndarray:
        result, values = self._result, self._checked(X, reset=False, checks_values=False)
        scores: Any
        try:
            scores = (
                result.model.project(values) if result.model else np.empty((values.shape[0], 0))
            )
        except Invalid:
            self._checked(X, reset=False)  # for scikit-learn's own words, if they apply
            raise
        if len(idle := result.components[scores.shape[1] :]):
            scores = np.hstack([scores, values @ idle.T - result.mean @ idle.T])
        if self.whiten:  # an axis of no variance has only noise to scale up
            deviations = np.sqrt(result.explained)
            scores = np.divide(scores, deviations, np.zeros(scores.shape), where=deviations > 0)
        return np.asarray(scores, np.float32 if values.dtype == np.float32 else np.float64)

    def inverse_transform(self, X: Any) -> np.ndarray:
        result, scores = self._result, check_array(X)
        scores = scores * np.sqrt(result.explained) if self.whiten else scores
        rows: np.ndarray = scores @ result.components + result.mean
        return rows

    def get_covariance(self) -> np.ndarray:
        """That of probabilistic PCA: the components, and `noise_variance_` in other directions."""
        axes, noise = self.components_, self.noise_variance_
        matrix: np.ndarray = (axes.T * (self.explained_variance_ - noise)) @ axes
        return np.asarray(matrix + noise * np.eye(len(matrix)))

    def get_precision(self) -> np.ndarray:
        return np.asarray(np.linalg.pinv(self.get_covariance(), hermitian=True))

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA."""
        precision, values = self.get_precision(), self._checked(X, reset=False)
        centred = np.asarray(values - self.mean_)
        sign, log_determinant = np.linalg.slogdet(precision)
        constant = len(precision) * np.log(2 * np.pi) - (log_determinant if sign > 0 else -np.inf)
        scores: np.ndarray = -0.5 * (np.einsum("ij,ij->i", centred @ precision, centred) + constant)
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    @property
    def components_(self) -> np.ndarray:
        return self._result.components

    @property
    def explained_variance_(self) -> np.ndarray:
        return self._result.explained

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        return np.asarray(self.explained_variance_ / (self._result.variances.sum() or 1))

    @property
    def singular_values_(self) -> np.ndarray:
        values: np.ndarray = np.sqrt(self.explained_variance_ * (self.n_samples_ - 1))
        return values

    @property
    def noise_variance_(self) -> float:
        result = self._result
        others = min(result.rows, len(result.mean)) - len(result.explained)
        left_out = float(result.variances.sum() - result.explained.sum())
        return max(left_out, 0) / others if others > 0 else 0.0

    @property
    def mean_(self) -> np.ndarray:
        return self._result.mean

    @property
    def var_(self) -> np.ndarray:
        """Over n, as in `IncrementalPCA`."""
        return np.asarray(self._result.variances * (1 - 1 / self._result.rows))

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def n_samples_seen_(self) -> int:
        check_is_fitted(self)
        return self._state.result.rows if self._state.result else self._state.total().rows

    n_samples_ = n_samples_seen_

    @property
    def model_(self) -> Model | None:
        """Eigenstream's own, unwhitened: to diagnose, plot, save or publish."""
        return self._result.model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _result(self) -> _Result:
        check_is_fitted(self)
        state = self._state
        state.result = state.result or self._decomposed(state.total())
        return state.result

    def _is_plain(self, X: Any) -> bool:
        """scikit-learn's checks outlast a batch's arithmetic, so plain arrays skip them."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 1
            and not hasattr(self, "feature_names_in_")
        )

    def _checked(self, X: Any, reset: bool, checks_values: bool = True, **limits: int) -> Any:
        if reset or not self._is_plain(X):
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False, **limits
            )
        X = as_csr(X) if is_sparse(X) else X
        if checks_values:
            flat = (X.data if is_sparse(X) else X).ravel("K")
            # NumPy's BLAS would start threads for a long vector, and leave them spinning.
            squares = np.vdot(flat, flat) if len(flat) < 2**14 else np.einsum("i,i", flat, flat)
            if flat.dtype.kind == "f" and not float(squares) < 1e200:
                check_array(X, accept_sparse="csr")
                check_values(np.abs(flat).max().reshape(1, 1), ("X",))
        return X

    def _wanted(self, width: int) -> dict[str, Any]:
        wanted = self.n_components
        if wanted is None:
            return {}
        if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 1 <= wanted <= width:
            return {"n_components": int(wanted)}
        if isinstance(wanted, Real) and 0 < wanted < 1:
            return {"variance": float(wanted)}
        rule = f"None, a share between 0 and 1, or a whole number from 1 to n_features={width}"
        raise Invalid("invalid_option", f"n_components={wanted!r} must be {rule}")

    def _decomposed(self, moments: Moments) -> _Result:
        variances, model = statistics_of(moments).variances, None
        if variances.any():
            wanted = self._wanted(len(variances))
            model = _up_to_the_rank(lambda **options: decompose(moments, **options), wanted)
        return self._completed(model, moments.rows, moments.mean, variances)

    def _completed(
        self, model: Model | None, rows: int, mean: np.ndarray, variances: np.ndarray
    ) -> _Result:
        width = len(mean)
        axes = model.components if model else np.empty((0, width))
        wanted = self._wanted(width)
        count = wanted.get("n_components", max(1, len(axes)) if wanted else min(rows, width))
        explained = np.zeros(count)
        explained[: len(axes)] = model.explained_variance if model else 0
        if count > len(axes):
            # Fixed vectors, made orthogonal to the data, so that like data gets like axes.
            idle = np.random.default_rng(0).standard_normal((count - len(axes), width))
            for _ in range(2):
                idle = np.linalg.qr((idle - (idle @ axes.T) @ axes).T)[0].T
            idle *= np.sign(np.take_along_axis(idle, np.abs(idle).argmax(axis=1)[:, None], 1))
            axes = np.vstack([axes, idle])
        return _Result(model, rows, mean, variances, axes, explained)


def _up_to_the_rank(fitting: Callable[..., Model], wanted: dict[str, Any]) -> Model:
    try:
        return fitting(**wanted)
    except EigenstreamError as error:
        if error.code != "too_many_components":
            raise
        return fitting()


def _weighing(sample_weight: Any, count: int) -> dict[str, Any]:
    if sample_weight is None:
        return {}
    given = np.asarray(sample_weight)
    weights = checked_weights(np.full(count, given) if given.ndim == 0 else given)
    if len(weights) != count:
        raise Invalid(
            "invalid_option", f"sample_weight has {len(weights):,} values for {count:,} rows"
        )
    if count and not weights.any():
        raise Invalid(
            "invalid_weight", "every sample weight is zero; at least one must be positive"
        )
    is_whole = (weights == np.floor(weights)).all() and weights.max(initial=0) <= 1e15
    return {"counts" if is_whole else "weights": weights}
