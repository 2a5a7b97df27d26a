"""Whatever holds rows, as Sources (read in runs, in parallel) and Tables (already in memory)."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table, is_dask_array, is_frame
from eigenstream.data.grids import Axis, feature_dims_like
from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_COLUMNS, Table
from eigenstream.data.xarrays import axes_of, data_array, is_xarray
from eigenstream.errors import Invalid, Unreadable, error_location, quote
from eigenstream.io import zipped
from eigenstream.io.formats import NPY, gzip_bodies, sniff
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.sources.blocks import Source
from eigenstream.io.sources.matrices import (
    PARALLEL_NUMBERS,
    ArrayLayout,
    DaskMatrix,
    Matrix,
    SlicedMatrix,
    unnamed_axes,
)
from eigenstream.io.sources.npy_files import NpyFile
from eigenstream.io.sources.sparse_matrices import CsrInMemory
from eigenstream.io.sources.table_files import TableFile, TableFiles
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.options import ArrayOptions
from eigenstream.storage.locations import S3, Entry, entries
from eigenstream.storage.zarr_nodes import open_node


@dataclass(frozen=True)
class Opener:
    """Opens sources as batches. `schema` is what earlier rows fixed, if anything."""

    options: ArrayOptions
    schema: Schema | None = None
    max_columns: int = MAX_COLUMNS
    #: Keeps stores open so that they can be read again. Without it, each closes after its batch.
    keeper: ExitStack | None = None

    def batches(self, source: Any) -> Iterator[Source | Table]:
        if isinstance(source, Source | Table):
            yield source
        elif isinstance(source, str | os.PathLike):
            yield from self._at(os.fspath(source))
        elif is_zarr(source):
            yield self._zarr(source)
        elif is_xarray(source):
            array = data_array(source, self.options.variable)
            yield self._array(array.data if array.chunks else array.variable, axes_of(array))
        elif is_sparse(source):
            rows = as_table(source).values
            yield CsrInMemory(rows, ArrayLayout(unnamed_axes(rows.shape), None, self.max_columns))
        elif is_one_table(source):
            yield as_table(source, self.options.variable)
        elif hasattr(source, "shape") and hasattr(source, "dtype"):
            is_plain = isinstance(source, np.ndarray) and source.ndim == 2
            if is_plain and source.size < PARALLEL_NUMBERS and not self.options.feature_dims:
                yield as_table(source)
            else:
                yield self._array(source)
        elif isinstance(source, Iterable) and not isinstance(source, bytes | io.IOBase):
            for batch in source:
                yield from self.batches(batch)
        else:
            kinds = "an array, a data frame, a path, rows or an iterable of these"
            raise Invalid("unsupported_source", f"{quote(type(source).__name__)} is not {kinds}")

    def _array(self, array: Any, axes: list[Axis] | None = None) -> Matrix:
        if not is_dask_array(array):
            return SlicedMatrix(array, self._lay_out(axes or unnamed_axes(array.shape)))
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        return DaskMatrix(array, self._lay_out(axes or unnamed_axes(array.shape)))

    def _zarr(self, node: Any) -> Matrix:
        from eigenstream.io.sources.zarr.groups import open_matrix

        return open_matrix(node, self.options, self._lay_out)

    def _lay_out(self, axes: list[Axis]) -> ArrayLayout:
        known = feature_dims_like(axes, self.schema.grid if self.schema else None)
        return ArrayLayout(axes, self.options.feature_dims or known, self.max_columns)

    def _context(self) -> ReadContext:
        return ReadContext(
            self.options, self.schema.fields if self.schema else (), self.max_columns
        )

    def _at(self, location: str) -> Iterator[Source | Table]:
        if os.path.exists(location) and not (os.path.isfile(location) or os.path.isdir(location)):
            with open(location, "rb") as pipe:  # it cannot be read twice, or in pieces
                data = pipe.read()
            yield sniff(data).read(data, self._context())
            return
        found = listed(location)
        yield from self.sources(found, is_alone=len(found) == 1)

    def sources(self, found: Iterable[Entry], is_alone: bool) -> Iterator[Source]:
        """Each array by itself, and files of tables that follow each other as one."""
        context = self._context()
        tables: list[TableFile] = []
        for entry in found:
            head = b"" if entry.is_store else _head(entry)
            if entry.is_store or head.startswith((zipped.MAGIC, *NPY.magic)):
                if tables:
                    yield TableFiles(tables)
                    tables = []
                yield from self._array_at(entry, head, is_alone)
            elif head:
                tables.append(TableFile(entry, head.startswith(gzip_bodies.MAGIC), context))
        if tables:
            yield TableFiles(tables)

    def _array_at(self, entry: Entry, head: bytes, is_alone: bool) -> Iterator[Matrix]:
        name = None if is_alone else entry.location
        with error_location(0, name), ExitStack() as own:
            stack = self.keeper or own
            if head.startswith(NPY.magic):
                matrix = self._array(NpyFile(entry))
            else:
                node = open_node(_local_zip(entry, stack) if head else entry.location)
                matrix = self._zarr(node)
                matrix.is_private = bool(head) and entry.location.startswith(S3)
                stack.enter_context(node.store)
            matrix.file, matrix.location = name, entry.location
            yield matrix


def listed(location: str) -> list[Entry]:
    found = entries(location)
    if not any(entry.size or entry.is_store for entry in found):
        raise Unreadable("empty_input", f"there is nothing to read in {quote(location)}")
    return found


def _head(entry: Entry) -> bytes:
    with entry.open() as file:
        return file.read(8)


def _local_zip(entry: Entry, stack: ExitStack) -> str:
    """Zarr reads a zip file only from a disk."""
    if not entry.location.startswith(S3):
        return entry.location
    copy = stack.enter_context(tempfile.NamedTemporaryFile(suffix=".zip"))  # noqa: SIM115
    with entry.open() as file:
        shutil.copyfileobj(file, copy)
    copy.flush()
    return copy.name


def is_zarr(source: Any) -> bool:
    return type(source).__module__.startswith("zarr.")


def is_one_table(source: Any) -> bool:
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], str):  # a path, or the label that starts a row
            return 0 in map(_depth, source)
        return not source or _depth(source[0]) < 2
    return is_frame(source) or isinstance(source, Mapping) or getattr(source, "ndim", None) == 1


def _depth(item: Any) -> int:
    """0 for a value, 1 for a row, and 2 for a batch."""
    if isinstance(item, str | os.PathLike | Source | Table) or is_xarray(item):
        return 2
    if isinstance(item, list | tuple):
        return 1 if item and not isinstance(item[0], list | tuple | Mapping | np.ndarray) else 2
    return 1 if isinstance(item, Mapping) else len(getattr(item, "shape", ()))
