"""The weights that the option `column_weights` gives to columns."""

import re
from collections.abc import Mapping

import numpy as np

from eigenstream.data.cell_names import over_cells
from eigenstream.data.grids import Grid
from eigenstream.data.schema import Schema, positions, respell
from eigenstream.errors import Invalid
from eigenstream.options import FitOptions, Names

_LATITUDE_NAMES = ("lat", "latitude", "lats", "nav_lat", "xlat", "lat_rho", "tlat", "geolat")
_NORTH = re.compile(r"degrees?_?n(orth)?", re.IGNORECASE)


def weights_for(options: FitOptions, schema: Schema, columns: Names) -> np.ndarray:
    given = options.column_weights
    if given is None:
        return np.ones(len(columns))
    if isinstance(given, str):
        weights = _by_area(schema)[list(positions(columns, schema.fields))]
    elif isinstance(given, Mapping):
        weights = _by_name(given, schema, columns)
    else:
        weights = _by_position(np.array(given, np.float64), schema, columns)
    if (lacking := np.isnan(weights)).any():
        message = "column_weights has no weight for it"
        raise Invalid("invalid_option", message, column=columns[lacking.argmax()])
    return weights


def _by_position(weights: np.ndarray, schema: Schema, columns: Names) -> np.ndarray:
    """A vector may cover the columns decomposed, those accumulated, or a grid's every cell."""
    for names in (columns, schema.columns, schema.fields):
        if len(names) == len(weights):
            return weights[list(positions(columns, names))]
    message = f"column_weights has {len(weights):,} values, for {len(columns):,} columns"
    raise Invalid("invalid_option", message)


def _by_name(given: Mapping[str, float], schema: Schema, columns: Names) -> np.ndarray:
    """A name is a column's, or else such as "lat=30", for all the cells at that coordinate."""
    weights = _looked_up(given, columns)
    if not np.isnan(weights).any():
        return weights
    if schema.grid and (cells := over_cells(given, schema.grid)) is not None:
        return cells[list(positions(columns, schema.fields))]
    # The one dimension of a Series or a DataArray may have any name, and may only count.
    bare = {_without_dimension(name): weight for name, weight in given.items()}
    if bare and all(name.startswith("#") for name in bare):
        in_order = [bare.get(f"#{place}", np.nan) for place in range(len(bare))]
        return _by_position(np.array(in_order), schema, columns)
    weights = np.where(np.isnan(weights), _looked_up(bare, columns), weights)
    numbered = {f"x{name}": weight for name, weight in bare.items()}
    return np.where(np.isnan(weights), _looked_up(numbered, columns), weights)


def _without_dimension(name: str) -> str:
    step = name.partition("=")[2] or name
    return step.partition(" ")[0] if step.startswith("#") else step


def _looked_up(given: Mapping[str, float], columns: Names) -> np.ndarray:
    return np.array([given.get(name, np.nan) for name in respell(columns, given)], np.float64)


def _by_area(schema: Schema) -> np.ndarray:
    """A variable with no latitude, such as an index, keeps a weight of 1."""
    grids = (schema.grid.parts or (schema.grid,)) if schema.grid else ()
    cosines = [_cosines_of_latitude(grid) for grid in grids]
    if all(some is None for some in cosines):
        message = "coslat needs a latitude in degrees among the coordinates of feature_dims"
        raise Invalid("invalid_option", message)
    pairs = zip(cosines, grids, strict=True)
    return np.concatenate([np.ones(grid.size) if some is None else some for some, grid in pairs])


def _cosines_of_latitude(grid: Grid) -> np.ndarray | None:
    """A cell's area on a regular grid is proportional to the cosine of its latitude."""

    def evidence(name: str) -> tuple[bool, bool]:
        """Its attributes decide; and an axis called lat may only count the rows of another."""
        described = grid.attributes.get(name, {})
        is_declared = described.get("standard_name") == "latitude"
        is_declared |= bool(_NORTH.fullmatch(str(described.get("units"))))
        return is_declared, name not in grid.dims

    named = [n for n in grid.coordinates() if evidence(n)[0] or n.lower() in _LATITUDE_NAMES]
    for name in sorted(named, key=evidence, reverse=True):
        degrees = grid.over_cells(name)
        if degrees.dtype.kind in "iuf" and not (np.abs(degrees) > 90).any():
            return np.where(np.abs(degrees) == 90, 0, np.cos(np.radians(degrees)))
    return None
