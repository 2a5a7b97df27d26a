"""Few rows: their n × n Gram matrix has the covariance matrix's eigenvalues.

One pass over blocks of columns adds it up. A second turns its eigenvectors into axes.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenstream.analyses.column_weights import weights_for
from eigenstream.analyses.pca import assemble
from eigenstream.analyses.scaling import Scaling, stretch_of
from eigenstream.compute.executor import Executor, add_each, in_groups
from eigenstream.compute.wide.tiles import Tiles
from eigenstream.data.findings import Findings, survey
from eigenstream.data.grids import Box
from eigenstream.data.tables import MAX_VALUE, check_values
from eigenstream.linalg.centring import buffer_like, centre, subtract_row
from eigenstream.linalg.gram import add_gram, mirror
from eigenstream.linalg.spectra import spectrum
from eigenstream.model.fitted import FittedModel
from eigenstream.moments.pooling import Group, two_sum
from eigenstream.options import FitOptions

_TASKS = 16
_TILE_COLUMNS = 375
_TILE_NUMBERS = 100_000

#: Some columns' positions, and a row of values for each statistic of theirs.
Facts = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class _Columns:
    """All that a task needs to make the matrix Z, whose ZᵀZ is the one to decompose."""

    tiles: Tiles
    options: FitOptions
    column_weights: np.ndarray
    group: Group

    def gram(self, boxes: Sequence[Box]) -> tuple[np.ndarray, Facts, list[Findings]]:
        """ZZᵀ over these columns; and their means, the means' remainders and their squares."""
        mass, count = self._mass(), self._count()
        total, facts, findings = np.zeros((count, count)), [], []
        names = np.array(self.tiles.schema.columns, object)
        for columns, tile, buffer, check in self._tiles(boxes):
            with np.errstate(invalid="ignore", over="ignore"):
                origin, offset = centre(tile, mass, buffer)
                squares = np.einsum("ij,ij->j", buffer, buffer)
                if not (np.abs(origin).max() < MAX_VALUE / 2 and squares.max() < 1e140):
                    check()
            mean, remainder = two_sum(origin, offset)
            facts.append((columns, np.array([mean, remainder, squares])))
            findings.append(survey(tile, squares, names[columns]))
            if not self.options.center:
                buffer += mean if mass is None else np.outer(np.sqrt(mass), mean)
                squares = squares + self.group.weight * mean**2
            if self.options.standardize or self.options.column_weights is not None:
                variances = squares / self.group.divisor
                buffer *= stretch_of(variances, self.column_weights[columns], self.options)
            add_gram(total, buffer, of_rows=True)
        return total, facts, findings

    def axes(self, scaling: Scaling, vectors: np.ndarray, boxes: Sequence[Box]) -> Facts:
        """Zᵀ times each of the Gram matrix's (k, n) eigenvectors."""
        mass = self._mass()
        vectors = vectors if mass is None else vectors * np.sqrt(mass)
        sums, facts = vectors.sum(axis=1), []
        for columns, tile, buffer, _ in self._tiles(boxes):
            product = np.dot(vectors, subtract_row(tile, scaling.mean[columns], buffer))
            product -= np.outer(sums, scaling.remainder[columns])
            facts.append((columns, product * scaling.stretch[columns]))
        return facts

    def _mass(self) -> np.ndarray | None:
        return None if (mass := self.tiles.mass) is None else mass[mass > 0]

    def _count(self) -> int:
        return self.tiles.shape[0] if (mass := self._mass()) is None else len(mass)

    def _tiles(
        self, boxes: Sequence[Box]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, "partial[None]"]]:
        """Columns, their values in the rows that count, a buffer for those, and a full check."""
        tiles, count = self.tiles, self._count()
        step = max(_TILE_COLUMNS, _TILE_NUMBERS // count)
        room = np.empty(count * step)
        for box in boxes:
            values = tiles.all_rows(box)
            check = partial(_check, tiles, box, values)
            if tiles.mass is not None and count < len(values):
                check()  # a row of no weight is checked too
                values = values[tiles.mass > 0]
            columns = tiles.columns_in(box)
            for start in range(0, len(columns), step):
                tile = values[:, start : start + step]
                yield columns[start : start + step], tile, buffer_like(room, tile), check
            del values, check, tile  # before the next box is read


def fit_by_row_gram(
    tiles: Tiles, options: FitOptions, boxes: list[Box], executor: Executor, most_components: int
) -> FittedModel:
    width, tally = tiles.shape[1], tiles.tally()
    weights = weights_for(options, tiles.schema, tiles.schema.columns)
    columns = _Columns(tiles, options, weights, tally.group)
    groups = in_groups(boxes, 1 if executor.is_alone else _TASKS)
    gram, facts, findings = executor.reduce(columns.gram, groups, add_each)
    statistics = tally.of_columns(tiles.schema, _gathered(facts, width), tally.findings, *findings)
    scaling = Scaling.of(statistics, options, tiles.schema)
    mirror(gram)
    gram /= tally.group.divisor
    eigenvalues, vectors = spectrum(gram, width, options.n_components)
    del gram

    def axes(kept: int) -> np.ndarray:
        leading = np.ascontiguousarray(vectors(kept))
        found = _gathered(
            executor.reduce(partial(columns.axes, scaling, leading), groups, operator.add), width
        )
        return _orthonormal(found)

    return assemble(
        statistics, options, scaling, eigenvalues, axes, most_components, method="gram", passes=2
    )


def _gathered(facts: Facts, width: int) -> np.ndarray:
    whole = np.empty((len(facts[0][1]), width))
    while facts:
        columns, values = facts.pop()
        whole[:, columns] = values
    return whole


def _orthonormal(axes: np.ndarray) -> np.ndarray:
    """Rounding leaves small axes not quite orthogonal to the large ones, so they are made so."""
    axes /= np.abs(axes).max(axis=1, keepdims=True)
    correction = np.linalg.inv(np.linalg.cholesky(axes @ axes.T))
    for start in range(0, axes.shape[1], 4096):
        axes[:, start : start + 4096] = correction @ axes[:, start : start + 4096]
    return axes


def _check(tiles: Tiles, box: Box, values: np.ndarray) -> None:
    names = tiles.names_in(box)
    for span in tiles.whole_spans():
        with tiles.location(span):
            check_values(values[tiles.place_of(span)], names)
