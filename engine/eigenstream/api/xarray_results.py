"""Applying an operation to an xarray object, whose coordinates and grid the results keep."""

from functools import partial
from typing import Any

import numpy as np

from eigenstream.api.lazy_results import on_matrix
from eigenstream.data.grids import ArrayHeader, Grid, feature_dims_like, plain_attributes
from eigenstream.data.maps import Map, maps_of, split_by_variable, xarray_coordinates
from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import check_taken, insisted_on
from eigenstream.data.selection import places_among
from eigenstream.data.tables import Table
from eigenstream.data.xarrays import data_arrays, header_of, unpacked
from eigenstream.errors import Invalid, listing
from eigenstream.io.sources.array_layouts import feature_axes
from eigenstream.model.fitted import FittedModel
from eigenstream.model.operations import RECONSTRUCT, Operation
from eigenstream.options import BulkOptions


def on_xarray(operation: Operation, model: FittedModel, data: Any, options: BulkOptions) -> Any:
    import xarray

    check_taken(insisted_on(vars(options)), ("variable", "feature_dims", "transpose"))
    context = ReadContext(options, operation.inputs(model, None)[0])
    arrays = data_arrays(data, context)
    if len(arrays) < len(context.wanted_variables) > 1:
        wanted = listing(context.wanted_variables)
        raise Invalid("variable_not_found", f"give a Dataset with each of the variables {wanted}")
    if operation is RECONSTRUCT and "component" in set(arrays[0].coords) - set(arrays[0].dims):
        arrays = [arrays[0].expand_dims("component", -1)]
    headers = list(map(header_of, arrays))
    grids = [Grid.of(header, _features(header, context, len(arrays) > 1)) for header in headers]
    row_dims = tuple(dim for dim in arrays[0].dims if dim not in grids[0].dims)
    matrices = [_as_rows(*pair, row_dims) for pair in zip(arrays, grids, strict=True)]
    grid = grids[0] if len(grids) == 1 else Grid.side_by_side(grids)
    template = Table(np.empty((0, grid.size)), grid.names(), grid=grid)
    matrix = matrices[0] if len(matrices) == 1 else np.concatenate(matrices, axis=1)
    values, names = on_matrix(matrix, template, partial(operation.apply, model, options=options))
    values = values.reshape((*(arrays[0].sizes[dim] for dim in row_dims), len(names)))
    coords = {name: c for name, c in arrays[0].coords.items() if set(c.dims) <= set(row_dims)}
    if operation.result != "rows":
        dims, coords = (*row_dims, operation.dimension), coords | {operation.dimension: list(names)}
        return _named(xarray.DataArray(values, coords, dims), None)
    if operation is RECONSTRUCT:
        results = [
            _on_map(m, values, row_dims, coords) for m in maps_of(model.schema, model.columns)
        ]
    else:
        maps = split_by_variable(grid, places_among(template, model.schema, model.columns))
        results = [_like(*pair, values, row_dims) for pair in zip(arrays, maps, strict=True)]
    return results[0] if len(results) == 1 else xarray.Dataset({r.name: r for r in results})


def _features(header: ArrayHeader, context: ReadContext, is_one_of_several: bool) -> list[int]:
    names, options, grid = [axis.name for axis in header.axes], context.options, context.schema.grid
    dims = options.feature_dims or feature_dims_like(header.axes, grid)
    if not is_one_of_several and options.transpose is None:
        if len(names) == 1 or sorted(map(str, dims or ())) == sorted(names):  # one row, or one map
            return [names.index(str(dim)) for dim in (dims if dims and len(names) > 1 else names)]
        if not (dims or grid or context.remembered.transpose):
            return [names.index("component") if "component" in names else len(names) - 1]
    return feature_axes(header, context, "xarray", is_one_of_several)


def _as_rows(array: Any, grid: Grid, row_dims: tuple[str, ...]) -> Any:
    if set(array.dims) != {*row_dims, *grid.dims}:
        raise Invalid("rows_differ", "the variables' dimensions must agree, but for feature_dims")
    return unpacked(array.transpose(*row_dims, *grid.dims)).reshape((-1, grid.size))


def _like(array: Any, cells: Map, values: Any, row_dims: tuple[str, ...]) -> Any:
    dims, attributes = (*row_dims, *cells.grid.dims), plain_attributes(array.attrs)
    result = type(array)(cells.of(values), array.coords, dims, attrs=attributes)
    return _named(result.transpose(*array.dims), array.name)


def _on_map(cells: Map, values: Any, row_dims: tuple[str, ...], coords: dict[str, Any]) -> Any:
    import xarray

    grid = cells.grid
    coords, dims = coords | xarray_coordinates(grid), (*row_dims, *grid.dims)
    result = xarray.DataArray(cells.of(values), coords, dims, attrs=grid.attributes.get(""))
    return _named(result, grid.variable)


def _named(array: Any, name: Any) -> Any:
    array.name = name  # a lazy one would take the name of its Dask task
    return array
