"""Applying an operation to a matrix, lazily if it is a Dask array."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table, is_dask_array
from eigenstream.data.tables import ResultTable, Table, check_real_matrix
from eigenstream.errors import error_location
from eigenstream.options import Names


def on_matrix(
    matrix: Any, template: Table, apply: Callable[[Table], ResultTable]
) -> tuple[Any, Names]:
    """The results and their columns. `template` has the names and the grid of the matrix."""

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
