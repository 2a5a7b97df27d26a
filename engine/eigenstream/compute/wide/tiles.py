"""Arrays, one above another, as tiles of their chosen columns and kept rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from eigenstream.data.findings import NO_FINDINGS, Findings
from eigenstream.data.gaps import filled, with_gaps_marked
from eigenstream.data.grids import Box, boxes, sides
from eigenstream.data.preparation import Preparation
from eigenstream.data.rows import Rows
from eigenstream.data.schema import Schema
from eigenstream.data.tables import Table
from eigenstream.errors import error_location
from eigenstream.io.sources.matrices import Matrix
from eigenstream.moments.column_statistics import ColumnStatistics, measure
from eigenstream.options import Names


class RowSpan(NamedTuple):
    """Some rows of one of the arrays."""

    #: The place of its array among the others.
    matrix: int
    start: int
    stop: int


@dataclass(frozen=True)
class Tiles:
    matrices: Sequence[Matrix]
    schema: Schema
    #: Its gap markers and means apply to each tile. Its `vectors` have every row's weight and
    #: count, and a row that is left out has a count of 0.
    preparation: Preparation
    #: Each field's place among the columns, or −1.
    places: np.ndarray
    #: Rows that were left out before these arrays were made.
    dropped: int = 0
    has_gaps: bool = False
    findings: Findings = NO_FINDINGS

    @cached_property
    def offsets(self) -> list[int]:
        return list(accumulate((matrix.size for matrix in self.matrices), initial=0))

    @property
    def shape(self) -> tuple[int, int]:
        return self.offsets[-1], len(self.schema.columns)

    @property
    def is_private(self) -> bool:
        """A Dask array's own graph runs wherever its user says."""
        return any(matrix.is_private or matrix.is_delayed for matrix in self.matrices)

    @property
    def cell_bytes(self) -> int:
        return max(matrix.tile_itemsize for matrix in self.matrices)

    @cached_property
    def mass(self) -> np.ndarray | None:
        vectors = list(self.preparation.vectors.values())
        return np.prod(vectors, axis=0) if vectors else None

    def tally(self) -> ColumnStatistics:
        """The rows' count and weights, as the statistics of a column of zeros."""
        found = measure(Schema(("",)), self._weighted(np.broadcast_to(0.0, (self.shape[0], 1))))
        return replace(found, dropped=found.dropped + self.dropped, findings=self.findings)

    def place_of(self, span: RowSpan) -> slice:
        return slice(self.offsets[span.matrix] + span.start, self.offsets[span.matrix] + span.stop)

    def rows(self, span: RowSpan, values: np.ndarray) -> Rows:
        return self._weighted(values).beside(self.place_of(span), values)

    def spans(self, least_rows: int) -> list[RowSpan]:
        """Whole chunks, joined until they are that tall."""
        found = []
        for index, matrix in enumerate(self.matrices):
            step = matrix.chunk_shape[matrix.layout.rows[0]] * matrix.stride
            edges = [*range(0, matrix.size, step * max(1, least_rows // step)), matrix.size]
            found += [RowSpan(index, *edge) for edge in pairwise(edges)]
        return found

    def column_boxes(self, least: int, most: int) -> list[Box]:
        """Whole chunks, joined until they have `least` cells, or cut until they have `most`."""
        first = self.matrices[0]
        shape = sides(first.layout.feature_box)
        steps = [
            min(first.chunk_shape[a], n) for a, n in zip(first.layout.features, shape, strict=True)
        ]
        for axis in reversed(range(len(shape))):
            steps[axis] = min(
                shape[axis], steps[axis] * max(1, min(least, most) // math.prod(steps))
            )
        found: list[Box] = []
        for corner in product(*(range(0, n, step) for n, step in zip(shape, steps, strict=True))):
            box = tuple(
                slice(at, min(at + s, n)) for at, s, n in zip(corner, steps, shape, strict=True)
            )
            cells = math.prod(sides(box))
            found += boxes(box, math.ceil(cells / math.ceil(cells / most)))
        return [box for box in found if (self._places_in(box) >= 0).any()]

    def columns_in(self, box: Box) -> np.ndarray:
        places = self._places_in(box)
        chosen: np.ndarray = places[places >= 0]
        return chosen

    def names_in(self, box: Box) -> Names:
        return tuple(self.schema.columns[place] for place in self.columns_in(box))

    def raw(self, span: RowSpan, box: Box) -> np.ndarray:
        """The chosen columns of a box, with NaN for gaps."""
        matrix = self.matrices[span.matrix]
        with error_location(0, matrix.file):
            values = matrix.tile(span.start, span.stop, box)
        if len(self.schema.columns) < len(self.places):
            chosen = self._places_in(box) >= 0
            values = values if chosen.all() else values[:, chosen]
        return with_gaps_marked(Table(values), self.preparation.options.missing_values).values

    def read(self, span: RowSpan, box: Box) -> np.ndarray:
        """With gaps filled. A row that was left out for one keeps its place, and weighs nothing."""
        values = self.raw(span, box)
        if not self.has_gaps:
            return values
        means = self.preparation.means
        return filled(values, 0 if means is None else means[self.columns_in(box)])

    def all_rows(self, box: Box) -> np.ndarray:
        """Every array's rows of a box, one above another."""
        spans = list(self.whole_spans())
        first = self.read(spans[0], box)
        if len(spans) == 1:
            return first
        whole = np.zeros((self.shape[0], first.shape[1]), first.dtype)
        for span in spans:
            values = first if span is spans[0] else self.read(span, box)
            whole = whole.astype(np.result_type(whole, values), copy=False)
            whole[self.place_of(span)] = values
        return whole

    def location(self, span: RowSpan) -> error_location:
        return error_location(span.start, self.matrices[span.matrix].file)

    def whole_spans(self) -> Iterator[RowSpan]:
        return (
            RowSpan(index, 0, matrix.size)
            for index, matrix in enumerate(self.matrices)
            if matrix.size
        )

    def _weighted(self, values: np.ndarray) -> Rows:
        vectors = self.preparation.vectors
        return Rows(values, vectors.get("weights"), vectors.get("counts"))

    def _places_in(self, box: Box) -> np.ndarray:
        return self.places.reshape(sides(self.matrices[0].layout.feature_box))[box].ravel()
