"""Files of tables, end to end as one source whose units are bytes."""

import gzip
import zlib
from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, Any

from eigenstream.data.tables import Table
from eigenstream.errors import Unreadable, error_location
from eigenstream.io.formats import ARROW, CSV, JSON, PARQUET, gzip_bodies, sniff
from eigenstream.io.formats.arrow import arrow_tables, parquet_tables
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.formats.csv.layout import CsvLayout
from eigenstream.io.formats.json import json_tables
from eigenstream.io.sources.blocks import BLOCK_BYTES, Block, Source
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
    def __init__(self, entry: Entry, is_gzip: bool, context: ReadContext) -> None:
        self.entry = entry
        self._context = context
        self._is_gzip = is_gzip
        #: The bytes at which reading can start. For Parquet they stand for its row groups.
        self.cuts: Sequence[int] = [0]
        self._group_cuts: list[int] = []
        self._layout: CsvLayout | None = None
        self._is_lines = False
        self._tails: dict[int, int] = {}
        with self._open() as file:
            head = file.read(HEAD_BYTES)
            self._format = sniff(head)
            if self._format is PARQUET:
                shares = parquet_tables.row_group_shares(file, context)
                self._group_cuts = [int(share * (entry.size - 1)) for share in shares]
                self.cuts = [0] if self._is_gzip else sorted({0, *self._group_cuts})
            elif (
                can_split(head)
                and not self._is_gzip
                and (self._format is CSV or json_tables.is_lines(head))
            ):
                self._is_lines = True
                self.cuts = range(0, max(1, entry.size - TEXT_BLOCK), 2 * TEXT_BLOCK)
                if self._format is CSV and len(self.cuts) > 1:
                    self._layout = csv_layout_of(file, context)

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
        with self._open() as file:
            tables = self._tables(file, start, stop, min(block_bytes, BLOCK_BYTES))
            while True:
                with error_location(first, location):
                    if (table := next(tables, None)) is None:
                        return
                position = getattr(file, "fileobj", file).tell()
                yield Block(table, first, before + min(stop, position), location)
                first += len(table.values)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with error_location(0, self.entry.location), self.entry.open() as file:
            try:
                yield gzip.GzipFile(fileobj=file) if self._is_gzip else file
            except gzip_bodies.ERRORS as error:
                raise gzip_bodies.unreadable(error) from None
            except UnicodeError as error:
                raise Unreadable("unreadable_source", f"the text is damaged: {error}") from None

    def _tables(self, file: IO[bytes], start: int, stop: int, size: int) -> Iterator[Table]:
        # Lines that are added while the file is read are left for a later import.
        span = Span(
            start,
            stop if stop < self.entry.size else None,
            self.entry.size if self._is_lines else None,
        )
        if self._format is PARQUET:
            groups = range(*(bisect_left(self._group_cuts, edge) for edge in (start, stop)))
            yield from parquet_tables.stream(file, self._context, groups, size)
        elif self._format is ARROW:
            yield from arrow_tables.stream(file, self._context, size)
        elif self._format is CSV:
            yield from csv_tables_in(file, self._context, span, self._layout)
        elif self._format is JSON:
            yield from json_tables_in(file, self._context, span)
        else:
            yield self._format.read(file.read(), self._context)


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
