"""Results on their way to a file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from eigenstream.data.grids import Axis, Coordinate, as_text
from eigenstream.data.tables import Cells, ResultTable
from eigenstream.errors import Invalid, listing

_TIME_UNITS = re.compile(r"((?:day|hour|minute|(?:milli|micro)?second)s) since (.+)")


@dataclass(frozen=True)
class Results:
    """One batch's results. If it was an array, `axes` are those that its rows run over."""

    tables: Iterator[ResultTable]
    axes: Sequence[Axis] = ()
    #: Whether it is the source's only batch.
    is_alone: bool = False


def flat_tables(batches: Iterable[Results]) -> Iterator[ResultTable]:
    """As one table: coordinates become labels, and every table has the first one's labels."""
    names = None
    empty = None
    for batch in batches:
        first = 0
        for table in batch.tables:
            count = len(table.values)
            labels = {**_coordinates(batch.axes, first, count), **table.labels}
            first += count
            if not count:
                empty = replace(table, labels=labels)
                continue
            names = list(labels) if names is None else names
            if new := [name for name in labels if name not in names]:
                advice = "name those to keep with labels"
                raise Invalid(
                    "labels_differ", f"the first rows lack the labels {listing(new)}; {advice}"
                )
            yield replace(table, labels={name: labels.get(name, [None] * count) for name in names})
    if names is None and empty is not None:
        yield empty


def _coordinates(axes: Sequence[Axis], first: int, count: int) -> dict[str, Cells]:
    labels: dict[str, Cells] = {}
    rows = np.arange(first, first + count)
    for axis in reversed(axes):
        rows, steps = np.divmod(rows, max(1, axis.size))
        found = {name: _cells(coordinate, steps) for name, coordinate in axis.coordinates.items()}
        labels = (found or ({axis.name: steps.tolist()} if len(axes) > 1 else {})) | labels
    return labels


def _cells(coordinate: Coordinate, steps: np.ndarray) -> Cells:
    if not len(steps):
        return []
    low = int(steps.min())
    values = _decoded(np.asarray(coordinate.values[low : int(steps.max()) + 1]), coordinate)
    cells = values.tolist() if values.dtype.kind in "biuf" else as_text(values)
    return [cells[step] for step in (steps - low).tolist()]


def _decoded(values: np.ndarray, coordinate: Coordinate) -> np.ndarray:
    """CF's "days since 2000-01-01" as dates. Other calendars stay as the numbers they are."""
    units = _TIME_UNITS.fullmatch(str(coordinate.attributes.get("units")))
    calendar = coordinate.attributes.get("calendar", "standard")
    if units is None or calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        return values
    try:
        epoch = datetime.fromisoformat(units[2].removesuffix(" UTC"))
        if epoch.year < 1583 and calendar != "proleptic_gregorian":
            return values
        return np.array([(epoch + timedelta(**{units[1]: v})).isoformat() for v in values.tolist()])
    except (ValueError, OverflowError, TypeError):
        return values
