"""Moments → Model."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenstream.analyses.column_weights import weights_for
from eigenstream.analyses.notes import notes_on
from eigenstream.data.schema import Schema, choose
from eigenstream.data.times import format_time
from eigenstream.errors import Invalid, NotPossible, TooLarge
from eigenstream.linalg.spectra import spectrum
from eigenstream.model.fitted import Model
from eigenstream.moments.moments import Moments
from eigenstream.options import FitOptions, parse_options

_SIGN_TIE = 1e-9
_SAME_AXIS_COSINE = 0.5
_SHARE_ROUNDING = 1e-12
#: Squares below this have lost digits to underflow.
_SMALLEST_VARIANCE = 1e-250


def decompose(moments: Moments, **options: Any) -> Model:
    """The principal axes of accumulated rows.

    Options: `n_components` or `variance`, `standardize`, `center`, `whiten`, `columns`, `exclude`,
    `column_weights`.

    >>> import eigenstream as es
    >>> moments = es.accumulate([[1, 1], [1, 2], [4, 4], [5, 4]])
    >>> es.decompose(moments).explained_variance.round(4)
    array([6.3333, 0.1667])
    """
    return model_of(moments, parse_options(FitOptions, options))


def model_of(moments: Moments, options: FitOptions) -> Model:
    divisor, schema = moments.divisor, moments.schema
    chosen = choose(moments.columns, options.columns, options.exclude)
    if not chosen:
        raise Invalid("no_columns", "columns and exclude leave no column")
    moments = moments.select([moments.columns[index] for index in chosen])
    scaling = Scaling.of(moments, options, schema)

    matrix = moments.covariance()
    if not options.center:
        matrix += np.outer(moments.mean, moments.mean) * (moments.weight / divisor)
    if options.standardize or options.column_weights is not None:
        matrix *= scaling.stretch
        matrix *= scaling.stretch[:, np.newaxis]
        np.fill_diagonal(matrix, scaling.variances)
    # Leaving constant columns out of LAPACK's hands keeps their loadings exactly zero.
    varying = np.flatnonzero(scaling.variances)
    # Where units differ, putting the largest first gives the small axes several more digits.
    if is_graded := scaling.variances.max() > 100 * scaling.variances[varying].min():
        varying = varying[np.argsort(-scaling.variances[varying], kind="stable")]
    if is_graded or len(varying) < len(chosen):
        matrix = matrix[np.ix_(varying, varying)]
    eigenvalues, vectors = spectrum(matrix, len(chosen), options.n_components)

    def axes(kept: int) -> np.ndarray:
        components = np.zeros((kept, len(chosen)))
        components[:, varying] = vectors(kept)
        return components

    return assemble(moments, options, scaling, eigenvalues, axes, len(chosen), schema=schema)


@dataclass(frozen=True)
class Scaling:
    """How each column is moved and stretched before the decomposition. All are (d,)."""

    mean: np.ndarray
    remainder: np.ndarray
    scale: np.ndarray
    column_weights: np.ndarray
    stretch: np.ndarray
    #: The diagonal of the matrix that is decomposed.
    variances: np.ndarray
    #: The places of the columns whose mean is far above their spread.
    far_columns: np.ndarray

    @classmethod
    def of(cls, moments: Moments, options: FitOptions, schema: Schema | None = None) -> "Scaling":
        """`schema` is that of all the accumulated columns, if `moments` has only some."""
        variances, mean, remainder = moments.variances(), moments.mean, moments.mean_remainder
        if not options.center:
            variances = variances + mean * mean * (moments.weight / moments.divisor)
            mean = remainder = np.zeros(len(mean))
        _check_underflow(moments, variances, options.standardize)
        weights = weights_for(options, schema or moments.schema, moments.columns)
        far = np.flatnonzero(mean * mean > 100 * variances)
        scale, stretch = _scale_of(variances, options), stretch_of(variances, weights, options)
        variances = (variances > 0 if options.standardize else variances) * weights
        if not variances.any():
            message = "every column is constant or has no weight, so the rank is 0; add rows"
            raise NotPossible("no_variance", message)
        return cls(mean, remainder, scale, weights, stretch, variances, far)


def stretch_of(variances: np.ndarray, weights: np.ndarray, options: FitOptions) -> np.ndarray:
    stretch: np.ndarray = np.sqrt(weights) / _scale_of(variances, options)
    return stretch


def _scale_of(variances: np.ndarray, options: FitOptions) -> np.ndarray:
    """A zero scale becomes 1."""
    return np.where((variances > 0) & options.standardize, np.sqrt(variances), 1.0)


def assemble(
    moments: Moments,
    options: FitOptions,
    scaling: Scaling,
    eigenvalues: np.ndarray,
    axes: Callable[[int], np.ndarray],
    most_components: int,
    **how: Any,
) -> Model:
    """The Model, whatever the method. `axes` gives the first so many, in a new array."""
    total, width = float(scaling.variances.sum()), len(moments.columns)
    # A covariance matrix squares the condition number: below this line lies rounding noise.
    above_noise = int(np.count_nonzero(eigenvalues > max(width, 1024) * 2.0**-52 * eigenvalues[0]))
    rank = min(above_noise, moments.rows - 1 if options.center else moments.rows)
    if (kept := _how_many(eigenvalues[:rank] / total, options)) > most_components:
        size = f"{kept:,} components of {width:,} columns take {8e-6 * kept * width:,.0f} MB"
        raise TooLarge("memory_budget", f"{size}; give a smaller n_components, or raise memory")
    how.setdefault("schema", moments.schema)
    components = axes(kept)
    _fix_signs(components)
    return Model(
        **how,
        columns=moments.columns,
        options=options,
        created=format_time(time.time()),
        rows=moments.rows,
        effective_rows=moments.effective_rows,
        rank=rank if len(eigenvalues) == width else None,
        total_variance=total,
        notes=tuple(notes_on(moments, scaling.variances, eigenvalues[:rank], kept)),
        mean=scaling.mean,
        mean_remainder=scaling.remainder,
        scale=scaling.scale,
        column_weights=scaling.column_weights,
        components=components,
        eigenvalues=eigenvalues,
        variances=scaling.variances,
    )


def follow_signs(model: Model, predecessors: Iterable[Model]) -> Model:
    """Point each axis like the first predecessor that has it, so a refit does not flip scores."""
    components = model.components.copy()
    undecided = np.ones(len(components), bool)
    for previous in predecessors:
        if not _is_scaled_alike(model, previous):
            continue
        shared = min(len(components), previous.n_components)
        cosines = np.zeros(len(components))
        cosines[:shared] = np.einsum("ij,ij->i", components[:shared], previous.components[:shared])
        flipped = undecided & (cosines <= -_SAME_AXIS_COSINE)
        components[flipped] = 0.0 - components[flipped]
        undecided &= np.abs(cosines) < _SAME_AXIS_COSINE
        if not undecided.any():
            break
    return replace(model, components=components)


def _is_scaled_alike(model: Model, other: Model) -> bool:
    ours, theirs = ((m.columns, m.options.standardize, m.options.center) for m in (model, other))
    return ours == theirs and np.array_equal(model.column_weights, other.column_weights)


def _how_many(shares: np.ndarray, options: FitOptions) -> int:
    rank = len(shares)
    if options.variance is not None and options.variance < 1:
        short = np.cumsum(shares) < options.variance - _SHARE_ROUNDING
        return min(rank, int(short.sum()) + 1)
    if (options.n_components or 0) > rank:
        advice = "" if options.standardize else ", or standardize if the columns' scales differ"
        raise Invalid(
            "too_many_components",
            f"n_components is {options.n_components}, but the rank is {rank}; "
            f"ask for at most {rank}{advice}",
        )
    return options.n_components or rank


def _fix_signs(axes: np.ndarray) -> None:
    """Make each axis's largest entry positive; of entries that nearly tie, the first."""
    step = max(1, 2**20 // axes.shape[1])
    for start in range(0, len(axes), step):
        some = axes[start : start + step]
        sizes = np.abs(some)
        leading = (sizes >= sizes.max(axis=1, keepdims=True) - _SIGN_TIE).argmax(axis=1)
        some *= np.sign(some[np.arange(len(some)), leading])[:, np.newaxis]
        some += 0.0  # no −0


def _check_underflow(moments: Moments, variances: np.ndarray, standardize: bool) -> None:
    """Such a column is harmless beside larger ones, unless it is to be scaled up."""
    tiny_mean = (moments.mean != 0) & (np.abs(moments.mean) < _SMALLEST_VARIANCE**0.5)
    lost = (variances < _SMALLEST_VARIANCE) & ((variances > 0) | tiny_mean)
    if lost.any() and (standardize or variances.max() < _SMALLEST_VARIANCE):
        message = "its spread is under 1e-125, too small to square; rescale it or use exclude"
        raise Invalid("value_out_of_range", message, column=moments.columns[lost.argmax()])
