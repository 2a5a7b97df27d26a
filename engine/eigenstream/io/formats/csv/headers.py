"""Telling a CSV's titles and header from its data."""

from itertools import pairwise

from eigenstream.data.schema import numbered
from eigenstream.errors import Invalid, quote
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.formats.csv.cells import Line, is_numeric, is_value


def with_row_names_header(sample: list[Line], text: str, separator: str, width: int) -> list[Line]:
    """R's write.table gives row names no name, so its header is one short."""
    header, *below = sample
    if not below or len(header.cells) != width - 1 or header.is_comment:
        return sample
    quoted = text[header.start] == '"' == text[below[0].start]
    if not quoted and (width < 3 or any(map(is_value, header.cells))):
        return sample
    firsts = [line.cells[0] for line in below]
    counted = separator != "," and firsts == list(numbered("", len(firsts), 1))
    if any(map(is_value, below[0].cells)) and (quoted or counted or not any(map(is_value, firsts))):
        return [Line(["", *header.cells], header.start, header.end), *below]
    return sample


def preamble_length(sample: list[Line], width: int, header: bool | None) -> int:
    """How many lines of titles and comments stand above the table."""
    for count, (line, following) in enumerate(pairwise(sample)):
        cells = line.cells
        if line.is_comment:
            # numpy.savetxt writes its header as a comment, and a label may start with "#".
            heads_data = not following.is_comment and any(map(is_value, following.cells))
            is_table = (heads_data and header is not False) or any(map(is_value, cells[1:]))
            if len(cells) == width and is_table:
                return count
        elif not _is_title(cells, sample[count + 1 :], width, header):
            return count
    return len(sample) - 1


def _is_title(cells: list[str], below: list[Line], width: int, header: bool | None) -> bool:
    filled = sum(map(bool, cells))
    if not cells[0] or is_value(cells[0]) or (len(cells) == width and filled > (width + 1) // 2):
        return False
    if filled == 1 and (width > 2 or header is not None):
        return True
    table = next((line.cells for line in below if _fills(line.cells, width)), None)
    return table is not None and not any(map(is_value, table))


def _fills(cells: list[str], width: int) -> bool:
    return len(cells) == width and (sum(map(bool, cells)) > (width + 1) // 2 or not cells[0])


def is_header(first: list[str], rows: list[list[str]], context: ReadContext) -> bool:
    known = {name.casefold() for name in context.fields}
    if not any(map(is_value, first)) or known.issuperset(cell.casefold() for cell in first):
        return True
    numeric = [i for i in range(len(first)) if any(is_numeric(row[i]) for row in rows)]
    words = [first[i] for i in numeric if first[i] and not is_value(first[i])]
    places = [i for i, cell in enumerate(first) if is_numeric(cell)]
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
    return [float(cells[i].replace(",", ".")) for i in places if is_numeric(cells[i])]


def _is_decimal(cell: str) -> bool:
    return is_numeric(cell) and not cell.lstrip("+-").isdigit()


def _is_monotonic(numbers: list[float]) -> bool:
    return all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))
