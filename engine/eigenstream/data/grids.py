"""Arrays of any number of dimensions, seen as rows × columns."""

import math
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, listing, quote
from eigenstream.options import Names

Box = tuple[slice, ...]

#: These tell how values were stored, or name other variables.
_STALE_ATTRIBUTE = re.compile(
    r"_|(scale_factor|add_offset|missing_value|valid_(range|min|max)|actual_range|bounds"
    r"|climatology|coordinates|grid_mapping|cell_measures|ancillary_variables)$"
)


@dataclass(frozen=True)
class Coordinate:
    #: One value for each step of an axis. It is sliced, so it may stay on disk.
    values: Any
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Axis:
    name: str
    size: int
    #: Its own coordinate, if it has one, is under its own name.
    coordinates: Mapping[str, Coordinate] = field(default_factory=dict)


@dataclass(frozen=True)
class ArrayHeader:
    """What an array's file says of it."""

    axes: Sequence[Axis]
    variable: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    #: Coordinates over several axes, such as a curvilinear grid's latitude, with their dimensions.
    spanning: Mapping[str, tuple[Names, Coordinate]] = field(default_factory=dict)
    #: Whether its maker gave its axes no meaning.
    is_plain: bool = False
    #: Coordinates that hold for the whole array, such as its one level or time.
    scalars: Mapping[str, Coordinate] = field(default_factory=dict)
    #: Names of columns that were made distinct.
    repeated: Names = ()


def plain_header(shape: Sequence[int]) -> ArrayHeader:
    axes = [Axis(f"dim_{position}", int(size)) for position, size in enumerate(shape)]
    return ArrayHeader(axes, is_plain=True)


@dataclass(frozen=True)
class Auxiliary:
    """A coordinate of a grid that is not an axis's own."""

    name: str
    dims: Names
    #: In C order, with None for NaN.
    values: tuple[int | float | str | None, ...]


@dataclass(frozen=True)
class Grid:
    """Where an array's columns lie: its feature dimensions, in C order."""

    dims: Names
    shape: tuple[int, ...]
    coords: tuple[tuple[int | float | str, ...] | None, ...]
    auxiliary: tuple[Auxiliary, ...] = ()
    variable: str | None = field(default=None, compare=False)
    #: Those of each coordinate, and under "" the variable's.
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False)
    #: With several variables side by side, the grid of each. This one then only counts cells.
    parts: tuple["Grid", ...] = ()

    @classmethod
    def of(cls, header: ArrayHeader, features: Sequence[int]) -> "Grid":
        axes = [header.axes[position] for position in features]
        dims, shape = (tuple(getattr(axis, key) for axis in axes) for key in ("name", "size"))
        found: dict[str, tuple[Names, Coordinate]]
        found = {n: ((axis.name,), c) for axis in axes for n, c in axis.coordinates.items()}
        for name, (over, coordinate) in header.spanning.items():
            # WRF repeats its latitudes for each time, so the first are taken.
            if set(over) <= set(dims) or (len(dims) > 1 and set(dims) <= set(over)):
                first = tuple(slice(None) if dim in dims else 0 for dim in over)
                own = Coordinate(np.asarray(coordinate.values[first]), coordinate.attributes)
                found[name] = tuple(dim for dim in over if dim in dims), own
        values = {name: _plain_values(c, name not in dims) for name, (_, c) in found.items()}
        auxiliary = tuple(
            Auxiliary(name, over, values[name])
            for name, (over, _) in found.items()
            if name not in dims
        )
        described = {name: c.attributes for name, (_, c) in found.items()} | {"": header.attributes}
        attributes = {name: plain_attributes(own) for name, own in described.items() if own}
        return cls(
            dims, shape, tuple(map(values.get, dims)), auxiliary, header.variable, attributes
        )

    @classmethod
    def side_by_side(cls, parts: Sequence["Grid"]) -> "Grid":
        return cls(("column",), (sum(part.size for part in parts),), (None,), parts=tuple(parts))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def units(self) -> str | None:
        units = self.attributes.get("", {}).get("units")
        return units if isinstance(units, str) else None

    def is_placed(self, dim: str) -> bool:
        """Whether that dimension has a coordinate that does more than count."""
        values = self.coords[self.dims.index(dim)]
        return bool(values) and values != tuple(range(len(values or ())))

    def is_sound(self) -> bool:
        """Whether one that was made elsewhere agrees with itself."""
        known = dict(zip(self.dims, self.shape, strict=False))
        return (
            len(self.dims) == len(known) == len(self.shape) == len(self.coords)
            and min(self.shape, default=1) > 0
            and all(v is None or len(v) == n for v, n in zip(self.coords, self.shape, strict=True))
            and all(
                len(set(c.dims) & set(known)) == len(c.dims)
                and len(c.values) == math.prod(known[dim] for dim in c.dims)
                for c in self.auxiliary
            )
            and all(not part.parts and part.is_sound() for part in self.parts)
            and sum(part.size for part in self.parts) in (0, self.size)
        )

    def __hash__(self) -> int:
        return hash((self.dims, self.shape))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._identity == other._identity

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        variables = [part.variable for part in self.parts]
        return self.dims, self.shape, self.coords, self.auxiliary, self.parts, variables, self.units

    def names(self) -> Names | None:
        """Columns are named by their coordinates, and among several variables by their own too."""
        if not self.parts and None in self.coords:
            return None
        return _names(self, pickle.dumps([part.coords for part in self.parts or [self]]))

    def coordinates(self) -> dict[str, tuple[Names, np.ndarray]]:
        """Each one's dimensions and values."""
        own = zip(self.dims, self.coords, strict=True)
        found: dict[str, tuple[Names, np.ndarray]]
        found = {dim: ((dim,), np.array(values)) for dim, values in own if values}
        for other in self.auxiliary:
            shape = [self.shape[self.dims.index(dim)] for dim in other.dims]
            values = np.array([np.nan if value is None else value for value in other.values])
            found[other.name] = other.dims, values.reshape(shape)
        return found

    def over_cells(self, name: str) -> np.ndarray:
        """A coordinate's value at each cell."""
        return self.spread(*self.coordinates()[name])

    def spread(self, dims: Names, values: np.ndarray) -> np.ndarray:
        """Values over some of the dimensions, in any order, as a value for each cell."""
        ordered = values.transpose([dims.index(dim) for dim in self.dims if dim in dims])
        shape = [
            size if dim in dims else 1 for dim, size in zip(self.dims, self.shape, strict=True)
        ]
        return np.broadcast_to(ordered.reshape(shape), self.shape).ravel()


# A folder's files mostly have one grid, whose names and coordinates can take far more time and
# room than a file's rows. The caches below let them share those.


@lru_cache(maxsize=8)
def _names(grid: Grid, _spelling: bytes) -> Names | None:
    """The spelling tells apart coordinates that are equal, such as 1 and 1.0."""
    if grid.parts:
        return tuple(
            f"{part.variable} {name}".rstrip()
            for part in grid.parts
            for name in part.names() or (f"x{cell}" for cell in range(part.size))
        )
    coords = [values or () for values in grid.coords]
    if any(len(set(values)) < len(values) for values in coords):
        return None
    if len(coords) == 1:
        return tuple(map(str, coords[0]))
    steps = [[f"{dim}={v}" for v in values] for dim, values in zip(grid.dims, coords, strict=True)]
    return tuple(map(" ".join, product(*steps)))


def _plain_values(coordinate: Coordinate, nan_is_none: bool) -> tuple[Any, ...]:
    values = np.asarray(coordinate.values[:]).ravel()
    if values.dtype.kind in "iuf":
        return _numbers(values.tobytes(), values.dtype, nan_is_none)
    return _texts(tuple(as_text(values)))


@lru_cache(maxsize=16)
def _numbers(data: bytes, dtype: np.dtype, nan_is_none: bool) -> tuple[Any, ...]:
    values = np.frombuffer(data, dtype).tolist()
    return tuple((None if v != v else v for v in values) if nan_is_none else values)


@lru_cache(maxsize=16)
def _texts(values: Names) -> Names:
    return values


def plain_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Those that JSON can hold, and that are still true of values that were computed from these."""
    plain = {}
    for key, value in attributes.items():
        value = np.asarray(
            None if isinstance(value, list) and len(set(map(type, value))) > 1 else value
        )
        is_sound = value.dtype.kind in "iuU" or (
            value.dtype.kind == "f" and np.isfinite(value).all()
        )
        if is_sound and value.ndim < 2 and not _STALE_ATTRIBUTE.match(str(key)):
            plain[str(key)] = value.tolist()
    return plain


def as_text(values: np.ndarray) -> list[str]:
    return [
        v.decode(errors="replace") if isinstance(v, bytes) else "" if v is None else str(v)
        for v in values
    ]


def split_axes(
    axes: Sequence[Axis], feature_dims: Sequence[str | int] | None
) -> tuple[list[int], list[int]]:
    """The positions of the axes that make rows, and of those that make columns."""
    names = [axis.name for axis in axes]
    if not feature_dims:
        # Eigenstream's own results have their columns along a last dimension of these names.
        if len(axes) == 2 or (len(axes) > 2 and names[-1] in ("component", "column")):
            return list(range(len(axes) - 1)), [len(axes) - 1]
        message = f"the array has {len(axes)} dimensions, {listing(names)}"
        example = ",".join(name for name in names if name.lower() != "time")
        advice = f", such as feature_dims={example}" if "time" in map(str.lower, names) else ""
        message += f"; say which are the columns with feature_dims{advice if example else ''}"
        raise Invalid("not_a_matrix", message)
    places = {str(i - back): i for i in range(len(axes)) for back in (0, len(axes))}
    places |= {name: position for position, name in enumerate(names)}
    for dim in feature_dims:
        if str(dim) not in places:
            message = f"feature_dims names {quote(dim)}, but the dimensions are {listing(names)}"
            raise Invalid("invalid_option", message)
    features = [places[str(dim)] for dim in feature_dims]
    if len(set(features)) < len(features) or len(features) == len(axes):
        raise Invalid("invalid_option", "feature_dims must differ, and leave a dimension for rows")
    return [position for position in range(len(axes)) if position not in features], features


def box_shape(shape: Sequence[int], most: int) -> tuple[int, ...]:
    """The largest box of at most `most` cells whose cells are consecutive in C order."""
    sizes = []
    for size in reversed(shape):
        sizes.append(max(1, min(size, most)))
        most //= max(1, size)
    return tuple(reversed(sizes))


def boxes(within: Box, most: int) -> Iterator[Box]:
    """Boxes of that shape that cover `within`, in C order."""
    steps = box_shape(sides(within), most)
    starts = (range(side.start, side.stop, step) for side, step in zip(within, steps, strict=True))
    for corner in product(*starts):
        edges = zip(corner, steps, within, strict=True)
        yield tuple(slice(at, min(at + step, side.stop)) for at, step, side in edges)


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def sides(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def cells_in(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def feature_dims_like(axes: Sequence[Axis], grid: Grid | None) -> Names | None:
    """The dimensions that a model was fitted over, if these axes have them."""
    names = {axis.name for axis in axes}
    known = (part.dims for part in grid.parts or (grid,)) if grid else ()
    return max((dims for dims in known if names.issuperset(dims)), key=len, default=None)
