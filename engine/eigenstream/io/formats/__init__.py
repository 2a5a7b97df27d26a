"""Bytes ↔ tables. One table of formats serves requests, replies, files and the command line."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import ResultTable, Table
from eigenstream.errors import Unreadable, Unsupported
from eigenstream.io.formats import npy_tables
from eigenstream.io.formats.arrow import arrow_tables, parquet_tables
from eigenstream.io.formats.compression import compression_of
from eigenstream.io.formats.csv import csv_tables
from eigenstream.io.formats.csv import writing as csv_writing
from eigenstream.io.formats.json import json_tables

ZIP_MAGIC = b"PK\x03\x04"


@dataclass(frozen=True)
class Format:
    name: str
    #: The first is the one that replies carry.
    media_types: tuple[str, ...]
    #: None for a file of arrays, which is opened as a source.
    read: Callable[[bytes, ReadContext], Table] | None
    write: Callable[[ResultTable], bytes] | None = None
    magic: tuple[bytes, ...] = ()

    def __reduce__(self) -> tuple[Callable[[str], "Format"], tuple[str]]:
        """Formats are told apart by identity, which must hold on a cluster's workers too."""
        return named, (self.name,)


def _read_workbook(data: bytes, context: ReadContext) -> Table:
    from eigenstream.io.formats.workbooks import workbook_tables

    return workbook_tables.read(data, context)


JSON = Format("json", ("application/json",), json_tables.read)
JSON_LINES = Format("jsonl", ("application/x-ndjson", "application/jsonl"), json_tables.read_lines)
CSV = Format(
    "csv",
    ("text/csv", "text/tab-separated-values", "application/csv"),
    csv_tables.read,
    csv_writing.write,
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
    magic=(b"PAR1\x15", b"PAR1\x00"),  # a CSV may start with the name PAR1
)
WORKBOOK = Format(
    "workbook",
    (
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "application/vnd.ms-excel.sheet.macroenabled.12",
        "application/vnd.ms-excel.sheet.binary.macroenabled.12",
        "application/vnd.oasis.opendocument.spreadsheet",
    ),
    _read_workbook,
    magic=(ZIP_MAGIC, b"\xd0\xcf\x11\xe0"),
)
#: Classic NetCDF, and HDF5, which NetCDF-4 and AnnData are written in.
HDF = Format(
    "hdf",
    ("application/x-netcdf", "application/netcdf", "application/x-hdf5", "application/x-hdf"),
    None,
    magic=(b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05"),
)
FORMATS = (JSON, CSV, NPY, ARROW, JSON_LINES, PARQUET, WORKBOOK, HDF)

# Byte-order marks, and the zero bytes of UTF-16, are passed over.
_FIRST_CHARACTER = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\S?)")
#: A name in brackets, such as [Na] for a concentration.
_BRACKETED_NAME = re.compile(
    rb"\[(?!\s*(true|false|null|NaN|-?Infinity|[-\d][-+.\deE]*|)\s*\])[^][{\",\r\n]{1,200}\]"
)
_CONTROL_CHARACTERS = re.compile(rb"[\0\x02-\x08\x0e-\x19]")
_OTHER_FORMATS = {
    b"GRIB": "GRIB; open it with xarray and cfgrib",
    b"ORC\x08": "ORC; open it as a PyArrow Dataset",
    b"Obj\x01": "Avro; convert it to Parquet",
    b"\x0e\x03\x13\x01": "HDF4; convert it to NetCDF",
    b"MATLAB": "a MATLAB file; open it with SciPy, or with h5py",
    b"SQLite": "a SQLite database; query it with DuckDB or pandas",
    b"\x80\x04": "a pickle, which can run code; load it yourself",
    b"\x80\x05": "a pickle, which can run code; load it yourself",
}


def named(name: str) -> Format:
    return next(known for known in FORMATS if known.name == name)


def sniff(data: bytes) -> Format:
    """The format that the leading bytes show. JSON's reader also takes JSON Lines."""
    for known in FORMATS:
        if data.startswith(known.magic):
            return known
    if compression_of(data):
        raise Unsupported("unsupported_format", "this is compressed twice; compress it once")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not is_wide and len(_CONTROL_CHARACTERS.findall(data, 0, 256)) > 2:
        known_as = (advice for magic, advice in _OTHER_FORMATS.items() if data.startswith(magic))
        advice = next(known_as, "neither text nor a format that Eigenstream reads")
        raise Unsupported("unsupported_format", f"this is {advice}")
    first = _FIRST_CHARACTER.match(data)
    if not first or not first[1]:
        raise Unreadable("empty_input", "there is nothing to read")
    if first[1] not in b"[{":
        return CSV
    start = data[first.start(1) : first.start(1) + 420]
    return CSV if _BRACKETED_NAME.match(start.replace(b"\0", b"")) else JSON
