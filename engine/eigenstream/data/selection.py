"""Which fields of a Table are columns, labels, weights and counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from eigenstream.data.gaps import filled
from eigenstream.data.rows import Rows, checked_counts, checked_weights
from eigenstream.data.schema import (
    Schema,
    check_distinct,
    choose,
    is_label_name,
    names_by_position,
    numbered,
    positions,
    respell,
)
from eigenstream.data.tables import Cells, Table, check_values, is_gap, looks_like_number
from eigenstream.errors import Invalid, listing, quote
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.options import Names, RowOptions


class Selection(NamedTuple):
    """The role of each field of a table, by position."""

    schema: Schema
    names: Names
    #: None when every field is a column, in order.
    columns: tuple[int, ...] | None
    labels: tuple[int, ...] = ()
    weights: int | None = None
    counts: int | None = None
    #: Fields that earlier rows left out as empty, and that must stay so.
    masked: tuple[int, ...] = ()
    #: Identifies the fields that it was made for, so that it is reused for a table with the same.
    layout: object = None

    def values(self, table: Table) -> np.ndarray:
        """The columns, with NaN for gaps."""
        if table.non_numeric:
            used = range(len(self.names)) if self.columns is None else self.columns
            for index in table.non_numeric.intersection((*used, self.weights, self.counts)):
                _refuse_text(table, index, self.names[index])
        if self.masked and not (empty := np.isnan(table.values[:, self.masked]).all(axis=0)).all():
            advice = "earlier rows left this column out as empty; name it in exclude"
            raise Invalid(
                "unexpected_column", advice, column=self.names[self.masked[empty.argmin()]]
            )
        return _take_columns(table.values, self.columns)

    def rows(self, table: Table, options: RowOptions) -> Rows:
        """With `missing` drop, a row that lacks its weight or count gets 0, and so is left out."""
        values, missing = self.values(table), options.missing
        if self.weights is None and self.counts is None and not options.required:
            return Rows(values)
        for name, cells in self.label_cells(table, options.required).items():
            if (lacking := np.array([is_gap(cell) for cell in cells], bool)).any():
                if missing != "drop":
                    check_values(np.where(lacking, np.nan, 0)[:, np.newaxis], (name,))
                values = np.where(lacking[:, np.newaxis], np.nan, values)

        def column(index: int | None, check: Callable[[Any], np.ndarray]) -> np.ndarray | None:
            if index is None:
                return None
            given = table.values[:, index]
            return check(filled(given) if missing == "drop" else given)

        return Rows(
            values, column(self.weights, checked_weights), column(self.counts, checked_counts)
        )

    def label_cells(self, table: Table, wanted: Names | None) -> dict[str, Cells]:
        fields = positions(wanted, self.names) if wanted else self.labels if wanted is None else ()
        if not fields:
            return {}
        return dict(zip((self.names[index] for index in fields), table.cells(fields), strict=True))


def select_to_accumulate(
    table: Table, options: RowOptions, schema: Schema | None, routing: Names = ()
) -> Selection:
    """Match a table against `schema`, or let it fix one.

    The `routing` fields say which part a row belongs to, so they are labels even if numeric.
    """
    width = table.values.shape[1]
    if schema is None:
        names = table.names or numbered("x", width)
        check_distinct(names)
    else:
        names = _names(table, schema, schema.columns)
        if names == schema.columns and not _chooses_fields(options):
            return Selection(schema, names, None)
    weights, counts = (
        None if name is None else positions((name,), names)[0]
        for name in (options.weights, options.counts)
    )
    # A stream's settings may exclude a label that these rows do not carry.
    absent = set(schema.labels).difference(names) if schema else set()
    exclude = tuple(name for name in respell(options.exclude, absent) if name not in absent)
    chosen = [i for i in choose(names, options.columns, exclude) if i not in (weights, counts)]
    if options.columns is None:
        known = schema or Schema()
        known_columns, known_labels = set(known.columns), {*known.labels, *respell(routing, names)}
        chosen = [
            index
            for index in chosen
            if names[index] in known_columns
            or not (names[index] in known_labels or _is_label(table, index, names[index]))
        ]
    left_out = set(schema.masked) if schema else set()
    masked = tuple(index for index in chosen if names[index] in left_out)
    columns = tuple(names[index] for index in chosen if names[index] not in left_out)
    labels = tuple(sorted(set(range(width)).difference(chosen, (weights, counts))))
    if schema is None:
        if not columns:
            found = f"the fields {listing(names)} are all labels" if names else "the rows are empty"
            raise Invalid("no_columns", f"there is no column of numbers: {found}")
        schema = Schema(columns, tuple(names[index] for index in labels), names, grid=table.grid)
    elif columns != schema.columns:
        _check_same_columns(columns, schema.columns, names)
    found_at = _unless_all(schema.columns, names)
    return Selection(schema, names, found_at, labels, weights, counts, masked)


def select_to_apply(table: Table, schema: Schema, columns: Names) -> Selection:
    """Find a model's `columns` in a table. Other fields are labels, except a grid's cells."""
    names = _names(table, schema, columns)
    if (chosen := _unless_all(columns, names)) is None:
        return Selection(schema, names, None)
    others = set(range(len(names))).difference(chosen) if table.grid is None else set()
    unwanted = set(schema.fields if schema.grid else schema.masked)
    return Selection(
        schema, names, chosen, tuple(sorted(i for i in others if names[i] not in unwanted))
    )


def with_absent_columns(table: Table, columns: Names) -> Table:
    """A named table that has some of `columns` gets the others, as gaps."""
    if table.names is None:
        return table
    present = set(respell(table.names, columns))
    absent = tuple(name for name in columns if name not in present)
    if len(absent) in (0, len(columns)):
        return table
    width = len(table.names)
    values = np.hstack([table.values, np.full((len(table.values), len(absent)), np.nan)])

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        return [table.cells([i])[0] if i < width else [None] * len(values) for i in fields]

    return replace(table, values=values, names=table.names + absent, read_cells=read_cells)


def _chooses_fields(options: RowOptions) -> bool:
    chosen = (options.columns, options.weights, options.counts)
    return bool(options.exclude) or chosen != (None, None, None)


def _names(table: Table, schema: Schema, columns: Names) -> Names:
    if table.names is None or (table.grid and schema.fields == numbered("x", len(table.names))):
        found, fixed = (grid.shape if grid else () for grid in (table.grid, schema.grid))
        if len(found) == len(fixed) > 1 and found != fixed:
            raise Invalid("wrong_width", f"the grid's shape is {found}; expected {fixed}")
        return names_by_position(table.values.shape[1], schema, columns)
    check_distinct(table.names)
    return respell(table.names, schema.fields)


def _unless_all(columns: Names, names: Names) -> tuple[int, ...] | None:
    return None if columns == names else positions(columns, names)


def _take_columns(values: np.ndarray, columns: tuple[int, ...] | None) -> np.ndarray:
    if columns is None:
        return values
    if columns == tuple(range(columns[0], columns[-1] + 1)):
        return values[:, columns[0] : columns[-1] + 1]
    return values[:, list(columns)] if is_sparse(values) else values.take(columns, axis=1)


def _check_same_columns(found: Names, fixed: Names, names: Names) -> None:
    positions(fixed, names)
    if odd := set(found).symmetric_difference(fixed):
        name = min(odd)
        if name in fixed:
            advice = "the options leave out a column that earlier rows fixed"
            raise Invalid("column_left_out", advice, column=name)
        advice = "earlier rows fixed the columns without it; name it in exclude, weights or counts"
        raise Invalid("unexpected_column", advice, column=name)


def _is_label(table: Table, index: int, name: str) -> bool:
    """Labels are named like identifiers, or hold nothing but text or times."""
    if table.labels is not None:
        return index in table.labels
    if is_label_name(name):
        return True
    if index not in table.non_numeric or not np.isnan(table.values[:, index]).all():
        return False
    return all(
        not looks_like_number(cell) if isinstance(cell, str) else _is_time_or_gap(cell)
        for cell in table.cells([index])[0]
    )


def _is_time_or_gap(cell: Any) -> bool:
    return isinstance(cell, date | time | timedelta | bytes | UUID) or is_gap(cell)


def _refuse_text(table: Table, index: int, name: str) -> None:
    cells = table.cells([index])[0]
    numbers = ~np.isnan(table.values[:, index]) & (index not in (table.labels or ()))
    for row in map(int, np.flatnonzero(~numbers)):
        if not is_gap(cell := cells[row]):
            advice = "mend it, name it in missing_values, or leave the column out with exclude"
            if isinstance(cell, str) and "," in cell and looks_like_number(cell):
                advice = "in a CSV, say decimal=point or decimal=comma"
            raise Invalid("not_a_number", f"{quote(cell)} is not a number; {advice}", row + 1, name)
