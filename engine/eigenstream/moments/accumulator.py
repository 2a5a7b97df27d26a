"""Rows → Moments, a cache-sized tile at a time."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.data.rows import Rows
from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_VALUE, check_values
from eigenstream.errors import error_location
from eigenstream.linalg.centring import buffer_like, centre, subtract_row
from eigenstream.linalg.gram import DIRECT_COLUMNS, add_gram
from eigenstream.linalg.sparse_rows import dense_tiles, is_sound, nearly_centred, transposed
from eigenstream.moments.moments import Group, Moments, pair_products, pool

# OpenBLAS packs panels of up to 384 rows, slowly when a panel's height is a multiple of 128.
# At 128 columns, tiles of 750 rows take a fifth less time than tiles of 768 or 2,048.
_TILE_STEP = 375
_TILE_NUMBERS = 100_000
#: Blocks under this many rows are gathered, because each tile has a fixed cost.
_GATHER_ROWS = 128
#: Tiles summed in sequence before they are pooled; bounds both memory and rounding.
_TILES_PER_POOL = 512
_POOL_NUMBERS = 2**20
#: A sparse product costs this many times as much for each pair of values as syrk does.
_SPARSE_COST = 35
#: With fewer products in each walk, syrk is done before the sparse product would be compiled.
_WORTH_COMPILING = 2**32
#: A value beyond 1e100 with a weight of 1e-50 or more cannot leave the sum of squares below this.
_SUSPECT_SQUARES = 1e140
#: A guess may add this share to a column's sum of squares. Drifting rows soon stop the guessing.
_NEAR, _MOST_MISSES = 0.2, 3
#: 128² × 1,024 is 2²⁴, where float32's whole numbers end.
_BYTE_TILE_ROWS, _BYTE_GROUP_ROWS, _BYTE_COLUMNS = 1000, 2**16, 32


def tile_rows(width: int) -> int:
    """As many as fit the L2 cache, and at least one panel."""
    return _TILE_STEP * max(1, _TILE_NUMBERS // (width * _TILE_STEP))


def moments_of(schema: Schema, blocks: Iterable[Rows]) -> Moments:
    accumulator = Accumulator(schema)
    for rows in blocks:
        accumulator.add(rows)
    return accumulator.finish()


class Accumulator:
    """One walk over blocks of rows, on one thread. A block is not read after `add` returns."""

    def __init__(self, schema: Schema, diagonal: bool = False) -> None:
        """With `diagonal`, only each column's own sum of squares is kept."""
        width = len(schema.columns)
        self._schema = schema
        self._tile_rows = max(16, _TILE_NUMBERS // width) if diagonal else tile_rows(width)
        self._gather_rows = 0 if diagonal else _GATHER_ROWS
        self._pool_size = min(_TILES_PER_POOL, max(2, _POOL_NUMBERS // width))
        self._is_diagonal = diagonal
        self._room = np.empty(0)
        self._guess: np.ndarray | None = None
        self._misses = 0
        #: Rows whose Gram matrix is what centring on a guess has added to the sum.
        self._excess: list[np.ndarray] = []
        self._ones = np.empty(0)
        self._within: np.ndarray = np.empty(0)
        self._groups: list[Group] = []
        self._gathered: list[Rows] = []
        self._gathered_rows = 0
        self._dropped = 0
        self._avoidable_products = 0
        self._total = Moments.empty(schema, diagonal)

    def add(self, rows: Rows) -> None:
        self._dropped += rows.dropped
        if len(rows.values) >= self._gather_rows:
            self._walk(rows)
            return
        # Checked now, while the rows still know their place.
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

    def add_sparse(self, rows: Rows) -> None:
        """`rows.values` is CSR. Where it is faster, tiles of it are made dense."""
        values: Any = rows.values
        count = values.shape[0]
        is_weighted = rows.weights is not None or rows.counts is not None
        if not is_sound(values, MAX_VALUE) or (
            not self._is_diagonal and (is_weighted or count < _GATHER_ROWS)
        ):
            for start, tile in dense_tiles(values):
                with error_location(start):
                    self.add(rows.beside(slice(start, start + len(tile)), tile))
            return
        weights, counts = (np.ones(count) if v is None else v for v in (rows.weights, rows.counts))
        counted, dropped = Rows(weights, weights, counts).tally()
        self._dropped += dropped
        if not counted:
            return
        mass = weights * counts
        values, origin, offset = nearly_centred(values, mass)
        within = self._sum()
        if self._is_diagonal:
            within += transposed(values.power(2)) @ mass
        elif self._prefers_sparse_gram(values):
            from eigenstream.linalg.sparse_gram import add_sparse_gram

            add_sparse_gram(within, values)
        else:
            for _, tile in dense_tiles(values, self._tile_rows):
                add_gram(within, tile)
        add_gram(within, np.sqrt(mass.sum()) * offset[np.newaxis], sign=-1)
        self._keep(_weighted_group(counted, weights, counts, origin, offset))

    def finish(self) -> Moments:
        self._walk_gathered()
        self._pool()
        return replace(self._total, dropped=self._dropped)

    def _prefers_sparse_gram(self, rows: Any) -> bool:
        count, width = rows.shape
        pairs, products = np.square(np.diff(rows.indptr), dtype=float).sum(), count * width**2
        if width < DIRECT_COLUMNS or products <= _SPARSE_COST * pairs:
            return False
        self._avoidable_products += products
        return bool(self._avoidable_products > _WORTH_COMPILING)

    def _walk_gathered(self) -> None:
        blocks, self._gathered, self._gathered_rows = self._gathered, [], 0
        if blocks:
            sizes = [len(block.values) for block in blocks]
            weights = _joined([block.weights for block in blocks], sizes)
            counts = _joined([block.counts for block in blocks], sizes)
            self._walk(Rows(np.concatenate([block.values for block in blocks]), weights, counts))

    def _walk(self, rows: Rows) -> None:
        values, is_plain = rows.values, rows.weights is None and rows.counts is None
        count, width = values.shape
        if is_plain and values.itemsize == 1 and width >= _BYTE_COLUMNS and not self._is_diagonal:
            for start in range(0, count, _BYTE_GROUP_ROWS):
                self._add_bytes(values[start : start + _BYTE_GROUP_ROWS])
            return
        self._make_room(min(count, self._tile_rows))
        start = 0
        with np.errstate(invalid="ignore", over="ignore"):
            while start < count:
                # The last two tiles share their rows, so that neither is very short.
                left = count - start
                stop = (
                    count
                    if left <= self._tile_rows
                    else start + min(self._tile_rows, -(-left // 2))
                )
                if not is_plain:
                    self._add_weighted_tile(rows, slice(start, stop))
                elif not self._add_near_guess(values[start:stop]):
                    self._add_tile(values[start:stop], start)
                start = stop

    def _make_room(self, count: int) -> None:
        if len(self._ones) < count:
            self._ones, self._room = np.ones(count), np.empty(count * len(self._schema.columns))

    def _add_tile(self, tile: np.ndarray, first_row: int) -> None:
        origin, offset = self._add_centred(tile, None)
        # NaN and infinity spread to the trace, so clean data pays for no scan.
        squares = self._within.sum() if self._is_diagonal else self._within.trace()
        if not squares + origin @ origin < _SUSPECT_SQUARES:
            check_values(tile, self._schema.columns, first_row)
        elif len(origin) < DIRECT_COLUMNS and not self._is_diagonal and self._misses < _MOST_MISSES:
            self._guess = origin + offset
        self._keep(_plain_group(len(tile), origin, offset))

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
        self._keep(_plain_group(count, self._guess, offset))
        return True

    def _add_bytes(self, values: np.ndarray) -> None:
        """Sums of products of 8-bit values are exact in float32, which is twice as fast."""
        count, width = values.shape
        middle = 0 if values.dtype.kind == "i" else 128
        products, sums = np.zeros((width, width)), np.zeros(width)
        for start in range(0, count, _BYTE_TILE_ROWS):
            tile = np.subtract(values[start : start + _BYTE_TILE_ROWS], middle, dtype=np.float32)
            products += np.dot(tile.T, tile)
            sums += np.dot(np.ones(len(tile), np.float32), tile)
        products *= count  # these are whole numbers under 2⁵³, so nothing cancels
        products -= np.outer(sums, sums)
        within = self._sum()
        within += products / count
        self._keep(
            _plain_group(
                count,
                np.round(sums / count) + middle,
                (sums - count * np.round(sums / count)) / count,
            )
        )

    def _add_weighted_tile(self, rows: Rows, span: slice) -> None:
        tile = rows.values[span]
        check_values(tile, self._schema.columns, span.start)
        ones = self._ones[: len(tile)]
        weights = ones if rows.weights is None else rows.weights[span]
        counts = ones if rows.counts is None else rows.counts[span]
        counted, dropped = Rows(tile, weights, counts).tally()
        if dropped:
            self._dropped += dropped
            kept = weights * counts > 0
            tile, weights, counts = tile[kept], weights[kept], counts[kept]
            if not len(tile):
                return
        mass = weights * counts
        self._keep(_weighted_group(counted, weights, counts, *self._add_centred(tile, mass)))

    def _add_centred(
        self, tile: np.ndarray, mass: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        buffer = buffer_like(self._room, tile)
        mean = centre(tile, mass, buffer)
        add_gram(self._sum(), buffer)
        return mean

    def _sum(self) -> np.ndarray:
        """That of the groups not yet pooled. Call it once for each group."""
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
            self._total += pool(self._schema, self._groups, self._within)
            self._groups = []


def _plain_group(count: int, origin: np.ndarray, offset: np.ndarray) -> Group:
    weight = float(count)
    return Group(count, weight, weight, weight * (count - 1), origin, offset)


def _weighted_group(
    rows: int, weights: np.ndarray, counts: np.ndarray, origin: np.ndarray, offset: np.ndarray
) -> Group:
    mass = weights * counts
    pairs = pair_products(mass) + float(mass @ (weights * (counts - 1)))
    return Group(rows, float(mass.sum()), float(mass @ weights), pairs, origin, offset)


def _joined(vectors: list[np.ndarray | None], sizes: list[int]) -> np.ndarray | None:
    if all(vector is None for vector in vectors):
        return None
    filled = [np.ones(n) if v is None else v for v, n in zip(vectors, sizes, strict=True)]
    return np.concatenate(filled)
