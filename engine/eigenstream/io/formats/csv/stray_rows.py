"""Rows that parse as data and are none: totals, and the header of a further table."""

import re
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, quote
from eigenstream.io.formats.arrow.buffers import as_mask
from eigenstream.io.formats.csv.cells import is_number
from eigenstream.io.formats.csv.headers import YEARS
from eigenstream.io.formats.csv.layout import CsvLayout

#: Python and Arrow both read these patterns.
_TOTAL = r"(?i)\b(sub-?|grand )?totals?\b|^\s*(sum|summe|gesamt)\b"
_MEAN = r"(?i)^\s*(mean|average|avg|mittelwert|moyenne)\b"
_PLAIN_TOTAL = re.compile(r"(grand )?totals?|sum", re.IGNORECASE)
#: Means stand at the foot, with perhaps a few rows such as deviations below them.
_FOOT_ROWS = 8
_MOST_SUSPECTS = 20
_FEWEST_UNLABELLED = 6


def refuse_summaries(values: np.ndarray, texts: list[Any], is_whole: bool, is_last: bool) -> None:
    """Such a row would be the data's largest outlier. `values` are fields × rows, and `texts` the
    Arrow columns of those that hold words."""
    count, before = values.shape[1], 0
    with np.errstate(all="ignore"):
        for row, word in _labelled(texts, _TOTAL, 0):
            own, above = values[:, row], values[:, before:row]
            summed = [above, values[:, :row]] if row else [values[:, 1:]]
            is_total = any(some.shape[1] > 1 and _agree(np.nansum(some, 1), own) for some in summed)
            if (
                is_last
                and not is_whole
                and count - row <= _FOOT_ROWS
                and _PLAIN_TOTAL.fullmatch(word)
            ):
                is_total |= _mostly(np.abs(own) >= np.abs(np.nansum(above, 1)), own)
            if is_total:
                rows_below = np.isfinite(values[:, row + 1 :]).any(axis=0).sum()
                raise _summary(quote(word), row, is_last and rows_below < 3)
            before = row + 1
        if not is_last:
            return
        for row, word in _labelled(texts, _MEAN, max(0, count - _FOOT_ROWS)):
            present = np.isfinite(values[:, :row]).sum(axis=1)
            if row > 1 and _agree(np.nansum(values[:, :row], 1) / present, values[:, row]):
                raise _summary(quote(word), row, True)
        if is_whole and count >= _FEWEST_UNLABELLED and _ends_in_sums(values):
            raise _summary("this row", count - 1, True)


def _labelled(texts: list[Any], pattern: str, start: int) -> list[tuple[int, str]]:
    found = {}
    for cells in texts:
        import pyarrow.compute as pc

        rows = np.flatnonzero(as_mask(pc.match_substring_regex(cells[start:], pattern))) + start
        for row in (*rows[:_MOST_SUSPECTS].tolist(), *rows[-1:].tolist()):
            found[row] = cells[row].as_py().strip(" :")
    return sorted(found.items())


def _agree(summary: np.ndarray, row: np.ndarray) -> bool:
    return _mostly(np.isclose(summary, row, rtol=1e-3) & (row != 0), row)


def _mostly(flags: np.ndarray, row: np.ndarray) -> bool:
    return bool(2 * flags.sum() >= max(1, np.count_nonzero(np.isfinite(row) & (row != 0))))


def _ends_in_sums(values: np.ndarray) -> bool:
    """Whatever its label, if it is exactly so in every one of several columns."""
    last = values[:, -1]
    if len(used := np.flatnonzero(np.isfinite(last))) < 2:
        return False
    for column in (values[field] for field in used):
        is_sum = abs(np.nansum(column[:-1]) - column[-1]) <= 1e-9 * abs(column[-1])
        if not (is_sum and np.count_nonzero(column[:-1]) > 3 and column[-1] > column[-2] * 2):
            return False
    return True


def _summary(what: str, row: int, ends_table: bool) -> Invalid:
    error = Invalid("summary_row", f"{what} sums up other rows and is not data; remove it", row + 1)
    error.may_end_table = ends_table
    return error


def refuse_further_headers(values: np.ndarray, layout: CsvLayout) -> None:
    """Where tables follow each other, a header of numbers would pass for a row."""
    if len(values) < 3 or layout.names is None:
        return
    names = [name.replace(layout.decimal, ".") for name in layout.names]
    places = [place for place, name in enumerate(names) if is_number(name)]
    header = np.array([float(names[place]) for place in places])
    if len(places) > 1 and header[0] != 0:  # pandas' 0,1,2 may well be counts too
        for row in np.flatnonzero(values[places[-1]] == header[-1]).tolist():
            if (values[places, row] == header).all():
                raise _footer("this repeats the header", row)
    with np.errstate(invalid="ignore"):
        suspects = np.flatnonzero(values[-1] - values[-2] == 1)[:_MOST_SUSPECTS]
    for row in suspects.tolist():
        years = values[np.isfinite(values[:, row]), row]
        are_years = len(years) > 2 and years[0] in YEARS and (np.diff(years) == 1).all()
        if are_years and row > 2 and not (np.abs(values[-1, :row] - years[-1]) < 500).any():
            raise _footer("these years look like the header of another table", row)


def _footer(message: str, row: int) -> Invalid:
    error = Invalid("ambiguous_header", message, row + 1)
    error.may_end_table = True
    return error
