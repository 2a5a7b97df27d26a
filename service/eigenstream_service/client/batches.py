"""Tables, cut into the bodies of requests so that the service reads the same cells from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from eigenstream.data.schema import respell
from eigenstream.data.tables import Cells, Table
from eigenstream.io.formats import ARROW, JSON, NPY, Format, npy_tables
from eigenstream.io.formats.arrow import arrow_tables
from eigenstream.linalg.sparse_rows import dense_tiles, is_sparse
from eigenstream.options import Names

BATCH_BYTES = 2**22

_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class RequestBatch:
    #: How many rows come before it in its file or array.
    first: int
    values: np.ndarray
    names: Names | None
    #: The cells of the fields that are not plain numbers.
    cells: dict[int, Cells]
    #: The name of the vector column, if the numbers were one and every other field is a label.
    vector: str | None = None

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, start: int, stop: int) -> "RequestBatch":
        cells = {index: column[start:stop] for index, column in self.cells.items()}
        return replace(self, first=self.first + start, values=self.values[start:stop], cells=cells)

    def halves(self) -> list["RequestBatch"]:
        return [self.rows(0, len(self) // 2), self.rows(len(self) // 2, len(self))]

    @cached_property
    def encoded(self) -> tuple[bytes, Format]:
        if self.names is None and not self.cells:
            return npy_tables.to_bytes(self.values), NPY
        # An Arrow column has one type, so text among numbers needs JSON.
        is_mixed = any(0 < np.isnan(self.values[:, i]).sum() < len(self) for i in self.cells)
        if self.vector is None and (is_mixed or self.names is None):
            return self._as_json(), JSON
        return self._as_arrow(), ARROW

    def _as_arrow(self) -> bytes:
        import pyarrow as pa

        names = self.names or ()
        labels = {index: arrow_tables.label_array(cells) for index, cells in self.cells.items()}
        if self.vector is None:
            columns = np.ascontiguousarray(self.values.T, self._float)
            arrays = [labels.get(i) or arrow_tables.number_array(c) for i, c in enumerate(columns)]
        else:
            numbers = np.ascontiguousarray(self.values[:, : -len(labels)], self._float)
            entries = arrow_tables.number_array(numbers.reshape(-1))
            arrays = [
                pa.FixedSizeListArray.from_arrays(entries, numbers.shape[1]),
                *labels.values(),
            ]
            names = (self.vector, *names[-len(labels) :])
        return arrow_tables.to_stream(pa.Table.from_arrays(arrays, list(names)))

    @property
    def _float(self) -> Any:
        return np.result_type(np.float32, self.values.dtype) if self.values.itemsize < 8 else "f8"

    def _as_json(self) -> bytes:
        # JSON has no infinity, and null would make it a gap rather than an error.
        rows = np.clip(self.values.astype(np.float64), -_LARGEST, _LARGEST).tolist()
        for index, cells in self.cells.items():
            for row, cell in zip(rows, cells, strict=True):
                row[index] = cell if row[index] != row[index] else row[index]
        return msgspec.json.encode({"columns": self.names, "rows": rows}, enc_hook=str)


def batches_of(
    table: Table, first: int = 0, part_by: str | None = None, variable: str | None = None
) -> Iterator[RequestBatch]:
    """The cuts depend on the table alone. The field `part_by` keeps its spelling, as in 007."""
    if is_sparse(table.values):  # requests hold only dense rows
        for start, tile in dense_tiles(table.values):
            yield from batches_of(replace(table, values=tile.copy()), first + start)
        return
    values, fields = table.values, set(table.non_numeric)
    if part_by is not None and table.names and table.read_cells and not table.labels:
        (name,) = respell((part_by,), table.names)
        if name in table.names:
            fields.add(index := table.names.index(name))
            values = values.astype(np.float64)
            values[:, index] = np.nan
    ordered = sorted(fields)
    cells = dict(zip(ordered, table.cells(ordered) if ordered else [], strict=True))
    is_vector = bool(table.labels) and table.labels == table.non_numeric
    whole = RequestBatch(
        first, values, table.names, cells, (variable or "vector") if is_vector else None
    )
    step = max(1, BATCH_BYTES // max(1, values.shape[1] * values.itemsize))
    for start in range(0, len(values), step):
        yield whole.rows(start, start + step)
