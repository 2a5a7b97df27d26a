"""Telling the titles and comments above a table from its own lines."""

from itertools import groupby, pairwise

from eigenstream.errors import Invalid
from eigenstream.io.formats.csv.cells import Line, has_values, is_value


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
    _refuse_table(sample[:count], sample[count])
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


def _refuse_table(titles: list[Line], table: Line) -> None:
    """Lines of several numbers each, under names, are a table of their own and no titles."""

    def numbers(line: Line) -> int:
        return 0 if line.is_comment else sum(map(is_value, line.cells))

    place = 0
    for count, group in groupby(titles, numbers):
        length = len(list(group))
        if count > 1 and length > 1 and place:
            first = f"skip_rows={titles[place - 1].number} and max_rows={length}"
            message = f"there are two tables; say {first} for the first, or"
            raise Invalid("ambiguous_header", f"{message} skip_rows={table.number} for the second")
        place += length
