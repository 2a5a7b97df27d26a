"""Arrays of any number of dimensions, seen as rows × columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, listing, quote
from eigenstream.options import Names

Box = tuple[slice, ...]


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
class Grid:
    """Where an array's columns lie: its feature dimensions, in C order."""

    dims: Names
    shape: tuple[int, ...]
    coords: tuple[tuple[float | str, ...] | None, ...]

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> "Grid":
        names, sizes = (tuple(getattr(axis, key) for axis in axes) for key in ("name", "size"))
        return cls(names, sizes, tuple(map(_own_coordinate, axes)))

    def names(self) -> Names | None:
        """Columns are named by their coordinates, so that a flipped grid still matches."""
        if any(values is None or len(set(values)) < len(values) for values in self.coords):
            return None
        coords = [values or () for values in self.coords]
        if len(coords) == 1:
            return tuple(map(str, coords[0]))
        steps = [
            [f"{dim}={v}" for v in values] for dim, values in zip(self.dims, coords, strict=True)
        ]
        return tuple(map(" ".join, product(*steps)))


def _own_coordinate(axis: Axis) -> tuple[float | str, ...] | None:
    if axis.name not in axis.coordinates:
        return None
    values = np.asarray(axis.coordinates[axis.name].values[:])
    return tuple(values.tolist() if values.dtype.kind in "iuf" else as_text(values))


def as_text(values: np.ndarray) -> list[str]:
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]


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
        raise Invalid("not_a_matrix", f"{message}; say which are the columns with feature_dims")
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


def feature_dims_like(axes: list[Axis], grid: Grid | None) -> tuple[str, ...] | None:
    """The dimensions that a model was fitted over, if these axes have them."""
    return grid.dims if grid and {axis.name for axis in axes}.issuperset(grid.dims) else None
