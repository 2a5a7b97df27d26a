"""Any batches as Tiles. Those that cannot be read by columns, or twice, are copied to disk."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from msgspec.structs import replace as changed

from eigenstream.compute.batches import BatchReduction
from eigenstream.compute.executor import Progress
from eigenstream.compute.walks import Walk
from eigenstream.compute.wide.tiles import Tiles
from eigenstream.data.gaps import filled
from eigenstream.data.grids import plain_header
from eigenstream.data.preparation import Preparation, Prepared
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.rows import check_one_for_each_row, join_rows
from eigenstream.data.schema import Schema, positions
from eigenstream.data.selection import Selection
from eigenstream.data.tables import Table, check_values
from eigenstream.errors import Invalid, error_location
from eigenstream.io.formats import npy_tables
from eigenstream.io.sources.blocks import Source
from eigenstream.io.sources.matrices import ArrayLayout, Matrix, SlicedMatrix
from eigenstream.io.sources.npy_files import NpyFile
from eigenstream.io.sources.sparse_matrices import SparseMatrix
from eigenstream.options.parsing import only
from eigenstream.storage.locations import Entry


def stacked(
    batches: Iterable[Source | Table],
    preparation: Preparation,
    absent_chunks: str,
    progress: Progress,
    stack: ExitStack,
) -> Tiles:
    """A list's arrays are read in place if they can be."""
    options = preparation.options
    if isinstance(batches, list) and _are_alike(batches):
        skips = absent_chunks == "skip" and not all(isinstance(m, SparseMatrix) for m in batches)
        preparation = _with_labels_as_vectors(batches, preparation)
        options = preparation.options
        if not (options.weights or options.counts or options.required or skips):
            return _in_place(batches, preparation)
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eigenstream-")), "rows.npy")
    with path.open("wb") as file:
        copying = changed(preparation, keeps_gaps=True), partial(_CopyWalk, file)
        tiles = BatchReduction(*copying, None, None, progress).run(map(_unless_sparse, batches))
    assert tiles is not None  # a fit is found to be wide from its first rows
    return tiles


def _are_alike(batches: Sequence[Any]) -> bool:
    if not all(isinstance(batch, Matrix) for batch in batches):
        return False
    first, *others = (m.layout.grid for m in batches)
    return all(other == first for other in others)


def _with_labels_as_vectors(matrices: list[Matrix], preparation: Preparation) -> Preparation:
    """Weights and counts that are labels of the rows, such as a column of `obs`, need no copy."""
    options = preparation.options
    named = {name for name in (options.weights, options.counts, *options.required) if name}
    labels = [matrix.layout.template.row_labels for matrix in matrices]
    if not named or not all(own and named.issubset(own.names) for own in labels):
        return preparation
    selection, found = Selection(Schema(), (), None), []
    for matrix, own in zip(matrices, labels, strict=True):
        rows = own and own._replace(rows=range(matrix.size))
        with error_location(0, matrix.file):
            found.append(
                selection.rows(Table(np.zeros((matrix.size, 1)), row_labels=rows), options)
            )
    weights, counts = (joined := join_rows(found)).weights_and_counts()
    own_vectors = {"weights": weights, "counts": counts * ~np.isnan(joined.values[:, 0])}
    for name, vector in preparation.vectors.items():
        check_one_for_each_row(name, vector, len(weights))
        own_vectors[name] = own_vectors[name] * vector
    without = only(type(options), options, weights=None, counts=None, required=())
    return changed(preparation, options=without, vectors=own_vectors)


def _in_place(matrices: list[Matrix], preparation: Preparation) -> Tiles:
    schema = preparation.schema_of(matrices[0].layout.template)
    places = np.full(len(schema.fields), -1)
    places[list(positions(schema.columns, schema.fields))] = np.arange(len(schema.columns))
    tiles = Tiles(matrices, schema, preparation, places)
    for name, vector in preparation.vectors.items():
        check_one_for_each_row(name, vector, tiles.shape[0])
    return tiles


def _unless_sparse(batch: Source | Table) -> Source | Table:
    if isinstance(batch, SparseMatrix):
        raise Invalid(
            "unsupported_source",
            "sparse rows this wide are read several times, so they must be one matrix or a "
            "list of like ones; give weights and counts as vectors",
        )
    return batch


class _CopyWalk(Walk[Tiles]):
    def __init__(self, file: IO[bytes], preparation: Preparation) -> None:
        super().__init__(preparation)
        self._file = file
        self._weights_and_counts: list[np.ndarray] = []
        file.write(npy_tables.header((0, len(self.schema.columns)), np.dtype("f8")))

    def take(self, prepared: Prepared) -> None:
        rows, allows_gaps = prepared.parts[UNSPLIT], self.preparation.options.missing != "error"
        # Checked now, while an error can still give the row's number.
        check_values(filled(rows.values) if allows_gaps else rows.values, self.schema.columns)
        self._file.write(np.ascontiguousarray(rows.values, "f8").data)
        if not rows.is_plain:  # copied, since they may be columns of a block that is reused
            self._weights_and_counts.append(np.array(rows.weights_and_counts()))

    def finish(self) -> Tiles:
        file, shape = self._file, (self.seen - self.lost, len(self.schema.columns))
        entry = Entry(file.name, file.tell())
        file.seek(0)
        file.write(npy_tables.header(shape, np.dtype("f8")))
        file.flush()
        copy = SlicedMatrix(NpyFile(entry), ArrayLayout(plain_header(shape), [1]))
        copy.is_private = True
        vectors = np.hstack(self._weights_and_counts) if self._weights_and_counts else ()
        named = dict(zip(("weights", "counts"), vectors, strict=False))
        preparation = changed(self.preparation, vectors=named)
        return Tiles([copy], self.schema, preparation, np.arange(shape[1]), self.lost)
