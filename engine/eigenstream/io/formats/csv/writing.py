"""Results as CSV."""

import re
from typing import Any

from eigenstream.data.tables import ResultTable
from eigenstream.io.formats.csv.cells import NUMBER, csv_text, quoted
from eigenstream.io.formats.json.json_tables import number_lists

_NULL_ROW = re.compile(rb"^(?=null(,null)*$)", re.MULTILINE)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write(result: ResultTable, header: bool = True) -> bytes:
    """Labels first, then the numbers with every digit."""
    names = csv_text([map(_inert, result.flat_names())]) if header else ""
    blocks = (block[1:-1].replace(b"],[", b"\n") + b"\n" for block in number_lists(result.values))
    # Readers pass over a line of only commas, so such a row starts with an empty quoted cell.
    if not result.labels and result.vector is None:
        marked = (_NULL_ROW.sub(b'""', block) if b"n" in block else block for block in blocks)
        return names.encode() + b"".join(block.replace(b"null", b"") for block in marked)
    numbers = (
        line for block in blocks for line in block.replace(b"null", b"").decode().splitlines()
    )
    if result.vector is not None:
        numbers = (f'"[{line}]"' if line.strip(",") else "" for line in numbers)
    rows = (
        ",".join([*(quoted(_inert(cell)) for cell in cells), line]) + "\n"
        for *cells, line in zip(*result.labels.values(), numbers, strict=True)
    )
    return (names + "".join(row if row.strip(",\n") else f'""{row}' for row in rows)).encode()


def _inert(cell: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = "" if cell is None else str(cell)
    runs = text.lstrip(" ").startswith(_FORMULA_STARTS) and not re.fullmatch(NUMBER, text)
    return f"'{text}" if runs else text
