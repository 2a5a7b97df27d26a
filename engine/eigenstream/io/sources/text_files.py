"""CSV and JSON files of any size, as blocks of whole rows."""

import codecs
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import Table
from eigenstream.errors import Unreadable
from eigenstream.io.formats.csv import csv_tables
from eigenstream.io.formats.csv.layout import CsvLayout, find_layout
from eigenstream.io.formats.json import json_tables
from eigenstream.io.formats.text import decode

TEXT_BLOCK = 2**22
_LINE_STEP = 2**16
_LONGEST_ROW = 2**26
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class CutInsideQuotes(Unreadable):
    """Lines that stop before the end of their file also stop inside a quoted cell."""


class Span(NamedTuple):
    """The lines that begin from byte `start` up to byte `stop`, or up to the end."""

    start: int = 0
    stop: int | None = None
    #: Where the file is taken to end.
    size: int | None = None


def can_split(head: bytes) -> bool:
    """Whether a byte anywhere in the file can be told to end a line."""
    return b"\n" in head and not head.startswith(_UTF16_MARKS)


def csv_layout_of(file: IO[bytes], context: ReadContext) -> CsvLayout:
    return find_layout(decode(next(_line_blocks(file, Span()), b"")), context)


def csv_tables_in(
    file: IO[bytes], context: ReadContext, span: Span, layout: CsvLayout | None = None
) -> Iterator[Table]:
    """Give the `layout` if it is known."""
    start, stop, _ = span
    layout = layout or (csv_layout_of(file, context) if start else None)
    blocks = _line_blocks(file, span)
    held = decode(next(blocks, b""))
    layout = layout or find_layout(held, context)
    if not start:
        held = held[layout.start :]
    is_whole, left = not start and stop is None, layout.reading.max_rows
    for block in blocks:
        if csv_tables.first_rows(held, layout, left and left + 1)[1]:
            break
        if not csv_tables.ends_inside_quotes(held, layout):
            yield (table := csv_tables.read_rows(held, layout, whole=False, last=False))
            if left is not None and not (left := left - len(table.values)):
                return
            held, is_whole = "", False
        check_length(held)
        held += decode(block)
    held = csv_tables.first_rows(held, layout, left)[0]
    if stop is not None and csv_tables.ends_inside_quotes(held, layout):
        raise CutInsideQuotes("unreadable_csv", "a quotation mark is left open")
    yield csv_tables.read_rows(held, layout, whole=is_whole, last=stop is None)


def json_tables_in(file: IO[bytes], context: ReadContext, span: Span) -> Iterator[Table]:
    head = _as_utf8(file, 0).read(TEXT_BLOCK).removeprefix(codecs.BOM_UTF8)
    if span.start or json_tables.is_lines(head):
        for block in _line_blocks(file, span):
            yield json_tables.read_lines(block, context)
    elif head.lstrip().startswith(b"[") and head.lstrip()[1:].lstrip().startswith((b"[", b"{")):
        for block in _element_blocks(_as_utf8(file, 0)):
            yield json_tables.read(block, context)
    else:
        yield json_tables.read(_as_utf8(file, 0).read(), context)


def _as_utf8(file: IO[bytes], start: int) -> IO[bytes]:
    """So that the bytes of a line's end are known."""
    file.seek(0)
    is_wide = file.read(2) in _UTF16_MARKS
    file.seek(start)
    return codecs.EncodedFile(file, "utf-8", "utf-16") if is_wide else file


def _line_blocks(file: IO[bytes], span: Span) -> Iterator[bytes]:
    def next_line(position: int) -> int:
        file.seek(position - 1)
        line = b""
        while (more := file.read(_LINE_STEP)) and b"\n" not in more:
            check_length(line := line + more)
        return position - 1 + len(line) + more.find(b"\n") + 1

    start, stop = span.start and next_line(span.start), span.stop and next_line(span.stop)
    remaining = min(stop or float("inf"), span.size or float("inf")) - start
    stream, held = _as_utf8(file, start), b""
    while remaining > 0 and (block := stream.read(int(min(TEXT_BLOCK, remaining)))):
        remaining -= len(block)
        cut = block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1
        if cut and len(block) >= TEXT_BLOCK:
            yield held + memoryview(block)[:cut]
            held, block = b"", block[cut:]
        check_length(held := held + block)
    if held:
        yield held


def _element_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """One long JSON list, as several shorter ones."""
    held = file.read(TEXT_BLOCK)
    while block := file.read(TEXT_BLOCK):
        # With escapes blanked, every second quotation mark ends a string.
        characters = np.frombuffer(held.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
        places = np.flatnonzero(np.isin(characters, list(b'"[]{},')))
        marks = characters[places]
        outside = np.cumsum(marks == ord('"')) % 2 == 0
        steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
        commas = places[outside & (marks == ord(",")) & (np.cumsum(steps * outside) == 1)]
        if len(commas):
            yield held[: commas[-1]] + b"]"
            held = b"[" + held[commas[-1] + 1 :]
        check_length(held)
        held += block
    yield held


def check_length(row: bytes | bytearray | str) -> None:
    if len(row) > _LONGEST_ROW:
        raise Unreadable(
            "unreadable_source", "a row runs past 64 MB; is a quotation mark left open?"
        )
