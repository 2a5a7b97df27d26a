"""How rows were read before they were sent as Arrow, so that a stream's models remember that."""

from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from eigenstream.data.grids import Axis, Coordinate, Grid
from eigenstream.data.reading import UNREMARKABLE, Reading
from eigenstream.data.row_labels import RowLabels
from eigenstream.data.tables import Table

#: In the schema's metadata.
KEY = b"eigenstream_origin"


class _Origin(msgspec.Struct, frozen=True):
    reading: Reading
    #: That of the first fields. Any others are the rows' labels.
    grid: Grid | None


def origin_of(table: Table) -> bytes | None:
    """None if the rows would be read the same without it."""
    # These may be added when a refused push is run again, which must send the same bytes.
    reading = msgspec.structs.replace(table.reading, decimal=None, max_rows=None)
    is_plain = not (
        reading.header_checksum or reading.skip_rows or reading.transpose or reading.sheet
    )
    if is_plain and table.grid is None and not (reading.variable and reading.feature_dims):
        return None
    return msgspec.json.encode(
        _Origin(reading if reading.format or not is_plain else UNREMARKABLE, table.grid)
    )


def with_origin(table: Table, origin: bytes) -> Table:
    count, width = table.values.shape
    reading, grid, names = _decoded(origin, width)
    if grid is None:
        return replace(table, reading=reading)
    others = range(grid.size, width)
    cells = zip((table.names or ())[grid.size :], table.cells(others), strict=True)
    labels = {name: Coordinate(np.fromiter(own, object, count)) for name, own in cells}
    if table.non_numeric.difference(others):
        raise ValueError("its grid holds text")
    return Table(
        table.values[:, : grid.size],
        names,
        labels=frozenset(),
        grid=grid,
        reading=reading,
        row_labels=RowLabels([Axis("", count, labels)], range(count)) if labels else None,
    )


@lru_cache(maxsize=8)
def _decoded(origin: bytes, width: int) -> tuple[Reading, Grid | None, tuple[str, ...] | None]:
    try:
        found = msgspec.json.decode(origin, type=_Origin)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"its origin is damaged: {error}") from None
    if (grid := found.grid) and not (grid.is_sound() and grid.size <= width):
        raise ValueError("its grid does not fit its columns")
    return found.reading, grid, grid.names() if grid else None
