"""Rows → Moments, a cache-sized tile at a time."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.data.findings import NO_FINDINGS, joined, survey
from eigenstream.data.rows import Rows, join_rows
from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_VALUE, check_values
from eigenstream.errors import error_location
from eigenstream.linalg.blas import single_threaded_blas
from eigenstream.linalg.centring import buffer_like, centre, subtract_row
from eigenstream.linalg.gram import DIRECT_COLUMNS, add_gram
from eigenstream.linalg.sparse_rows import dense_tiles, is_sound, is_sparse
from eigenstream.moments.byte_products import FEWEST_BYTE_COLUMNS, MOST_BYTE_ROWS, add_byte_products
from eigenstream.moments.moments import Moments, empty_moments
from eigenstream.moments.pooling import Group, plain_group, pool, weighted_group
from eigenstream.moments.sparse_products import SparseProducts

# OpenBLAS packs panels of up to 384 rows, slowly when a panel's height is a multiple of 128.
# At 128 columns, tiles of 750 rows take a fifth less time than tiles of 768 or 2,048.
_TILE_STEP = 375
_TILE_NUMBERS = 100_000
#: Blocks under this many rows are gathered, because each tile has a fixed cost.
_GATHER_ROWS = 128
#: Tiles summed in sequence before they are pooled; bounds both memory and rounding.
_TILES_PER_POOL = 512
_POOL_NUMBERS = 2**20
_UNTHREADED_COLUMNS = 24
#: A value beyond 1e100 with a weight of 1e-50 or more cannot leave the sum of squares below this.
_SUSPECT_SQUARES = 1e140
#: Centring on a guessed mean may add this share to a column's sum of squares, and no more.
_NEAR, _MOST_MISSES = 0.2, 3


def tile_rows(width: int) -> int:
    """As many as fit the L2 cache, and at least one of OpenBLAS's panels."""
    return _TILE_STEP * max(1, _TILE_NUMBERS // (width * _TILE_STEP))


def moments_of(schema: Schema, blocks: Iterable[Rows]) -> Moments:
    accumulator = Accumulator(schema)
    for rows in blocks:
        accumulator.add(rows)
    return accumulator.finish()


class Accumulator:
    """One walk over blocks of rows, on one thread. A block is not read after `add` returns."""

    def __init__(self, schema: Schema) -> None:
        width = len(schema.columns)
        self._schema = schema
        self._tile_rows = tile_rows(width)
        self._pool_size = min(_TILES_PER_POOL, max(2, _POOL_NUMBERS // width))
        self._sparse = SparseProducts(self._tile_rows)
        self._room = self._ones = np.empty(0)
        self._within: np.ndarray = np.empty(0)
        #: An earlier tile's mean, which the next may be centred on; and how often that has failed.
        self._guess: np.ndarray | None = None
        self._misses = 0
        #: Rows whose Gram matrix is what centring on a guess has added to the sum.
        self._excess: list[np.ndarray] = []
        self._groups: list[Group] = []
        self._gathered: list[Rows] = []
        self._gathered_rows = self._dropped = 0
        self._total = empty_moments(schema)
        self._findings = NO_FINDINGS
        #: The sums of squares so far; and for each row, those beyond which rows are surveyed again.
        self._squares_before: Any = 0.0
        self._unusual: np.ndarray | None = None

    def add(self, rows: Rows) -> None:
        self._dropped += rows.dropped
        self._findings = joined(self._findings, rows.findings)
        if is_sparse(rows.values):
            self._add_sparse(rows)
        elif len(rows.values) >= _GATHER_ROWS:
            self._walk(rows)
        else:
            # Checked now, while an error can still give the row's number.
            check_values(rows.values, self._schema.columns)
            weights, counts = (None if v is None else v.copy() for v in (rows.weights, rows.counts))
            self._gathered.append(Rows(rows.values.copy(), weights, counts))
            self._gathered_rows += len(rows.values)
            if self._gathered_rows >= self._tile_rows:
                self._walk_gathered()

    def try_add(self, values: np.ndarray) -> bool:
        """Add plain rows as one tile, or do nothing. Rows that it takes are known to be sound."""
        if self._guess is None or not _GATHER_ROWS <= len(values) <= 2 * self._tile_rows:
            return False
        self._make_room(len(values))
        with np.errstate(invalid="ignore", over="ignore"):
            return self._add_near_guess(values)

    def finish(self) -> Moments:
        self._walk_gathered()
        self._pool()
        return replace(self._total, dropped=self._dropped, findings=self._findings)

    def _add_sparse(self, rows: Rows) -> None:
        values = rows.values
        if rows.is_plain and values.shape[0] >= _GATHER_ROWS and is_sound(values, MAX_VALUE):
            self._keep(self._sparse.add(self._sum(), values))
            return
        for start, tile in dense_tiles(values):
            with error_location(start):
                self.add(rows.beside(slice(start, start + len(tile)), tile))

    def _walk_gathered(self) -> None:
        blocks, self._gathered, self._gathered_rows = self._gathered, [], 0
        if blocks:
            self._walk(join_rows(blocks))

    def _walk(self, rows: Rows) -> None:
        values, is_plain = rows.values, rows.is_plain
        count, width = values.shape
        if is_plain and values.itemsize == 1 and width >= FEWEST_BYTE_COLUMNS:
            for _, some in dense_tiles(values, MOST_BYTE_ROWS):
                self._keep(add_byte_products(self._sum(), some))
            return
        self._make_room(min(count, self._tile_rows))
        start = 0
        with np.errstate(invalid="ignore", over="ignore"):
            while start < count:
                # The last two tiles share their rows, so that neither is very short.
                left, most = count - start, self._tile_rows
                stop = count if left <= most else start + min(most, -(-left // 2))
                if not is_plain:
                    self._add_weighted_tile(rows.take(slice(start, stop)), start)
                elif not self._add_near_guess(values[start:stop]):
                    self._add_tile(values[start:stop], start)
                start = stop
        self._survey(values)

    def _survey(self, values: np.ndarray) -> None:
        """Of the rows just added: the first, and any whose spread stands out from those."""
        squares = self._total.cross_products.diagonal()
        squares = squares + self._within.diagonal() if self._groups else squares
        gained, self._squares_before = squares - self._squares_before, squares
        is_first = self._unusual is None
        if self._unusual is None or np.count_nonzero(gained > len(values) * self._unusual):
            found = survey(values, gained, self._schema.columns, finds_counters=is_first)
            self._findings = joined(self._findings, found)
            self._unusual = gained * (2 / len(values)) if len(values) else None

    def _make_room(self, count: int) -> None:
        if len(self._ones) < count:
            self._ones, self._room = np.ones(count), np.empty(count * len(self._schema.columns))

    def _add_tile(self, tile: np.ndarray, first_row: int) -> None:
        origin, offset = centre(tile, None, buffer := buffer_like(self._room, tile))
        add_gram(self._sum(), buffer)
        # NaN and infinity spread to the trace, so clean data pays for no scan.
        if not self._within.trace() + origin @ origin < _SUSPECT_SQUARES:
            check_values(tile, self._schema.columns, first_row)
        elif len(origin) < DIRECT_COLUMNS and self._misses < _MOST_MISSES:
            self._guess = origin + offset
        self._keep(plain_group(len(tile), origin, offset))

    def _add_near_guess(self, tile: np.ndarray) -> bool:
        """Centre in one step, on an earlier tile's mean, unless that proves too far from its own.

        Narrow tiles spend more time on centring than on their products.
        """
        if self._guess is None:
            return False
        count, buffer = len(tile), subtract_row(tile, self._guess, buffer_like(self._room, tile))
        product, sums = np.dot(buffer.T, buffer), np.dot(self._ones[: len(tile)], buffer)
        squares, offset = product.diagonal(), sums / count
        is_near = np.count_nonzero(sums * offset <= _NEAR * squares) == len(sums)
        if not (is_near and squares @ squares < _SUSPECT_SQUARES**2):
            self._guess, self._misses = None, self._misses + 1
            return False
        within = self._sum()
        within += product
        self._misses = 0
        self._excess.append(sums / count**0.5)
        self._keep(plain_group(count, self._guess, offset))
        return True

    def _add_weighted_tile(self, rows: Rows, first_row: int) -> None:
        check_values(rows.values, self._schema.columns, first_row)
        mass = np.multiply(*rows.weights_and_counts())
        if dropped := len(mass) - int(np.count_nonzero(mass)):
            self._dropped += dropped
            rows, mass = rows.take(mass > 0), mass[mass > 0]
        if len(mass):
            mean = centre(rows.values, mass, buffer := buffer_like(self._room, rows.values))
            add_gram(self._sum(), buffer)
            self._keep(weighted_group(rows, *mean))

    def _sum(self) -> np.ndarray:
        """The cross-products of the groups not yet pooled. Call it once for each group."""
        if not self._groups:
            self._within = np.zeros(self._total.cross_products.shape)
        return self._within

    def _keep(self, group: Group) -> None:
        self._groups.append(group)
        if len(self._groups) == self._pool_size:
            self._pool()

    def _pool(self) -> None:
        if self._excess:
            add_gram(self._within, np.array(self._excess), sign=-1)
        self._excess, self._misses = [], 0
        if self._groups:
            self._total += Moments(self._schema, *pool(self._groups, self._within), self._within)
            self._groups = []


def blas_for_one_walk(columns: int) -> AbstractContextManager[None]:
    """BLAS threads speed up a single walk only if it is wide. BLAS uses none for the narrowest."""
    return (
        single_threaded_blas() if _UNTHREADED_COLUMNS < columns < DIRECT_COLUMNS else nullcontext()
    )
