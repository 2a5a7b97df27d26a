"""A pass that finds the gaps, so that later passes can leave them out or fill them."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from eigenstream.compute.folds import Workers, in_groups
from eigenstream.compute.wide.tiles import RowSpan, Tiles
from eigenstream.data.grids import Box
from eigenstream.io.sources.sparse_matrices import SparseMatrix

_TILE_CELLS = 2**21
_TASKS = 16


def with_gaps_settled(tiles: Tiles, workers: Workers) -> Tiles:
    missing, (count, width) = tiles.options.missing, tiles.shape
    if missing == "error" or not (tiles.options.missing_values or _may_have_gaps(tiles)):
        return tiles
    spans = tiles.spans(max(1, _TILE_CELLS // width))
    tallest = max(span.stop - span.start for span in spans)
    boxes = tiles.column_boxes(max(1, _TILE_CELLS // tallest), len(tiles.places))
    places = [(span, box) for span in spans for box in boxes]
    found = workers.fold(partial(_survey, tiles), in_groups(places, _TASKS), operator.add)
    row_gaps, (column_gaps, sums, masses) = found[:count], found[count:].reshape(3, width)
    if not column_gaps.any():
        return tiles
    if missing == "mean":
        # A column with no value keeps its gaps, and is refused with its name.
        fill = np.divide(sums, masses, np.full(width, np.nan), where=masses > 0)
        return replace(tiles, fill=fill, has_gaps=True)
    live = column_gaps < count
    is_complete = (row_gaps == np.count_nonzero(~live)) & live.any()
    if is_complete.all():
        return tiles.keeping(live)
    counts = is_complete * (1.0 if tiles.counts is None else tiles.counts)
    return replace(tiles.keeping(live), counts=counts, has_gaps=True)


def _may_have_gaps(tiles: Tiles) -> bool:
    """Sparse rows are looked through as they are stored."""
    for matrix in tiles.matrices:
        if not isinstance(matrix, SparseMatrix):
            return True
        if any(np.isnan(b.table.values.data).any() for b in matrix.blocks(0, matrix.size, 2**26)):
            return True
    return False


def _survey(tiles: Tiles, places: Sequence[tuple[RowSpan, Box]]) -> np.ndarray:
    """Each row's gaps; each column's gaps, the weighted sum of its values, their weight."""
    count, width = tiles.shape
    found = np.zeros(count + 3 * width)
    row_gaps, by_column = found[:count], found[count:].reshape(3, width)
    for span, box in places:
        values, rows, columns = tiles.raw(span, box), tiles.place_of(span), tiles.columns_in(box)
        gaps = np.isnan(values)
        row_gaps[rows] += np.count_nonzero(gaps, axis=1)
        by_column[0, columns] += np.count_nonzero(gaps, axis=0)
        if tiles.options.missing == "mean":
            mass = np.ones(len(values)) if tiles.mass is None else tiles.mass[rows]
            tiles.check(span, box, values := np.where(gaps, 0, values))
            by_column[1:, columns] += [mass @ values, mass @ ~gaps]
    return found
