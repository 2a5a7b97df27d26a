"""A request's body, on its way to being a Table."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from eigenstream.data.schema import Schema
from eigenstream.data.tables import Table
from eigenstream.errors import EigenstreamError, Unreadable
from eigenstream.io.formats import CSV, JSON, NPY, Format, gzip_bodies, sniff
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.formats.json import json_tables
from eigenstream.options import Names, TableOptions

#: Reading this much plain JSON takes a few milliseconds, and holds the GIL on any thread.
_INLINE_JSON_BYTES = 2**23


class Upload(NamedTuple):
    data: bytes
    #: None if the request did not say.
    format: Format | None
    max_columns: int
    max_bytes: int

    async def read(
        self, options: TableOptions, schema: Schema | None, columns: Names = ()
    ) -> Table:
        """`schema` and `columns` are what the rows are expected to match."""
        known = schema or Schema()
        context = ReadContext(options, known.fields, self.max_columns, self.max_bytes)
        data = self.data
        if data.startswith(gzip_bodies.MAGIC):
            data = await asyncio.to_thread(gzip_bodies.decompress, data, context)
        found = self.format if self.format and data else sniff(data)
        if found is NPY:  # nothing is copied
            return found.read(data, context)
        if found is JSON and len(data) <= _INLINE_JSON_BYTES:
            table = json_tables.read_plain_numbers(data, context)
            if table is not None:
                return table
        if found is not CSV or b"\n" in data or b"\r" in data:
            return await asyncio.to_thread(found.read, data, context)
        return await asyncio.to_thread(_read_one_line, data, context, known, columns)


def _read_one_line(data: bytes, context: ReadContext, known: Schema, columns: Names) -> Table:
    # `curl -d @file` joins the lines. One line is accepted only if it has a row's width.
    widths = {len(names) for names in (columns, known.columns, known.fields)} - {0, 1}
    with suppress(EigenstreamError):
        table = CSV.read(data, context)
        if table.names is None and table.values.shape[1] in widths:
            return table
    raise Unreadable(
        "no_line_breaks",
        "the CSV has no line break. curl -d removes them from a file: use --data-binary. "
        "If this is one row, end it with a line break or send it as JSON",
    )
