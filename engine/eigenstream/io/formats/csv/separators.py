"""Which character separates a CSV's cells, and how many cells its lines have."""

import re
from collections import Counter

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import check_width
from eigenstream.io.formats.csv.cells import (
    Line,
    has_values,
    is_grouped,
    is_numeric,
    is_vector,
    lines,
)
from eigenstream.options import SEPARATORS

_USUAL = "\t;,|"  # commas come late, since they may be decimal marks
_SAMPLE_LINES = 100
_SAMPLE_CELLS = 20_000
_HEAD = 2**20
_MAX_PREAMBLE = 10_000
_QUOTED_DECIMAL = re.compile(r'",|,"')
_QUOTED = re.compile(r'(?<![^\t;,| \r\n])"(?:[^"]|"")*+"(?![^\t;,| \r\n])')
_FIRST_LINE = re.compile(r"[^\r\n]*")


def find_separator(text: str, context: ReadContext) -> tuple[str, list[Line]]:
    """It and the first lines. Of those that split most lines and leave numbers, it is one that
    splits the header alike, and then the one that leaves the most numbers."""
    if (given := context.options.separator) is not None:
        return SEPARATORS[given], sample_of(text, SEPARATORS[given], context)
    commas_separate = context.options.decimal != "comma" or _QUOTED_DECIMAL.search(text[:_HEAD])
    usual = _USUAL if commas_separate else _USUAL.replace(",", "")
    remembered = context.remembered.separator or ""
    candidates = usual + remembered if remembered in SEPARATORS and remembered != " " else usual
    splitting = {s: sample for s in candidates if (sample := _if_splitting(text, s, context))}
    merits = {separator: _merit(sample) for separator, sample in splitting.items()}
    if with_numbers := [separator for separator, merit in merits.items() if merit[1]]:
        best = max(with_numbers, key=merits.__getitem__)
        return best, splitting[best]
    if (by_spaces := _if_splitting(text, " ", context)) and _merit(by_spaces)[1]:
        return " ", by_spaces
    separator = next(iter(splitting), "," if commas_separate else ";")
    return separator, splitting.get(separator) or sample_of(text, separator, context)


def _if_splitting(text: str, separator: str, context: ReadContext) -> list[Line]:
    if separator not in text:
        return []
    sample = sample_of(text, separator, context)
    if not sample or usual_width(sample) < 2:
        return []
    seen = text[sample[0].start : sample[-1].end]
    if '"' in seen:  # it may lie only inside another separator's quoted cells
        outside = [line for line in _QUOTED.sub('""', seen).splitlines() if line.strip()]
        if not any(separator in line or separator == " " for line in outside[len(outside) // 2 :]):
            return []
    return sample


def _merit(sample: list[Line]) -> tuple[bool, int]:
    """Whether there is a header of the usual width; and the most numbers on a line of it."""
    width = usual_width(sample)
    rows = [line.cells for line in sample if len(line.cells) == width]
    numbers = (sum(map(_count_numbers, row)) for row in rows[-8:] + rows[:8])
    return not has_values(rows[0]), max(numbers)


def _count_numbers(cell: str) -> int:
    if is_vector(cell):
        return len(cell.replace(",", " ").split())
    return is_numeric(cell) or bool(is_grouped(cell))


def sample_of(text: str, separator: str, context: ReadContext) -> list[Line]:
    """The first lines that are not empty, after `skip_rows` and within `max_rows`."""
    options = context.options
    # Refused by counting, before a huge line is split into Python strings.
    if separator != " " and (first_line := _FIRST_LINE.match(text)):
        separators = text.count(separator, *first_line.span())
        if separators > 4 * context.max_columns:  # decimal commas and quoted text account for fewer
            check_width(separators + 1, context.max_columns)
    sample: list[Line] = []
    cells, least = 0, 8 + (options.header_rows or 0)
    rows_left = (options.max_rows or _MAX_PREAMBLE) + max(0, (options.header_rows or 0) - 1)
    for line in lines(text, separator):
        if line.number < (options.skip_rows or 0):
            continue
        sample.append(line)
        if not line.is_comment:
            cells += max(len(line.cells), _SAMPLE_CELLS // _SAMPLE_LINES)
            rows_left -= bool(options.max_rows) and has_values(line.cells)
        is_enough = cells >= _SAMPLE_CELLS and len(sample) > least
        if is_enough or len(sample) > _MAX_PREAMBLE or (rows_left < 1 < len(sample)):
            break
    return sample


def usual_width(sample: list[Line]) -> int:
    """The commonest width among lines with values; on a tie, the earliest line's."""
    uncommented = [line for line in sample if not line.is_comment] or sample
    if len(every := {len(line.cells) for line in uncommented}) == 1:
        return every.pop()
    data = [line for line in uncommented if has_values(line.cells)] or uncommented[-1:]
    widths = Counter(len(line.cells) for line in data)
    for line in uncommented:
        if len(line.cells) in widths and not has_values(line.cells):
            widths[len(line.cells)] += 1  # a header counts too
    return widths.most_common(1)[0][0]
