"""A pass that finds the gaps, so that later passes can leave them out or fill them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec.structs import replace as changed

from eigenstream.compute.column_means import ColumnMeans, no_means
from eigenstream.compute.executor import Executor, add_each, in_groups
from eigenstream.compute.wide.tiles import RowSpan, Tiles
from eigenstream.data.findings import Findings, by_column
from eigenstream.data.grids import Box
from eigenstream.data.schema import with_only
from eigenstream.io.sources.sparse_matrices import SparseMatrix

_TILE_CELLS = 2**21
_TASKS = 16


def with_gaps_settled(tiles: Tiles, executor: Executor) -> Tiles:
    preparation, (count, width) = tiles.preparation, tiles.shape
    options = preparation.options
    if options.missing == "error" or not (options.missing_values or _may_have_gaps(tiles)):
        return tiles
    spans = tiles.spans(max(1, _TILE_CELLS // width))
    tallest = max(span.stop - span.start for span in spans)
    boxes = tiles.column_boxes(max(1, _TILE_CELLS // tallest), len(tiles.places))
    groups = in_groups([(span, box) for span in spans for box in boxes], _TASKS)
    gaps, means = executor.reduce(partial(_scan, tiles), groups, add_each)
    if not gaps.any():
        return tiles
    present = gaps[count:] < count
    counts = by_column(gaps[count:] * present, tiles.schema.columns)
    places = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[tiles.places]
    tiles = replace(tiles, schema=with_only(tiles.schema, present), places=places)
    if options.missing == "mean" and counts:
        filling = changed(preparation, means=means.fill[present])
        return replace(tiles, preparation=filling, has_gaps=True, findings=Findings(filled=counts))
    if (is_complete := (gaps[:count] == np.count_nonzero(~present)) & present.any()).all():
        return tiles
    vectors = {
        **preparation.vectors,
        "counts": is_complete * preparation.vectors.get("counts", 1.0),
    }
    dropping = changed(preparation, vectors=vectors)
    return replace(tiles, preparation=dropping, has_gaps=True, findings=Findings(gaps=counts))


def _may_have_gaps(tiles: Tiles) -> bool:
    """Sparse rows are looked through as they are stored."""
    for matrix in tiles.matrices:
        if not isinstance(matrix, SparseMatrix):
            return True
        if any(np.isnan(b.table.values.data).any() for b in matrix.blocks(0, matrix.size, 2**26)):
            return True
    return False


def _scan(tiles: Tiles, places: Sequence[tuple[RowSpan, Box]]) -> tuple[np.ndarray, ColumnMeans]:
    """How many gaps each row has, and then each column; and the columns' means if wanted."""
    count, width = tiles.shape
    gaps, total = np.zeros(count + width), no_means(width)
    for span, box in places:
        values, columns = tiles.raw(span, box), tiles.columns_in(box)
        is_gap = np.isnan(values)
        gaps[tiles.place_of(span)] += np.count_nonzero(is_gap, axis=1)
        gaps[count + columns] += np.count_nonzero(is_gap, axis=0)
        if tiles.preparation.options.missing == "mean":
            with tiles.location(span):
                found = ColumnMeans.of(tiles.rows(span, values), tiles.names_in(box))
            found += ColumnMeans(total.means[columns], total.masses[columns])
            total.means[columns], total.masses[columns] = found.means, found.masses
    return gaps, total
