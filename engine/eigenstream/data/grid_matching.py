"""Finding one grid's cells on another: flipped, transposed, or with coordinates of another type."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from eigenstream.data.grids import Grid
from eigenstream.errors import Invalid, quote
from eigenstream.options import Names

#: A coordinate that has been through float32 is off by less than this share of itself.
_ROUNDING = 2.0**-23
_UNIT_NAMES = {"kelvin": "k", "kelvins": "k", "celsius": "c", "percent": "%", "mb": "hpa"}
_UNIT_NAMES |= dict.fromkeys(("meter", "meters", "metre", "metres"), "m")


@lru_cache(maxsize=8)
def names_on(found: Grid, fixed: Grid, fields: Names) -> Names | None:
    """The names of `found`'s cells, where `fields` are those of `fixed`'s. None if the two grids
    have nothing to be matched by."""
    if (places := cell_places(found, fixed)) is None:
        return None
    own = found.names() if (places < 0).any() else None
    return tuple(
        fields[place] if place >= 0 else f"{own[cell] if own else cell} (off the grid)"
        for cell, place in enumerate(places.tolist())
    )


def cell_places(found: Grid, fixed: Grid) -> np.ndarray | None:
    """For each of `found`'s cells, its place among `fixed`'s, or −1."""
    if found.parts or fixed.parts:
        return _places_by_variable(found, fixed)
    if sorted(found.dims) != sorted(fixed.dims):
        return None
    if (places := _places_by_auxiliary(found, fixed)) is not None:
        return places
    steps = {}
    for dim, size, values in zip(found.dims, found.shape, found.coords, strict=True):
        known = fixed.coords[axis := fixed.dims.index(dim)]
        if values and known and len(set(known)) == len(known) and len(set(values)) == size:
            steps[dim] = step_places(values, known)
        elif size == fixed.shape[axis]:
            steps[dim] = np.arange(size)
        elif len(found.dims) > 1:
            message = f"the grid's shape is {found.shape}; expected {fixed.shape}"
            raise Invalid("wrong_width", message)
        else:
            return None
    spread = dict(zip(found.dims, np.meshgrid(*steps.values(), indexing="ij"), strict=True))
    cells = [spread[dim].ravel() for dim in fixed.dims]
    return np.where(np.min(cells, axis=0) < 0, -1, np.ravel_multi_index(cells, fixed.shape, "clip"))


def step_places(values: Sequence[float | str], known: Sequence[float | str]) -> np.ndarray:
    """Each value's place among the known ones, or −1. A number may be off by float32's rounding."""
    exact = {value: place for place, value in enumerate(known)}
    places = np.array([exact.get(value, -1) for value in values], np.intp)
    if places.min(initial=0) >= 0 or any(isinstance(v, str) for v in (*values, *known)):
        return places
    given, wanted = np.array(values, np.float64), np.array(known, np.float64)
    order = np.argsort(wanted)
    middles = (wanted[order][1:] + wanted[order][:-1]) / 2
    nearest = order[np.searchsorted(middles, given)]
    # Large whole numbers, such as ids or times, differ by less than that and are not the same.
    closest = np.diff(wanted[order]).min(initial=np.inf) / 100
    near = np.abs(wanted[nearest] - given) <= min(_ROUNDING * np.abs(wanted).max(), closest)
    return np.where(near, nearest, places)


def _places_by_variable(found: Grid, fixed: Grid) -> np.ndarray | None:
    if not (found.parts and fixed.parts):
        return None
    starts = np.cumsum([0, *(part.size for part in fixed.parts)])
    known = {part.variable: (part, start) for part, start in zip(fixed.parts, starts, strict=False)}
    places = []
    for part in found.parts:
        other, start = known.get(part.variable, (None, 0))
        own = cell_places(part, other) if other and part.dims else np.zeros(1, int)
        own = own if other and own is not None else np.full(part.size, -1)
        places.append(np.where(own < 0, -1, own + start))
    return np.concatenate(places)


def _places_by_auxiliary(found: Grid, fixed: Grid) -> np.ndarray | None:
    """A curvilinear grid's axes may only count, while its latitudes and longitudes place it."""
    if all(map(fixed.is_placed, fixed.dims)):
        return None
    shared = sorted({c.name for c in found.auxiliary} & {c.name for c in fixed.auxiliary})
    if not shared:
        return None
    shared += [dim for dim in fixed.dims if fixed.is_placed(dim) and found.is_placed(dim)]
    own, known = ([grid.over_cells(name) for name in shared] for grid in (found, fixed))
    places = {key: place for place, key in enumerate(zip(*map(comparable, known), strict=True))}
    if len(places) < fixed.size:
        return None
    found_at = np.array([places.get(key, -1) for key in zip(*map(comparable, own), strict=True)])
    # Coordinates that were computed again may differ in their last digits.
    return None if found_at.min() < 0 and all(map(_are_close, own, known)) else found_at


def comparable(values: np.ndarray) -> list[Any]:
    """Equal whether or not they have been through float32. NaN equals NaN."""
    if values.dtype.kind not in "iuf":
        return list(values.tolist())
    is_exact = (values % 1 == 0) if np.isfinite(values).all() else False
    narrow = np.where(is_exact, values, values.astype(np.float32))
    return [None if value != value else value for value in narrow.tolist()]


def _are_close(own: np.ndarray, known: np.ndarray) -> bool:
    if own.shape != known.shape or {own.dtype.kind, known.dtype.kind} - set("iuf"):
        return np.array_equal(own, known)
    return np.allclose(own, known, rtol=0, atol=1e-5 * np.nanmax(np.abs(known)), equal_nan=True)


def check_same_units(found: Grid, fixed: Grid) -> None:
    known = {part.variable: part.units for part in fixed.parts}
    for part in found.parts or (found,):
        units = known.get(part.variable) if found.parts else fixed.units
        if units and part.units and _spelled_alike(units) != _spelled_alike(part.units):
            message = f"the units are {quote(part.units)}, and earlier rows had {quote(units)}"
            raise Invalid("units_differ", f"{message}; convert them, or mend the attribute")


def _spelled_alike(units: str) -> str:
    plain = re.sub(r"[\s*^_.°]|deg(rees?)?", "", units.lower())
    plain = re.sub(r"/([a-z]+)([0-9]?)", lambda per: f"{per[1]}-{per[2] or 1}", plain)
    return _UNIT_NAMES.get(plain, plain)
