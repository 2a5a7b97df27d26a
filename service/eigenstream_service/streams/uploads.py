"""A request's body, on its way to being a Table."""

import asyncio
import io
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import check_taken, insisted_on
from eigenstream.data.schema import Schema
from eigenstream.data.tables import Table
from eigenstream.errors import EigenstreamError, Unreadable
from eigenstream.io.formats import CSV, JSON, NPY, Format, npy_tables, sniff
from eigenstream.io.formats.compression import compression_of, decoding, decompress
from eigenstream.io.formats.json import json_tables
from eigenstream.io.sources.bodies import read_body
from eigenstream.io.sources.table_files import HEAD_BYTES
from eigenstream.options import Names, TableOptions

#: Reading this much plain JSON takes a few milliseconds, and holds the GIL on any thread.
_INLINE_JSON_BYTES = 2**23
_NO_SCHEMA = Schema()


class Upload(NamedTuple):
    data: bytes
    #: None if the request did not say.
    format: Format | None
    max_columns: int
    max_bytes: int

    def format_name(self) -> str:
        with decoding(io.BytesIO(self.data), compression_of(self.data)) as file:
            return (self.format or sniff(file.read(HEAD_BYTES))).name

    async def read(
        self,
        options: TableOptions,
        given: Mapping[str, Any],
        schema: Schema | None,
        columns: Names = (),
    ) -> Table:
        """`given` are those of the options that the request itself gave. `schema` and `columns`
        are what the rows are expected to match."""
        context = ReadContext(options, schema or _NO_SCHEMA, self.max_columns, self.max_bytes)
        insisted = insisted_on(given)
        data = self.data
        if compression_of(data):
            data = await asyncio.to_thread(decompress, data, context)
        found = self.format if self.format and data else sniff(data)
        if not (insisted or context.remembered.transpose):
            if found is NPY and npy_tables.is_matrix(data):  # nothing is copied
                return npy_tables.read(data, context)
            is_quick = found is JSON and len(data) <= _INLINE_JSON_BYTES
            if is_quick and (table := json_tables.read_plain_numbers(data, context)) is not None:
                return table
        if found is not CSV or b"\n" in data or b"\r" in data:
            table = await asyncio.to_thread(read_body, data, found, context)
        else:
            table = await asyncio.to_thread(_read_one_line, data, context, context.schema, columns)
        check_taken(insisted, table.reading.options_taken() if table.values.size else insisted)
        return table


def _read_one_line(data: bytes, context: ReadContext, known: Schema, columns: Names) -> Table:
    # `curl -d @file` joins the lines. One line is accepted only if it has a row's width.
    widths = {len(names) for names in (columns, known.columns, known.fields)} - {0, 1}
    with suppress(EigenstreamError):
        table = read_body(data, CSV, context)
        if table.names is None and table.values.shape[1] in widths:
            return table
    raise Unreadable(
        "no_line_breaks",
        "the CSV has no line break. curl -d removes them from a file: use --data-binary. "
        "If this is one row, end it with a line break or send it as JSON",
    )
