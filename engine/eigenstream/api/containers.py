"""Applying an operation to any source, with the result in the shape of that source."""

import math
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from eigenstream.api.lazy_results import on_matrix
from eigenstream.api.xarray_results import on_xarray
from eigenstream.compute.applying import apply_to_source
from eigenstream.compute.executor import ignore
from eigenstream.data.frames import as_table, is_dask_array, is_one_row
from eigenstream.data.reading import insisted_on
from eigenstream.data.tables import Table, join_results
from eigenstream.data.xarrays import is_xarray
from eigenstream.io.sources.opener import is_rows
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.model.fitted import FittedModel
from eigenstream.model.operations import Operation
from eigenstream.options import BulkOptions


def apply_to(operation: Operation, model: FittedModel, data: Any, options: BulkOptions) -> Any:
    is_as_it_lies = not (insisted_on(vars(options)) or model.schema.reading.transpose)
    if is_as_it_lies and type(data) is np.ndarray and 0 < data.ndim < 3:  # the usual case
        values = operation.apply(model, as_table(data), options).values
        return values[0] if data.ndim == 1 else values
    if is_xarray(data):
        return on_xarray(operation, model, data, options)
    apply = partial(operation.apply, model, options=options)
    is_lazy, grid = is_dask_array(data), operation.inputs(model, None)[0].grid
    if is_as_it_lies and (is_lazy or is_sparse(data) or isinstance(data, np.ndarray)):
        shape = data.shape
        if grid and len(shape) > 2 and shape[-len(grid.shape) :] == grid.shape:
            values = apply_to(operation, model, data.reshape((-1, math.prod(grid.shape))), options)
            return values.reshape((*shape[: -len(grid.shape)], -1))
        rows = data.reshape((1, -1)) if len(shape) == 1 else data
        values = on_matrix(rows, Table(np.empty(0)), apply)[0]
        return values[0] if len(shape) == 1 else values
    with closing(apply_to_source(operation, model, data, options, ignore)) as batches:
        tables = [table for batch in batches for table in batch.tables]
    values = join_results(tables or [apply(as_table([]))]).values
    return values[0] if is_rows(data) and is_one_row(data) and len(values) == 1 else values
