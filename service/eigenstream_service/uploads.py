"""A request's body, on its way to being a Table."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from eigenstream.columns import Schema
from eigenstream.errors import EigenstreamError, Unreadable
from eigenstream.formats import CSV, JSON, NPY, Format, Hints, json_tables
from eigenstream.options import Names
from eigenstream.tables import Table

#: Reading this much plain JSON takes a few milliseconds, and holds the GIL on any thread.
_INLINE_JSON_BYTES = 2**22


@dataclass(frozen=True)
class Upload:
    data: bytes
    format: Format
    max_columns: int

    async def read(self, header: bool | None, schema: Schema | None, columns: Names = ()) -> Table:
        """`schema` and `columns` are what the rows are expected to match."""
        known = schema or Schema()
        hints = Hints(header, known.fields, self.max_columns)
        if self.format is NPY:  # nothing is copied
            return self.format.read(self.data, hints)
        if self.format is JSON and len(self.data) <= _INLINE_JSON_BYTES:
            table = json_tables.read_plain_numbers(self.data, hints)
            if table is not None:
                return table
        return await asyncio.to_thread(self._parse, hints, known, columns)

    def _parse(self, hints: Hints, known: Schema, columns: Names) -> Table:
        if self.format is not CSV or b"\n" in self.data or b"\r" in self.data:
            return self.format.read(self.data, hints)
        # `curl -d @file` joins the lines. One line is believed only if it is exactly a known row.
        widths = {len(names) for names in (columns, known.columns, known.fields)} - {0, 1}
        with suppress(EigenstreamError):
            table = self.format.read(self.data, hints)
            if table.names is None and table.values.shape[1] in widths:
                return table
        raise Unreadable(
            "no_line_breaks",
            "the CSV has no line break. curl -d removes them from a file: use --data-binary. "
            "If this is one row, end it with a line break or send it as JSON",
        )
