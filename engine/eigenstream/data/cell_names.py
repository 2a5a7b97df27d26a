"""Values that are given by the names of a grid's cells, such as "lat=30 lon=15".

A name may leave dimensions out, and then holds along them. It may use any of the grid's
coordinates, or "#3" for a step of a dimension that has none. Among several variables, it may
start with one of them, or be only that.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from eigenstream.data.grid_matching import comparable, step_places
from eigenstream.data.grids import Grid
from eigenstream.data.schema import Schema, by_name
from eigenstream.errors import Invalid
from eigenstream.options import Choice, Names

_split = re.compile(r"(?:^| )([^\s=]+)=").split


def over_cells(given: Mapping[str, float], grid: Grid) -> np.ndarray | None:
    """A value for each cell, NaN where there is none. None if the names are not of this grid."""
    if not grid.parts:
        return _over_variable(given, grid)
    found = [_over_variable(given, part) for part in grid.parts]
    if all(some is None for some in found):
        return None
    pairs = zip(found, grid.parts, strict=True)
    return np.concatenate([np.full(p.size, np.nan) if some is None else some for some, p in pairs])


def chosen_names(choice: Choice, names: Names, schema: Schema) -> Names:
    """`columns` or `exclude` as some of `names`, which are among the schema's fields."""
    chosen = by_name(choice, names)
    if not (chosen and schema.grid) or set(names).issuperset(chosen):
        return chosen
    if (flags := over_cells(dict.fromkeys(chosen, 1.0), schema.grid)) is None:
        return chosen
    known = set(names)
    cells = (schema.fields[place] for place in np.flatnonzero(flags == 1))
    return tuple(name for name in cells if name in known) or chosen


def _over_variable(given: Mapping[str, float], grid: Grid) -> np.ndarray | None:
    if grid.variable in given:
        return np.full(grid.size, given[grid.variable or ""])
    start = f"{grid.variable} "
    own = {name[len(start) :]: value for name, value in given.items() if name.startswith(start)}
    given = own or given
    cells, values = [_split(name) for name in given], np.array(list(given.values()), np.float64)
    if not cells or any(cell[1::2] != cells[0][1::2] for cell in cells):
        return None
    written = {key: [cell[2 + 2 * k] for cell in cells] for k, key in enumerate(cells[0][1::2])}
    if not written:  # such as stations' names
        found = (_by_auxiliary({c.name: list(given)}, values, grid) for c in grid.auxiliary)
        return next((some for some in found if some is not None and not np.isnan(some).all()), None)
    if any(cell[0] for cell in cells):
        return None
    dims = tuple(key for key in written if key in grid.dims)
    if not all(map(grid.is_placed, dims)) or not dims:
        placed = _by_auxiliary(written, values, grid)
        if placed is not None:
            return placed
    if not dims or any(n not in dims and steps[0].startswith("#") for n, steps in written.items()):
        return None
    steps = np.array([_steps(written[dim], grid, grid.dims.index(dim)) for dim in dims])
    laid_out = np.full([grid.shape[grid.dims.index(dim)] for dim in dims], np.nan)
    known = steps.min(axis=0) >= 0
    laid_out[tuple(steps[:, known])] = values[known]
    return grid.spread(dims, laid_out)


def _by_auxiliary(
    written: Mapping[str, list[str]], values: np.ndarray, grid: Grid
) -> np.ndarray | None:
    """None unless those coordinates tell the values apart."""
    known = {name: own for name, (_, own) in grid.coordinates().items() if name in written}
    names = [name for name in known if name not in grid.dims or grid.is_placed(name)]
    try:
        typed = [
            np.array(written[n], float if known[n].dtype.kind in "iuf" else str) for n in names
        ]
    except ValueError:
        return None
    keys = list(zip(*map(comparable, typed), strict=True))
    found = dict(zip(keys, values.tolist(), strict=False))
    if not names or [found[key] for key in keys] != values.tolist():
        return None
    cells = zip(*(comparable(grid.over_cells(name)) for name in names), strict=True)
    return np.array([found.get(key, np.nan) for key in cells])


def _steps(written: list[str], grid: Grid, axis: int) -> np.ndarray:
    known = grid.coords[axis]
    if known is None or written[0].startswith("#"):
        counted = {text: step for step, text in enumerate(dict.fromkeys(written))}
        counted |= {text: int(text[1:]) for text in counted if re.fullmatch(r"#[0-9]{1,9}", text)}
        if max(counted.values()) >= grid.shape[axis]:
            message = f"more steps of {grid.dims[axis]} are named than the grid has"
            raise Invalid("invalid_option", message)
        return np.array([counted[text] for text in written])
    with suppress(ValueError):
        if not isinstance(known[0], str):
            return step_places(list(map(float, written)), known)
    return step_places(written, known)
