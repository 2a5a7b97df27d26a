"""Telling a table's labels from its measurements."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from eigenstream.data.schema import Schema, respell
from eigenstream.data.tables import Table, is_gap, looks_like_number

_LABEL_NAMES = frozenset({"", "unnamed: 0", "id", "index", "rownames", "timestamp"})
#: As pandas and Dask store an index that has no name.
_STORED_INDEXES = ("__index_level_", "__null_dask_index__")
#: With any unit after it, as in "Time (s)" or "time_ms".
_TIME_NAME = re.compile(
    r"((\w+[ _])?(date|timestamp)|date[ _]?time|time|years?|months?|weeks?|days?|hours?|minutes?"
    r"|seconds?)( ?[(\[].*|[ _/](s|sec|ms|us|ns|min|h|utc))?"
)
_TRUTHS = {"true": 1.0, "false": 0.0}


def is_label_name(name: str) -> bool:
    folded = name.casefold()
    return folded in _LABEL_NAMES or folded.endswith("_id") or folded.startswith(_STORED_INDEXES)


def is_named_as_label(name: str) -> bool:
    """Whether its name alone may make a label of a field of numbers."""
    return is_label_name(name) or _TIME_NAME.fullmatch(name.casefold()) is not None


def why_label(table: Table, index: int, name: str) -> str | None:
    """None for a measurement."""
    if table.labels is not None:
        return "it lies beside a column of vectors" if index in table.labels else None
    if table.is_declared_label(index):
        return f"the source gives it as its {table.kinds[index]}"
    if is_label_name(name):
        return "it is named as an identifier"
    if index not in table.non_numeric:
        is_time = _TIME_NAME.fullmatch(name.casefold()) and _never_falls(table.values[:, index])
        return "it is named as a time, and never decreases" if is_time else None
    is_text = np.isnan(table.values[:, index]).all() and all(
        not looks_like_number(cell)
        if isinstance(cell, str)
        else _is_no_number(cell, bool(table.names))
        for cell in table.cells([index])[0]
    )
    return "it holds only text or times" if is_text else None


def _never_falls(column: np.ndarray) -> bool:
    known = column[column == column]
    return bool(len(known) and (known[1:] >= known[:-1]).all())


def _is_no_number(cell: Any, is_named: bool) -> bool:
    """A time, or in a named field also a record or a list of words."""
    if isinstance(cell, list | tuple | np.ndarray):
        return is_named and all(isinstance(item, str | Mapping) for item in cell)
    if isinstance(cell, Mapping):
        return is_named
    return is_gap(cell) or not isinstance(cell, Number | np.bool_)


def with_booleans(table: Table, schema: Schema | None) -> Table:
    """Named fields of true and false become 1 and 0, as they are in a frame. Once the columns are
    fixed only those do that were such from the start: elsewhere, true is a mistake."""
    known = None if schema is None else schema.reading.booleans
    if not table.non_numeric or table.names is None or table.labels is not None or known == ():
        return table
    names = respell(table.names, known or ())
    fields = [
        index
        for index in sorted(table.non_numeric)
        if (known is None or names[index] in known)
        and not table.is_declared_label(index)
        and np.isnan(table.values[:, index]).all()
    ]
    found = {}
    for index, cells in zip(fields, table.cells(fields) if fields else (), strict=True):
        if all(str(cell).lower() in _TRUTHS or is_gap(cell) for cell in cells):
            found[index] = [_TRUTHS.get(str(cell).lower(), np.nan) for cell in cells]
    if not found:
        return table
    values = table.values.copy("K")
    values[:, list(found)] = np.transpose(list(found.values()))
    kinds = {**table.kinds, **dict.fromkeys(found, "boolean")}
    return replace(table, values=values, non_numeric=table.non_numeric - set(found), kinds=kinds)
