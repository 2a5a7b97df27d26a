"""Table → Rows. Every row that is accumulated, or that a model is applied to, comes this way."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from eigenstream.data.findings import Findings, joined
from eigenstream.data.gaps import with_gaps_marked
from eigenstream.data.labels import with_booleans
from eigenstream.data.routing import UNROUTED, UNSPLIT, Routing
from eigenstream.data.rows import Rows, check_one_for_each_row
from eigenstream.data.schema import Schema, with_only
from eigenstream.data.selection import (
    Selection,
    select_to_accumulate,
    select_to_apply,
    with_absent_columns,
)
from eigenstream.data.tables import MAX_FIELDS, Table, check_width
from eigenstream.linalg.sparse_rows import dense_tiles, is_sparse
from eigenstream.options import Names, RowOptions


class Prepared(NamedTuple):
    #: With its gaps marked.
    table: Table
    selection: Selection
    #: By the name of their part.
    parts: dict[str, Rows]
    #: Which of the columns have a value, if some were left out for having none.
    present: np.ndarray | None = None


class Preparation(msgspec.Struct, frozen=True):
    """Which fields are columns, what is a gap and what becomes of it, and where rows go."""

    options: RowOptions
    #: What earlier rows fixed. Without it, each table chooses its own columns.
    schema: Schema | None = None
    #: Where a model is applied, its columns. Every other field is then a label.
    model_columns: Names | None = None
    #: Whether rows stay one for one, with NaN for their gaps.
    keeps_gaps: bool = False
    #: Whether a table's empty columns are left out, before its rows with gaps are.
    drops_empty_columns: bool = False
    #: What each column's gaps are filled with.
    means: np.ndarray | None = None
    #: The weights and counts that were given beside the source, for all of its rows.
    vectors: Mapping[str, np.ndarray] = {}
    routing: Routing = UNROUTED
    max_columns: int = MAX_FIELDS

    def prepare(self, table: Table, position: int = 0, last: Selection | None = None) -> Prepared:
        """`position` rows of the source come before the table. `last` is the previous table's."""
        table = self.marked(table)
        if self.model_columns and self.options.missing == "estimate":
            table = with_absent_columns(table, self.model_columns, self.schema)
        selection = last if last and last.layout == _layout(table) else self._select(table)
        rows = selection.rows(table, self.options)
        for name, vector in self.vectors.items():
            own: Any = vector[position : (stop := position + rows.values.shape[0])]
            check_one_for_each_row(name, vector, max(stop, len(vector)))
            rows = replace(rows, **{name: own})
        if self.keeps_gaps or is_sparse(rows.values):
            return Prepared(table, selection, {UNSPLIT: rows})
        columns, present = selection.schema.columns, None
        if self.drops_empty_columns and (present := _unless_all_present(rows.values)) is not None:
            rows = replace(rows, values=rows.values[:, present])
            columns = tuple(compress(columns, present))
        parts = self.routing.split(table, selection.names, rows, columns, self.options.missing)
        if (means := self.means) is not None:
            parts = {name: some.filled_with(means, columns) for name, some in parts.items()}
        known = selection.schema.reading.missing_values
        if new := tuple(marker for marker in self.options.missing_values if marker not in known):
            found = Findings(missing_values=new)
            parts = {n: replace(r, findings=joined(r.findings, found)) for n, r in parts.items()}
        return Prepared(table, selection, parts, present)

    def tiles(self, table: Table) -> Iterable[tuple[int, Table]]:
        """The table as `prepare` takes it, with each first row. Sparse rows come as dense tiles,
        each valid until the next, if an option must look at their cells."""
        values = table.values
        if not (is_sparse(values) and values.shape[0] and self._looks_at_cells(table)):
            return [(0, table)]
        return ((start, _tile(table, start, tile)) for start, tile in dense_tiles(values))

    def schema_of(self, table: Table) -> Schema:
        """What the table would fix, if it came first in a source."""
        table = table if is_sparse(table.values) else self.marked(table)
        schema = self._select(table).schema
        is_sheet = table.labels is None and (table.names or table.reading.format == "csv")
        if self.options.missing != "error" or self.options.columns is not None or not is_sheet:
            return schema
        return _with_blanks_as_labels(schema, table)

    def marked(self, table: Table) -> Table:
        return with_booleans(with_gaps_marked(table, self.options.missing_values), self.schema)

    def _select(self, table: Table) -> Selection:
        if self.schema and self.model_columns:
            return select_to_apply(table, self.schema, self.model_columns)
        if self.schema is None and self.options.columns is None:
            check_width(table.values.shape[1], self.max_columns)
        selection = select_to_accumulate(table, self.options, self.schema, self.routing.labels)
        check_width(len(selection.schema.columns), self.max_columns)
        return selection._replace(layout=_layout(table))

    def _looks_at_cells(self, table: Table) -> bool:
        options, missing = self.options, self.options.missing
        return bool(
            any((options.missing_values, options.required, options.weights, options.counts))
            or self.routing.field
            or (self.schema and self.schema.masked)
            or (missing == "mean" and self.means is None)
            or (missing == "estimate" and table.names)
            or (missing != "error" and np.isnan(table.values.data).any())
        )


def _layout(table: Table) -> object:
    return table.names, table.values.shape[1], table.non_numeric, table.grid, table.kinds


def _tile(table: Table, start: int, values: np.ndarray) -> Table:
    labels = table.row_labels
    labels = labels and labels._replace(rows=labels.rows[start : start + len(values)])
    return replace(table, values=values, row_labels=labels)


def _with_blanks_as_labels(schema: Schema, table: Table) -> Schema:
    """A column with nothing in it, such as one for remarks, may get text later, but no number."""
    if len(values := table.values) < 2:
        return schema
    suspects = set(np.flatnonzero(np.isnan(values[0])).tolist()) - table.non_numeric
    blank = {schema.fields[index] for index in suspects if np.isnan(values[:, index]).all()}
    is_kept = np.array([name not in blank for name in schema.columns] if blank else [])
    if not is_kept.any():
        return schema
    schema = with_only(schema, is_kept)
    return replace(schema, labels=schema.labels + schema.masked)


def _unless_all_present(values: np.ndarray) -> np.ndarray | None:
    if not np.isnan(values[:1]).any():  # an empty column would show here
        return None
    present = np.asarray(~np.isnan(values).all(axis=0))
    return None if present.all() else present
