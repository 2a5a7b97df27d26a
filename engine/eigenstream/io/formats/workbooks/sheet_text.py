"""A program that prints one sheet of the workbook on its standard input as CSV.

calamine allocates a sheet's whole rectangle, and aborts its process if it cannot. A small file can
ask for any amount, so it runs apart, with a limit on its memory. It imports nothing of Eigenstream.

Its arguments are the limits on its memory and its output, and a JSON list of the sheet's name and
whether that must exist. Its first line is JSON: the `sheet` chosen, or else all the `tables`.
"""

import csv
import datetime
import io
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

#: Exit statuses.
DAMAGED, TOO_LARGE = 3, 4

_BATCH_CHARACTERS = 2**20


def main(memory: int, most: int, wanted: str | None, must_exist: bool) -> int:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit holds already
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    names = [found.name for found in book.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
    chosen = [name for name in names if wanted and name.casefold() == wanted.casefold()]
    sheets = {}
    for name in chosen or (() if must_exist else names):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if chosen or len(names) == 1 or _holds_table(sheet):
            sheets[name] = sheet
    if len(sheets) != 1:
        print(json.dumps({"tables": list(sheets) or names}))
        return 0
    ((name, sheet),) = sheets.items()
    print(json.dumps({"sheet": name}), flush=True)
    for text in _csv_batches(sheet) if sheet.start else ():
        if (most := most - len(text)) < 0:
            return TOO_LARGE
        sys.stdout.buffer.write(text.encode(errors="replace"))
    return 0


def _holds_table(sheet: Any) -> bool:
    """Notes and a cover page do not: they have no two rows with numbers."""
    rows = sheet.iter_rows() if sheet.start else ()
    numeric = (row for row in rows if any(type(cell) in (int, float) for cell in row))
    return next(numeric, None) is not None and next(numeric, None) is not None


def _csv_batches(sheet: Any) -> Iterator[str]:
    """Empty rows above the cells are kept, so that lines have the numbers that the sheet shows."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in sheet.iter_rows(preserve_errors=True):
        writer.writerow([c if type(c) is float and c % 1 else _text(c) for c in row])
        if buffer.tell() > _BATCH_CHARACTERS:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _text(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if abs(cell) < 2**53 else cell
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return "#N/A" if type(cell).__name__ == "CellError" else cell


if __name__ == "__main__":
    try:
        status = main(int(sys.argv[1]), int(sys.argv[2]), *json.loads(sys.argv[3]))
    except MemoryError:
        status = TOO_LARGE
    except BaseException as error:  # a panic in calamine is no Exception
        print(error, file=sys.stderr)
        status = DAMAGED
    sys.exit(status)
