"""Several variables on the same rows, as one matrix."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from eigenstream.data.grids import Axis, Box, Grid, cells_in, sides
from eigenstream.data.row_labels import RowLabels
from eigenstream.errors import Invalid, listing, quote
from eigenstream.io.sources.blocks import Block
from eigenstream.io.sources.matrices import Matrix
from eigenstream.options import Names

Batch = TypeVar("Batch")


class SideBySide(Matrix):
    def __init__(self, parts: Sequence[Matrix]) -> None:
        first, layout = parts[0], copy.copy(parts[0].layout)
        for other in parts[1:]:
            _check_same_rows(first, other)
        grid = Grid.side_by_side([part.layout.grid for part in parts])
        count = len(layout.rows)
        layout.rows, layout.features = list(range(count)), [count]
        layout.order, layout.grid, layout.width = list(range(count + 1)), grid, grid.size
        layout.feature_box = (slice(0, grid.size),)
        layout.template = replace(
            layout.template, values=np.empty((0, grid.size)), names=grid.names(), grid=grid
        )
        super().__init__(layout, np.dtype(np.float64))
        self.parts, self.file, self.location = parts, first.file, first.location
        self.is_private = any(part.is_private or part.is_delayed for part in parts)
        step = max(part.chunk_shape[part.layout.rows[0]] for part in parts)
        self.chunk_shape = (step, *(1,) * count)
        self.starts = range(0, self.size, step * self.stride)

    def footprint(self, block_bytes: int) -> int:
        return max(part.footprint(block_bytes) for part in self.parts) + 2 * block_bytes

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        step = self.stride * max(1, block_bytes // (self.stride * self.unit_bytes))
        for top in range(start, stop, step):
            yield self.block(top, self.tile(top, min(stop, top + step), self.layout.feature_box))

    def tile(self, start: int, stop: int, features: Box) -> np.ndarray:
        (wanted,), before = features, 0
        values = np.empty((stop - start, wanted.stop - wanted.start))
        for part in self.parts:
            width, box = part.layout.width, part.layout.feature_box
            low, high = max(wanted.start - before, 0), min(wanted.stop - before, width)
            if low < high:
                # Whole steps of its first feature axis are read, and then cut.
                inner = math.prod(sides(box[1:]))
                box = (slice(low // inner, -(-high // inner)), *box[1:]) if box else ()
                cells = part.tile(start, stop, box)[:, low % inner :][:, : high - low]
                values[:, before + low - wanted.start : before + high - wanted.start] = cells
            before += width
        return values


def parts_of(matrix: Matrix) -> Sequence[Matrix]:
    return matrix.parts if isinstance(matrix, SideBySide) else [matrix]


def as_one(matrices: Sequence[Matrix]) -> Matrix:
    return matrices[0] if len(matrices) == 1 else SideBySide(matrices)


def paired(batches: Iterable[Batch], wanted: Names) -> Iterator[Batch | Matrix]:
    """Where the `wanted` variables come from different arrays or files, the first of each make one
    batch, then the second of each, and so on. Arrays of different things are never stacked."""
    waiting: dict[str | None, deque[Matrix]] = defaultdict(deque)
    seen: dict[object, Matrix] = {}
    for batch in batches:
        parts = parts_of(batch) if isinstance(batch, Matrix) else []
        if not parts or parts[0].variable is None:
            yield batch
        elif len(wanted) < 2 or parts[0].variable not in wanted:
            _check_same_variable(parts[0], seen)
            yield batch
        else:
            for part in parts:
                waiting[part.variable].append(part)
            while all(waiting[name] for name in wanted):
                yield SideBySide([waiting[name].popleft() for name in wanted])
    if any(waiting.values()):
        lacking = listing([name for name in wanted if not waiting[name]])
        raise Invalid(
            "variable_not_found", f"some of the rows, or all, lack the variable {lacking}"
        )


def _check_same_variable(matrix: Matrix, seen: dict[object, Matrix]) -> None:
    """A NetCDF variable's name says what it measures. Elsewhere it may name some rows."""
    is_netcdf = matrix.layout.template.reading.format == "netcdf"
    axes, ends = matrix.layout.row_axes, {0, max(0, matrix.size - 1)}
    rows = [_labels(axes, range(end, end + 1)) for end in sorted(ends)] if matrix.size else []
    other = seen.setdefault(None if is_netcdf else repr((matrix.size, rows)), matrix)
    if other.variable != matrix.variable:
        both = f"{other.variable},{matrix.variable}"
        message = f"{quote(other.variable)} and {quote(matrix.variable)} are different variables"
        advice = f"say variable={both} for their columns side by side, or give them one name"
        raise Invalid("variable_not_found", f"{message}; {advice} to stack their rows")


def _labels(axes: Sequence[Axis], rows: range) -> dict[str, Any]:
    labels = RowLabels(axes, rows)
    return {axis.name: labels.cells(axis.name) for axis in axes if axis.name in axis.coordinates}


def _check_same_rows(first: Matrix, other: Matrix) -> None:
    ours, theirs = first.layout.row_axes, other.layout.row_axes
    is_same = [(a.name, a.size) for a in ours] == [(a.name, a.size) for a in theirs]
    for own, its in zip(ours, theirs, strict=True) if is_same else ():
        steps = range(cells_in([own]))
        is_same &= own is its or _labels([own], steps) == _labels([its], steps)
    if not is_same:
        message = f"{quote(first.variable)} and {quote(other.variable)} do not have the same rows"
        raise Invalid(
            "rows_differ", f"{message}; their other dimensions and coordinates must agree"
        )
