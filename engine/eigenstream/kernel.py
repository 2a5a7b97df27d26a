"""Rows → Moments, a cache-sized tile at a time."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from eigenstream.columns import Schema
from eigenstream.gram import add_gram
from eigenstream.moments import Group, Moments, pair_products, pool
from eigenstream.rows import Rows
from eigenstream.tables import check_values

# OpenBLAS packs panels of up to 384 rows, slowly when a panel's height is a multiple of 128.
# At 128 columns, tiles of 750 rows take a fifth less time than tiles of 768 or 2,048.
_TILE_STEP = 375
_TILE_NUMBERS = 100_000
#: Blocks under this many rows are gathered, because each tile has a fixed cost.
_GATHER_ROWS = 128
#: Tiles summed in sequence before they are pooled; bounds both memory and rounding.
_TILES_PER_POOL = 512
#: A value beyond 1e100 with a weight of 1e-50 or more cannot leave the sum of squares below this.
_SUSPECT_SQUARES = 1e140
_EXACT_INTEGERS = 2.0**52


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

    def __init__(self, schema: Schema) -> None:
        width = len(schema.columns)
        self._schema = schema
        self._tile_rows = tile_rows(width)
        self._buffer = np.empty((0, width))
        self._ones = np.empty(0)
        self._within = np.empty((0, 0))
        self._groups: list[Group] = []
        self._gathered: list[Rows] = []
        self._gathered_rows = 0
        self._dropped = 0
        self._total = Moments.empty(schema)

    def add(self, rows: Rows) -> None:
        self._dropped += rows.dropped
        if len(rows.values) >= _GATHER_ROWS:
            self._walk(rows)
            return
        # Checked now, while the rows still know their place.
        check_values(rows.values, self._schema.columns)
        weights, counts = (None if v is None else v.copy() for v in (rows.weights, rows.counts))
        self._gathered.append(Rows(rows.values.copy(), weights, counts))
        self._gathered_rows += len(rows.values)
        if self._gathered_rows >= self._tile_rows:
            self._walk_gathered()

    def finish(self) -> Moments:
        self._walk_gathered()
        self._pool()
        return replace(self._total, dropped=self._dropped)

    def _walk_gathered(self) -> None:
        blocks, self._gathered, self._gathered_rows = self._gathered, [], 0
        if blocks:
            sizes = [len(block.values) for block in blocks]
            weights = _joined([block.weights for block in blocks], sizes)
            counts = _joined([block.counts for block in blocks], sizes)
            self._walk(Rows(np.concatenate([block.values for block in blocks]), weights, counts))

    def _walk(self, rows: Rows) -> None:
        count = len(rows.values)
        tallest = self._tile_rows * 3 // 2
        if len(self._buffer) < min(count, tallest):
            self._buffer = np.empty((min(count, tallest), rows.values.shape[1]))
            self._ones = np.ones(len(self._buffer))
        start = 0
        with np.errstate(invalid="ignore", over="ignore"):
            while start < count:
                # A short last tile joins the one before it.
                stop = count if count - start <= tallest else start + self._tile_rows
                if rows.weights is None and rows.counts is None:
                    self._add_tile(rows.values[start:stop], start)
                else:
                    self._add_weighted_tile(rows, slice(start, stop))
                start = stop

    def _add_tile(self, tile: np.ndarray, first_row: int) -> None:
        count = len(tile)
        origin, offset = self._add_centred(tile, None, 0)
        # NaN and infinity spread to the trace, so clean data pays for no scan.
        if not self._within.trace() + origin @ origin < _SUSPECT_SQUARES:
            check_values(tile, self._schema.columns, first_row)
        weight = float(count)
        self._keep(Group(count, weight, weight, weight * (count - 1), origin, offset))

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
        origin, offset = self._add_centred(tile, mass, int(mass.argmax()))
        pairs = pair_products(mass) + float(mass @ (weights * (counts - 1)))
        squares = float(mass @ weights)
        self._keep(Group(counted, float(mass.sum()), squares, pairs, origin, offset))

    def _add_centred(
        self, tile: np.ndarray, mass: np.ndarray | None, anchor: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Centre in two steps, add the Gram matrix, and return the mean's two parts.

        Subtracting one row removes any offset and makes a constant column exactly zero.
        Subtracting the mean of what is left undoes the harm if that row was an outlier.
        """
        buffer = self._buffer[: len(tile)]
        origin = tile[anchor].astype(np.float64)
        subtract_row(tile, origin, buffer)
        if mass is None:
            offset = np.dot(self._ones[: len(tile)], buffer) / len(tile)
            buffer -= offset
        else:
            offset = np.dot(mass, buffer) / mass.sum()
            buffer -= offset
            buffer *= np.sqrt(mass)[:, np.newaxis]
        if not self._groups:
            self._within = np.zeros((len(origin), len(origin)))
        add_gram(self._within, buffer)
        return origin, offset

    def _keep(self, group: Group) -> None:
        self._groups.append(group)
        if len(self._groups) == _TILES_PER_POOL:
            self._pool()

    def _pool(self) -> None:
        if self._groups:
            self._total += pool(self._schema, self._groups, self._within)
            self._groups = []


def subtract_row(tile: np.ndarray, row: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`tile − row` into float64 `out`, whatever the tile's type."""
    dtype = tile.dtype
    if dtype == np.float64:
        np.subtract(tile, row, out=out)
    elif dtype.itemsize > 8 or (dtype.itemsize == 8 and np.abs(row).max() > _EXACT_INTEGERS):
        # Converting first would round away the differences.
        with np.errstate(over="ignore"):
            np.subtract(tile, row, out=out, dtype=np.longdouble, casting="unsafe")
    else:
        np.copyto(out, tile)
        out -= row
    return out


def _joined(vectors: list[np.ndarray | None], sizes: list[int]) -> np.ndarray | None:
    if all(vector is None for vector in vectors):
        return None
    filled = [np.ones(n) if v is None else v for v, n in zip(vectors, sizes, strict=True)]
    return np.concatenate(filled)
