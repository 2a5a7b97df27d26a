"""Telling the titles and comments above a table, and other tables, from its own lines."""

from itertools import groupby, pairwise

from eigenstream.errors import Invalid
from eigenstream.io.formats.csv.cells import Line, has_values, is_numeric, is_value


def preamble_length(sample: list[Line], width: int, header: bool | None) -> int:
    """How many lines of titles and comments stand above the table."""
    for count, (line, following) in enumerate(pairwise(sample)):
        cells = line.cells
        if line.is_comment:
            # numpy.savetxt writes its header as a comment, and a label may start with "#".
            heads_data = not following.is_comment and has_values(following.cells)
            is_table = (heads_data and header is not False) or has_values(cells[1:])
            if len(cells) == width and is_table:
                break
        elif not _is_title(cells, sample[count + 1 :], width, header):
            break
    else:
        count = len(sample) - 1
    return count


def _is_title(cells: list[str], below: list[Line], width: int, header: bool | None) -> bool:
    filled = sum(map(bool, cells))
    if not cells[0] or is_value(cells[0]) or (len(cells) == width and filled > (width + 1) // 2):
        return False
    if filled == 1 and (width > 2 or header is not None):
        return True
    if 2 * len(cells) < width and not has_values(cells):
        return True
    table = next((line.cells for line in below if _fills(line.cells, width)), None)
    return table is not None and not has_values(table)


def _fills(cells: list[str], width: int) -> bool:
    return len(cells) == width and (sum(map(bool, cells)) > (width + 1) // 2 or not cells[0])


def refuse_second_table(sample: list[Line]) -> None:
    """Rows of numbers under names, and then new names after an empty line or of another width."""
    lines = [line for line in sample if not line.is_comment]
    runs = [(is_data, list(run)) for is_data, run in groupby(lines, _has_several_numbers)]
    for (_, above), (is_data, rows), (_, names), (_, more) in zip(
        runs, runs[1:], runs[2:], runs[3:], strict=False
    ):
        first, second = above[-1], names[-1]
        is_apart = names[0].number > rows[-1].number + 1 or len(second.cells) != len(first.cells)
        are_headers = all(
            len(line.cells) == len(below[0].cells) and not has_values(line.cells)
            for line, below in ((first, rows), (second, more))
        )
        if is_data and len(rows) > 1 and is_apart and are_headers:
            advice = f"say skip_rows={first.number} and max_rows={len(rows)} for the first"
            advice += f", or skip_rows={second.number} for the second"
            raise Invalid("ambiguous_header", f"there are two tables; {advice}")


def _has_several_numbers(line: Line) -> bool:
    numbers = filter(is_numeric, line.cells)
    return next(numbers, None) is not None and next(numbers, None) is not None
