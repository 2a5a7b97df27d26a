"""A fitted model, and applying it to rows."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from eigenstream.archive import Record, write_record
from eigenstream.columns import Schema, numbered, positions
from eigenstream.errors import Invalid
from eigenstream.frames import as_table, is_dask_array, is_one_row
from eigenstream.kernel import subtract_row
from eigenstream.options import ApplyOptions, FitOptions, Names, ProjectOptions, parse_options
from eigenstream.selection import Selection, select_to_apply
from eigenstream.tables import MAX_VALUE, Sheet, Table, check_real_matrix, check_values

_SCALARS = ("created", "rows", "rank", "total_variance")
_ARRAYS = ("mean", "mean_remainder", "scale", "components", "eigenvalues")
_TILE_NUMBERS = 2**15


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
    rank: int
    total_variance: float
    notes: tuple[str, ...]
    #: (d,)
    mean: np.ndarray
    #: (d,) What rounding the mean left out.
    mean_remainder: np.ndarray
    #: (d,) All ones unless standardized.
    scale: np.ndarray
    #: (k, d) Orthonormal axes.
    components: np.ndarray
    #: (d,) Every eigenvalue, largest first.
    eigenvalues: np.ndarray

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

    def variance_table(self) -> Sheet:
        """A row per component."""
        names = ("explained_variance", "explained_variance_ratio", "cumulative_ratio")
        return Sheet(names, np.column_stack([getattr(self, name) for name in names]))

    def project(self, rows: Any, **options: Any) -> Any:
        """(n, d) rows → (n, k) scores. One row gives (k,), and a Dask array a lazy one.

        Options: `n_components`, `dtype`, `normalize`.
        """
        parsed = parse_options(ProjectOptions, options)
        return _apply(rows, lambda table, first: self.project_table(table, parsed, (), first))

    def reconstruct(self, scores: Any, **options: Any) -> Any:
        """(n, k) scores, or their first few columns → (n, d) rows in the original units."""
        parsed = parse_options(ApplyOptions, options)
        return _apply(scores, lambda table, first: self.reconstruct_table(table, parsed, (), first))

    def denoise(self, rows: Any, **options: Any) -> Any:
        """(n, d) rows → (n, d) rows, keeping only what the components explain."""
        parsed = parse_options(ApplyOptions, options)
        return _apply(rows, lambda table, first: self.denoise_table(table, parsed, (), first))

    def project_table(
        self, table: Table, options: ProjectOptions, labels: Names | None, first: int = 0
    ) -> Sheet:
        """`project`, with the `labels` named (None for all). Errors count rows from `first`."""
        scores, selection = self._scores(table, options, first)
        if options.normalize:
            _normalize(scores)
        names = numbered("PC", scores.shape[1], 1)
        return Sheet(names, _cast(scores, options), selection.label_cells(table, labels))

    def denoise_table(
        self, table: Table, options: ApplyOptions, labels: Names | None, first: int = 0
    ) -> Sheet:
        scores, selection = self._scores(table, options, first)
        rows = _cast(self._rows(scores), options)
        return Sheet(self.columns, rows, selection.label_cells(table, labels))

    def reconstruct_table(
        self, table: Table, options: ApplyOptions, labels: Names | None, first: int = 0
    ) -> Sheet:
        names = self.score_schema.columns
        if table.names is None:
            width = table.values.shape[1] or self.n_components
            names = names[:width]
        else:
            present = {name.upper() for name in table.names}
            names = names[: max(1, len(present.intersection(names)))]
        table, selection = _select(table, Schema(names, (), names), names)
        scores = selection.take(table, first).values
        if options.n_components is not None:
            positions(numbered("PC", self._kept(options), 1), names)
            scores = scores[:, : options.n_components]
        check_values(scores, names, first)
        rows = _cast(self._rows(scores.astype(np.float64, copy=False)), options)
        return Sheet(self.columns, rows, selection.label_cells(table, labels))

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
        attributes = self._description() | {"schema": self.schema.to_json()}
        return Record("model", attributes, {name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def from_record(cls, record: Record) -> "Model":
        stored = record.attributes
        numbers: dict[str, Any] = {name: stored[name] for name in _SCALARS} | record.arrays
        return cls(
            Schema.from_json(stored["schema"]),
            tuple(stored["columns"]),
            parse_options(FitOptions, stored["options"]),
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
    def _score_scale(self) -> np.ndarray:
        whiten = self.options.whiten
        return np.sqrt(self.explained_variance) if whiten else np.ones(self.n_components)

    @cached_property
    def _projection(self) -> tuple[np.ndarray, np.ndarray]:
        """The (d, k) matrix for rows less the rounded mean, and the remainder's scores."""
        matrix = np.ascontiguousarray((self.components / self.scale).T / self._score_scale)
        return matrix, self.mean_remainder @ matrix

    def _kept(self, options: ApplyOptions) -> int:
        if (kept := options.n_components or self.n_components) > self.n_components:
            message = f"n_components is {kept}, but the model keeps {self.n_components}"
            raise Invalid("too_many_components", message)
        return kept

    def _scores(
        self, table: Table, options: ApplyOptions, first: int
    ) -> tuple[np.ndarray, Selection]:
        kept = self._kept(options)
        table, selection = _select(table, self.schema, self.columns)
        values = selection.take(table, first).values
        matrix, remainder = self._projection
        if kept < self.n_components:
            matrix, remainder = matrix[:, :kept], remainder[:kept]
        scores = np.empty((len(values), kept))
        step = max(256, _TILE_NUMBERS // len(self.mean))
        for start in range(0, len(values), step):
            tile = values[start : start + step]
            # Subtract first: x @ matrix − mean @ matrix cancels under a large offset.
            centred = subtract_row(tile, self.mean, np.empty(tile.shape))
            if not np.vdot(centred, centred) < self._safe_squares:
                check_values(tile, self.columns, first + start)
            np.dot(centred, matrix, out=scores[start : start + step])
        scores -= remainder
        return scores, selection

    @cached_property
    def _safe_squares(self) -> float:
        """Centred rows whose squares sum to less than this are finite and in range."""
        return max(0.0, MAX_VALUE - float(np.abs(self.mean).max())) ** 2 / 2

    def _rows(self, scores: np.ndarray) -> np.ndarray:
        kept = scores.shape[1]
        rows: np.ndarray = np.dot(scores * self._score_scale[:kept], self.components[:kept])
        rows *= self.scale
        rows += self.mean_remainder
        rows += self.mean
        return rows


def _select(table: Table, schema: Schema, columns: Names) -> tuple[Table, Selection]:
    if table.values.shape == (0, 0):  # an empty list has no width of its own
        table = Table(np.empty((0, len(columns))), columns)
    return table, select_to_apply(table, schema, columns)


def _normalize(scores: np.ndarray) -> None:
    """Rows of zeros stay zeros. Dividing by the largest entry first keeps the squares in range."""
    for length in (np.inf, 2):
        norms = np.linalg.norm(scores, length, axis=1, keepdims=True)
        np.divide(scores, norms, out=scores, where=norms > 0)


def _cast(values: np.ndarray, options: ApplyOptions) -> np.ndarray:
    if options.dtype == "float64":
        return values
    if values.size and np.abs(values).max() > np.finfo(np.float32).max:
        raise Invalid("value_out_of_range", "a result is too large for float32; use dtype=float64")
    return values.astype(np.float32)


def _apply(data: Any, operation: Callable[[Table, int], Sheet]) -> Any:
    if not is_dask_array(data):
        result = operation(as_table(data), 0).values
        return result[0] if is_one_row(data) else result
    check_real_matrix(data.dtype, data.shape)
    sample = operation(Table(np.empty((0, data.shape[1]))), 0).values

    def apply_to_block(block: np.ndarray, block_info: dict[int, Any]) -> np.ndarray:
        first = np.nan_to_num(block_info[0]["array-location"][0][0])
        return operation(as_table(block), int(first)).values

    whole_rows = data.rechunk({1: -1})
    chunks = (whole_rows.chunks[0], sample.shape[1:])
    return whole_rows.map_blocks(apply_to_block, chunks=chunks, meta=sample[:0, :0])
