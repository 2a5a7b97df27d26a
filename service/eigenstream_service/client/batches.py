"""Tables, cut into the bodies of requests so that the service reads the same cells from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from eigenstream.data.schema import numbered, respell
from eigenstream.data.tables import Cells, Table
from eigenstream.io.formats import ARROW, JSON, NPY, Format, npy_tables
from eigenstream.io.formats.arrow import arrow_tables, origins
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
    #: What the source says of its fields, as in a Table.
    kinds: Mapping[int, str] = field(default_factory=dict)
    origin: bytes | None = None

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, start: int, stop: int) -> "RequestBatch":
        cells = {index: column[start:stop] for index, column in self.cells.items()}
        return replace(self, first=self.first + start, values=self.values[start:stop], cells=cells)

    def halves(self) -> list["RequestBatch"]:
        return [self.rows(0, len(self) // 2), self.rows(len(self) // 2, len(self))]

    @cached_property
    def encoded(self) -> tuple[bytes, Format]:
        if self.names is None and not self.cells and self.origin is None:
            return npy_tables.to_bytes(self.values), NPY
        # An Arrow column has one type, so text among numbers needs JSON.
        unsaid = (index for index in self.cells if index not in self.kinds)
        is_mixed = any(0 < np.isnan(self.values[:, i]).sum() < len(self) for i in unsaid)
        if self.vector is None and (is_mixed or (self.names is None and self.cells)):
            return self._as_json(), JSON
        return self._as_arrow(), ARROW

    def _as_arrow(self) -> bytes:
        import pyarrow as pa

        names = self.names or numbered("", self.values.shape[1])
        labels = {index: arrow_tables.label_array(cells) for index, cells in self.cells.items()}
        if self.vector is None:
            columns = np.ascontiguousarray(self.values.T, self._float)
            arrays = [labels.get(i) or arrow_tables.number_array(c) for i, c in enumerate(columns)]
            for index, kind in self.kinds.items():
                arrays[index] = _of_kind(arrays[index], kind)
        else:
            numbers = np.ascontiguousarray(self.values[:, : -len(labels)], self._float)
            entries = arrow_tables.number_array(numbers.reshape(-1))
            arrays = [
                pa.FixedSizeListArray.from_arrays(entries, numbers.shape[1]),
                *labels.values(),
            ]
            names = (self.vector, *names[-len(labels) :])
        metadata = None if self.origin is None else {origins.KEY: self.origin}
        return arrow_tables.to_stream(pa.Table.from_arrays(arrays, list(names), metadata=metadata))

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


def _of_kind(array: Any, kind: str) -> Any:
    """As Arrow says the same: a label is a category."""
    if kind in ("boolean", "float32"):
        return array.cast("bool" if kind == "boolean" else kind)
    import pyarrow as pa

    if pa.types.is_nested(array.type):
        array = pa.array([None if cell is None else str(cell) for cell in array.to_pylist()])
    return array.dictionary_encode()


def _with_named_row_labels(table: Table, options: Mapping[str, Any]) -> Table:
    """Of an array's labels, the service needs only those that an option names."""
    if (labels := table.row_labels) is None:
        return table
    named = [options.get(name) for name in ("part_by", "time_column", "weights", "counts")]
    wanted = respell(tuple(filter(None, (*named, *options.get("required", ())))), labels.names)
    cells = {name: labels.cells(name) for name in wanted if name in labels.names}
    return table.with_labels(cells, "index") if cells else table


def batches_of(table: Table, first: int, options: Mapping[str, Any]) -> Iterator[RequestBatch]:
    """The cuts depend on the table alone. The field `part_by` keeps its spelling, as in 007."""
    if is_sparse(table.values):  # requests hold only dense rows
        some = table.slicer()
        for start, tile in dense_tiles(table.values):
            dense = replace(
                some(slice(start, start + len(tile))), values=tile.copy(), read_cells=None
            )
            yield from batches_of(dense, first + start, options)
        return
    is_vector = bool(table.labels) and table.labels == table.non_numeric
    table = _with_named_row_labels(table, options)
    values = table.values
    fields = {*table.non_numeric, *filter(table.is_declared_label, table.kinds)}
    if (
        (part_by := options.get("part_by"))
        and table.names
        and table.read_cells
        and not table.labels
    ):
        (name,) = respell((part_by,), table.names)
        if name in table.names:
            fields.add(index := table.names.index(name))
            values = values.astype(np.float64)
            values[:, index] = np.nan
    ordered = sorted(fields)
    cells = dict(zip(ordered, table.cells(ordered) if ordered else [], strict=True))
    vector = table.reading.variable[0] if is_vector else None
    kinds = table.kinds if table.names else {}
    whole = RequestBatch(first, values, table.names, cells, vector, kinds, origins.origin_of(table))
    step = max(1, BATCH_BYTES // max(1, values.shape[1] * values.itemsize))
    for start in range(0, len(values), step):
        yield whole.rows(start, start + step)
