"""The weights that the option `column_weights` gives to columns."""

import numpy as np

from eigenstream.data.schema import Schema, positions
from eigenstream.errors import Invalid
from eigenstream.options import FitOptions, Names

_LATITUDE_NAMES = ("lat", "latitude", "lats", "nav_lat")


def weights_for(options: FitOptions, schema: Schema, columns: Names) -> np.ndarray:
    """A vector may cover the columns decomposed, those accumulated, or a grid's every cell."""
    if options.column_weights is None:
        return np.ones(len(columns))
    if options.column_weights == "coslat":
        return _cosines_of_latitude(schema)[list(positions(columns, schema.fields))]
    weights = np.array(options.column_weights, np.float64)
    for names in (columns, schema.columns, schema.fields):
        if len(names) == len(weights):
            return weights[list(positions(columns, names))]
    message = f"column_weights has {len(weights):,} values, for {len(columns):,} columns"
    raise Invalid("invalid_option", message)


def _cosines_of_latitude(schema: Schema) -> np.ndarray:
    """A cell's area on a regular grid is proportional to the cosine of its latitude."""
    grid = schema.grid
    for axis, dim in enumerate(grid.dims if grid else ()):
        if grid and dim.lower() in _LATITUDE_NAMES and (values := grid.coords[axis]):
            degrees = np.array(values)
            if degrees.dtype.kind in "iuf" and (np.abs(degrees) <= 90).all():
                along = np.where(np.abs(degrees) == 90, 0, np.cos(np.radians(degrees)))
                shape = [-1 if other == axis else 1 for other in range(len(grid.dims))]
                return np.broadcast_to(along.reshape(shape), grid.shape).ravel()
    message = "coslat needs a feature dimension named lat or latitude, with a coordinate in degrees"
    raise Invalid("invalid_option", message)
