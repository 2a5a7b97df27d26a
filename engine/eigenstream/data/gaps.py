"""Gaps: marking the numbers and spellings that mean missing, and filling them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eigenstream.data.tables import Cells, Table, is_gap


def with_gaps_marked(table: Table, missing_values: Sequence[str | float]) -> Table:
    """The table with NaN for every sentinel, and None for every spelling of missing."""
    if not missing_values:
        return table
    values, spellings = table.values, set()
    for marker in missing_values:
        try:
            sentinel = float(marker)
        except ValueError:
            spellings.add(str(marker).strip().lower())
            continue
        if (found := _matches(table, sentinel)).any():
            values = np.where(found, np.nan, values)

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        columns = table.cells(fields)
        if not spellings:
            return columns
        return [[None if str(c).strip().lower() in spellings else c for c in cs] for cs in columns]

    non_numeric = table.non_numeric
    if spellings and (fields := sorted(non_numeric - (table.labels or frozenset()))):
        for index, cells in zip(fields, read_cells(fields), strict=True):
            if all(is_gap(cells[row]) for row in np.flatnonzero(np.isnan(values[:, index]))):
                non_numeric -= {index}
    return replace(table, values=values, non_numeric=non_numeric, read_cells=read_cells)


def _matches(table: Table, sentinel: float) -> np.ndarray:
    """A float32 column holds the sentinel rounded, even if it has since been widened."""
    with np.errstate(over="ignore"):
        found = np.asarray(table.values == sentinel)  # NumPy rounds it to a narrower array's type
        if singles := [index for index, kind in table.kinds.items() if kind == "float32"]:
            found[:, singles] = table.values[:, singles] == np.float32(sentinel)
    return found


def filled(values: np.ndarray, fill: np.ndarray | float = 0) -> np.ndarray:
    return np.where(np.isnan(values), fill, values)
