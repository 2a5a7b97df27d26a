"""PCA with scikit-learn's interface."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from eigenstream.analyses.dimension import most_likely_dimension
from eigenstream.analyses.pca import SHARE_ROUNDING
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
from eigenstream.options import FitOptions
from eigenstream.options.plain_values import made_distinct
from eigenstream.sklearn.state import Result, State, are_whole


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Exact PCA, in place of scikit-learn's `PCA` and `IncrementalPCA`.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        How many to keep; a share of the variance between 0 and 1; or Minka's estimate. By default,
        all.
    whiten : bool
        Give scores unit variance.
    svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer
    random_state, copy, batch_size
        Taken so that scikit-learn's callers keep working. They have no effect.

    Examples
    --------
    >>> pca = PCA(1).partial_fit([[1, 1]]).partial_fit([[1, 2], [4, 4], [5, 4]])
    >>> pca.explained_variance_ratio_.round(4)
    array([0.9744])
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.copy = copy
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Whole-numbered weights count as repeats of their rows, and others as importance."""
        values = self._checked(X, reset=True, ensure_min_samples=2)
        (count, width), weights = values.shape, _weights(sample_weight, values.shape[0])
        wanted, state = self._wanted(width), self._new_state(values)
        if weights is None and wanted.get("n_components", 0) > count:
            message = f"n_components={self.n_components} must be at most n_samples={count}"
            raise Invalid("too_many_components", message)
        state.note_weights(weights)
        if choose(count, width, FitOptions(**wanted), None) == "moments":
            state.moments = replace(accumulate(values, weights=weights), schema=state.schema)
            state.result = self._decomposed(state)
        else:
            state.moments = None
            weighing = {
                "counts" if weights is not None and are_whole(weights) else "weights": weights
            }
            model = self._chosen(lambda **options: fit(values, **weighing, **options), width)  # type: ignore[arg-type]
            model = replace(model, schema=state.schema, columns=state.schema.columns)
            assert model.variances is not None
            state.result = self._completed(state, model, model.rows, model.mean, model.variances)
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
        rows = Rows(values, _weights(sample_weight, values.shape[0]))
        if is_first:
            check_width(values.shape[1], MAX_COLUMNS)
            self._wanted(values.shape[1])
        state = self._new_state(values) if is_first else self._state
        if state.moments is None:
            message = "that fit was too wide to keep Moments; use partial_fit from the first batch"
            raise NotPossible("no_moments", message)
        state.accumulator = state.accumulator or Accumulator(state.schema)
        with blas_for_one_walk(values.shape[1]):
            state.accumulator.add(rows)
        state.note_weights(rows.weights)
        state.result, state.is_incremental, self._state = None, True, state
        return self

    def transform(self, X: Any) -> np.ndarray:
        result, values = self._result, self._checked(X, reset=False, checks_values=False)
        model = result.model if result.has_own_axes else None
        scores: Any
        try:
            scores = model.project(values) if model else np.empty((values.shape[0], 0))
        except Invalid:
            self._checked(X, reset=False)  # for scikit-learn's own words, if they apply
            raise
        if len(others := result.components[scores.shape[1] :].astype(np.float64)):
            values = values if model else self._checked(X, reset=False)
            # Subtracting first keeps the digits under a large offset, but would fill sparse rows.
            rest = (
                values @ others.T - result.mean @ others.T
                if is_sparse(values)
                else (values - result.mean) @ others.T
            )
            scores = np.hstack([scores, rest])
        if self.whiten:  # an axis of no variance has only noise to scale up
            deviations = np.sqrt(result.explained)
            scores = np.divide(scores, deviations, np.zeros(scores.shape), where=deviations > 0)
        return np.asarray(scores, np.float32 if values.dtype == np.float32 else np.float64)

    def inverse_transform(self, X: Any) -> np.ndarray:
        result, scores = self._result, check_array(X, ensure_min_features=0)
        scores = scores * np.sqrt(self.explained_variance_) if self.whiten else scores
        rows: np.ndarray = scores @ result.components + result.mean
        return rows.astype(np.result_type(scores, result.components), copy=False)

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
        centred = np.asarray(values - self._result.mean)
        sign, log_determinant = np.linalg.slogdet(precision)
        constant = len(precision) * np.log(2 * np.pi) - (log_determinant if sign > 0 else -np.inf)
        scores: np.ndarray = -0.5 * (np.einsum("ij,ij->i", centred @ precision, centred) + constant)
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    @property
    def components_(self) -> np.ndarray:
        return self._result.components

    @components_.setter
    def components_(self, axes: Any) -> None:
        axes, result = np.asarray(axes), self._result
        self._state.result = replace(
            result, components=axes, explained=result.explained[: len(axes)]
        )

    @property
    def explained_variance_(self) -> np.ndarray:
        return self._typed(self._result.explained)

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        return self._typed(self._result.explained / (self._result.variances.sum() or 1))

    @property
    def singular_values_(self) -> np.ndarray:
        return self._typed(np.sqrt(self._result.explained * (self.n_samples_ - 1)))

    @property
    def noise_variance_(self) -> float:
        result = self._result
        others = min(result.rows, len(result.mean)) - len(result.explained)
        return result.left_out / others if others > 0 else 0.0

    @property
    def mean_(self) -> np.ndarray:
        return self._typed(self._result.mean)

    @property
    def var_(self) -> np.ndarray:
        """Over n, as in `IncrementalPCA`."""
        return self._typed(self._result.variances * (1 - 1 / self._result.rows))

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def n_samples_seen_(self) -> int:
        check_is_fitted(self)
        return self._state.result.rows if self._state.result else self._state.total().rows

    @n_samples_seen_.setter
    def n_samples_seen_(self, count: float) -> None:
        if count != self.n_samples_seen_:
            raise Invalid("invalid_option", "the count of rows is the data's; use sample_weight")

    @property
    def n_samples_(self) -> int:
        return self.n_samples_seen_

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
    def _result(self) -> Result:
        check_is_fitted(self)
        state = self._state
        state.result = state.result or self._decomposed(state)
        return state.result

    def _typed(self, values: np.ndarray) -> np.ndarray:
        return values.astype(self._state.dtype, copy=False)

    def _new_state(self, values: Any) -> State:
        names = tuple(getattr(self, "feature_names_in_", ())) or numbered("x", values.shape[1])
        return State(plain_schema(made_distinct(names)), values.dtype)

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
        if wanted is None or wanted == "mle":
            return {}
        if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 0 <= wanted <= width:
            return {"n_components": max(1, int(wanted))}
        if isinstance(wanted, Real) and 0 < wanted < 1:
            # scikit-learn's share must be passed, where Eigenstream's need only be reached.
            return {"variance": min(1.0, float(wanted) + 2 * SHARE_ROUNDING)}
        rule = f'None, "mle", a share between 0 and 1, or a whole number up to n_features={width}'
        raise Invalid("invalid_option", f"n_components={wanted!r} must be {rule}")

    def _chosen(self, fitting: Callable[..., Model], width: int) -> Model:
        model = _up_to_the_rank(fitting, self._wanted(width))
        if self.n_components != "mle":
            return model
        if model.rows < width:
            message = "n_components='mle' is only supported if n_samples >= n_features"
            raise Invalid("invalid_option", message)
        known = np.pad(model.explained_variance, (0, width - model.n_components))
        return fitting(n_components=most_likely_dimension(known, model.rows))

    def _decomposed(self, state: State) -> Result:
        moments = state.total()
        variances, model = statistics_of(moments).variances, None
        if variances.any():
            model = self._chosen(lambda **options: decompose(moments, **options), len(variances))
        return self._completed(state, model, moments.rows, moments.mean, variances)

    def _completed(
        self, state: State, model: Model | None, rows: int, mean: np.ndarray, variances: np.ndarray
    ) -> Result:
        width, model = len(mean), None if self.n_components == 0 else model
        axes = model.components if model else np.empty((0, width))
        count = min(rows, width) if self.n_components is None else max(1, len(axes))
        count = int(self.n_components) if isinstance(self.n_components, Integral) else count
        explained = np.zeros(count)
        explained[: len(axes)] = model.explained_variance if model else 0
        # The difference of the totals would lose what is small beside the largest.
        left_out = (
            model.eigenvalues[len(axes) : model.rank].sum()
            if model and model.rank is not None
            else variances.sum() - explained.sum()
        )
        if count > len(axes):
            # Fixed vectors, made orthogonal to the data, so that like data gets like axes.
            idle = np.random.default_rng(0).standard_normal((count - len(axes), width))
            for _ in range(2):
                idle = np.linalg.qr((idle - (idle @ axes.T) @ axes).T)[0].T
            idle *= np.sign(np.take_along_axis(idle, np.abs(idle).argmax(axis=1)[:, None], 1))
            axes = np.vstack([axes, idle])
        components = np.array(axes, state.dtype)
        return Result(
            model, rows, mean, variances, components, explained, max(0.0, float(left_out))
        )


def _up_to_the_rank(fitting: Callable[..., Model], wanted: dict[str, Any]) -> Model:
    try:
        return fitting(**wanted)
    except EigenstreamError as error:
        if error.code != "too_many_components":
            raise
        return fitting()


def _weights(sample_weight: Any, count: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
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
    return weights
