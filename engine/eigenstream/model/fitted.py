"""A fitted model, and applying it to rows."""

import html
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from eigenstream.analyses.rotation import varimax
from eigenstream.data.gaps import with_gaps_marked
from eigenstream.data.schema import Schema, interned, numbered, positions
from eigenstream.data.selection import select_to_apply, with_absent_columns
from eigenstream.data.tables import Cells, ResultTable, Table, check_values
from eigenstream.data.xarrays import maps
from eigenstream.errors import Invalid
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.model.containers import apply_to
from eigenstream.model.diagnostics import Diagnosis, Drift, Monitor
from eigenstream.model.projector import Projector, cast, normalize
from eigenstream.moments.moments import Moments
from eigenstream.options import (
    ApplyOptions,
    DiagnoseOptions,
    FigureOptions,
    FitOptions,
    Names,
    ProjectOptions,
    parse_options,
)
from eigenstream.storage.archive import Record, write_record

_SCALARS = ("created", "rows", "rank", "total_variance", "method", "passes", "residual")
_ARRAYS = ("mean", "mean_remainder", "scale", "column_weights", "components", "eigenvalues")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """k principal axes of d columns.

    >>> import eigenstream as es
    >>> model = es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], n_components=1)
    >>> model.project([[1, 1], [5, 4]]).round(4)
    array([[-2.4412],
           [ 2.5574]])
    """

    #: The columns and labels of the rows that were accumulated.
    schema: Schema
    #: The columns that were decomposed.
    columns: Names
    options: FitOptions
    created: str
    rows: int
    #: How many plain rows would tell as much. Weights and half-lives make it fewer than `rows`.
    effective_rows: float
    #: None if the model was iterated, which finds only the components asked for.
    rank: int | None
    total_variance: float
    notes: tuple[str, ...]
    #: (d,)
    mean: np.ndarray
    #: (d,) What rounding the mean left out.
    mean_remainder: np.ndarray
    #: (d,) All ones unless standardized.
    scale: np.ndarray
    #: (d,) Scaled columns are multiplied by its root.
    column_weights: np.ndarray
    #: (k, d) Orthonormal axes.
    components: np.ndarray
    #: (d,) Every eigenvalue, largest first. Only (k,) if the model was iterated.
    eigenvalues: np.ndarray
    #: "moments", "gram" or "krylov".
    method: str = "moments"
    #: Passes over the rows that the method took, and for "krylov" the largest residual of an
    #: eigenpair, as a share of the largest eigenvalue.
    passes: int = 1
    residual: float | None = None
    #: (d,) The diagonal of the matrix that was decomposed. None in a model from 0.1.
    variances: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in _ARRAYS:
            getattr(self, name).flags.writeable = False

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def explained_variance(self) -> np.ndarray:
        """(k,)"""
        return self.eigenvalues[: self.n_components]

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """(k,) Shares of the variance of all d columns."""
        shares: np.ndarray = self.explained_variance / self.total_variance
        return shares

    @property
    def cumulative_ratio(self) -> np.ndarray:
        """(k,)"""
        shares: np.ndarray = np.minimum(np.cumsum(self.explained_variance_ratio), 1.0)
        return shares

    @property
    def loadings(self) -> np.ndarray:
        """(k, d) Axes × √eigenvalue: when standardized, each column's correlation with each."""
        loadings: np.ndarray = self.components * np.sqrt(self.explained_variance)[:, np.newaxis]
        return loadings

    @property
    def score_schema(self) -> Schema:
        names = numbered("PC", self.n_components, 1)
        return Schema(names, (), names)

    def varimax(self) -> np.ndarray:
        """(k, d) The loadings, rotated to be easier to read. Results are not affected."""
        return varimax(self.loadings)

    def variance_table(self) -> ResultTable:
        """A row per component."""
        names = ("explained_variance", "explained_variance_ratio", "cumulative_ratio")
        return ResultTable(names, np.column_stack([getattr(self, name) for name in names]))

    def project(self, rows: Any, **options: Any) -> Any:
        """(n, d) rows → (n, k) scores.

        One row gives (k,), a Dask array a lazy one, and an xarray one with its rows' coordinates.
        Options: `n_components`, `missing`, `missing_values`, `dtype`, `normalize`, `variable`.
        """
        parsed = parse_options(ProjectOptions, options | {"labels": ()})
        return apply_to(rows, self.project_table, parsed, self.schema.grid, "component")

    def reconstruct(self, scores: Any, **options: Any) -> Any:
        """(n, k) scores, or their first few columns → (n, d) rows in the original units."""
        parsed = parse_options(ApplyOptions, options | {"labels": ()})
        return apply_to(scores, self.reconstruct_table, parsed, None, "column")

    def denoise(self, rows: Any, **options: Any) -> Any:
        """(n, d) rows → (n, d) rows, keeping only what the components explain."""
        parsed = parse_options(ApplyOptions, options | {"labels": ()})
        return apply_to(rows, self.denoise_table, parsed, self.schema.grid, "column")

    def diagnose(self, rows: Any, **options: Any) -> Diagnosis:
        """Each row's T² and SPE, their limits, and whether it is over either.

        Results are shaped as `project` shapes them. Options: `alpha`, `contributions`,
        `n_components`, `missing`, `missing_values`, `dtype`, `variable`.

        >>> import eigenstream as es
        >>> model = es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], n_components=1)
        >>> model.diagnose([[3, 3], [1, 5]]).outlier
        array([False,  True])
        """
        parsed = parse_options(DiagnoseOptions, options | {"labels": ()})
        statistics = apply_to(rows, self.diagnose_table, parsed, self.schema.grid, "column")
        return self.monitor(parsed.n_components).diagnosis(statistics, parsed.alpha)

    def drift(self, moments: Moments, n_components: int | None = None) -> Drift:
        """The mean T² and SPE of the rows behind `moments`, and what the model expects."""
        parsed = parse_options(ApplyOptions, {"n_components": n_components})
        return self.monitor(parsed.n_components).drift(moments)

    def monitor(self, n_components: int | None) -> Monitor:
        kept = self._kept(n_components)
        if (monitor := self._monitors.get(kept)) is None:
            self._monitors.clear()  # each holds two copies of the axes
            monitor = Monitor(self._projector, kept, self.rank, self.effective_rows)
            self._monitors[kept] = monitor
        return monitor

    def has_limits(self, n_components: int | None, alpha: float) -> bool:
        """Whether `diagnose` has worked them out already."""
        monitor = self._monitors.get(n_components or self.n_components)
        return monitor is not None and monitor.knows_limits(alpha)

    def diagnose_table(self, table: Table, options: DiagnoseOptions) -> ResultTable:
        values, labels = _select(table, self.schema, self.columns, options)
        monitor, wanted = self.monitor(options.n_components), options.contributions
        statistics = monitor.statistics(values, options.missing, options.alpha, wanted)
        return ResultTable(monitor.names(wanted), cast(statistics, options.dtype), labels)

    def project_table(self, table: Table, options: ProjectOptions) -> ResultTable:
        """`project`, with labels."""
        values, labels = _select(table, self.schema, self.columns, options)
        scores = self._projector.scores(values, self._kept(options.n_components), options.missing)
        if options.normalize:
            normalize(scores)
        return ResultTable(numbered("PC", scores.shape[1], 1), cast(scores, options.dtype), labels)

    def denoise_table(self, table: Table, options: ApplyOptions) -> ResultTable:
        values, labels = _select(table, self.schema, self.columns, options)
        scores = self._projector.scores(values, self._kept(options.n_components), options.missing)
        return ResultTable(self.columns, cast(self._projector.rows(scores), options.dtype), labels)

    def reconstruct_table(self, table: Table, options: ApplyOptions) -> ResultTable:
        names = self.score_schema.columns
        if is_sparse(table.values):
            raise Invalid("unsupported_source", "scores are dense; convert them with toarray()")
        if table.names is None:
            names = names[: table.values.shape[1] or len(names)]
        else:
            present = {name.upper() for name in table.names}
            names = names[: max(1, len(present.intersection(names)))]
        scores, labels = _select(table, Schema(names, (), names), names, options)
        if options.n_components is not None:
            positions(numbered("PC", self._kept(options.n_components), 1), names)
            scores = scores[:, : options.n_components]
        scores = scores.astype(np.float64, copy=False)
        # Results are uncorrelated, so the best estimate of a missing one is its mean.
        estimated = scores if options.missing == "error" else np.where(np.isnan(scores), 0, scores)
        check_values(estimated, names)
        rows = self._projector.rows(scores if options.missing == "drop" else estimated)
        return ResultTable(self.columns, cast(rows, options.dtype), labels)

    def plot(self, rows: Any = None, **options: Any) -> dict[str, Any]:
        """Plotly figures by name: "scree", "loadings" and "circle", and with rows "scores",
        "scores_3d" and "outliers". `color` is a label's name, or a value for each row."""
        from eigenstream.plots import notebook_figures

        colors = None if isinstance(options.get("color"), str | None) else options.pop("color")
        return notebook_figures(self, rows, parse_options(FigureOptions, options), colors)

    def variance_html(self) -> str:
        from eigenstream.plots.variance_tables import variance_html

        return variance_html(self.variance_table().values)

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{self.variance_html()}{notes}"

    def to_xarray(self) -> Any:
        """A Dataset with `components`, `loadings`, `mean` and `scale` on the source's own grid."""
        per_column = {
            name: getattr(self, name) for name in ("components", "loadings", "mean", "scale")
        }
        table = self.variance_table()
        per_component = dict(zip(table.columns, table.values.T, strict=True))
        return maps(self.schema, self.columns, per_column, per_component)

    def summary(self) -> dict[str, Any]:
        """Everything but the axes, as JSON values."""
        table = self.variance_table()
        return {
            **self._description(),
            "n_components": self.n_components,
            "mean": self.mean.tolist(),
            "scale": self.scale.tolist(),
            **dict(zip(table.columns, table.values.T.tolist(), strict=True)),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Zarr group, zipped if `path` ends in .zip."""
        write_record(self.to_record(), self.columns, path)

    def to_record(self) -> Record:
        attributes = self._description()
        attributes |= {"schema": self.schema.to_json(), "effective_rows": self.effective_rows}
        if self.variances is not None:  # readers of version 1 pass over attributes, not arrays
            attributes["variances"] = self.variances.tolist()
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        # Readers of version 1 would take a short list of eigenvalues for all of them.
        return Record("model", attributes, arrays, version=2 if self.rank is None else 1)

    @classmethod
    def from_record(cls, record: Record) -> "Model":
        stored = record.attributes
        numbers: dict[str, Any] = {n: stored[n] for n in _SCALARS if n in stored} | record.arrays
        return cls(
            Schema.from_json(stored["schema"]),
            interned(stored["columns"]),
            parse_options(FitOptions, stored["options"]),
            effective_rows=stored.get("effective_rows", stored["rows"]),  # 0.1 did not store it
            variances=np.array(stored["variances"], float) if "variances" in stored else None,
            notes=tuple(stored["notes"]),
            **numbers,
        )

    def __repr__(self) -> str:
        return (
            f"<Model of {self.n_components:,} components, {self.cumulative_ratio[-1]:.1%} of the "
            f"variance in {self.rows:,} rows × {len(self.columns):,} columns>"
        )

    def _description(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SCALARS} | {
            "columns": list(self.columns),
            "options": msgspec.json.decode(msgspec.json.encode(self.options)),
            "notes": list(self.notes),
        }

    @cached_property
    def _projector(self) -> Projector:
        *arrays, eigenvalues = (getattr(self, name) for name in _ARRAYS)
        if unknown := len(self.columns) - len(eigenvalues):  # their mean stands in for each
            left_out = max(0.0, self.total_variance - eigenvalues.sum())
            eigenvalues = np.append(eigenvalues, np.full(unknown, left_out / unknown))
        return Projector(self.columns, self.options.whiten, *[*arrays, eigenvalues])

    @cached_property
    def _monitors(self) -> dict[int, Monitor]:
        return {}

    def _kept(self, n_components: int | None) -> int:
        if (kept := n_components or self.n_components) > self.n_components:
            message = f"n_components is {kept}, but the model keeps {self.n_components}"
            raise Invalid("too_many_components", message)
        return kept


def _select(
    table: Table, schema: Schema, columns: Names, options: ApplyOptions
) -> tuple[np.ndarray, dict[str, Cells]]:
    if table.values.shape == (0, 0):  # an empty list has no width of its own
        table = Table(np.empty((0, len(columns))), columns)
    table = with_gaps_marked(table, options.missing_values)
    if options.missing == "estimate":
        table = with_absent_columns(table, columns)
    selection = select_to_apply(table, schema, columns)
    return selection.values(table), selection.label_cells(table, options.labels)
