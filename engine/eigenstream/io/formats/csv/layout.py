"""What the first lines of a CSV say: where its table starts, its names and its decimal mark."""

import re
import zlib
from dataclasses import dataclass

from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import Reading
from eigenstream.data.schema import repeated_in
from eigenstream.data.tables import check_width
from eigenstream.errors import Invalid, Unreadable, quote
from eigenstream.io.formats.csv.cells import (
    Line,
    could_be_thousands,
    has_values,
    is_numeric,
    is_plain_value,
    is_value,
    is_vector,
)
from eigenstream.io.formats.csv.headers import check_first_rows, is_header, with_whole_header
from eigenstream.io.formats.csv.separators import find_separator, sample_of, usual_width
from eigenstream.io.formats.csv.titles import preamble_length, refuse_second_table
from eigenstream.options import ApplyOptions, Names

#: A row with no value, as Eigenstream writes it.
_NULL_ROW = re.compile(r'^"",*$', re.MULTILINE)


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    decimal: str
    width: int
    names: Names | None
    #: The character at which the data starts.
    start: int
    #: The fields that hold only numbers in the first lines; and those that hold lists of them.
    numeric: frozenset[int]
    lists: tuple[int, ...]
    #: Whether a line of only separators is a row of gaps, which must keep its place in the output.
    keeps_empty_rows: bool
    reading: Reading
    context: ReadContext


def find_layout(text: str, context: ReadContext, format_name: str = "csv") -> CsvLayout:
    options, remembered, is_csv = context.options, context.remembered, format_name == "csv"
    separator, sample = (
        find_separator(text, context) if is_csv else (",", sample_of(text, ",", context))
    )
    if not sample:
        cause = "skip_rows leaves nothing" if options.skip_rows else f"the {format_name} is empty"
        raise Unreadable("empty_input", cause)
    sample, header_rows, width = _table_in(sample, text, separator, context)
    first = sample[0]
    head = [line for line in sample if line.number < first.number + header_rows]
    below = sample[len(head) :]
    rows = [line.cells for line in below if len(line.cells) == width]
    keeps_empty_rows = isinstance(options, ApplyOptions) and options.missing != "error"
    names, start = None, first.start
    if head:
        names = _names(head)
        start = head[-1].end if keeps_empty_rows else below[0].start if below else len(text)
        if null_row := _NULL_ROW.search(text, head[-1].end, start):
            start = null_row.start()
    decimal = options.decimal or (remembered.decimal if remembered.separator == separator else None)
    if decimal == "comma" and not options.decimal and _has_only_points(rows):
        message = "the model's rows had decimal commas, and these have only points"
        raise Invalid("not_a_number", f"{message}; say decimal=point or decimal=comma")
    mark = {"point": ".", "comma": ","}.get(decimal or "") or _decimal_mark(rows, separator)
    reading = Reading(
        format_name,
        separator=separator if is_csv else None,
        decimal=decimal if is_csv else None,
        has_decimal_commas=is_csv and mark == ",",
        skip_rows=first.number,
        header_rows=header_rows,
        max_rows=options.max_rows,
        header_checksum=_checksum(head) if head and (first.number or _has_numbers(head)) else None,
    )
    numeric = frozenset(i for i in range(width) if all(is_plain_value(row[i]) for row in rows))
    lists = tuple(i for i in range(width) if i not in numeric and _holds_lists(rows, i))
    shape = width, names, start, numeric, lists
    return CsvLayout(separator, mark if is_csv else ".", *shape, keeps_empty_rows, reading, context)


def _table_in(
    sample: list[Line], text: str, separator: str, context: ReadContext
) -> tuple[list[Line], int, int]:
    """The table's first lines, how many lines its header takes, and its width."""
    options, remembered = context.options, context.remembered
    header = options.header if options.header_rows is None else options.header_rows > 0
    is_left_open = (options.skip_rows, options.header_rows) == (None, None) and header is not False
    if is_left_open and (known := _as_remembered(sample, remembered)):
        return known, remembered.header_rows, len(known[0].cells)
    width = usual_width(sample)
    check_width(width, context.max_columns)
    if options.skip_rows is None and options.max_rows is None and header is not False:
        refuse_second_table(sample)
    if header is not False:
        sample = with_whole_header(sample, text, separator, width)
    if options.skip_rows is None:
        above = [line for line in sample if line.number < remembered.skip_rows]
        if len(above) < len(sample) and all(len(line.cells) != width for line in above):
            sample = sample[len(above) :]
        sample = sample[preamble_length(sample, width, header) :]
        width = width if any(len(line.cells) == width for line in sample) else usual_width(sample)
    if len(sample[0].cells) != width:
        raise _misfit(sample, width, separator)
    if options.header_rows is not None:
        return sample, options.header_rows, width
    fitting = [line for line in sample if len(line.cells) == width]
    if header is None:
        header = is_header(fitting, context)
    check_first_rows(fitting, header, context)
    return sample, int(header), width


def _names(head: list[Line]) -> Names:
    """Where the first line names groups of columns, the lines below it complete their names."""
    first = [head[0].cells[0].removeprefix("#").strip(), *head[0].cells[1:]]
    below = [line.cells for line in head[1:] if len(line.cells) == len(first)]
    if below and repeated_in(first):
        groups = [first[0]]
        for name in first[1:]:
            groups.append(name or groups[-1])
        first = [" ".join(filter(None, parts)) for parts in zip(groups, *below, strict=True)]
    # pandas leaves each level of an index without a name.
    leading = next((place for place, name in enumerate(first) if name), 0)
    return tuple(f"__index_level_{i}__" if 0 < i < leading else n for i, n in enumerate(first))


def _has_only_points(rows: list[list[str]]) -> bool:
    numbers = [cell for row in rows for cell in row if is_value(cell)]
    return any("." in cell for cell in numbers) and not any("," in cell for cell in numbers)


def _as_remembered(sample: list[Line], remembered: Reading) -> list[Line]:
    """From the header on, if that is the very one that a model's rows had, in any column order."""
    if remembered.header_checksum is None:
        return []
    rest = [line for line in sample if line.number >= remembered.skip_rows]
    head = [line for line in rest if line.number < remembered.skip_rows + remembered.header_rows]
    is_same = head and _checksum(head) == remembered.header_checksum
    return rest if is_same and len(head[0].cells) == usual_width(rest) else []


def _checksum(head: list[Line]) -> int:
    return zlib.crc32(repr([sorted(line.cells) for line in head]).encode())


def _has_numbers(head: list[Line]) -> bool:
    return len(head) > 1 or has_values(head[0].cells)


def _misfit(sample: list[Line], width: int, separator: str) -> Invalid:
    """The first line is not as wide as most are."""
    first, count = sample[0], len(sample[0].cells)
    place = next(place for place, line in enumerate(sample) if len(line.cells) == width)
    table = sample[place]
    advice = f"if the table starts at line {table.number + 1}, say skip_rows={table.number}"
    if has_values(first.cells):
        message = f"{count} values where {width} were expected, in {quote(first)}; {advice}"
        return Invalid("ragged_rows", message, 1)
    message = f"the header has {count} names, but rows have {width} values"
    if place == 1 and count == width - 1:
        advice = "if the first values name the rows, give them a name in the header"
    if separator == "," and count < width <= 2 * count and _are_halves(sample[place:], width):
        advice = "if commas are decimal marks, say decimal=comma"
    return Invalid("ragged_rows", f"{message}; {advice}")


def _are_halves(below: list[Line], width: int) -> bool:
    """Whether each line could be numbers that were cut at their decimal commas."""
    rows = [line.cells for line in below if len(line.cells) == width]
    return has_values(rows[0]) and not any("." in cell for row in rows for cell in row)


def _holds_lists(rows: list[list[str]], index: int) -> bool:
    cells = (row[index] for row in rows if not is_plain_value(row[index]))
    return all(map(is_vector, cells))


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    with_commas = [cell for row in rows for cell in row if "," in cell and is_numeric(cell)]
    if not with_commas:
        return "."
    if separator != ";" and all(map(could_be_thousands, with_commas)):
        return "."  # "1,234" is then refused as not a number, rather than guessed at
    with_points = sum("." in cell and is_numeric(cell) for row in rows for cell in row)
    return "," if len(with_commas) > with_points else "."
