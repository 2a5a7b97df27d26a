"""Which fields of a Table are columns, labels, weights and counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from eigenstream.data.cell_names import chosen_names
from eigenstream.data.gaps import filled
from eigenstream.data.grid_matching import check_same_units, names_on
from eigenstream.data.labels import why_label
from eigenstream.data.reading import remembering
from eigenstream.data.rows import Rows, checked_counts, checked_weights
from eigenstream.data.schema import (
    Schema,
    check_distinct,
    choose,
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

    #: Fields that earlier rows left out as empty, and that must stay so.
    masked: tuple[int, ...] = ()
    #: Identifies the fields that it was made for, so that it is reused for a table with the same.
    layout: object = None

    def values(self, table: Table) -> np.ndarray:
        """The columns, with NaN for gaps."""
        if table.non_numeric:
            used = range(len(self.names)) if self.columns is None else self.columns
            for index in table.non_numeric.intersection(used):
                refuse_text(table, index, self.names[index])
        if self.masked and not (empty := np.isnan(table.values[:, self.masked]).all(axis=0)).all():
            name = self.names[self.masked[empty.argmin()]]
            if name in self.schema.labels:
                advice = "the first rows have no value for it; name it in exclude, or to leave such"
                raise Invalid("missing_value", f"{advice} rows out say missing=drop", column=name)
            advice = "earlier rows left this column out as empty; name it in exclude"
            raise Invalid("unexpected_column", advice, column=name)
        return _take_columns(table.values, self.columns)

    def rows(self, table: Table, options: RowOptions) -> Rows:
        """With `missing` drop, a row that lacks its weight or count gets 0, and so is left out."""
        values, missing = self.values(table), options.missing
        if options.weights is None and options.counts is None and not options.required:
            return Rows(values)
        for name, cells in self.label_cells(table, options.required).items():
            if (lacking := np.array([is_gap(cell) for cell in cells], bool)).any():
                if missing != "drop":
                    check_values(np.where(lacking, np.nan, 0)[:, np.newaxis], (name,))
                values = np.where(lacking[:, np.newaxis], np.nan, values)

        def column(name: str | None, check: Callable[[Any], np.ndarray]) -> np.ndarray | None:
            if name is None:
                return None
            holder, index = field_named(name, table, self.names)
            if index in holder.non_numeric:
                refuse_text(holder, index, name)
            given = holder.values[:, index]
            return check(filled(given) if missing == "drop" else given)

        weights = column(options.weights, checked_weights)
        return Rows(values, weights, column(options.counts, checked_counts))

    def label_cells(self, table: Table, wanted: Names | None) -> dict[str, Cells]:
        """None wants every label."""
        found = {}
        if (beside := table.row_labels) and wanted != ():
            names = beside.names if wanted is None else respell(wanted, beside.names)
            found = {name: beside.cells(name) for name in names if name in beside.names}
            wanted = wanted and tuple(name for name in names if name not in found)
        fields = positions(wanted, self.names) if wanted else self.labels if wanted is None else ()
        if not fields:
            return found
        return found | dict(zip((self.names[i] for i in fields), table.cells(fields), strict=True))


def field_named(name: str, table: Table, names: Names) -> tuple[Table, int]:
    """The table that holds a field or a row label, and its place there."""
    if (label := _row_label(name, table)) is None:
        return table, positions((name,), names)[0]
    assert table.row_labels is not None
    cells = {label: table.row_labels.cells(label)}
    return Table(np.empty((table.values.shape[0], 0)), ()).with_labels(cells, "index"), 0


def _row_label(name: str, table: Table) -> str | None:
    known = table.row_labels.names if table.row_labels else ()
    return found if (found := respell((name,), known)[0]) in known else None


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
        _check_same_variable(table, schema)
        names = _names(table, schema, schema.columns)
        if names == schema.columns and not _chooses_fields(options):
            return Selection(schema, names, None)
    weighing = [
        positions((name,), names)[0]
        for name in (options.weights, options.counts)
        if name is not None and _row_label(name, table) is None
    ]
    known = schema or Schema(fields=names, grid=table.grid)
    beside = (*table.left_out, *(table.row_labels.names if table.row_labels else ()))
    # A stream's settings may exclude a label that these rows do not carry.
    absent = {*known.labels, *beside}.difference(names)
    excluded = respell(chosen_names(options.exclude, known.fields, known), absent)
    wanted = None if options.columns is None else chosen_names(options.columns, known.fields, known)
    chosen = choose(names, wanted, tuple(name for name in excluded if name not in absent))
    left_out = set(known.masked)
    masked = tuple(index for index in chosen if names[index] in left_out)
    measured = [index for index in chosen if index not in weighing]
    if wanted is None:
        known_columns = {*known.columns, *left_out.difference(known.labels)}
        known_labels = {*known.labels, *respell(routing, names)}
        measured = [
            index
            for index in measured
            if names[index] in known_columns
            or not (names[index] in known_labels or why_label(table, index, names[index]))
        ]
    columns = tuple(names[index] for index in measured if names[index] not in left_out)
    labels = tuple(sorted(set(range(width)).difference(measured, weighing)))
    if schema is None:
        if not columns:
            found = f"the fields {listing(names)} are all labels" if names else "the rows are empty"
            advice = "; name any that are measurements in columns" if names else ""
            raise Invalid("no_columns", f"there is no column of numbers: {found}{advice}")
        booleans = tuple(names[index] for index in measured if table.kinds.get(index) == "boolean")
        reading = remembering(changed(table.reading, booleans=booleans), options.missing_values)
        all_labels = tuple(dict.fromkeys((*(names[index] for index in labels), *beside)))
        schema = Schema(columns, all_labels, names, grid=table.grid, reading=reading)
    elif columns != schema.columns:
        _check_same_columns(columns, schema.columns, names)
    return Selection(schema, names, _unless_all(schema.columns, names), labels, masked)


def select_to_apply(table: Table, schema: Schema, columns: Names) -> Selection:
    """Find a model's `columns` in a table. Other fields are labels, except a grid's cells."""
    names = _names(table, schema, columns)
    if (chosen := _unless_all(columns, names)) is None:
        return Selection(schema, names, None)
    is_array = table.grid is not None or table.labels == frozenset()
    others = set() if is_array else set(range(len(names))).difference(chosen)
    unwanted = set(schema.fields if schema.grid else schema.masked).difference(schema.labels)
    return Selection(
        schema, names, chosen, tuple(sorted(i for i in others if names[i] not in unwanted))
    )


def places_among(table: Table, schema: Schema, columns: Names) -> np.ndarray:
    """For each of a table's fields, its place among a model's `columns`, or −1."""
    known = {name: place for place, name in enumerate(columns)}
    return np.array([known.get(name, -1) for name in _names(table, schema, columns)])


def with_absent_columns(table: Table, columns: Names, schema: Schema | None = None) -> Table:
    """A named table that has some of `columns` gets the others, as gaps."""
    if schema and table.grid and table.names:
        table = replace(table, names=_names(table, schema, columns), grid=None, labels=frozenset())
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

    names = table.names + absent
    return replace(table, values=values, names=names, read_cells=read_cells)


def _check_same_variable(table: Table, schema: Schema) -> None:
    """A NetCDF variable's name says what it measures, unless the caller has chosen it."""
    is_found = (
        table.reading.format == schema.reading.format == "netcdf" and not table.reading.variable
    )
    if is_found and table.grid and schema.grid and table.grid.variable != schema.grid.variable:
        own, known = quote(table.grid.variable), quote(schema.grid.variable)
        message = f"this is the variable {own}, and earlier rows were {known}"
        raise Invalid("variable_not_found", f"{message}; if they are the same, name it in variable")


def _chooses_fields(options: RowOptions) -> bool:
    chosen = (options.columns, options.weights, options.counts)
    return bool(options.exclude) or chosen != (None, None, None)


def _names(table: Table, schema: Schema, columns: Names) -> Names:
    if table.grid and schema.grid:
        if table.grid is schema.grid:
            return schema.fields
        check_same_units(table.grid, schema.grid)
        if matched := names_on(table.grid, schema.grid, schema.fields):
            return respell(matched, schema.fields)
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


def refuse_text(table: Table, index: int, name: str) -> None:
    cells = table.cells([index])[0]
    numbers = ~np.isnan(table.values[:, index]) & (index not in (table.labels or ()))
    for row in map(int, np.flatnonzero(~numbers)):
        if not is_gap(cell := cells[row]):
            advice = "mend it, name it in missing_values, or leave the column out with exclude"
            if isinstance(cell, str) and "," in cell and looks_like_number(cell):
                is_csv = table.reading.format == "csv"
                advice = "say decimal=point or decimal=comma" if is_csv else "it is stored as text"
            if is_footer := _may_be_footer(table, row):
                advice = "nor is any other cell of its row. If it stands for a gap, name it in "
                advice += "missing_values"
            error = Invalid(
                "not_a_number", f"{quote(cell)} is not a number; {advice}", row + 1, name
            )
            error.may_end_table = is_footer
            raise error


def _may_be_footer(table: Table, row: int) -> bool:
    """A row with no number, if none follows or if its words differ as a second header's do."""
    if "max_rows" not in table.reading.options_taken() or not np.isnan(table.values[row]).all():
        return False
    below = ~np.isnan(table.values[row:]).all(axis=0)
    words = {cells[row] for cells in table.cells(np.flatnonzero(below)[:3].tolist())}
    return len(words) != 1
