"""A CSV's lines and cells as text, and which cells look like numbers."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from eigenstream.data.tables import MISSING_TEXT, looks_like_number
from eigenstream.errors import Unreadable

#: With "." as the decimal mark. Python and Arrow both read this pattern.
NUMBER = r"(?i:[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity))"
is_number = re.compile(NUMBER).fullmatch
is_grouped = re.compile(r"[-+]?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+").fullmatch
could_be_thousands = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch


is_vector = re.compile(rf"\[\s*+({NUMBER}|nan|null)([\s,]++[-+.\w]++)*+\s*+\]", re.I).fullmatch

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class Line(NamedTuple):
    cells: list[str]
    #: How many lines stand above it, empty ones too.
    number: int
    start: int
    end: int

    def __str__(self) -> str:
        text = ",".join(self.cells[:20])
        return text if len(text) < 60 else f"{text[:60]}…"

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "`")) and starts_comment(",".join(self.cells))


def starts_comment(line: str) -> bool:
    """Markdown's fence does too. A line like #f00,1,2 does not: that is a row with a label."""
    return (
        line.startswith(("# ", "##", "#,", "```")) or re.fullmatch(r"#[^,;|\t]*", line) is not None
    )


def lines(text: str, separator: str, *, strict: bool = False) -> Iterator[Line]:
    """The lines that are not empty, split by Python's csv module."""
    end = start = 0

    def physical_lines() -> Iterator[str]:
        nonlocal end
        for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
            end = match.end()
            yield match[0].replace("\t", " ").strip() if separator == " " else match[0]

    spaces = separator == " "
    reader = csv.reader(
        physical_lines(), delimiter=separator, skipinitialspace=spaces, strict=strict
    )
    try:
        for number, cells in enumerate(reader):
            if any(stripped := [cell.strip() for cell in cells]):
                yield Line(stripped, number, start, end)
            start = end
    except csv.Error as error:
        message = f"line {reader.line_num}: {error}; is a quotation mark left open?"
        raise Unreadable("unreadable_csv", message) from None


def is_numeric(cell: str) -> bool:
    return len(cell) < 1000 and _is_numeric(cell)


@lru_cache(maxsize=4096)  # finding a layout asks about the same first lines many times
def _is_numeric(cell: str) -> bool:
    return is_number(cell.replace(",", ".")) is not None


def is_plain_value(cell: str) -> bool:
    return is_numeric(cell) or cell.lower() in MISSING_TEXT


def is_value(cell: str) -> bool:
    """A number, a decorated number or a word for none: not what a header is made of."""
    return bool(cell) and (is_plain_value(cell) or looks_like_number(cell))


def has_values(cells: Iterable[str]) -> bool:
    return any(is_value(cell) or is_vector(cell) for cell in cells)


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    return "".join(",".join(map(quoted, row)) + "\n" for row in rows)


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
