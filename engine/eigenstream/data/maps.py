"""Values for a model's columns, put back on the grid that the columns came from."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from eigenstream.data.grids import Grid
from eigenstream.data.schema import Schema, positions
from eigenstream.options import Names


class Map(NamedTuple):
    """One variable's cells."""

    grid: Grid
    #: For each cell, its place among the model's columns, or −1 if it was left out.
    places: np.ndarray

    def of(self, values: Any) -> Any:
        """(…, d) → (…, *grid.shape), with NaN where a cell was left out. It may be lazy."""
        cells = values[..., np.maximum(self.places, 0)]
        if (self.places < 0).any():
            cells = np.where(self.places < 0, np.array(np.nan, values.dtype), cells)
        return cells.reshape((*values.shape[:-1], *self.grid.shape))


def maps_of(schema: Schema, columns: Names) -> list[Map]:
    """Columns that came from no grid lie along `column`."""
    if schema.grid is None:
        return [Map(Grid(("column",), (len(columns),), (columns,)), np.arange(len(columns)))]
    places = np.full(len(schema.fields), -1)
    places[list(positions(columns, schema.fields))] = np.arange(len(columns))
    return list(split_by_variable(schema.grid, places))


def split_by_variable(grid: Grid, places: np.ndarray) -> Iterator[Map]:
    for part in grid.parts or (grid,):
        yield Map(part, places[: part.size])
        places = places[part.size :]


def xarray_coordinates(grid: Grid) -> dict[str, Any]:
    found = grid.coordinates().items()
    return {name: (dims, values, grid.attributes.get(name)) for name, (dims, values) in found}


def as_dataset(
    maps: list[Map], per_column: Mapping[str, np.ndarray], per_component: Mapping[str, np.ndarray]
) -> Any:
    """With several variables, each one's name comes before that of its maps."""
    import xarray

    variables: dict[str, Any] = {n: ("component", values) for n, values in per_component.items()}
    coords: dict[str, Any] = {}
    for cells in maps:
        grid = cells.grid
        coords |= xarray_coordinates(grid)
        for name, values in per_column.items():
            dims = ("component",) * (values.ndim - 1) + grid.dims
            own = f"{grid.variable}_{name}" if len(maps) > 1 else name
            described = grid.attributes.get("") if name == "mean" else None
            variables[own] = dims, cells.of(values), described
    return xarray.Dataset(variables, coords, None if maps[1:] else maps[0].grid.attributes.get(""))
