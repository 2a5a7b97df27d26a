"""Telling a table's header from its data."""

from itertools import pairwise

from eigenstream.data.read_context import ReadContext
from eigenstream.data.schema import numbered, repeated_in
from eigenstream.errors import Invalid, quote
from eigenstream.io.formats.csv.cells import Line, has_values, is_numeric, is_value

_LONGEST_HEADER = 30
YEARS = range(1700, 2200)

Cells = list[str]


def with_whole_header(sample: list[Line], text: str, separator: str, width: int) -> list[Line]:
    """R and pandas may give row names no name, so that the header is one short. So is one that
    lacks the separator which ends each row."""
    header, *below = sample
    if not below or len(header.cells) != width - 1 or header.is_comment:
        return sample
    quoted = text[header.start] == '"' == text[below[0].start]
    if not quoted and (width < 3 or has_values(header.cells)):
        return sample
    if not any(line.cells[-1] for line in below):
        return [header._replace(cells=[*header.cells, ""]), *below]
    firsts = tuple(line.cells[0] for line in below)
    counted = firsts in (numbered("", len(firsts)), numbered("", len(firsts), 1))
    counted &= separator != "," or len(firsts) > 2
    if has_values(below[0].cells) and (quoted or counted or not has_values(firsts)):
        return [header._replace(cells=["", *header.cells]), *below]
    return sample


def is_header(table: list[Line], context: ReadContext) -> bool:
    """Of the first of a table's lines."""
    first, *rows = (line.cells for line in table)
    known = {name.casefold() for name in context.schema.fields}
    if not has_values(first) or known.issuperset(cell.casefold() for cell in first):
        return True
    numeric = [i for i in range(len(first)) if any(is_numeric(row[i]) for row in rows)]
    words = [first[i] for i in numeric if first[i] and not is_value(first[i])]
    words = [word for word in words if word.lower() not in _spellings(context)]
    places = [i for i, cell in enumerate(first) if is_numeric(cell)]
    if words and not places:
        return True  # a column named "NA" or "None"
    remembered = context.remembered
    # A stream's or a model's unnamed rows may well start with an unusual one.
    is_first_sight = not context.schema.fields
    is_settled = (context.has_names and not remembered.transpose) or (
        remembered.format in ("csv", "workbook") and not remembered.header_rows
    )
    like_names = not is_settled and _could_be_names(first, rows, places, is_first_sight)
    if like_names and (words or not first[0] or _are_years(_numbers(first, places), least=8)):
        return True
    if like_names or words:
        message = f"the first line, {quote(table[0])}, could be names or data"
        raise Invalid("ambiguous_header", f"{message}; say header=true or header=false")
    return False


def check_first_rows(table: list[Line], has_header: bool, context: ReadContext) -> None:
    """Refuse lines such as units, or a second axis, that stand where the data should start."""
    below = table[has_header:]
    if not below:
        return
    rows, first = [line.cells for line in below], table[0].number
    if (last := _last_line_of_words(rows, _spellings(context))) is not None:
        end = below[last].number
        option = f"header_rows={end + 1 - first}" if has_header else f"skip_rows={end + 1}"
        if has_header and repeated_in(table[0].cells) and not repeated_in(below[last].cells):
            option = f"skip_rows={end}"  # a line of groups stands above the names
        message = f"line {end + 1}, {quote(below[last])}, holds words where the numbers should be"
        advice = f"if the data starts below it, say {option}; if they mean missing, missing_values"
        raise Invalid("ambiguous_header", f"{message}; {advice}")
    places = [i for i, cell in enumerate(rows[0]) if is_numeric(cell)]
    if has_header and len(places) >= 3 and _is_an_axis(rows[0], rows[1:], places):
        end = below[0].number
        message = f"line {end + 1}, {quote(below[0])}, could be more of the header or data"
        advice = f"say header_rows={end + 1 - first} if it is header, or header_rows=1"
        raise Invalid("ambiguous_header", f"{message}; {advice}")


def _spellings(context: ReadContext) -> set[str]:
    given = (*context.options.missing_values, *context.remembered.missing_values)
    return {str(spelling).strip().lower() for spelling in given}


def _last_line_of_words(rows: list[Cells], spellings: set[str]) -> int | None:
    """Among the first rows, if most so far are words in the fields that hold numbers later."""
    later = rows[len(rows) // 2 :]
    numeric = [i for i, cell in enumerate(rows[-1]) if is_numeric(cell)]
    found, count = None, 0
    for place, row in enumerate(rows[: min(_LONGEST_HEADER, len(rows) - 1)]):
        words = [row[i] for i in numeric if row[i] and not is_value(row[i])]
        words = [word for word in words if word.lower() not in spellings]
        recurs = words and any(words[-1] in other for other in later if other is not row)
        if 2 * len(words) > len(numeric) and not recurs:
            found, count = place, count + 1
        elif place >= 2 * count + 2:
            break
    return found if found is not None and 2 * count > found else None


def _could_be_names(
    first: Cells, rows: list[Cells], places: list[int], is_first_sight: bool
) -> bool:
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
        return is_first_sight and whole and decimals and _is_apart(first, rows, places)
    if (whole and decimals) or (_are_years(numbers) and not _are_years(_numbers(rows[0], places))):
        return True
    even = len({round(b - a, 9) for a, b in pairwise(numbers)}) == 1
    striking = len(places) >= 8 or (len(places) >= 3 and even and min(numbers) >= 100)
    if striking and not _is_monotonic(_numbers(rows[0], places)):
        return True
    if is_first_sight and len(rows) >= 5 and all(_is_rounder(first, rows, i) for i in places):
        return True
    return is_first_sight and (striking or len(rows) >= 5) and _is_apart(first, rows, places)


def _is_rounder(line: Cells, rows: list[Cells], place: int) -> bool:
    """Whether it has one digit, as a dose does, where most of its column have several."""
    digits = [len(row[place].strip("-+0.,").replace(".", "")) for row in (line, *rows)]
    return digits[0] <= 1 and sorted(digits[1:])[len(rows) // 4] >= 3


def _is_an_axis(line: Cells, rows: list[Cells], places: list[int]) -> bool:
    """Whether its numbers run one way, far from those of all the rows below."""
    numbers = _numbers(line, places)
    if not _is_monotonic(numbers) or len(rows) < 2:
        return False
    is_regular = len(places) >= 8 or len({round(b - a, 9) for a, b in pairwise(numbers)}) == 1
    return is_regular and _is_apart(line, rows, places)


def _is_apart(line: Cells, rows: list[Cells], places: list[int]) -> bool:
    """Whether most of its numbers are ten times as far from their columns as those are wide."""
    some, apart = places[:: max(1, len(places) // 20)], 0
    for place in some:
        # The first few rows may be more of the header.
        if others := [
            number for row in rows[len(rows) // 8 :] for number in _numbers(row, [place])
        ]:
            (own,), low, high = _numbers(line, [place]), min(others), max(others)
            apart += max(low - own, own - high) > 10 * (high - low) > 0
    return 2 * apart > len(some)


def _are_years(numbers: list[float], least: int = 2) -> bool:
    steps = {b - a for a, b in pairwise(numbers)}
    is_even = len(steps) == 1 and abs(min(steps)) in (1, 2, 5, 10)
    return (
        len(numbers) >= least and is_even and all(n % 1 == 0 and int(n) in YEARS for n in numbers)
    )


def _numbers(cells: Cells, places: list[int]) -> list[float]:
    return [float(cells[i].replace(",", ".")) for i in places if is_numeric(cells[i])]


def _is_decimal(cell: str) -> bool:
    return is_numeric(cell) and not cell.lstrip("+-").isdigit()


def _is_monotonic(numbers: list[float]) -> bool:
    return all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))
