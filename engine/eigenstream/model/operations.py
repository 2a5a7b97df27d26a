"""What a model does to rows. This one table serves the library, HTTP, the commands and jobs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, cast

import numpy as np

from eigenstream.data.gaps import filled
from eigenstream.data.preparation import Preparation
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.schema import Schema, numbered, plain_schema, positions
from eigenstream.data.selection import with_absent_columns
from eigenstream.data.tables import ResultTable, Table, check_values, join_results
from eigenstream.errors import Invalid, error_location
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.model.diagnostics import STATISTICS, has_limits, monitor_of
from eigenstream.model.fitted import FittedModel, kept_components
from eigenstream.model.projector import as_dtype, normalize, projector_of
from eigenstream.options import (
    ApplyOptions,
    BulkOptions,
    DiagnoseOptions,
    Names,
    ProjectOptions,
    RowOptions,
)
from eigenstream.options.parsing import compose


@dataclass(frozen=True)
class Operation:
    name: str
    summary: str
    options: type[ApplyOptions]
    #: What its output is called, and the dimension that the output's columns run along.
    result: Literal["scores", "rows", "statistics"]
    dimension: str
    #: The schema and the columns that it takes, of a table if there is one.
    inputs: Callable[[FittedModel, Table | None], tuple[Schema, Names]]
    outputs: Callable[[FittedModel, Any], Names]
    compute: Callable[[FittedModel, np.ndarray, Any], np.ndarray]
    #: Whether a few rows take no time, so that the service may answer on its event loop.
    is_ready: Callable[[FittedModel, Any], bool] = lambda model, options: True
    #: Makes a table into the input that it takes.
    adapt: Callable[[FittedModel, Table], Table] | None = None

    @cached_property
    def bulk_options(self) -> Any:
        """The group of its options for a whole source."""
        return compose(BulkOptions, self.options)

    def apply(self, model: FittedModel, table: Table, options: ApplyOptions) -> ResultTable:
        """One row of output for each row of the table."""
        table = self.adapt(model, table) if self.adapt else table
        schema, columns = self.inputs(model, table)
        if table.values.shape == (0, 0):  # an empty list has no width of its own
            table = Table(np.empty((0, len(columns))), columns)
        reading = _row_options(
            options.missing, schema.reading.missing_values + options.missing_values
        )
        preparation, results = Preparation(reading, schema, columns, keeps_gaps=True), []
        for start, tile in preparation.tiles(table):
            with error_location(start):
                marked, selection, parts, _ = preparation.prepare(tile)
                labels = selection.label_cells(marked, options.labels)
                values = as_dtype(
                    self._computed(model, parts[UNSPLIT].values, options), options.dtype
                )
            vector = getattr(options, "vector_column", None)
            results.append(ResultTable(self.outputs(model, options), values, labels, vector))
        return join_results(results)

    def _computed(
        self, model: FittedModel, values: np.ndarray, options: ApplyOptions
    ) -> np.ndarray:
        try:
            return self.compute(model, values, options)
        except Invalid as error:
            if error.code == "missing_value":
                advice = "say missing=drop to give such rows no result, or missing=estimate"
                error.message = f"the value is missing or NaN; {advice}"
            raise


@lru_cache(maxsize=64)
def _row_options(missing: str, missing_values: tuple[str | float, ...]) -> RowOptions:
    return RowOptions(missing=cast(Any, missing), missing_values=missing_values)


def _rows(model: FittedModel, table: Table | None) -> tuple[Schema, Names]:
    return model.schema, model.columns


def _scores(model: FittedModel, table: Table | None) -> tuple[Schema, Names]:
    """A table may hold only the first few."""
    names = numbered("PC", model.n_components, 1)
    if table and table.names:
        names = names[: max(1, len({name.upper() for name in table.names}.intersection(names)))]
    elif table:
        names = names[: table.values.shape[1] or len(names)]
    return plain_schema(names), names


def _with_earlier_scores(model: FittedModel, table: Table) -> Table:
    """A table may name any of the scores, and the others are 0. A vector holds the first few."""
    if table.labels and table.names:
        width = len(table.names) - len(table.labels)
        return replace(table, names=numbered("PC", width, 1) + table.names[width:])
    known, present = numbered("PC", model.n_components, 1), {n.upper() for n in table.names or ()}
    last = max((place for place, name in enumerate(known) if name in present), default=0)
    if not (absent := tuple(name for name in known[:last] if name not in present)):
        return table
    table = with_absent_columns(table, known[: last + 1])
    table.values[:, -len(absent) :] = 0
    return replace(table, grid=None)


def _components(model: FittedModel, options: ApplyOptions) -> Names:
    return numbered("PC", kept_components(model, options.n_components), 1)


def _columns(model: FittedModel, options: ApplyOptions) -> Names:
    return model.columns


def _statistics(model: FittedModel, options: DiagnoseOptions) -> Names:
    has_spe = kept_components(model, options.n_components) < len(model.columns)
    kinds = ("t2", "spe")[: 1 + has_spe] if options.contributions else ()
    return STATISTICS + tuple(f"{kind}:{name}" for kind in kinds for name in model.columns)


def _project(model: FittedModel, values: np.ndarray, options: ProjectOptions) -> np.ndarray:
    kept = kept_components(model, options.n_components)
    scores = projector_of(model).scores(values, kept, options.missing)
    if options.normalize:
        normalize(scores)
    return scores


def _reconstruct(model: FittedModel, scores: np.ndarray, options: ApplyOptions) -> np.ndarray:
    if is_sparse(scores):
        raise Invalid("unsupported_source", "scores are dense; convert them with toarray()")
    names = numbered("PC", scores.shape[1], 1)
    if options.n_components is not None:
        scores = scores[:, : len(positions(_components(model, options), names))]
    scores = scores.astype(np.float64, copy=False)
    # Scores are uncorrelated, so the best estimate of a missing one is its mean.
    estimated = scores if options.missing == "error" else filled(scores)
    check_values(estimated, names)
    return projector_of(model).rows(scores if options.missing == "drop" else estimated)


def _denoise(model: FittedModel, values: np.ndarray, options: ApplyOptions) -> np.ndarray:
    projector, kept = projector_of(model), kept_components(model, options.n_components)
    return projector.rows(projector.scores(values, kept, options.missing))


def _diagnose(model: FittedModel, values: np.ndarray, options: DiagnoseOptions) -> np.ndarray:
    monitor = monitor_of(model, options.n_components)
    return monitor.statistics(values, options.missing, options.alpha, options.contributions)


PROJECT = Operation(
    "project",
    "Turn rows into scores, one for one and in order.",
    ProjectOptions,
    "scores",
    "component",
    _rows,
    _components,
    _project,
)
RECONSTRUCT = Operation(
    "reconstruct",
    "Turn scores, or their first few columns, into rows in the original units.",
    ApplyOptions,
    "rows",
    "column",
    _scores,
    _columns,
    _reconstruct,
    adapt=_with_earlier_scores,
)
DENOISE = Operation(
    "denoise",
    "Keep only what the model's components explain of each row.",
    ApplyOptions,
    "rows",
    "column",
    _rows,
    _columns,
    _denoise,
)
DIAGNOSE = Operation(
    "diagnose",
    "Give each row's T² and SPE, their limits, and whether it is over either.",
    DiagnoseOptions,
    "statistics",
    "column",
    _rows,
    _statistics,
    _diagnose,
    has_limits,
)
OPERATIONS = {operation.name: operation for operation in (PROJECT, RECONSTRUCT, DENOISE, DIAGNOSE)}
