"""Bytes ↔ tables. One table of formats serves requests, replies, files and the command line."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from eigenstream.data.tables import ResultTable, Table
from eigenstream.errors import Unreadable, Unsupported
from eigenstream.io.formats import npy_tables
from eigenstream.io.formats.arrow import arrow_tables, parquet_tables
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.formats.csv import csv_tables
from eigenstream.io.formats.json import json_tables


@dataclass(frozen=True)
class Format:
    name: str
    #: The first is the one that replies carry.
    media_types: tuple[str, ...]
    read: Callable[[bytes, ReadContext], Table]
    write: Callable[[ResultTable], bytes] | None = None
    magic: tuple[bytes, ...] = ()

    def __reduce__(self) -> tuple[Callable[[str], "Format"], tuple[str]]:
        """Formats are told apart by identity, which must hold on a cluster's workers too."""
        return named, (self.name,)


JSON = Format("json", ("application/json",), json_tables.read)
JSON_LINES = Format("jsonl", ("application/x-ndjson", "application/jsonl"), json_tables.read_lines)
CSV = Format(
    "csv",
    ("text/csv", "text/tab-separated-values", "application/csv"),
    csv_tables.read,
    csv_tables.write,
)
NPY = Format("npy", ("application/x-npy",), npy_tables.read, npy_tables.write, (b"\x93NUMPY",))
ARROW = Format(
    "arrow",
    ("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"),
    arrow_tables.read,
    arrow_tables.write,
    (arrow_tables.FILE_MAGIC, b"\xff\xff\xff\xff"),
)
PARQUET = Format(
    "parquet",
    ("application/vnd.apache.parquet", "application/x-parquet"),
    parquet_tables.read,
    magic=(b"PAR1",),
)
FORMATS = (JSON, CSV, NPY, ARROW, JSON_LINES, PARQUET)

# Byte-order marks, and the zero bytes of UTF-16, are passed over.
_FIRST_CHARACTER = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\S?)")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip file or a workbook; save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"\x89HDF": "HDF5 or NetCDF; open it with xarray, or convert it to Zarr",
    b"CDF\x01": "NetCDF; open it with xarray, or convert it to Zarr",
    b"\x1f\x8b": "compressed twice; use gzip once",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; use gzip",
    b"\xfd7zXZ": "compressed with xz; use gzip",
}


def named(name: str) -> Format:
    return next(known for known in FORMATS if known.name == name)


def sniff(data: bytes) -> Format:
    """The format that the leading bytes show. JSON's reader also takes JSON Lines."""
    for known in FORMATS:
        if data.startswith(known.magic):
            return known
    for magic, advice in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise Unsupported("unsupported_format", f"this is {advice}")
    first = _FIRST_CHARACTER.match(data)
    if not first or not first[1]:
        raise Unreadable("empty_input", "there is nothing to read")
    return JSON if first[1] in b"[{" else CSV
