"""Bytes ↔ tables. One table of formats serves requests, replies, files and the command line."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from eigenstream.errors import Unreadable, Unsupported
from eigenstream.formats import csv_tables, json_tables, npy_tables
from eigenstream.formats.hints import Hints
from eigenstream.tables import Table

__all__ = ["CSV", "FORMATS", "JSON", "NPY", "Format", "Hints", "sniff"]


@dataclass(frozen=True)
class Format:
    name: str
    #: The first is the one that replies carry.
    media_types: tuple[str, ...]
    read: Callable[[bytes, Hints], Table]


JSON = Format("json", ("application/json",), json_tables.read)
CSV = Format("csv", ("text/csv", "text/tab-separated-values", "application/csv"), csv_tables.read)
NPY = Format("npy", ("application/x-npy",), npy_tables.read)
FORMATS = (JSON, CSV, NPY)

_FIRST_CHARACTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S?)")
_OTHER_FORMATS = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "a zip file or a workbook",
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
}


def sniff(data: bytes) -> Format:
    """The format that the leading bytes show."""
    if data.startswith(npy_tables.MAGIC):
        return NPY
    for magic, name in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise Unsupported("unsupported_format", f"this is {name}; use JSON, CSV or npy")
    first = _FIRST_CHARACTER.match(data)
    if not first or not first[1]:
        raise Unreadable("empty_input", "there is nothing to read; give rows as JSON, CSV or npy")
    return JSON if first[1] in b"[{" else CSV
