"""Sorting rows into named parts, by a label or by their time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenstream.data.gaps import filled
from eigenstream.data.rows import Rows
from eigenstream.data.selection import field_named
from eigenstream.data.tables import Table, check_values, is_gap
from eigenstream.data.times import EARLIEST, LATEST, format_time, parse_time, spells_date
from eigenstream.errors import Invalid, TooLarge, quote
from eigenstream.options import Names

#: Stands for the rows that are not split, and for those that have no part.
UNSPLIT = ""
MAX_PART_NAME = 255

#: The parts that one chunk or import makes may hold this much, as Moments.
_MOST_BYTES = 2**31


@dataclass(frozen=True)
class Routing:
    #: The field that holds each row's part, or with a `period` its time. None keeps rows together.
    field: str | None = None
    #: In seconds.
    period: int | None = None
    #: Fields that are labels even if they hold numbers.
    labels: Names = ()
    most_parts: int = 1

    def check_count(self, count: int, width: int) -> None:
        if count > (most := min(self.most_parts, max(2, _MOST_BYTES // (8 * max(1, width) ** 2)))):
            message = f"these rows would fill over {most:,} parts, which is the limit"
            raise TooLarge("too_many_parts", message, column=self.field)

    def split(
        self, table: Table, names: Names, rows: Rows, columns: Names, missing: str
    ) -> dict[str, Rows]:
        """`rows` came from `table`, whose fields are `names`."""
        drops = missing == "drop"
        if self.field is None:
            return {UNSPLIT: rows.complete(columns) if drops else rows}
        # Checked now, while an error can still give the row's number.
        values = rows.values
        check_values(values if missing == "error" else filled(values), columns)
        holder = field_named(self.field, table, names)
        parts, codes = (self._by_time if self.period else self._by_name)(*holder)
        self.check_count(len(parts), len(columns))
        if not drops:
            check_values(np.where(codes < 0, np.nan, 0)[:, np.newaxis], (self.field,))
        if not (codes[1:] >= codes[:-1]).all():
            order = np.argsort(codes, kind="stable")
            rows, codes = rows.take(order), codes[order]
        edges = np.searchsorted(codes, np.arange(len(parts) + 1)).tolist()
        split = {name: rows.take(slice(*edges[i : i + 2])) for i, name in enumerate(parts)}
        if drops:
            split = {name: some.complete(columns) for name, some in split.items()}
            split[UNSPLIT] = Rows(values[:0], dropped=edges[0])
        return split

    def _by_name(self, table: Table, index: int) -> tuple[list[str], np.ndarray]:
        """The parts, and each row's place among them; −1 for none."""
        places: dict[str, int] = {"": -1}
        names = map(_as_name, table.cells([index])[0])
        codes = np.array([places.setdefault(name, len(places) - 1) for name in names], np.intp)
        for name, code in places.items():
            if name and (fault := fault_in_name(name)):
                raise Invalid("invalid_name", fault, int((codes == code).argmax()) + 1, self.field)
        return list(places)[1:], codes

    def _by_time(self, table: Table, index: int) -> tuple[list[str], np.ndarray]:
        times = table.values[:, index].astype(np.float64)
        are_dates = all(map(spells_date, times[~np.isnan(times)]))
        if index in table.non_numeric or are_dates or ((times < EARLIEST) | (times > LATEST)).any():
            times = np.array([self._time(*cell) for cell in enumerate(table.cells([index])[0], 1)])
        known = ~np.isnan(times)
        codes = np.full(len(times), -1)
        starts, codes[known] = np.unique(
            period_start(times[known], self.period or 1), return_inverse=True
        )
        self.check_count(len(starts), 1)
        return list(map(format_time, starts)), codes

    def _time(self, row: int, cell: Any) -> float:
        try:
            return parse_time(cell)
        except Invalid as error:
            if is_gap(cell):
                return np.nan
            raise Invalid(error.code, error.message, row, self.field) from None


UNROUTED = Routing()


def period_start(times: Any, period: int) -> Any:
    """Periods are counted from the Unix epoch, so a day starts at midnight UTC."""
    return np.maximum(times // period * period, EARLIEST)


def fault_in_name(name: str) -> str | None:
    """A part's name must survive a URL's path."""
    if len(name) > MAX_PART_NAME or not name.isprintable() or name in ("", ".", ".."):
        rule = f"use up to {MAX_PART_NAME} printable characters, other than . or .."
        return f"{quote(name)} cannot name a part; {rule}"
    return None


def _as_name(cell: Any) -> str:
    """Text such as NA is a name: it may mean Namibia. A whole number has one name in any format."""
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    return "" if cell is None else str(cell).strip()
