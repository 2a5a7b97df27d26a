"""Applying an operation to Python values, and giving the result back in their shape."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table, is_dask_array, is_one_row
from eigenstream.data.grids import Axis, Grid, split_axes
from eigenstream.data.tables import ResultTable, Table, check_real_matrix
from eigenstream.data.xarrays import axes_of, data_array, is_xarray, over_rows
from eigenstream.errors import error_location
from eigenstream.options import ApplyOptions

Operation = Callable[[Table, Any], ResultTable]


def apply_to(
    data: Any, operation: Operation, options: ApplyOptions, grid: Grid | None, output_dim: str
) -> Any:
    """`grid` is where the model's columns lay. It picks the feature dimensions of an array."""
    if is_xarray(data):
        array = data_array(data, options.variable)
        axes = axes_of(array)
        rows, features = _split(axes, grid)
        found = Grid.of([axes[position] for position in features])
        ordered = array.transpose(*(array.dims[position] for position in rows + features)).data
        matrix = ordered.reshape((-1, math.prod(found.shape)))
        values, result = _on_matrix(
            matrix, Table(np.empty(0), found.names(), grid=found), operation, options
        )
        return over_rows(
            array, tuple(array.dims[i] for i in rows), values, output_dim, result.columns
        )
    shape = getattr(data, "shape", ())
    if grid and len(shape) > 2 and shape[-len(grid.shape) :] == grid.shape:
        values = apply_to(data.reshape((-1, math.prod(grid.shape))), operation, options, None, "")
        return values.reshape((*shape[: -len(grid.shape)], -1))
    if is_dask_array(data):
        return _on_matrix(data, Table(np.empty(0)), operation, options)[0]
    result = operation(as_table(data, options.variable), options).values
    return result[0] if is_one_row(data) else result


def feature_dims_like(axes: list[Axis], grid: Grid | None) -> tuple[str, ...] | None:
    """The dimensions that a model was fitted over, if these axes have them."""
    return grid.dims if grid and {axis.name for axis in axes}.issuperset(grid.dims) else None


def _split(axes: list[Axis], grid: Grid | None) -> tuple[list[int], list[int]]:
    dims = feature_dims_like(axes, grid)
    if len(axes) == (len(dims) if dims else 1):  # one row, or one map
        names = [axis.name for axis in axes]
        return [], [names.index(dim) for dim in dims or names]
    return split_axes(axes, dims or (None if grid else (-1,)))


def _on_matrix(
    matrix: Any, template: Table, operation: Operation, options: ApplyOptions
) -> tuple[Any, ResultTable]:
    def on(block: np.ndarray) -> ResultTable:
        return operation(replace(template, values=as_table(block).values), options)

    if not is_dask_array(matrix):
        result = on(matrix)
        return result.values, result
    check_real_matrix(matrix.dtype, matrix.shape)
    sample = on(np.empty((0, matrix.shape[1])))

    def on_block(block: np.ndarray, block_info: dict[int, Any]) -> np.ndarray:
        with error_location(int(np.nan_to_num(block_info[0]["array-location"][0][0]))):
            return on(block).values

    whole_rows = matrix.rechunk({1: -1})
    chunks = (whole_rows.chunks[0], (len(sample.columns),))
    return whole_rows.map_blocks(on_block, chunks=chunks, meta=sample.values[:0, :0]), sample
