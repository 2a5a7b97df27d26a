"""xarray objects in and out. xarray itself is imported only by those who have one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenstream.data.grids import Axis, Coordinate, Grid
from eigenstream.data.schema import Schema, choose_variable, positions
from eigenstream.options import Names


def is_xarray(data: Any) -> bool:
    return hasattr(data, "coords") and hasattr(data, "dims")


def data_array(data: Any, variable: str | None) -> Any:
    """With any fill value and packing applied."""
    if hasattr(data, "data_vars"):
        names = [str(name) for name, array in data.data_vars.items() if array.ndim > 1]
        data = data[choose_variable(names, variable, "dataset")]
    if {"_FillValue", "missing_value", "scale_factor", "add_offset"}.isdisjoint(data.attrs):
        return data
    import xarray

    return xarray.decode_cf(data.to_dataset(name="_values"), decode_times=False)["_values"]


def axes_of(array: Any) -> list[Axis]:
    return [
        Axis(
            str(dim),
            size,
            {
                str(name): Coordinate(coordinate.values, coordinate.attrs)
                for name, coordinate in array.coords.items()
                if coordinate.dims == (dim,)
            },
        )
        for dim, size in array.sizes.items()
    ]


def over_rows(array: Any, row_dims: Names, values: Any, dim: str, names: Names) -> Any:
    """(rows, n) `values` as a DataArray on the dimensions and coordinates of `array`'s rows."""
    import xarray

    coords = {name: c for name, c in array.coords.items() if set(c.dims) <= set(row_dims)}
    shaped = values.reshape((*(array.sizes[name] for name in row_dims), len(names)))
    result = xarray.DataArray(shaped, coords | {dim: list(names)}, (*row_dims, dim))
    result.name = None  # a lazy one would take the name of its Dask task
    return result


def maps(
    schema: Schema,
    columns: Names,
    per_column: Mapping[str, np.ndarray],
    per_component: Mapping[str, np.ndarray],
) -> Any:
    """A Dataset in which columns lie on the source's grid. Those left out are NaN."""
    import xarray

    grid, fields = schema.grid, schema.fields
    if grid is None:
        grid, fields = Grid(("column",), (len(columns),), (columns,)), columns
    places = list(positions(columns, fields))
    variables = {name: (("component",), values) for name, values in per_component.items()}
    for name, values in per_column.items():
        spread = np.full((*values.shape[:-1], len(fields)), np.nan)
        spread[..., places] = values
        dims: Any = ("component",) * (values.ndim - 1) + grid.dims
        variables[name] = (dims, spread.reshape(values.shape[:-1] + grid.shape))
    coords = {
        dim: list(values) for dim, values in zip(grid.dims, grid.coords, strict=True) if values
    }
    return xarray.Dataset(variables, coords)
