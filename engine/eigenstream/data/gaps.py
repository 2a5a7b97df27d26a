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
        with np.errstate(over="ignore"):
            # A float32 column may already have been widened, with its sentinel rounded.
            found = (table.values == sentinel) | (table.values == np.float32(sentinel))
        if found.any():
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


def filled(values: np.ndarray, fill: np.ndarray | float = 0) -> np.ndarray:
    return np.where(np.isnan(values), fill, values)
