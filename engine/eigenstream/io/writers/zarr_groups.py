"""Results as a Zarr group that xarray opens."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote as percent_encode

import numpy as np

from eigenstream.data.grids import Axis, as_text, box_shape, boxes, cells_in, sides, whole
from eigenstream.data.tables import Cells, ResultTable, join_results
from eigenstream.errors import quote
from eigenstream.io.writers.results import Results, flat_tables
from eigenstream.io.writers.table_files import label_changed
from eigenstream.model.operations import Operation
from eigenstream.storage.zarr_nodes import create_array, create_group

_CHUNK_NUMBERS = 2**20


def write_zarr(
    operation: Operation, batches: Iterable[Results], folder: Path, model: dict[str, Any]
) -> int:
    """One array keeps its dimensions and coordinates. Anything else runs along `row`."""
    import zarr

    group = create_group(folder, {"eigenstream_model": model})
    remaining = iter(batches)
    first = next(remaining)
    if first.axes and first.is_alone:
        rows = _write_over_axes(group, operation, first.tables, first.axes)
    else:
        rows = _append_rows(group, operation, flat_tables(chain([first], remaining)))
    zarr.consolidate_metadata(folder)
    return rows


class _Rows:
    """Tables regrouped, so that no Zarr chunk is written twice."""

    def __init__(self, tables: Iterator[ResultTable]) -> None:
        self._tables = tables
        self.sample = self._held = next(tables)

    def take(self, count: int) -> ResultTable:
        """The next `count` rows, or as many as are left."""
        parts = [self._cut(count)]
        while (count := count - len(parts[-1].values)) and (table := next(self._tables, None)):
            self._held = table
            parts.append(self._cut(count))
        return join_results(parts)

    def _cut(self, count: int) -> ResultTable:
        held = self._held
        taken, self._held = (
            ResultTable(
                held.columns, held.values[rows], {n: c[rows] for n, c in held.labels.items()}
            )
            for rows in (slice(count), slice(count, None))
        )
        return taken


def _create_results(
    group: Any,
    operation: Operation,
    sample: ResultTable,
    dims: Sequence[str],
    shape: Sequence[int],
    chunks: Sequence[int],
    labels: Iterable[str],
) -> Any:
    names, dimension = np.array(sample.columns, object), operation.dimension
    create_array(group, dimension, [dimension], names, [len(names)])[:] = names
    like = np.broadcast_to(np.zeros((), sample.values.dtype), (*shape, len(names)))
    attributes = {"coordinates": " ".join(_array_name(operation, name) for name in labels)}
    return create_array(group, operation.result, [*dims, dimension], like, chunks, attributes)


def _write_over_axes(
    group: Any, operation: Operation, tables: Iterator[ResultTable], axes: Sequence[Axis]
) -> int:
    rows, shape = _Rows(tables), [axis.size for axis in axes]
    most = _CHUNK_NUMBERS // len(rows.sample.columns)
    dims = [
        "row" if axis.name == "dim_0" and len(axes) == 1 else _array_name(operation, axis.name)
        for axis in axes
    ]
    labels = [name for axis in axes for name in axis.coordinates if name != axis.name]
    array = _create_results(
        group, operation, rows.sample, dims, shape, box_shape(shape, most), labels
    )
    for box in boxes(whole(shape), most):
        array[box] = rows.take(math.prod(sides(box))).values.reshape((*sides(box), -1))
    for _ in tables:  # lets the reader finish
        pass
    for axis, dim in zip(axes, dims, strict=True):
        for name, coordinate in axis.coordinates.items():
            values, attributes = _storable(np.asarray(coordinate.values[:]), coordinate.attributes)
            chunk = min(axis.size, _CHUNK_NUMBERS)
            create_array(group, _array_name(operation, name), [dim], values, [chunk], attributes)[
                :
            ] = values
    return cells_in(axes)


def _append_rows(group: Any, operation: Operation, tables: Iterator[ResultTable]) -> int:
    rows = _Rows(tables)
    most = max(1, _CHUNK_NUMBERS // (len(rows.sample.columns) + 4 * len(rows.sample.labels)))
    table = rows.take(most)
    chunks = [len(table.values)]
    array = _create_results(group, operation, table, ["row"], [0], chunks, table.labels)
    kinds = {name: _label_kind(cells) for name, cells in table.labels.items()}
    arrays = {
        name: create_array(group, _array_name(operation, name), ["row"], np.empty(0, kind), chunks)
        for name, kind in kinds.items()
    }
    while len(table.values):
        array.append(table.values)
        for name, cells in table.labels.items():
            if kinds[name] is object:
                cells = ["" if cell is None else str(cell) for cell in cells]
            elif _label_kind(cells) is not kinds[name]:
                raise label_changed(quote(name))
            arrays[name].append(np.array(cells, kinds[name]))
        table = rows.take(most)
    return int(array.shape[0])


def _label_kind(cells: Cells) -> type:
    kinds = set(map(type, cells))
    if kinds == {int} and -(2**63) <= min(cells) <= max(cells) < 2**63:
        return np.int64
    return np.float64 if kinds - {type(None)} == {float} else object


def _storable(values: np.ndarray, attributes: Any) -> tuple[np.ndarray, dict[str, Any]]:
    plain = {key: np.asarray(value).tolist() for key, value in attributes.items()}
    return (values if values.dtype.kind in "biufmM" else np.array(as_text(values), object)), plain


def _array_name(operation: Operation, name: str) -> str:
    """A user's name must not become a path, a hidden file or one of the group's own arrays."""
    is_taken = name in (operation.result, operation.dimension, "row", "")
    prefix = "label_" if is_taken or name.startswith((".", "_", "label_")) else ""
    return prefix + percent_encode(name, safe="")
