"""Lines of CSV or JSON that arrive over time, as a table every so many bytes or seconds."""

import codecs
import math
import os
import select
import time
from collections.abc import Callable, Iterator

import numpy as np

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import Table
from eigenstream.errors import EigenstreamError
from eigenstream.io.formats import CSV, JSON, sniff
from eigenstream.io.formats.compression import compression_of
from eigenstream.io.formats.csv import csv_tables
from eigenstream.io.formats.csv.layout import CsvLayout, find_layout
from eigenstream.io.formats.json import json_tables
from eigenstream.io.formats.text import decode
from eigenstream.io.sources.text_files import can_split, check_length

_READ_BYTES = 2**20
_POLL_SECONDS = 0.2
_OPENING_LINES = 20


class Feed:
    """A pipe or a terminal. It counts as ended once `is_stopped` says so."""

    def __init__(self, descriptor: int, is_stopped: Callable[[], bool]) -> None:
        self._descriptor = descriptor
        self._is_stopped = is_stopped
        self.held = bytearray()
        self.has_ended = False

    def is_lines(self, context: ReadContext) -> bool:
        """Waits for a first line, or for enough to tell that none is coming."""
        if context.options.transpose or context.options.max_rows:
            return False
        while (
            not self.has_ended and b"\n" not in self.held.lstrip() and len(self.held) < _READ_BYTES
        ):
            self.read(math.inf)
        head = bytes(self.held)
        if not can_split(head) or compression_of(head) or not head.strip():
            return False
        first_line = head.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]
        found = sniff(head)
        return found is CSV or (found is JSON and json_tables.is_lines(first_line + b"\n0"))

    def read(self, deadline: float) -> None:
        """Hold whatever comes next, if it comes before the deadline."""
        while (left := deadline - time.monotonic()) > 0:
            if self._is_stopped():
                self.has_ended = True
                del self.held[self.held.rfind(b"\n") + 1 :]  # the last line may be half written
                return
            if select.select([self._descriptor], [], [], min(left, _POLL_SECONDS))[0]:
                self.held += (data := os.read(self._descriptor, _READ_BYTES))
                self.has_ended = not data
                return

    def tables(self, context: ReadContext, most_bytes: int, most_seconds: float) -> Iterator[Table]:
        lines = _Lines(context, sniff(bytes(self.held)) is JSON)
        #: What has been looked at, and was not enough for a row.
        tried = 0
        while not (self.has_ended and not self.held):
            while not self.has_ended and self.held.find(b"\n", tried) < 0:
                check_length(self.held)
                self.read(math.inf)
            deadline = time.monotonic() + most_seconds
            while (
                not self.has_ended
                and len(self.held) - tried < most_bytes
                and time.monotonic() < deadline
            ):
                self.read(deadline)
            cut = len(self.held) if self.has_ended else self.held.rfind(b"\n") + 1
            if (table := lines.read(bytes(self.held[:cut]), self.has_ended)) is None:
                check_length(self.held)
                tried = cut
                continue
            del self.held[:cut]
            tried = 0
            yield table


class _Lines:
    def __init__(self, context: ReadContext, is_json: bool) -> None:
        self._context = context
        self._is_json = is_json
        self._layout: CsvLayout | None = None

    def read(self, data: bytes, is_last: bool) -> Table | None:
        """None if more must come first: after a title or a header, or inside a quoted cell."""
        if self._is_json:
            return json_tables.read_lines(data, self._context)
        above = (self._context.options.skip_rows or 0) + (self._context.options.header_rows or 0)
        if self._layout is None and not is_last and data.count(b"\n") <= above:
            return None
        try:
            return self._read_csv(data, is_last)
        except EigenstreamError:
            if is_last or self._layout or data.count(b"\n") > _OPENING_LINES:
                raise
            return None  # titles and a header make no table until rows follow

    def _read_csv(self, data: bytes, is_last: bool) -> Table | None:
        text, layout = decode(data), self._layout
        if layout is None:
            layout = find_layout(text, self._context)
            text = text[layout.start :]
        if not is_last and csv_tables.ends_inside_quotes(text, layout):
            return None
        table = csv_tables.read_rows(text, layout, whole=False, last=is_last)
        is_all_there_is = is_last or data.count(b"\n") > _OPENING_LINES
        if self._layout is None and not is_all_there_is and not self._has_begun(table):
            return None
        self._layout = layout
        return table

    def _has_begun(self, table: Table) -> bool:
        """A first line by itself may be a title such as "Plant 4", or a header of wavelengths."""
        count, width = table.values.shape
        if not count or len(table.non_numeric) == width:
            return False
        if count > 1 or table.names or self._context.options.header is not None:
            return True
        may_be_header = not self._context.schema.fields and (np.diff(table.values[0]) > 0).all()
        return not (table.non_numeric or may_be_header)
