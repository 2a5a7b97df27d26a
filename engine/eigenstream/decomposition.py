"""Moments → Model."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.column_weights import weights_for
from eigenstream.columns import choose
from eigenstream.errors import Invalid, NotPossible
from eigenstream.model import Model
from eigenstream.moments import Moments, standardize_in_place
from eigenstream.notes import notes_on
from eigenstream.options import FitOptions, parse_options
from eigenstream.times import format_time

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
    divisor = moments.divisor
    schema = moments.schema
    chosen = choose(moments.columns, options.columns, options.exclude)
    if not chosen:
        raise Invalid("no_columns", "columns and exclude leave no column")
    moments = moments.select([moments.columns[index] for index in chosen])
    width = len(chosen)

    matrix = moments.covariance()
    mean, remainder = moments.mean, moments.mean_remainder
    if not options.center:
        matrix += np.outer(mean, mean) * (moments.weight / divisor)
        mean = remainder = np.zeros(width)
    _check_underflow(moments, matrix.diagonal(), options.standardize)
    scale = standardize_in_place(matrix) if options.standardize else np.ones(width)
    column_weights = weights_for(options, schema, moments.columns)
    if options.column_weights is not None:
        matrix *= np.outer(np.sqrt(column_weights), np.sqrt(column_weights))
    variances = matrix.diagonal().copy()
    total = float(variances.sum())
    if total == 0:
        raise NotPossible(
            "no_variance", "every column is constant or has no weight, so the rank is 0; add rows"
        )

    # Leaving constant columns out of LAPACK's hands keeps their loadings exactly zero.
    varying = np.flatnonzero(variances)
    if len(varying) < width:
        matrix = matrix[np.ix_(varying, varying)]
    ascending, vectors = np.linalg.eigh(matrix)
    eigenvalues = np.zeros(width)
    eigenvalues[: len(varying)] = np.maximum(ascending[::-1], 0)

    # A covariance matrix squares the condition number: below this line lies rounding noise.
    above_noise = int(np.count_nonzero(eigenvalues > max(width, 1024) * 2.0**-52 * eigenvalues[0]))
    rank = min(above_noise, moments.rows - 1 if options.center else moments.rows)
    kept = _how_many(eigenvalues[:rank] / total, options)
    components = np.zeros((kept, width))
    components[:, varying] = _with_fixed_signs(vectors[:, ::-1][:, :kept].T)
    return Model(
        schema=schema,
        columns=moments.columns,
        options=options,
        created=format_time(time.time()),
        rows=moments.rows,
        effective_rows=moments.effective_rows,
        rank=rank,
        total_variance=total,
        notes=tuple(notes_on(moments, variances, eigenvalues[:rank], kept)),
        mean=mean,
        mean_remainder=remainder,
        scale=scale,
        column_weights=column_weights,
        components=components,
        eigenvalues=eigenvalues,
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


def _with_fixed_signs(axes: np.ndarray) -> np.ndarray:
    """Make each axis's largest entry positive; of entries that nearly tie, the first."""
    sizes = np.abs(axes)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) - _SIGN_TIE).argmax(axis=1)
    signed: np.ndarray = axes * np.sign(axes[np.arange(len(axes)), leading])[:, np.newaxis]
    return signed


def _check_underflow(moments: Moments, variances: np.ndarray, standardize: bool) -> None:
    """Such a column is harmless beside larger ones, unless it is to be scaled up."""
    tiny_mean = (moments.mean != 0) & (np.abs(moments.mean) < _SMALLEST_VARIANCE**0.5)
    lost = (variances < _SMALLEST_VARIANCE) & ((variances > 0) | tiny_mean)
    if lost.any() and (standardize or variances.max() < _SMALLEST_VARIANCE):
        message = "its spread is under 1e-125, too small to square; rescale it or use exclude"
        raise Invalid("value_out_of_range", message, column=moments.columns[lost.argmax()])
