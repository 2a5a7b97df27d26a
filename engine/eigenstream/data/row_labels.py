"""The labels of an array's rows: the coordinates of the axes that they run over."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from eigenstream.data.grids import Axis, Coordinate, as_text
from eigenstream.errors import Invalid
from eigenstream.options import Names


class RowLabels(NamedTuple):
    axes: Sequence[Axis]
    #: The rows of the array that they are for.
    rows: range

    @property
    def names(self) -> Names:
        return tuple(name for axis in self.axes for name in axis.coordinates)

    def cells(self, name: str) -> list[Any]:
        """`name` is a coordinate's; or that of an axis with none, whose steps are counted."""
        rows = np.arange(self.rows.start, self.rows.stop)
        for axis in reversed(self.axes):
            rows, steps = np.divmod(rows, max(1, axis.size))
            if name in axis.coordinates:
                return _cells(axis.coordinates[name], steps)
            if name == axis.name:
                return list(steps.tolist())
        raise KeyError(name)


def is_cf_time(coordinate: Coordinate) -> bool:
    return " since " in str(coordinate.attributes.get("units"))


def decoded_times(values: np.ndarray, coordinate: Coordinate) -> np.ndarray:
    """CF's "days since 2000-01-01", in any of its calendars, as dates."""
    if is_cf_time(coordinate) and values.dtype.kind in "iuf" and np.isfinite(values).all():
        import cftime

        calendar = str(coordinate.attributes.get("calendar", "standard"))
        with suppress(ValueError, OverflowError):  # such as months, which have no one length
            return np.asarray(cftime.num2date(values, coordinate.attributes["units"], calendar))
    return values


def in_units_of(coordinate: Coordinate, other: Coordinate) -> np.ndarray:
    """Its values. Files that follow each other often count their times from different days."""
    values, units = np.asarray(coordinate.values[:]), other.attributes.get("units")
    if coordinate.attributes.get("units") == units or not is_cf_time(other):
        return values
    import cftime

    try:
        calendar = str(other.attributes.get("calendar", "standard"))
        return np.asarray(cftime.date2num(decoded_times(values, coordinate), units, calendar))
    except (ValueError, TypeError, AttributeError):
        message = "the files' times are in units that cannot be converted; write CSV or Parquet"
        raise Invalid("labels_differ", message) from None


def _cells(coordinate: Coordinate, steps: np.ndarray) -> list[Any]:
    if not len(steps):
        return []
    low = int(steps.min())
    values = decoded_times(np.asarray(coordinate.values[low : int(steps.max()) + 1]), coordinate)
    cells: list[Any] = values.tolist()
    if values.dtype.kind == "O":
        cells = [plain_label(cell) for cell in cells]
    elif values.dtype.kind == "M":  # as the times of a file are written
        cells = [plain_label(cell) for cell in values.astype("datetime64[us]").tolist()]
    elif values.dtype.kind not in "biuf":
        cells = as_text(values)
    return [cells[step] for step in (steps - low).tolist()]


def plain_label(cell: Any) -> Any:
    if hasattr(cell, "isoformat"):
        return cell.isoformat()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, float) and cell != cell:
        return None
    return cell if isinstance(cell, str | int | float | None) else str(cell)
