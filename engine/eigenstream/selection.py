"""Which fields of a Table are columns, labels, weights and counts."""

from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from eigenstream.columns import (
    Schema,
    check_distinct,
    choose,
    is_label_name,
    names_by_position,
    numbered,
    positions,
    respell,
)
from eigenstream.errors import Invalid, listing, quote
from eigenstream.options import Names, ReadOptions
from eigenstream.tables import MISSING_TEXT, Cells, Table, check_values, looks_like_number

MAX_WEIGHT = 1e50
MAX_COUNT = 1e15


@dataclass(frozen=True)
class Rows:
    """Numbers ready for the kernel. `first` is how many rows of the source come before them."""

    values: np.ndarray
    weights: np.ndarray | None = None
    counts: np.ndarray | None = None
    first: int = 0

    def tally(self) -> tuple[int, int]:
        """How many rows these stand for, and how many are dropped for a zero weight or count."""
        counts = np.ones(len(self.values)) if self.counts is None else self.counts
        if self.weights is not None:
            counts = counts * (self.weights > 0)
        total = counts.sum()
        exact = int(total) if total < 2**53 else sum(map(int, counts))
        return exact, len(counts) - int(np.count_nonzero(counts))


@dataclass(frozen=True)
class Selection:
    """The role of each field of a table, by position."""

    schema: Schema
    names: Names
    #: None when every field is a column, in order.
    columns: tuple[int, ...] | None
    labels: tuple[int, ...] = ()
    weights: int | None = None
    counts: int | None = None

    def take(self, table: Table, first: int = 0) -> Rows:
        if table.non_numeric:
            used = range(len(self.names)) if self.columns is None else self.columns
            for index in (*used, self.weights, self.counts):
                if index in table.non_numeric:
                    _refuse_text(table, index, self.names[index], first)
        weights, counts = (
            None if index is None else table.values[:, index]
            for index in (self.weights, self.counts)
        )
        return Rows(
            _take_columns(table.values, self.columns),
            None if weights is None else checked_weights(weights, first),
            None if counts is None else checked_counts(counts, first),
            first,
        )

    def label_cells(self, table: Table, wanted: Names | None) -> dict[str, Cells]:
        fields = positions(wanted, self.names) if wanted else self.labels if wanted is None else ()
        if not fields:
            return {}
        return dict(zip((self.names[index] for index in fields), table.cells(fields), strict=True))


def select_to_accumulate(table: Table, options: ReadOptions, schema: Schema | None) -> Selection:
    """Match a table against `schema`, or let it fix one."""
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
        known_columns, known_labels = (
            (set(schema.columns), set(schema.labels)) if schema else (set(), set())
        )
        chosen = [
            index
            for index in chosen
            if names[index] in known_columns
            or not (names[index] in known_labels or _is_label(table, index, names[index]))
        ]
    columns = tuple(names[index] for index in chosen)
    labels = tuple(sorted(set(range(width)).difference(chosen, (weights, counts))))
    if schema is None:
        if not columns:
            found = f"the fields {listing(names)} are all labels" if names else "the rows are empty"
            raise Invalid("no_columns", f"there is no column of numbers: {found}")
        schema = Schema(columns, tuple(names[index] for index in labels), names)
    elif columns != schema.columns:
        _check_same_columns(columns, schema.columns, names)
    return Selection(schema, names, _unless_all(schema.columns, names), labels, weights, counts)


def select_to_apply(table: Table, schema: Schema, columns: Names) -> Selection:
    """Find a model's `columns` in a table. Every other field is a label."""
    names = _names(table, schema, columns)
    chosen = _unless_all(columns, names)
    labels = () if chosen is None else tuple(sorted(set(range(len(names))).difference(chosen)))
    return Selection(schema, names, chosen, labels)


def checked_weights(given: Any, first: int = 0) -> np.ndarray:
    weights = _vector(given, "weights")
    usable = (weights == 0) | ((weights >= 1 / MAX_WEIGHT) & (weights <= MAX_WEIGHT))
    _require(usable, weights, first, "weight", "0, or between 1e-50 and 1e50")
    return weights


def checked_counts(given: Any, first: int = 0) -> np.ndarray:
    counts = _vector(given, "counts")
    usable = (counts >= 0) & (counts <= MAX_COUNT) & (counts == np.floor(counts))
    _require(usable, counts, first, "count", "a whole number from 0 to 1e15")
    return counts


def _vector(given: Any, name: str) -> np.ndarray:
    vector = np.asarray(given)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise Invalid("invalid_option", f"{name} must be a column's name or a number for each row")
    return vector.astype(np.float64, copy=False)


def _require(usable: np.ndarray, values: np.ndarray, first: int, what: str, rule: str) -> None:
    if not usable.all():
        row = int(np.argmin(usable))
        message = f"the {what} is {values[row]:g}; it must be {rule}"
        raise Invalid(f"invalid_{what}", message, first + row + 1)


def _chooses_fields(options: ReadOptions) -> bool:
    chosen = (options.columns, options.weights, options.counts)
    return bool(options.exclude) or chosen != (None, None, None)


def _names(table: Table, schema: Schema, columns: Names) -> Names:
    if table.names is None:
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
    return values.take(columns, axis=1)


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
    if is_label_name(name):
        return True
    if index not in table.non_numeric or not np.isnan(table.values[:, index]).all():
        return False
    return all(
        not looks_like_number(cell) if isinstance(cell, str) else _is_time_or_gap(cell)
        for cell in table.cells([index])[0]
    )


def _is_time_or_gap(cell: Any) -> bool:
    return isinstance(cell, date | time | timedelta | bytes) or _is_gap(cell)


def _is_gap(cell: Any) -> bool:
    return str(cell).strip().lower() in MISSING_TEXT


def _refuse_text(table: Table, index: int, name: str, first: int) -> None:
    cells = table.cells([index])[0]
    for row in map(int, np.flatnonzero(np.isnan(table.values[:, index]))):
        if not _is_gap(cells[row]):
            advice = "write it as a plain number, or leave the column out with exclude"
            message = f"{quote(cells[row])} is not a number; {advice}"
            raise Invalid("not_a_number", message, first + row + 1, name)
    check_values(table.values[:, [index]], (name,), first)
