"""Whatever holds rows, as Sources (read in runs, in parallel) and Tables (already in memory)."""

import io
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table
from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import check_taken, insisted_on
from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_COLUMNS, MAX_FIELDS, Table
from eigenstream.data.transposition import oriented
from eigenstream.data.xarrays import is_xarray
from eigenstream.errors import Invalid, Unreadable, error_location, quote
from eigenstream.io.formats.compression import compression_of, decompress
from eigenstream.io.sources.array_files import holds_arrays, matrix_at
from eigenstream.io.sources.array_objects import is_array, is_zarr, matrix_of
from eigenstream.io.sources.blocks import Source
from eigenstream.io.sources.bodies import read_body
from eigenstream.io.sources.frames import FrameStream, is_frame, open_frame
from eigenstream.io.sources.matrices import PARALLEL_NUMBERS, Matrix
from eigenstream.io.sources.side_by_side import paired, parts_of
from eigenstream.io.sources.table_files import TableFile, TableFiles
from eigenstream.options import TableOptions
from eigenstream.storage.listings import entries
from eigenstream.storage.locations import Entry, is_pipe


@dataclass(frozen=True)
class Opener:
    """Opens sources as batches. `schema` is what earlier rows fixed, if anything."""

    options: TableOptions
    schema: Schema | None = None
    max_columns: int = MAX_COLUMNS
    #: Keeps stores open so that they can be read again. Without it, each closes after its batch.
    keeper: ExitStack | None = None
    #: The options that must take effect. By default, all that were given.
    insisted: frozenset[str] | None = None

    @property
    def context(self) -> ReadContext:
        is_cut_down = getattr(self.options, "columns", None) is not None
        widest = MAX_FIELDS if is_cut_down else self.max_columns
        return ReadContext(self.options, self.schema or Schema(), widest)

    def batches(self, source: Any) -> Generator[Source | Table, None, None]:
        return self._checked(lambda opener: opener._open(source), isinstance(source, Iterator))

    def sources(self, found: Iterable[Entry], is_alone: bool) -> Iterator[Source]:
        """Each array by itself, and files of tables that follow each other as one."""
        return self._checked(lambda opener: opener._sources(found, is_alone), is_once=False)

    def _checked(self, open_with: Any, is_once: bool) -> Generator[Any, None, None]:
        """An option must apply to some batch. Where it can be, that is known before any is read."""
        unused = set(insisted_on(vars(self.options)) if self.insisted is None else self.insisted)
        count = 0
        for count, batch in enumerate(paired(open_with(self), self.context.wanted_variables), 1):
            unused -= _taken(batch, unused)
            if unused and count == 1 and not is_once and isinstance(batch, Source):
                for later in islice(open_with(replace(self, keeper=None)), 1, None):
                    unused -= _taken(later, unused)
                check_taken(unused)
            yield batch
        check_taken(unused if count else ())

    def _open(self, source: Any) -> Iterator[Source | Table]:
        context = self.context
        if isinstance(source, Source | Table):
            yield source
        elif isinstance(source, str | os.PathLike):
            yield from self._at(os.fspath(source))
        elif _is_small_matrix(source) and not (context.options.feature_dims or _may_turn(context)):
            yield as_table(source)
        elif is_rows(source):
            yield oriented(as_table(source, context), context)
        elif is_frame(source):
            batch = open_frame(source, context)
            with ExitStack() as own:
                if isinstance(batch, FrameStream):
                    (self.keeper or own).callback(batch.close)
                yield oriented(batch, context) if isinstance(batch, Table) else batch
        elif is_array(source):
            yield matrix_of(source, context)
        elif isinstance(source, Iterable) and not isinstance(source, bytes | io.IOBase):
            for batch in source:
                yield from self._open(batch)
        else:
            kinds = "an array, a data frame, a path, rows or an iterable of these"
            raise Invalid("unsupported_source", f"{quote(type(source).__name__)} is not {kinds}")

    def _at(self, location: str) -> Iterator[Source | Table]:
        if is_pipe(location):
            with open(location, "rb") as pipe:
                data = pipe.read()
            yield read_body(decompress(data, self.context), None, self.context)
            return
        found = listed(location)
        yield from self._sources(found, is_alone=len(found) == 1)

    def _sources(self, found: Iterable[Entry], is_alone: bool) -> Iterator[Source]:
        context = self.context
        tables: list[TableFile] = []
        for entry in found:
            head = b"" if entry.is_store else _head(entry)
            if holds_arrays(entry, head):
                if tables:
                    yield TableFiles(tables)
                    tables = []
                yield from self._array_at(entry, head, is_alone)
            elif head:
                tables.append(TableFile(entry, compression_of(head), context))
        if tables:
            yield TableFiles(tables)

    def _array_at(self, entry: Entry, head: bytes, is_alone: bool) -> Iterator[Matrix]:
        name = None if is_alone else entry.location
        with error_location(0, name), ExitStack() as own:
            try:
                matrix = matrix_at(entry, head, self.context, self.keeper or own)
            except Invalid as error:
                if error.code == "variable_not_found" and name and self.context.wanted_variables:
                    error.message += ", or give a glob that leaves this file out"
                raise
            for each in (matrix, *parts_of(matrix)):
                each.file, each.location = name, entry.location
            yield matrix


def _taken(batch: Source | Table, asked: set[str]) -> set[str]:
    if not asked:
        return set()
    return batch.reading.options_taken() if isinstance(batch, Table) else batch.takes(asked)


def _may_turn(context: ReadContext) -> bool:
    return bool(context.options.transpose or context.remembered.transpose)


def _is_small_matrix(source: Any) -> bool:
    return isinstance(source, np.ndarray) and source.ndim == 2 and source.size < PARALLEL_NUMBERS


def listed(location: str) -> list[Entry]:
    found = entries(location)
    if not any(entry.size or entry.is_store for entry in found):
        raise Unreadable("empty_input", f"there is nothing to read in {quote(location)}")
    return found


def _head(entry: Entry) -> bytes:
    with entry.open() as file:
        return file.read(16)


def is_rows(source: Any) -> bool:
    """Whether it is one row or record, or a list of them."""
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], str):  # a path, or the label that starts a row
            return 0 in map(_depth, source)
        return not source or _depth(source[0]) < 2
    if is_xarray(source) or is_zarr(source):  # a Dataset is a Mapping too
        return False
    if isinstance(source, Mapping):
        return True
    if is_frame(source):
        return False
    return len(getattr(source, "shape", ())) == 1


def _depth(item: Any) -> int:
    """0 for a value, 1 for a row, and 2 for a batch."""
    if isinstance(item, list | tuple):
        return 1 if item and not isinstance(item[0], list | tuple | Mapping | np.ndarray) else 2
    if isinstance(item, int | float | np.generic | np.ndarray):
        return np.ndim(item)
    if isinstance(item, str | os.PathLike | Source | Table) or is_xarray(item):
        return 2
    if isinstance(item, Mapping):
        return 1
    return 2 if is_frame(item) else len(getattr(item, "shape", (0, 0) * is_array(item)))
