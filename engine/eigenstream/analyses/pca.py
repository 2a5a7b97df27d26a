"""Moments → Model."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.analyses.notes import most_gaps, notes_on
from eigenstream.analyses.scaling import Scaling
from eigenstream.analyses.signs import fix_signs
from eigenstream.data.cell_names import chosen_names
from eigenstream.data.reading import remembering
from eigenstream.data.schema import choose, respell
from eigenstream.data.times import format_time
from eigenstream.errors import Invalid, NotPossible, TooLarge
from eigenstream.linalg.graded_spectra import graded_spectrum
from eigenstream.linalg.spectra import noise_share, spectrum
from eigenstream.model.fitted import FittedModel
from eigenstream.moments.column_statistics import ColumnStatistics, statistics_of
from eigenstream.moments.moments import Moments, group_of
from eigenstream.options import FitOptions

SHARE_ROUNDING = 1e-12
#: Where variances differ by more than this, and an eigenvalue is under that share of the largest,
#: a slower method finds digits that the usual one loses.
_STEEP, _FEW_DIGITS = 1e4, 1e-8
_MANY_COLUMNS = 400
_AGREEMENT = 5e-14


def model_of(moments: Moments, options: FitOptions) -> FittedModel:
    check_enough_rows(statistics_of(moments))
    divisor, schema, names = group_of(moments).divisor, moments.schema, moments.columns
    wanted = None if options.columns is None else chosen_names(options.columns, names, schema)
    # A label is left out already.
    excluded = respell(chosen_names(options.exclude, names, schema), (*names, *schema.labels))
    chosen = choose(names, wanted, tuple(name for name in excluded if name not in schema.labels))
    if not chosen:
        raise Invalid("no_columns", "columns and exclude leave no column")
    schema = replace(schema, reading=remembering(schema.reading, moments.findings.missing_values))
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
    is_steep = scaling.variances.max() > _STEEP * scaling.variances[varying].min()
    eigenvalues, vectors = spectrum(
        matrix.copy() if is_steep else matrix, len(chosen), options.n_components
    )
    # The last eigenvalue that there are rows for; or of many, the last that was asked for.
    last = min(len(varying), moments.rows - options.center)
    last = min(last, options.n_components or last) if len(varying) > _MANY_COLUMNS else last
    is_refined = False
    if is_steep and eigenvalues[last - 1] < _FEW_DIGITS * eigenvalues[0]:
        refined = graded_spectrum(matrix, len(chosen))
        # What is noise among the correlations may still show beside the largest eigenvalue.
        if is_refined := bool(np.abs(refined[0] - eigenvalues).max() < _AGREEMENT * eigenvalues[0]):
            eigenvalues, vectors = refined

    def axes(kept: int) -> np.ndarray:
        components = np.zeros((kept, len(chosen)))
        components[:, varying] = vectors(kept)
        return components

    found = statistics, options, scaling, eigenvalues, axes, len(chosen)
    return assemble(*found, is_free_of_noise=is_refined, schema=schema)


def check_enough_rows(statistics: ColumnStatistics) -> None:
    rows, dropped, gaps = statistics.group.rows, statistics.dropped, statistics.findings.gaps
    if rows < 2 and dropped:
        every = f"all {dropped + rows:,} rows{' but one' * rows}"
        message = f"{every} were left out, for a gap, zero weight or an absent Zarr chunk"
        if gaps:
            advice = "leave such columns out with exclude, or for a source say missing=mean"
            message = f"{every} had gaps, most of all in {most_gaps(gaps)}; {advice}"
        raise NotPossible("too_few_rows", message)
    _ = statistics.group.divisor  # it refuses fewer than two rows


def assemble(
    statistics: ColumnStatistics,
    options: FitOptions,
    scaling: Scaling,
    eigenvalues: np.ndarray,
    axes: Callable[[int], np.ndarray],
    most_components: int,
    is_free_of_noise: bool = False,
    **how: Any,
) -> FittedModel:
    """The Model, whatever the method. `axes` gives the first so many, in a new array."""
    group, columns = statistics.group, statistics.schema.columns
    total, width = float(scaling.variances.sum()), len(columns)
    noise = 0 if is_free_of_noise else noise_share(width) * eigenvalues[0]
    above_noise = int(np.count_nonzero(eigenvalues > noise))
    rank = min(above_noise, group.rows - 1 if options.center else group.rows)
    if (kept := _how_many(eigenvalues[:rank] / total, options, statistics)) > most_components:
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


def _how_many(shares: np.ndarray, options: FitOptions, statistics: ColumnStatistics) -> int:
    rank = len(shares)
    if options.variance is not None and options.variance < 1:
        short = np.cumsum(shares) < options.variance - SHARE_ROUNDING
        return min(rank, int(short.sum()) + 1)
    if (options.n_components or 0) > rank:
        advice = "" if options.standardize else ", or standardize if the columns' scales differ"
        if markers := list(statistics.findings.markers.values()):
            advice = f", or if {markers[0]!r} means missing, name it in missing_values"
        raise Invalid(
            "too_many_components",
            f"n_components is {options.n_components}, but the rank is {rank}; "
            f"ask for at most {rank}{advice}",
        )
    return options.n_components or rank
