"""Applying an operation to any source, with the result in the shape of that source."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eigenstream.compute.applying import apply_to_source
from eigenstream.compute.executor import ignore
from eigenstream.data.frames import as_table, is_dask_array, is_one_row
from eigenstream.data.grids import Axis, Grid, feature_dims_like, split_axes
from eigenstream.data.tables import ResultTable, Table, check_real_matrix, join_results
from eigenstream.data.xarrays import axes_of, data_array, is_xarray, over_rows
from eigenstream.errors import error_location
from eigenstream.io.sources.opener import is_one_table, is_zarr
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.model.fitted import FittedModel
from eigenstream.model.operations import Operation
from eigenstream.options import BulkOptions, Names


def apply_to(operation: Operation, model: FittedModel, data: Any, options: BulkOptions) -> Any:
    if type(data) is np.ndarray and 0 < data.ndim < 3 and not options.feature_dims:  # usual case
        values = operation.apply(model, as_table(data), options).values
        return values[0] if data.ndim == 1 else values
    apply = partial(operation.apply, model, options=options)
    grid, shape = operation.inputs(model, None)[0].grid, getattr(data, "shape", ())
    if is_xarray(data):
        array = data_array(data, options.variable)
        axes = axes_of(array)
        rows, features = _split(axes, options.feature_dims or feature_dims_like(axes, grid), grid)
        found = Grid.of([axes[position] for position in features])
        ordered = array.transpose(*(array.dims[position] for position in rows + features)).data
        matrix = ordered.reshape((-1, math.prod(found.shape)))
        values, names = _on_matrix(matrix, Table(np.empty(0), found.names(), grid=found), apply)
        dims = tuple(array.dims[position] for position in rows)
        return over_rows(array, dims, values, operation.dimension, names)
    is_array = is_sparse(data) or (hasattr(data, "__array__") and not is_zarr(data))
    if options.feature_dims or not (is_array or is_one_table(data)):
        batches = apply_to_source(operation, model, data, options, ignore)
        tables = [table for batch in batches for table in batch.tables]
        return join_results(tables or [apply(as_table([]))]).values
    if grid and len(shape) > 2 and shape[-len(grid.shape) :] == grid.shape:
        values = apply_to(operation, model, data.reshape((-1, math.prod(grid.shape))), options)
        return values.reshape((*shape[: -len(grid.shape)], -1))
    if is_dask_array(data):
        return _on_matrix(data, Table(np.empty(0)), apply)[0]
    values = apply(as_table(data, options.variable)).values
    return values[0] if is_one_row(data) else values


def _split(
    axes: list[Axis], dims: Sequence[str | int] | None, grid: Grid | None
) -> tuple[list[int], list[int]]:
    names = [axis.name for axis in axes]
    if len(axes) == 1 or (dims and sorted(map(str, dims)) == sorted(names)):  # one row, or one map
        return [], [names.index(str(dim)) for dim in (dims if dims and len(axes) > 1 else names)]
    return split_axes(axes, dims or (None if grid else (-1,)))


def _on_matrix(
    matrix: Any, template: Table, apply: Callable[[Table], ResultTable]
) -> tuple[Any, Names]:
    def on(block: np.ndarray) -> ResultTable:
        return apply(replace(template, values=as_table(block).values))

    if not is_dask_array(matrix):
        result = on(matrix)
        return result.values, result.columns
    check_real_matrix(matrix.dtype, matrix.shape)
    sample = on(np.empty((0, matrix.shape[1])))

    def on_block(block: np.ndarray, block_info: dict[int, Any]) -> np.ndarray:
        with error_location(int(np.nan_to_num(block_info[0]["array-location"][0][0]))):
            return on(block).values

    whole_rows = matrix.rechunk({1: -1})
    chunks = (whole_rows.chunks[0], (len(sample.columns),))
    return whole_rows.map_blocks(
        on_block, chunks=chunks, meta=sample.values[:0, :0]
    ), sample.columns
