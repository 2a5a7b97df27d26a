"""Many rows and many columns: passes that multiply by the covariance matrix, never formed."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from eigenstream.analyses.pca import assemble
from eigenstream.analyses.scaling import Scaling
from eigenstream.compute.executor import Executor, in_groups
from eigenstream.compute.wide.lanczos import largest_eigenpairs
from eigenstream.compute.wide.tiles import RowSpan, Tiles
from eigenstream.data.findings import joined
from eigenstream.data.grids import Box
from eigenstream.data.schema import Schema
from eigenstream.linalg.centring import subtract_row
from eigenstream.linalg.sparse_rows import as_float64, shifted, transposed
from eigenstream.model.fitted import FittedModel
from eigenstream.moments.column_statistics import ColumnStatistics, measure, statistics_of
from eigenstream.moments.moments import empty_moments
from eigenstream.options import FitOptions

_TILE_NUMBERS = 2**18
_FEWEST_TILE_ROWS = 64


@dataclass(frozen=True)
class DenseRows:
    """Each tile is centred before it is multiplied."""

    tiles: Tiles
    boxes: Sequence[Box]
    #: What a task may hold of one span. A larger span is read twice in each pass.
    block_bytes: int

    def spread(self, spans: Sequence[RowSpan]) -> ColumnStatistics:
        tiles, facts, findings = self.tiles, np.empty((3, self.tiles.shape[1])), []
        for box in self.boxes:
            blocks = ((span, tiles.read(span, box)) for span in spans)
            found = _measured(tiles, Schema(tiles.names_in(box)), blocks)
            facts[:, tiles.columns_in(box)] = found.group.origin, found.group.offset, found.squares
            findings.append(found.findings)
        return found.of_columns(tiles.schema, facts, *findings)

    def product(
        self, scaling: Scaling, vectors: np.ndarray, spans: Sequence[RowSpan]
    ) -> np.ndarray:
        """(d, b) vectors → the centred cross-products times them."""
        total = np.zeros(vectors.shape)
        sums = sum(self._add_span(span, scaling, vectors, total) for span in spans)
        total -= np.outer(scaling.remainder, sums)
        return total

    def _add_span(
        self, span: RowSpan, scaling: Scaling, vectors: np.ndarray, total: np.ndarray
    ) -> Any:
        """Add the product as if the mean had no remainder, and give the sum of the rows' scores."""
        tiles, count = self.tiles, span.stop - span.start
        places = [_as_slice(tiles.columns_in(box)) for box in self.boxes]
        mass = None if tiles.mass is None else tiles.mass[tiles.place_of(span), np.newaxis]
        is_held = count * len(tiles.places) * tiles.cell_bytes <= self.block_bytes
        held = [tiles.read(span, box) for box in self.boxes] if is_held else []

        def centred(index: int) -> Iterator[tuple[slice, np.ndarray]]:
            values = held[index] if held else tiles.read(span, self.boxes[index])
            return _centred_tiles(values, scaling.mean[places[index]])

        scores = np.tile(-(scaling.remainder @ vectors), (count, 1))
        for index, columns in enumerate(places):
            own = vectors[columns]
            for rows, tile in centred(index):
                scores[rows] += np.dot(tile, own)
                # The last box's tiles complete their rows' scores, so they are used again at once.
                if index == len(places) - 1:
                    scores[rows] *= 1 if mass is None else mass[rows]
                    total[columns] += np.dot(tile.T, scores[rows])
        for index, columns in enumerate(places[:-1]):
            for rows, tile in centred(index):
                total[columns] += np.dot(tile.T, scores[rows])
        return scores.sum(axis=0)


@dataclass(frozen=True)
class SparseRows:
    """The mean is taken out of each product afterwards, so that the rows stay sparse."""

    tiles: Tiles
    block_bytes: int

    def spread(self, spans: Sequence[RowSpan]) -> ColumnStatistics:
        return _measured(self.tiles, self.tiles.schema, self._blocks(spans))

    def product(
        self, scaling: Scaling, vectors: np.ndarray, spans: Sequence[RowSpan]
    ) -> np.ndarray:
        total, sums = np.zeros(vectors.shape), np.zeros(vectors.shape[1])
        far = scaling.far_columns
        mean = scaling.mean.copy()
        mean[far] = scaling.remainder[far]
        mean_scores = mean @ vectors
        for span, rows in self._blocks(spans):
            rows = shifted(as_float64(rows), far, scaling.mean[far])
            scores = rows @ vectors
            scores -= mean_scores
            if self.tiles.mass is not None:
                scores *= self.tiles.mass[self.tiles.place_of(span), np.newaxis]
            total += transposed(rows) @ scores
            sums += scores.sum(axis=0)
        total -= np.outer(mean, sums)
        return total

    def _blocks(self, spans: Sequence[RowSpan]) -> Iterator[tuple[RowSpan, Any]]:
        places = self.tiles.places
        is_whole = np.array_equal(places, np.arange(len(places)))
        fields = None if is_whole else np.argsort(places)[np.count_nonzero(places < 0) :]
        for matrix, start, stop in spans:
            for block in self.tiles.matrices[matrix].blocks(start, stop, self.block_bytes):
                rows = block.table.values
                yield RowSpan(matrix, block.first, block.end), rows if is_whole else rows[:, fields]


@dataclass(frozen=True)
class Iteration:
    rows: DenseRows | SparseRows
    spans: Sequence[RowSpan]
    tasks: int
    #: Vectors in a pass, and in the basis.
    block: int
    basis: int


def fit_by_iteration(plan: Iteration, options: FitOptions, executor: Executor) -> FittedModel:
    groups = in_groups(plan.spans, plan.tasks)
    found = executor.reduce(plan.rows.spread, groups, operator.add)
    tiles = plan.rows.tiles
    findings = joined(found.findings, tiles.findings)
    statistics = replace(found, dropped=found.dropped + tiles.dropped, findings=findings)
    scaling, width = Scaling.of(statistics, options, found.schema), len(found.squares)
    varying = np.flatnonzero(scaling.variances)
    # At a trace of 1, nothing that the iteration squares can overflow.
    stretch = scaling.stretch[varying] / np.sqrt(scaling.variances.sum())

    def product(block: np.ndarray) -> np.ndarray:
        vectors = np.zeros((width, len(block)))
        vectors[varying] = (block * stretch).T
        total = executor.reduce(partial(plan.rows.product, scaling, vectors), groups, operator.add)
        images: np.ndarray = total[varying].T * (stretch / statistics.group.divisor)
        return images

    wanted = options.n_components or 1
    pairs = largest_eigenpairs(product, len(varying), wanted, plan.block, plan.basis)

    def axes(kept: int) -> np.ndarray:
        components = np.zeros((kept, width))
        components[:, varying] = pairs.vectors
        return components

    eigenvalues = np.maximum(pairs.values, 0) * scaling.variances.sum()
    how: dict[str, Any] = {
        "method": "krylov",
        "passes": pairs.passes + 1,
        "residual": pairs.residual,
    }
    return assemble(statistics, options, scaling, eigenvalues, axes, width, **how)


def _measured(
    tiles: Tiles, schema: Schema, blocks: Iterable[tuple[RowSpan, Any]]
) -> ColumnStatistics:
    total = statistics_of(empty_moments(schema))
    for span, values in blocks:
        with tiles.location(span):
            total += measure(schema, tiles.rows(span, values))
    return total


def _centred_tiles(values: np.ndarray, mean: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(_FEWEST_TILE_ROWS, _TILE_NUMBERS // len(mean))
    buffer = np.empty((min(step, len(values)), len(mean)))
    for start in range(0, len(values), step):
        tile = values[start : start + step]
        yield slice(start, start + step), subtract_row(tile, mean, buffer[: len(tile)])


def _as_slice(places: np.ndarray) -> slice | np.ndarray:
    """A slice indexes without copying."""
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
