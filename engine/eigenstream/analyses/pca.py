"""Moments → Model."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from eigenstream.analyses.notes import notes_on
from eigenstream.analyses.scaling import Scaling
from eigenstream.analyses.signs import fix_signs
from eigenstream.data.schema import choose
from eigenstream.data.times import format_time
from eigenstream.errors import Invalid, TooLarge
from eigenstream.linalg.spectra import spectrum
from eigenstream.model.fitted import FittedModel
from eigenstream.moments.column_statistics import ColumnStatistics, statistics_of
from eigenstream.moments.moments import Moments, group_of
from eigenstream.options import FitOptions

_SHARE_ROUNDING = 1e-12


def model_of(moments: Moments, options: FitOptions) -> FittedModel:
    divisor, schema = group_of(moments).divisor, moments.schema
    chosen = choose(moments.columns, options.columns, options.exclude)
    if not chosen:
        raise Invalid("no_columns", "columns and exclude leave no column")
    moments = moments.select([moments.columns[index] for index in chosen])
    statistics = statistics_of(moments)
    scaling = Scaling.of(statistics, options, schema)

    matrix = moments.covariance()
    if not options.center:
        matrix += np.outer(moments.mean, moments.mean) * (moments.weight / divisor)
    if options.standardize or options.column_weights is not None:
        matrix *= scaling.stretch
        matrix *= scaling.stretch[:, np.newaxis]
        np.fill_diagonal(matrix, scaling.variances)
    # Not passing constant columns to LAPACK keeps their loadings exactly zero.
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

    return assemble(statistics, options, scaling, eigenvalues, axes, len(chosen), schema=schema)


def assemble(
    statistics: ColumnStatistics,
    options: FitOptions,
    scaling: Scaling,
    eigenvalues: np.ndarray,
    axes: Callable[[int], np.ndarray],
    most_components: int,
    **how: Any,
) -> FittedModel:
    """The Model, whatever the method. `axes` gives the first so many, in a new array."""
    group, columns = statistics.group, statistics.schema.columns
    total, width = float(scaling.variances.sum()), len(columns)
    # A covariance matrix squares the condition number: below this line lies rounding noise.
    above_noise = int(np.count_nonzero(eigenvalues > max(width, 1024) * 2.0**-52 * eigenvalues[0]))
    rank = min(above_noise, group.rows - 1 if options.center else group.rows)
    if (kept := _how_many(eigenvalues[:rank] / total, options)) > most_components:
        size = f"{kept:,} components of {width:,} columns take {8e-6 * kept * width:,.0f} MB"
        raise TooLarge("memory_budget", f"{size}; give a smaller n_components, or raise memory")
    how.setdefault("schema", statistics.schema)
    components = axes(kept)
    fix_signs(components)
    return FittedModel(
        **how,
        columns=columns,
        options=options,
        created=format_time(time.time()),
        rows=group.rows,
        effective_rows=group.effective_rows,
        rank=rank if len(eigenvalues) == width else None,
        total_variance=total,
        notes=tuple(notes_on(statistics, scaling.variances, eigenvalues[:rank], kept)),
        mean=scaling.mean,
        mean_remainder=scaling.remainder,
        scale=scaling.scale,
        column_weights=scaling.column_weights,
        components=components,
        eigenvalues=eigenvalues,
        variances=scaling.variances,
    )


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
