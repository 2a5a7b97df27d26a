"""A sheet is turned into CSV, so that its titles, header and gaps are found as a CSV's are."""

import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from typing import IO

from msgspec.structs import replace as changed

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import Table
from eigenstream.errors import Invalid, TooLarge, Unreadable, listing, quote
from eigenstream.io.formats.csv import csv_tables
from eigenstream.io.formats.workbooks import sheet_text

OLD_MAGIC = b"\xd0\xcf\x11\xe0"
#: A workbook is held whole, so even a file has a limit.
MOST_BYTES = 2**31

_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_BASE_MEMORY = 2**29
#: A cell takes calamine up to 80 bytes, and its file as few as 6.
_MEMORY_FOR_EACH_BYTE = 16


def is_workbook(zipped: IO[bytes]) -> bool:
    try:
        with zipfile.ZipFile(zipped) as archive:
            return not _MEMBERS.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def read(data: bytes, context: ReadContext) -> Table:
    most = int(min(context.max_bytes, MOST_BYTES))
    if (size := _unpacked_size(data)) > most:
        raise _too_large(most)
    given = context.options.sheet
    choice = json.dumps([given or context.remembered.sheet, given is not None])
    memory = _BASE_MEMORY + min(_MEMORY_FOR_EACH_BYTE * size, 4 * most)
    # -P keeps this folder off the path, where its neighbours could hide other modules.
    command = [sys.executable, "-P", sheet_text.__file__, str(memory), str(most), choice]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    is_too_large = b"memory allocation" in done.stderr or b"limit exceeded" in done.stderr
    if done.returncode == sheet_text.TOO_LARGE or is_too_large:
        raise _too_large(most)
    if done.returncode:
        cause = quote(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        message = f"the workbook is damaged, or needs a password: {cause}"
        raise Unreadable("unreadable_workbook", message)
    first_line, _, text = done.stdout.partition(b"\n")
    if "tables" in (found := json.loads(first_line)):
        wanted = f"has no sheet {quote(given)}" if given else "needs sheet to say which to read"
        raise Invalid(
            "sheet_not_found", f"the workbook {wanted}; it has {listing(found['tables'])}"
        )
    table = csv_tables.read_text(text.decode(), context, "workbook")
    return replace(table, reading=changed(table.reading, sheet=found["sheet"]))


def _unpacked_size(data: bytes) -> int:
    if data.startswith(OLD_MAGIC):
        return len(data)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        message = f"the workbook is damaged or cut short ({error}); with curl, use --data-binary"
        raise Unreadable("unreadable_workbook", message) from None


def _too_large(most: int) -> TooLarge:
    message = f"the workbook unpacks to over {most:,} bytes, or has cells far outside its table"
    return TooLarge("body_too_large", f"{message}; save the table as CSV")
