"""What the first lines of a CSV say: its separator, its decimal mark and where the data starts."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from eigenstream.data.schema import numbered
from eigenstream.data.tables import MISSING_TEXT, check_width, looks_like_number, ragged
from eigenstream.errors import Invalid, Unreadable, quote
from eigenstream.io.formats.context import ReadContext
from eigenstream.options import ApplyOptions, Names

#: With "." as the decimal mark. Python and Arrow both read this pattern.
NUMBER = r"(?i:[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity))"

_SEPARATORS = "\t;,| "  # commas come late, since they may be decimal marks
_SAMPLE_LINES = 100
_SAMPLE_CELLS = 20_000
_HEAD = 2**20
_QUOTED_DECIMAL = re.compile(r'",|,"')
_MAX_PREAMBLE = 10_000
_FIRST_LINE = re.compile(r"[^\r\n]*")
_is_number = re.compile(NUMBER).fullmatch
_is_grouped = re.compile(r"[-+]?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+").fullmatch
_could_be_thousands = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch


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


@dataclass(frozen=True)
class Line:
    cells: list[str]
    start: int
    end: int

    @property
    def is_comment(self) -> bool:
        return starts_comment(",".join(self.cells))


def starts_comment(line: str) -> bool:
    """A line like #f00,1,2 does not: that is a row with a label."""
    return line.startswith(("# ", "##", "#,")) or re.fullmatch(r"#[^,;|\t]*", line) is not None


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
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Line(stripped, start, end)
            start = end
    except csv.Error as error:
        message = f"line {reader.line_num}: {error}; is a quotation mark left open?"
        raise Unreadable("unreadable_csv", message) from None


def find_layout(text: str, context: ReadContext) -> CsvLayout:
    header, decimal = context.options.header, context.options.decimal
    separator, sample = _find_separator(text, context)
    if not sample:
        raise Unreadable("empty_input", "the CSV is empty")
    width = _usual_width(sample)
    check_width(width, context.max_columns)
    sample = (
        _with_row_names_header(sample, text, separator, width) if header is not False else sample
    )
    first, *below = sample[_preamble_length(sample, width, header) :]
    if len(first.cells) != width:
        if not any(map(_is_value, first.cells)):
            message = f"the header has {len(first.cells)} names, but rows have {width} values"
            hint = "; if commas are decimal marks, say decimal=comma" if separator == "," else ""
            raise Invalid("ragged_rows", message + hint)
        raise ragged(1, len(first.cells), width)
    rows = [line.cells for line in below if len(line.cells) == width]
    names, start = None, first.start
    keeps_empty_rows = (
        isinstance(context.options, ApplyOptions) and context.options.missing != "error"
    )
    if _is_header(first.cells, rows, context) if header is None else header:
        names = (first.cells[0].removeprefix("#").strip(), *first.cells[1:])
        start = first.end if keeps_empty_rows else below[0].start if below else len(text)
    else:
        rows.insert(0, first.cells)
    numeric = frozenset(i for i in range(width) if all(_is_plain_value(row[i]) for row in rows))
    mark = {"point": ".", "comma": ",", None: _decimal_mark(rows, separator)}[decimal]
    return CsvLayout(
        separator, mark, decimal is not None, width, names, start, numeric, keeps_empty_rows
    )


def _with_row_names_header(sample: list[Line], text: str, separator: str, width: int) -> list[Line]:
    """R's write.table gives row names no name, so its header is one short."""
    header, *below = sample
    if not below or len(header.cells) != width - 1 or header.is_comment:
        return sample
    quoted = text[header.start] == '"' == text[below[0].start]
    if not quoted and (width < 3 or any(map(_is_value, header.cells))):
        return sample
    firsts = [line.cells[0] for line in below]
    counted = separator != "," and firsts == list(numbered("", len(firsts), 1))
    if any(map(_is_value, below[0].cells)) and (
        quoted or counted or not any(map(_is_value, firsts))
    ):
        return [Line(["", *header.cells], header.start, header.end), *below]
    return sample


def _is_numeric(cell: str) -> bool:
    return len(cell) < 1000 and _is_number(cell.replace(",", ".")) is not None


def _is_plain_value(cell: str) -> bool:
    return _is_numeric(cell) or cell.lower() in MISSING_TEXT


def _is_value(cell: str) -> bool:
    """A number, a decorated number or a word for none: not what a header is made of."""
    return bool(cell) and (_is_plain_value(cell) or looks_like_number(cell))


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
            if any(_is_numeric(cell) or _is_grouped(cell) for row in rows for cell in row):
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
    data = [line for line in uncommented if any(map(_is_value, line.cells))] or uncommented[-1:]
    widths = Counter(len(line.cells) for line in data)
    for line in uncommented:
        if len(line.cells) in widths and not any(map(_is_value, line.cells)):
            widths[len(line.cells)] += 1  # a header has a say too
    return widths.most_common(1)[0][0]


def _preamble_length(sample: list[Line], width: int, header: bool | None) -> int:
    """How many lines of titles and comments stand above the table."""
    for count, (line, following) in enumerate(pairwise(sample)):
        cells = line.cells
        if line.is_comment:
            # numpy.savetxt writes its header as a comment, and a label may start with "#".
            heads_data = not following.is_comment and any(map(_is_value, following.cells))
            is_table = (heads_data and header is not False) or any(map(_is_value, cells[1:]))
            if len(cells) == width and is_table:
                return count
        elif not _is_title(cells, sample[count + 1 :], width, header):
            return count
    return len(sample) - 1


def _is_title(cells: list[str], below: list[Line], width: int, header: bool | None) -> bool:
    filled = sum(map(bool, cells))
    if not cells[0] or _is_value(cells[0]) or (len(cells) == width and filled > (width + 1) // 2):
        return False
    if filled == 1 and (width > 2 or header is not None):
        return True
    table = next((line.cells for line in below if _fills(line.cells, width)), None)
    return table is not None and not any(map(_is_value, table))


def _fills(cells: list[str], width: int) -> bool:
    return len(cells) == width and (sum(map(bool, cells)) > (width + 1) // 2 or not cells[0])


def _is_header(first: list[str], rows: list[list[str]], context: ReadContext) -> bool:
    known = {name.casefold() for name in context.fields}
    if not any(map(_is_value, first)) or known.issuperset(cell.casefold() for cell in first):
        return True
    numeric = [i for i in range(len(first)) if any(_is_numeric(row[i]) for row in rows)]
    words = [first[i] for i in numeric if first[i] and not _is_value(first[i])]
    places = [i for i, cell in enumerate(first) if _is_numeric(cell)]
    if words and not places:
        return True  # a column named "NA" or "None"
    named_before = context.fields and context.fields != numbered("x", len(context.fields))
    like_names = not named_before and _could_be_names(first, rows, places)
    if like_names and (words or not first[0]):
        return True
    if like_names or words:
        raise Invalid(
            "ambiguous_header",
            f"the first line, {quote(','.join(first))}, could be names or data; "
            "say header=true or header=false",
        )
    return False


def _could_be_names(first: list[str], rows: list[list[str]], places: list[int]) -> bool:
    """Whether numbers look like pandas' 0,1,2, or wavelengths or years, more than like data."""
    if not places or not rows:
        return False
    if len(places) > 1 and [first[i] for i in places] == list(numbered("", len(places))):
        return True
    numbers = _numbers(first, places)
    whole = all(first[i].isdigit() for i in places)
    decimals = all(any(_is_decimal(row[i]) for row in rows) for i in places)
    if len(places) == 1:
        return first == ["0"] and decimals
    if not _is_monotonic(numbers):
        return False
    if whole and decimals:
        return True
    even = len({round(b - a, 9) for a, b in pairwise(numbers)}) == 1
    striking = len(places) >= 8 or (len(places) >= 3 and even and min(numbers) >= 100)
    return striking and not _is_monotonic(_numbers(rows[0], places))


def _numbers(cells: list[str], places: list[int]) -> list[float]:
    return [float(cells[i].replace(",", ".")) for i in places if _is_numeric(cells[i])]


def _is_decimal(cell: str) -> bool:
    return _is_numeric(cell) and not cell.lstrip("+-").isdigit()


def _is_monotonic(numbers: list[float]) -> bool:
    return all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    with_commas = [cell for row in rows for cell in row if "," in cell and _is_numeric(cell)]
    if not with_commas:
        return "."
    if separator != ";" and all(map(_could_be_thousands, with_commas)):
        return "."  # "1,234" is then refused as not a number, rather than guessed at
    with_points = sum("." in cell and _is_numeric(cell) for row in rows for cell in row)
    return "," if len(with_commas) > with_points else "."
