"""Any batches as Tiles. Those that cannot be read by columns, or twice, are copied to disk."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.compute.accumulating import Progress
from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.compute.walks import wrong_length
from eigenstream.compute.wide.tiles import Tiles
from eigenstream.data.gaps import with_gaps_marked
from eigenstream.data.rows import Rows
from eigenstream.data.schema import Schema, positions
from eigenstream.data.selection import select_to_accumulate
from eigenstream.data.tables import MAX_FIELDS, Table, check_values
from eigenstream.errors import Invalid, error_location
from eigenstream.io.formats import npy_tables
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.io.sources.matrices import ArrayLayout, Matrix, SlicedMatrix, unnamed_axes
from eigenstream.io.sources.npy_files import NpyFile
from eigenstream.io.sources.sparse_matrices import SparseMatrix
from eigenstream.options import SourceOptions
from eigenstream.storage.locations import Entry


def stacked(
    batches: Iterable[Source | Table],
    options: SourceOptions,
    vectors: Mapping[str, np.ndarray],
    progress: Progress,
    stack: ExitStack,
) -> Tiles:
    """A list's arrays are read in place if they can be."""
    if (
        isinstance(batches, list)
        and _are_alike(batches)
        and not _needs_whole_rows(options, batches)
    ):
        selection = select_to_accumulate(batches[0].layout.template, options, None)
        places = np.full(len(selection.names), -1)
        chosen = positions(selection.schema.columns, selection.names)
        places[list(chosen)] = np.arange(len(chosen))
        tiles = Tiles(batches, selection.schema, options, places)
    else:
        tiles = _copied(batches, options, progress, stack)
    for name, vector in vectors.items():
        if len(vector) != tiles.shape[0]:
            raise wrong_length(name, vector)
    given: Any = vectors
    return replace(tiles, **given)


def _are_alike(batches: Sequence[Any]) -> bool:
    if not all(isinstance(batch, Matrix) for batch in batches):
        return False
    first, *others = ((m.layout.template.names, m.layout.feature_box) for m in batches)
    return all(other == first for other in others)


def _needs_whole_rows(options: SourceOptions, matrices: Sequence[Any]) -> bool:
    skips = options.absent_chunks == "skip" and not all(
        isinstance(m, SparseMatrix) for m in matrices
    )
    return bool(options.weights or options.counts or options.required or skips)


def _copied(
    batches: Iterable[Source | Table], options: SourceOptions, progress: Progress, stack: ExitStack
) -> Tiles:
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eigenstream-")), "rows.npy")
    schema: Schema | None = None
    weighing: list[Rows] = []
    count = dropped = 0
    with path.open("wb") as file:
        for block in _blocks(batches, progress):
            dropped += block.skipped
            if not len(block.table.values):
                continue
            with error_location(block.first if block.file else count + dropped, block.file):
                table = with_gaps_marked(block.table, options.missing_values)
                selection = select_to_accumulate(table, options, schema)
                rows = selection.rows(table, options)
                # Checked now, while the rows still know their place.
                gaps = np.isnan(rows.values) & (options.missing != "error")
                check_values(np.where(gaps, 0, rows.values), selection.schema.columns)
            if schema is None:
                schema = selection.schema
                file.write(npy_tables.header((0, len(schema.columns)), np.dtype("f8")))
            file.write(np.ascontiguousarray(rows.values, "f8").data)
            weighing.append(replace(rows, values=np.empty(0)))
            count += len(rows.values)
        schema = schema or Schema(("",))
        shape = (count, len(schema.columns))
        file.seek(0)
        file.write(npy_tables.header(shape, np.dtype("f8")))
    copy = SlicedMatrix(
        NpyFile(Entry(str(path), path.stat().st_size)),
        ArrayLayout(unnamed_axes(shape), None, MAX_FIELDS),
    )
    copy.is_private = True
    joined: Any = {
        name: np.concatenate([getattr(rows, name) for rows in weighing])
        for name in ("weights", "counts")
        if getattr(options, name) and weighing
    }
    return Tiles([copy], schema, options, np.arange(shape[1]), dropped=dropped, **joined)


def _blocks(batches: Iterable[Source | Table], progress: Progress) -> Iterator[Block]:
    for batch in batches:
        if isinstance(batch, Table):
            yield Block(batch)
            continue
        if isinstance(batch, SparseMatrix):
            raise Invalid(
                "unsupported_source",
                "sparse rows this wide are read several times, so they must be one matrix or a "
                "list of like ones; give weights and counts as vectors",
            )
        with error_location(0, batch.file):
            for block in batch.blocks(0, batch.size, block_bytes_for(None)):
                yield block
                progress(block.end, batch.size)
