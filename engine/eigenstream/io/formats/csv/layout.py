"""What the first lines of a CSV say: its separator, its decimal mark and where the data starts."""

import re
from collections import Counter
from dataclasses import dataclass

from eigenstream.data.tables import check_width, ragged
from eigenstream.errors import Invalid, Unreadable
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.formats.csv.cells import (
    Line,
    could_be_thousands,
    is_grouped,
    is_numeric,
    is_plain_value,
    is_value,
    lines,
)
from eigenstream.io.formats.csv.headers import is_header, preamble_length, with_row_names_header
from eigenstream.options import ApplyOptions, Names

_SEPARATORS = "\t;,| "  # commas come late, since they may be decimal marks
_SAMPLE_LINES = 100
_SAMPLE_CELLS = 20_000
_HEAD = 2**20
_QUOTED_DECIMAL = re.compile(r'",|,"')
_MAX_PREAMBLE = 10_000
_FIRST_LINE = re.compile(r"[^\r\n]*")
#: A row with no value, as Eigenstream writes it.
_NULL_ROW = re.compile(r'^"",*$', re.MULTILINE)


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    decimal: str
    #: Whether the other mark is known to group thousands.
    grouped: bool
    width: int
    names: Names | None
    #: The character at which the data starts.
    start: int
    #: The fields that hold only numbers in the first lines.
    numeric: frozenset[int]
    #: Whether a line of only separators is a row of gaps, which must keep its place in the output.
    keeps_empty_rows: bool


def find_layout(text: str, context: ReadContext) -> CsvLayout:
    header, decimal = context.options.header, context.options.decimal
    separator, sample = _find_separator(text, context)
    if not sample:
        raise Unreadable("empty_input", "the CSV is empty")
    width = _usual_width(sample)
    check_width(width, context.max_columns)
    sample = (
        with_row_names_header(sample, text, separator, width) if header is not False else sample
    )
    first, *below = sample[preamble_length(sample, width, header) :]
    if len(first.cells) != width:
        if not any(map(is_value, first.cells)):
            message = f"the header has {len(first.cells)} names, but rows have {width} values"
            hint = "; if commas are decimal marks, say decimal=comma" if separator == "," else ""
            raise Invalid("ragged_rows", message + hint)
        raise ragged(1, len(first.cells), width)
    rows = [line.cells for line in below if len(line.cells) == width]
    names, start = None, first.start
    keeps_empty_rows = (
        isinstance(context.options, ApplyOptions) and context.options.missing != "error"
    )
    if is_header(first.cells, rows, context) if header is None else header:
        names = (first.cells[0].removeprefix("#").strip(), *first.cells[1:])
        start = first.end if keeps_empty_rows else below[0].start if below else len(text)
        if null_row := _NULL_ROW.search(text, first.end, start):
            start = null_row.start()
    else:
        rows.insert(0, first.cells)
    numeric = frozenset(i for i in range(width) if all(is_plain_value(row[i]) for row in rows))
    mark = {"point": ".", "comma": ",", None: _decimal_mark(rows, separator)}[decimal]
    return CsvLayout(
        separator, mark, decimal is not None, width, names, start, numeric, keeps_empty_rows
    )


def _find_separator(text: str, context: ReadContext) -> tuple[str, list[Line]]:
    """The first separator that splits most lines, and leaves numbers if any separator does."""
    without_numbers = []
    max_columns = context.max_columns
    commas_separate = context.options.decimal != "comma" or _QUOTED_DECIMAL.search(text[:_HEAD])
    for separator in _SEPARATORS if commas_separate else _SEPARATORS.replace(",", ""):
        if separator not in text:
            continue
        sample = _sample(text, separator, max_columns)
        if sample and (width := _usual_width(sample)) > 1:
            rows = (line.cells for line in sample if len(line.cells) == width)
            if any(is_numeric(cell) or is_grouped(cell) for row in rows for cell in row):
                return separator, sample
            if separator != " ":
                without_numbers.append((separator, sample))
    separator = "," if commas_separate else ";"
    return (
        without_numbers[0]
        if without_numbers
        else (separator, _sample(text, separator, max_columns))
    )


def _sample(text: str, separator: str, max_columns: int) -> list[Line]:
    # Refused by counting, before a huge line is split into Python strings.
    if separator != " " and (first_line := _FIRST_LINE.match(text)):
        separators = text.count(separator, *first_line.span())
        if separators > 4 * max_columns:  # decimal commas and quoted text account for fewer
            check_width(separators + 1, max_columns)
    sample: list[Line] = []
    cells = 0
    for line in lines(text, separator):
        sample.append(line)
        if not line.is_comment:
            cells += max(len(line.cells), _SAMPLE_CELLS // _SAMPLE_LINES)
        if (cells >= _SAMPLE_CELLS and len(sample) > 8) or len(sample) > _MAX_PREAMBLE:
            break
    return sample


def _usual_width(sample: list[Line]) -> int:
    """The commonest width among lines with values; on a tie, the earliest line's."""
    uncommented = [line for line in sample if not line.is_comment] or sample
    data = [line for line in uncommented if any(map(is_value, line.cells))] or uncommented[-1:]
    widths = Counter(len(line.cells) for line in data)
    for line in uncommented:
        if len(line.cells) in widths and not any(map(is_value, line.cells)):
            widths[len(line.cells)] += 1  # a header counts too
    return widths.most_common(1)[0][0]


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    with_commas = [cell for row in rows for cell in row if "," in cell and is_numeric(cell)]
    if not with_commas:
        return "."
    if separator != ";" and all(map(could_be_thousands, with_commas)):
        return "."  # "1,234" is then refused as not a number, rather than guessed at
    with_points = sum("." in cell and is_numeric(cell) for row in rows for cell in row)
    return "," if len(with_commas) > with_points else "."
