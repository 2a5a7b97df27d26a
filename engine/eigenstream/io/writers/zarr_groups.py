"""Results as a Zarr group that xarray opens."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import quote as percent_encode

import numpy as np

from eigenstream.data.grids import (
    Axis,
    Box,
    Grid,
    as_text,
    box_shape,
    boxes,
    cells_in,
    plain_attributes,
    sides,
    whole,
)
from eigenstream.data.maps import Map
from eigenstream.data.row_labels import in_units_of, is_cf_time
from eigenstream.data.tables import Cells, ResultTable, join_results
from eigenstream.errors import Invalid, quote
from eigenstream.io.writers.results import Results, flat_tables
from eigenstream.io.writers.table_files import label_changed
from eigenstream.model.operations import Operation
from eigenstream.options import Names
from eigenstream.storage.zarr_nodes import create_array, create_group

_CHUNK_NUMBERS = 2**20


def write_zarr(
    operation: Operation, batches: Iterable[Results], folder: Path, model: dict[str, Any]
) -> int:
    """One array keeps its dimensions and coordinates, and so do several that follow each other in
    time. Anything else runs along `row`."""
    import zarr

    group = create_group(folder, {"eigenstream_model": model})
    remaining = iter(batches)
    first = next(remaining)
    everything, outputs = chain([first], remaining), _Outputs(group, operation, first.maps)
    if first.axes and (first.is_alone or _time_of(first.axes[0])):
        rows = _write_over_axes(outputs, everything)
    else:
        rows = _append_rows(outputs, flat_tables(everything))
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


class _Outputs:
    """The arrays of results: one, or one for each variable of a grid."""

    def __init__(self, group: Any, operation: Operation, maps: Sequence[Map]) -> None:
        self._group, self._operation, self._maps = group, operation, maps
        self._arrays: list[Any] = []
        own = (name for cells in maps for name in (*cells.grid.dims, *cells.grid.coordinates()))
        self._taken = {operation.result, operation.dimension, "row", "", *own}
        self._taken |= {cells.grid.variable or "" for cells in maps}

    def create(
        self, sample: ResultTable, dims: list[str], shape: list[int], chunks: Any, labels: Names
    ) -> None:
        """With no rows yet. `shape` is that of one step of the first dimension."""
        operation, labels = self._operation, tuple(map(self.label_name, labels))
        columns = Grid((operation.dimension,), (len(sample.columns),), (sample.columns,))
        for grid in [cells.grid for cells in self._maps] or [columns]:
            for name, (over, values) in grid.coordinates().items():
                self.put(_safe(name), list(map(_safe, over)), values, grid.attributes.get(name, {}))
            like = np.broadcast_to(np.zeros((), sample.values.dtype), (0, *shape, *grid.shape))
            named = " ".join([*labels, *(_safe(other.name) for other in grid.auxiliary)])
            attributes = grid.attributes.get("", {}) | {"coordinates": named}
            name, over = _safe(grid.variable or operation.result), (*dims, *map(_safe, grid.dims))
            self._arrays.append(create_array(self._group, name, over, like, chunks, attributes))

    def grow(self, steps: int) -> int:
        """Gives how many steps the first dimension had."""
        before: int = self._arrays[0].shape[0]
        for array in self._arrays:
            array.resize((before + steps, *array.shape[1:]))
        return before

    def write(self, box: Box, values: np.ndarray) -> None:
        values = values.reshape((*sides(box), -1))
        for array, cells in zip_longest(self._arrays, self._maps):
            array[box] = cells.of(values) if cells else values

    def put(
        self, name: str, dims: Sequence[str], values: np.ndarray, attributes: Mapping[str, Any]
    ) -> Any:
        """A coordinate, which the variables of a grid may share."""
        if name in self._group:
            return None
        if values.dtype.kind not in "biufmM":
            values = np.array(as_text(values.ravel()), object).reshape(values.shape)
        chunk = min(len(values), _CHUNK_NUMBERS) or _CHUNK_NUMBERS // 16
        array = create_array(self._group, name, dims, values, [chunk], plain_attributes(attributes))
        array[...] = values
        return array

    def label_name(self, name: str) -> str:
        """A user's name must not become one of the group's own arrays."""
        return _safe(name, name in self._taken)


def _write_over_axes(outputs: _Outputs, batches: Iterator[Results]) -> int:
    axes: Sequence[Axis] = ()
    leading: dict[str, list[np.ndarray]] = defaultdict(list)
    count = 0
    for batch in batches:
        rows, shape = _Rows(batch.tables), [axis.size for axis in batch.axes]
        most = _CHUNK_NUMBERS // len(rows.sample.columns)
        if not axes:
            axes, is_plain = batch.axes, [axis.name for axis in batch.axes] == ["dim_0"]
            dims = ["row"] if is_plain else [outputs.label_name(axis.name) for axis in axes]
            labels = tuple(name for axis in axes for name in axis.coordinates if name != axis.name)
            outputs.create(rows.sample, dims, shape[1:], box_shape(shape, most), labels)
        _check_follows(batch.axes, axes)
        before = outputs.grow(shape[0])
        for top, *box in boxes(whole(shape), most):
            place = (slice(before + top.start, before + top.stop), *box)
            outputs.write(place, rows.take(math.prod(sides(place))).values)
        for _ in batch.tables:  # lets the reader finish
            pass
        for name, coordinate in batch.axes[0].coordinates.items():
            leading[name].append(in_units_of(coordinate, axes[0].coordinates[name]))
        count += cells_in(batch.axes)
    for axis, dim in zip(axes, dims, strict=True):
        for name, coordinate in axis.coordinates.items():
            pieces = leading[name] if axis is axes[0] else [np.asarray(coordinate.values[:])]
            values = _with_own_type(np.concatenate(pieces))
            outputs.put(outputs.label_name(name), [dim], values, coordinate.attributes)
    return count


def _time_of(axis: Axis) -> bool:
    return axis.name in axis.coordinates and is_cf_time(axis.coordinates[axis.name])


def _check_follows(axes: Sequence[Axis], first: Sequence[Axis]) -> None:
    def shared(some: Sequence[Axis]) -> list[Any]:
        others = [(c.values[:] for c in axis.coordinates.values()) for axis in some[1:]]
        values = [np.asarray(own).tolist() for coordinates in others for own in coordinates]
        return [[(a.name, list(a.coordinates)) for a in some], [a.size for a in some[1:]], values]

    if axes is not first and shared(axes) != shared(first):
        message = "the files' rows do not lie on the same dimensions; write CSV or Parquet"
        raise Invalid("labels_differ", message)


def _with_own_type(values: np.ndarray) -> np.ndarray:
    """Categories and partitions come as objects, even if they are numbers."""
    if values.dtype.kind != "O":
        return values
    known = [cell for cell in values.tolist() if cell is not None]
    if (kind := _label_kind(known)) is object:
        return values
    return values.astype(kind if len(known) == len(values) else np.float64)


def _append_rows(outputs: _Outputs, tables: Iterator[ResultTable]) -> int:
    rows, count = _Rows(tables), 0
    most = max(1, _CHUNK_NUMBERS // (len(rows.sample.columns) + 4 * len(rows.sample.labels)))
    table = rows.take(most)
    outputs.create(table, ["row"], [], [len(table.values)], tuple(table.labels))
    kinds = {name: _label_kind(cells) for name, cells in table.labels.items()}
    arrays = {
        name: outputs.put(outputs.label_name(name), ["row"], np.empty(0, kind), {})
        for name, kind in kinds.items()
    }
    while len(table.values):
        count = outputs.grow(len(table.values)) + len(table.values)
        outputs.write((slice(count - len(table.values), count),), table.values)
        for name, cells in table.labels.items():
            if kinds[name] is object:
                cells = ["" if cell is None else str(cell) for cell in cells]
            elif _label_kind(cells) is not kinds[name]:
                raise label_changed(quote(name))
            arrays[name].append(np.array(cells, kinds[name]))
        table = rows.take(most)
    return count


def _label_kind(cells: Cells) -> type:
    kinds = set(map(type, cells))
    if kinds == {int} and -(2**63) <= min(cells) <= max(cells) < 2**63:
        return np.int64
    return np.float64 if kinds - {type(None)} == {float} else object


def _safe(name: str, is_taken: bool = False) -> str:
    """A user's name must not become a path or a hidden file."""
    prefix = "label_" if is_taken or name.startswith((".", "_", "label_")) else ""
    return prefix + percent_encode(name, safe="")
