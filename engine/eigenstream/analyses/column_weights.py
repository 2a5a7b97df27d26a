"""The weights that the option `column_weights` gives to columns."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from eigenstream.data.grid_matching import step_places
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
        grid = schema.grid
        cosines = [_cosines_of_latitude(part) for part in grid.parts or (grid,)] if grid else []
        if all(some is None for some in cosines):
            message = "coslat needs a latitude in degrees among the coordinates of feature_dims"
            raise Invalid("invalid_option", message)
        weights = _on_cells(cosines, schema, columns)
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
    grid = schema.grid
    spread = [_over_grid(given, part) for part in grid.parts or (grid,)] if grid else []
    if any(some is not None for some in spread):
        return _on_cells(spread, schema, columns, default=np.nan)
    # The one dimension of a Series or a DataArray may have any name, and may only count.
    bare = {name.partition("=")[2] or name: weight for name, weight in given.items()}
    if bare and all(name.startswith("#") for name in bare):
        in_order = [bare.get(f"#{place}", np.nan) for place in range(len(bare))]
        return _by_position(np.array(in_order), schema, columns)
    weights = np.where(np.isnan(weights), _looked_up(bare, columns), weights)
    numbered = {f"x{name}": weight for name, weight in bare.items()}
    return np.where(np.isnan(weights), _looked_up(numbered, columns), weights)


def _looked_up(given: Mapping[str, float], columns: Names) -> np.ndarray:
    return np.array([given.get(name, np.nan) for name in respell(columns, given)], np.float64)


def _over_grid(given: Mapping[str, float], grid: Grid) -> np.ndarray | None:
    """A weight for each cell, NaN where there is none. None if the names are not of this grid."""
    if not (given and grid.dims):
        return None
    split = re.compile(f"(?:^| )({'|'.join(map(re.escape, grid.dims))})=").split
    cells = [split(name) for name in given]
    dims = tuple(cells[0][1::2])
    if not dims or len(set(dims)) < len(dims) or any(c[0] or tuple(c[1::2]) != dims for c in cells):
        return None
    axes = [grid.dims.index(dim) for dim in dims]
    steps = np.array(
        [_steps([c[2 + 2 * k] for c in cells], grid, axis) for k, axis in enumerate(axes)]
    )
    weights, known = np.full([grid.shape[axis] for axis in axes], np.nan), steps.min(axis=0) >= 0
    weights[tuple(steps[:, known])] = np.array(list(given.values()))[known]
    return grid.spread(dims, weights)


def _steps(written: list[str], grid: Grid, axis: int) -> np.ndarray:
    known = grid.coords[axis]
    if known is None or written[0].startswith("#"):
        counted = {text: step for step, text in enumerate(dict.fromkeys(written))}
        counted |= {text: int(text[1:]) for text in counted if re.fullmatch(r"#[0-9]{1,9}", text)}
        if max(counted.values()) >= grid.shape[axis]:
            raise Invalid("invalid_option", f"column_weights is longer than {grid.dims[axis]}")
        return np.array([counted[text] for text in written])
    with suppress(ValueError):
        if not isinstance(known[0], str):
            return step_places(list(map(float, written)), known)
    return step_places(written, known)


def _on_cells(
    parts: list[np.ndarray | None], schema: Schema, columns: Names, default: float = 1
) -> np.ndarray:
    """`parts` has a weight for each cell of each variable."""
    assert schema.grid is not None
    grids = zip(parts, schema.grid.parts or (schema.grid,), strict=True)
    cells = [np.full(grid.size, default) if some is None else some for some, grid in grids]
    return np.concatenate(cells)[list(positions(columns, schema.fields))]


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
