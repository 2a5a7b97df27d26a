"""Many rows and many columns: Dask passes that multiply by the covariance matrix, never formed."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from eigenstream.analyses.pca import Scaling, assemble
from eigenstream.compute.folds import Workers, in_groups
from eigenstream.compute.wide.lanczos import largest_eigenpairs
from eigenstream.compute.wide.tiles import Band, Tiles
from eigenstream.data.grids import Box
from eigenstream.data.schema import Schema
from eigenstream.errors import Placed
from eigenstream.linalg.centring import subtract_row
from eigenstream.linalg.sparse_rows import as_float64, shifted, transposed
from eigenstream.model.fitted import Model
from eigenstream.moments.accumulator import Accumulator
from eigenstream.moments.moments import Moments, merge
from eigenstream.options import FitOptions

_TILE_NUMBERS = 2**18
_FEWEST_TILE_ROWS = 64


@dataclass(frozen=True)
class DenseRows:
    """Each tile is centred before it is multiplied."""

    tiles: Tiles
    boxes: Sequence[Box]
    #: What a task may hold of one band. A larger band is read twice in each pass.
    band_bytes: int

    def spread(self, bands: Sequence[Band]) -> Moments:
        """The bands' Moments, with only the diagonal of the cross-products."""
        tiles, facts = self.tiles, np.empty((3, self.tiles.shape[1]))
        for box in self.boxes:
            columns = tiles.columns_in(box)
            names = tuple(tiles.schema.columns[place] for place in columns)
            accumulator = Accumulator(Schema(names), diagonal=True)
            for band in bands:
                values = tiles.read(band, box)
                with Placed(band.start, tiles.parts[band.part].file):
                    accumulator.add(tiles.rows(band, values))
            found = accumulator.finish()
            facts[:, columns] = found.mean, found.mean_remainder, found.cross_products
        return replace(
            found,
            schema=tiles.schema,
            mean=facts[0],
            mean_remainder=facts[1],
            cross_products=facts[2],
        )

    def product(self, scaling: Scaling, vectors: np.ndarray, bands: Sequence[Band]) -> np.ndarray:
        """(d, b) vectors → the centred cross-products times them."""
        total = np.zeros(vectors.shape)
        sums = sum(self._add_band(band, scaling, vectors, total) for band in bands)
        total -= np.outer(scaling.remainder, sums)
        return total

    def _add_band(
        self, band: Band, scaling: Scaling, vectors: np.ndarray, total: np.ndarray
    ) -> Any:
        """Add the product as if the mean had no remainder, and give the sum of the rows' scores."""
        tiles, count = self.tiles, band.stop - band.start
        places = [_as_slice(tiles.columns_in(box)) for box in self.boxes]
        mass = None if tiles.mass is None else tiles.mass[tiles.span(band), np.newaxis]
        is_held = count * len(tiles.places) * tiles.cell_bytes <= self.band_bytes
        held = [tiles.read(band, box) for box in self.boxes] if is_held else []

        def centred(index: int) -> Iterator[tuple[slice, np.ndarray]]:
            values = held[index] if held else tiles.read(band, self.boxes[index])
            return _centred_tiles(values, scaling.mean[places[index]])

        scores = np.tile(-(scaling.remainder @ vectors), (count, 1))
        for index, columns in enumerate(places):
            own = vectors[columns]
            for span, tile in centred(index):
                scores[span] += np.dot(tile, own)
                # The last box's tiles complete their rows' scores, so they are used again at once.
                if index == len(places) - 1:
                    scores[span] *= 1 if mass is None else mass[span]
                    total[columns] += np.dot(tile.T, scores[span])
        for index, columns in enumerate(places[:-1]):
            for span, tile in centred(index):
                total[columns] += np.dot(tile.T, scores[span])
        return scores.sum(axis=0)


@dataclass(frozen=True)
class SparseRows:
    """The mean is taken out of each product afterwards, so that the rows stay sparse."""

    tiles: Tiles
    band_bytes: int

    def spread(self, bands: Sequence[Band]) -> Moments:
        accumulator, tiles = Accumulator(self.tiles.schema, diagonal=True), self.tiles
        for band, rows in self._blocks(bands):
            with Placed(band.start, tiles.parts[band.part].file):
                accumulator.add_sparse(tiles.rows(band, rows))
        return accumulator.finish()

    def product(self, scaling: Scaling, vectors: np.ndarray, bands: Sequence[Band]) -> np.ndarray:
        total, sums = np.zeros(vectors.shape), np.zeros(vectors.shape[1])
        far = scaling.far_columns
        mean = scaling.mean.copy()
        mean[far] = scaling.remainder[far]
        mean_scores = mean @ vectors
        for band, rows in self._blocks(bands):
            rows = shifted(as_float64(rows), far, scaling.mean[far])
            scores = rows @ vectors
            scores -= mean_scores
            if self.tiles.mass is not None:
                scores *= self.tiles.mass[self.tiles.span(band), np.newaxis]
            total += transposed(rows) @ scores
            sums += scores.sum(axis=0)
        total -= np.outer(mean, sums)
        return total

    def _blocks(self, bands: Sequence[Band]) -> Iterator[tuple[Band, Any]]:
        places = self.tiles.places
        is_whole = np.array_equal(places, np.arange(len(places)))
        fields = None if is_whole else np.argsort(places)[np.count_nonzero(places < 0) :]
        for part, start, stop in bands:
            for block in self.tiles.parts[part].blocks(start, stop, self.band_bytes):
                rows = block.table.values
                yield Band(part, block.first, block.end), rows if is_whole else rows[:, fields]


@dataclass(frozen=True)
class Iteration:
    rows: DenseRows | SparseRows
    bands: Sequence[Band]
    tasks: int
    #: Vectors in a pass, and in the basis.
    block: int
    basis: int


def fit_by_iteration(plan: Iteration, options: FitOptions, workers: Workers) -> Model:
    groups = in_groups(plan.bands, plan.tasks)
    moments = workers.fold(plan.rows.spread, groups, merge)
    moments = replace(moments, dropped=moments.dropped + plan.rows.tiles.dropped)
    scaling, width = Scaling.of(moments, options), len(moments.columns)
    varying = np.flatnonzero(scaling.variances)
    # At a trace of 1, nothing that the iteration squares can overflow.
    stretch = scaling.stretch[varying] / np.sqrt(scaling.variances.sum())

    def product(block: np.ndarray) -> np.ndarray:
        vectors = np.zeros((width, len(block)))
        vectors[varying] = (block * stretch).T
        total = workers.fold(partial(plan.rows.product, scaling, vectors), groups, operator.add)
        images: np.ndarray = total[varying].T * (stretch / moments.divisor)
        return images

    found = largest_eigenpairs(
        product, len(varying), options.n_components or 1, plan.block, plan.basis
    )

    def axes(kept: int) -> np.ndarray:
        components = np.zeros((kept, width))
        components[:, varying] = found.vectors
        return components

    eigenvalues = np.maximum(found.values, 0) * scaling.variances.sum()
    how = {"method": "krylov", "passes": found.passes + 1, "residual": found.residual}
    return assemble(moments, options, scaling, eigenvalues, axes, width, **how)


def _centred_tiles(values: np.ndarray, mean: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(_FEWEST_TILE_ROWS, _TILE_NUMBERS // len(mean))
    buffer = np.empty((min(step, len(values)), len(mean)))
    for start in range(0, len(values), step):
        tile = values[start : start + step]
        yield slice(start, start + step), subtract_row(tile, mean, buffer[: len(tile)])


def _as_slice(places: np.ndarray) -> slice | np.ndarray:
    """A slice indexes without copying."""
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
