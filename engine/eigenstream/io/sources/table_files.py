"""Files of tables, end to end as one source whose units are bytes."""

import zlib
from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, Any

from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import Reading
from eigenstream.data.selection import with_absent_columns
from eigenstream.data.tables import Table
from eigenstream.data.transposition import is_transposed_again
from eigenstream.errors import EigenstreamError, Unreadable, error_location
from eigenstream.io.formats import ARROW, CSV, JSON, PARQUET, sniff
from eigenstream.io.formats.arrow import arrow_tables, parquet_tables
from eigenstream.io.formats.compression import decoding
from eigenstream.io.formats.csv.layout import CsvLayout
from eigenstream.io.formats.json import json_tables
from eigenstream.io.sources.blocks import BLOCK_BYTES, Block, Source
from eigenstream.io.sources.bodies import read_body
from eigenstream.io.sources.text_files import (
    TEXT_BLOCK,
    Span,
    can_split,
    csv_layout_of,
    csv_tables_in,
    json_tables_in,
)
from eigenstream.storage.locations import Entry

HEAD_BYTES = 2**16
_TAIL_BYTES = 2**12


class TableFile:
    def __init__(self, entry: Entry, compression: str | None, context: ReadContext) -> None:
        self.entry = entry
        self._context = context
        self._compression = compression
        #: The bytes at which reading can start. For Parquet they stand for its row groups.
        self.cuts: Sequence[int] = [0]
        self._group_cuts: list[int] = []
        self._layout: CsvLayout | None = None
        self._is_lines = False
        self._tails: dict[int, int] = {}
        #: A file that is read whole is kept from the look at its first rows until the pass.
        self._held: Table | None = None
        with self._open() as (file, _):
            head = file.read(HEAD_BYTES)
            self.format = sniff(head)
            if self.format is PARQUET:
                shares = parquet_tables.row_group_shares(file, context)
                self._group_cuts = [int(share * (entry.size - 1)) for share in shares]
            self._is_whole = self.format not in (PARQUET, ARROW, CSV, JSON) or self._turns(file)
            if self._is_whole or compression or context.options.max_rows:
                return
            if self.format is PARQUET and not (entry.delta and entry.delta.deleted):
                self.cuts = sorted({0, *self._group_cuts})
            elif can_split(head) and (self.format is CSV or self._is_json_lines(head)):
                self._is_lines = True
                self.cuts = range(0, max(1, entry.size - TEXT_BLOCK), 2 * TEXT_BLOCK)
                if self.format is CSV and len(self.cuts) > 1:
                    self._layout = csv_layout_of(file, context)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None}

    def _is_json_lines(self, head: bytes) -> bool:
        return self.format is JSON and json_tables.is_lines(head)

    def _turns(self, file: IO[bytes]) -> bool:
        """Whether it may have to be transposed."""
        context = self._context
        if context.options.transpose is not None or not context.remembered.transpose:
            return bool(context.options.transpose)
        if self.entry.size < TEXT_BLOCK:
            return True
        self._is_whole = False
        file.seek(0)
        try:
            first = next(self._tables(file, 0, self.entry.size, BLOCK_BYTES))
        except (EigenstreamError, StopIteration):
            return True
        shape = (len(context.schema.columns), first.values.shape[1])
        return is_transposed_again(first.names, shape, "-", context)

    def tail(self, size: int) -> int:
        """A checksum of the last bytes that the file had at that size."""
        if size not in self._tails:
            self._tails[size] = zlib.crc32(self._bytes_before(size, _TAIL_BYTES))
        return self._tails[size]

    def can_grow_from(self, size: int) -> bool:
        return self._is_lines and self._bytes_before(size, 1) == b"\n"

    def _bytes_before(self, position: int, count: int) -> bytes:
        with self.entry.open() as file:
            file.seek(max(0, position - count))
            return file.read(min(position, count))

    def blocks(self, start: int, stop: int, before: int, block_bytes: int) -> Iterator[Block]:
        """`before` is the size of the files before this one."""
        first, location = 0, self.entry.location
        with self._open() as (file, stored):
            tables = self._tables(file, start, stop, min(block_bytes, BLOCK_BYTES))
            while True:
                with error_location(first, location):
                    if (table := next(tables, None)) is None:
                        self._held = None
                        return
                end = before + min(stop, stored.tell())
                yield Block(self._completed(table), first, end, location)
                first += len(table.values)

    def _completed(self, table: Table) -> Table:
        """With what the file's place in a table adds: its partitions, and newer fields."""
        if self.entry.delta and table.labels is None:
            table = with_absent_columns(table, self.entry.delta.fields)
        labels = {name: [cell] * len(table.values) for name, cell in self.entry.labels}
        return table.with_labels(labels, "partition") if labels else table

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The file decoded, and as it is stored."""
        with error_location(0, self.entry.location), self.entry.open() as stored:
            try:
                with decoding(stored, self._compression) as file:
                    yield file, stored
            except UnicodeError as error:
                raise Unreadable("unreadable_source", f"the text is damaged: {error}") from None

    def _tables(self, file: IO[bytes], start: int, stop: int, size: int) -> Iterator[Table]:
        # Lines that are added while the file is read are left for a later import.
        span = Span(
            start,
            stop if stop < self.entry.size else None,
            self.entry.size if self._is_lines else None,
        )
        if self._is_whole:
            self._held = self._held or read_body(file.read(), self.format, self._context)
            yield self._held
        elif self.format is PARQUET:
            groups = range(*(bisect_left(self._group_cuts, edge) for edge in (start, stop)))
            deleted = self.entry.delta.deleted if self.entry.delta else b""
            yield from parquet_tables.stream(file, self._context, groups, size, deleted)
        elif self.format is ARROW:
            yield from arrow_tables.stream(file, self._context, size)
        elif self.format is CSV:
            yield from csv_tables_in(file, self._context, span, self._layout)
        else:
            yield from json_tables_in(file, self._context, span)


class TableFiles(Source):
    unit_bytes = 1
    is_addressable = False

    def __init__(self, files: Sequence[TableFile], first: int = 0) -> None:
        self.files, self.first = files, first
        *self.offsets, self.size = accumulate((file.entry.size for file in files), initial=0)
        placed = zip(files, self.offsets, strict=True)
        self.starts = [offset + cut for file, offset in placed for cut in file.cuts]

    @property
    def is_small(self) -> bool:
        return self.size < 2 * TEXT_BLOCK or len(self.starts) == 1

    def head(self) -> Table | None:
        tables = (block.table for block in self.blocks(self.first, self.size, BLOCK_BYTES))
        return next((table for table in tables if len(table.values)), None)

    def takes(self, asked: set[str]) -> set[str]:
        taken = {name for file in self.files for name in Reading(file.format.name).options_taken()}
        return taken if asked <= taken else taken | super().takes(asked)

    def footprint(self, block_bytes: int) -> int:
        # The text in several forms, and up to four times its size in numbers.
        return 20 * TEXT_BLOCK

    def next_row_start(self, position: int) -> int:
        return [*self.offsets, self.size][bisect_left(self.offsets, position)]

    def run(self, start: int, stop: int, block_bytes: int) -> Iterable[Block]:
        """A task is sent only its own files."""
        first = bisect(self.offsets, start) - 1
        own, offset = self.files[first : bisect_left(self.offsets, stop)], self.offsets[first]
        return Source.run(TableFiles(own), start - offset, stop - offset, block_bytes)

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        for index in range(bisect(self.offsets, start) - 1, bisect_left(self.offsets, stop)):
            file, offset = self.files[index], self.offsets[index]
            span = max(0, start - offset), min(file.entry.size, stop - offset)
            yield from file.blocks(*span, offset, block_bytes)
