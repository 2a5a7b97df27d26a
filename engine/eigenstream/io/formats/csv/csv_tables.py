"""CSV and its kin. Arrow parses it, with a known dialect and forced types."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress, islice
from typing import Any

import numpy as np
from msgspec.structs import replace as changed

from eigenstream.data.read_context import ReadContext
from eigenstream.data.schema import numbered
from eigenstream.data.tables import MISSING_TEXT, Cells, Table, ragged
from eigenstream.data.vectors import with_vectors
from eigenstream.errors import Invalid, Unreadable, quote
from eigenstream.io.formats.arrow.buffers import as_mask, copy_numbers, float_matrix
from eigenstream.io.formats.arrow.vector_columns import vector_matrix
from eigenstream.io.formats.csv.cells import (
    NUMBER,
    Line,
    csv_text,
    has_values,
    is_number,
    is_vector,
    lines,
    starts_comment,
)
from eigenstream.io.formats.csv.layout import CsvLayout, find_layout
from eigenstream.io.formats.csv.stray_rows import refuse_further_headers, refuse_summaries
from eigenstream.io.formats.text import decode

_EMPTY_ROW = re.compile(r"\n[ \t,;|]+(?=[\r\n]|\Z)")

_GAPS = "|".join(sorted(MISSING_TEXT)).replace(".", r"\.").replace("?", r"\?")


def read(data: bytes, context: ReadContext) -> Table:
    return read_text(decode(data), context, "csv")


def read_text(text: str, context: ReadContext, format_name: str) -> Table:
    layout = find_layout(text, context, format_name)
    return read_rows(first_rows(text[layout.start :], layout, layout.reading.max_rows)[0], layout)


def first_rows(body: str, layout: CsvLayout, most: int | None) -> tuple[str, bool]:
    """The text of so many rows at most, and whether it reached that number."""
    if most is not None and body.count("\n") + body.count("\r") + 1 >= most:
        rows = (line for line in lines(body, layout.separator) if _is_row(line, layout))
        if (last := next(islice(rows, most - 1, None), None)) is not None:
            return body[: last.end], True
    return body, False


def _is_row(line: Line, layout: CsvLayout) -> bool:
    return len(line.cells) == layout.width or not line.is_comment


def ends_inside_quotes(text: str, layout: CsvLayout) -> bool:
    if '"' not in text or not text.count('"') % 2:
        return False
    try:
        deque(lines(text, layout.separator, strict=True), maxlen=0)
    except Unreadable:
        return True
    return False


def read_rows(body: str, layout: CsvLayout, *, whole: bool = True, last: bool = True) -> Table:
    """Lines of data: the `whole` table, its `last` lines, or some from the middle."""
    if not body or body.isspace():
        return Table(np.empty((0, layout.width)), layout.names, reading=layout.reading)
    if ends_inside_quotes(body, layout):  # Arrow would take the rest for one cell
        raise Unreadable("unreadable_csv", "a quotation mark is left open")
    parse = _parser(body, layout)
    fields = parse(layout.numeric)
    # Rows of only separators are rare, so they are sought only if every column has a null.
    suspect = not fields or all(fields[i].null_count for i in layout.numeric)
    if suspect and not (layout.keeps_empty_rows and (fields or parse(frozenset()))):
        plain = body if "\n" in body else body.replace("\r", "\n")
        parse = _parser(_EMPTY_ROW.sub("", f"\n{plain}") + "\n", layout)
        fields = parse(layout.numeric)
    as_text = cache(lambda: parse(frozenset()))
    if (fields := fields or as_text()) is None:
        raise _explain(body, layout)

    values, has_words = _numbers(fields, layout)
    if layout.names or any(has_words):
        refuse_summaries(values, list(compress(fields, has_words)), whole, last)
        refuse_further_headers(values, layout)
    kept = range(layout.width - _trailing_blanks(layout, values, as_text))

    def read_cells(indices: Sequence[int]) -> list[Cells]:
        source = fields if layout.numeric.isdisjoint(indices) else as_text() or []
        return [[cell.strip() for cell in source[index].to_pylist()] for index in indices]

    names = layout.names and layout.names[: len(kept)]
    non_numeric = frozenset(index for index in kept if has_words[index])
    kinds = dict.fromkeys(layout.lists, "list")
    table = Table(values[: len(kept)].T, names, non_numeric, read_cells, kinds=kinds)
    if layout.lists:
        table = _with_vector_column(table, fields, layout)
    variable = table.reading.variable
    reading = changed(layout.reading, variable=variable) if variable else layout.reading
    return replace(table, reading=reading)


def _with_vector_column(table: Table, fields: list[Any], layout: CsvLayout) -> Table:
    """Vectors are written as "[0.1, 0.2]", or with spaces alone as NumPy prints them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    names, context = table.names or numbered("field_", table.values.shape[1]), layout.context
    if (vector := context.vector_field(names, layout.lists)) is None:
        return table
    cells = pc.utf8_trim(pc.replace_substring(fields[vector], ",", " "), "[] \t\r\n")
    is_gap = pc.match_substring_regex(cells, f"(?i)^({_GAPS})$")
    cells = pc.replace_substring(pc.if_else(is_gap, None, cells), "null", "nan")
    try:
        lists = pc.ascii_split_whitespace(cells).cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid:
        written = table.cells([vector])[0]
        row = next((row for row, cell in enumerate(written) if not _is_sound_vector(cell)), 0)
        message = f"{quote(written[row])} is not a list of numbers"
        raise Invalid("not_a_number", message, row + 1, names[vector]) from None
    others = [index for index in range(len(names)) if index != vector]
    return with_vectors(
        Table(vector_matrix(lists, context)),
        names[vector],
        tuple(names[index] for index in others),
        lambda places: table.cells([others[place] for place in places]),
        context.max_columns,
    )


def _is_sound_vector(cell: str) -> bool:
    entries = cell.lower().strip("[]").replace(",", " ").split()
    return cell.lower() in MISSING_TEXT or (
        bool(is_vector(cell)) and all(is_number(e) or e in ("nan", "null") for e in entries)
    )


def _parser(body: str, layout: CsvLayout) -> Callable[[frozenset[int]], list[Any] | None]:
    """Gives the fields, the `numeric` ones as float64 and the rest as text; None on failure."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    separator = layout.separator
    if separator == " ":
        body, separator = csv_text(line.cells for line in lines(body, " ")), ","
    data = body.encode(errors="replace")
    names = numbered("f", layout.width)

    def parse(numeric: frozenset[int]) -> list[Any] | None:
        types = {
            name: pa.float64() if i in numeric else pa.string() for i, name in enumerate(names)
        }
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=b'"' in data,
                    invalid_row_handler=lambda row: "skip" if starts_comment(row.text) else "error",
                ),
                arrow_csv.ConvertOptions(
                    column_types=types, null_values=["", "NA"], decimal_point=layout.decimal
                ),
            )
        except pa.ArrowInvalid:
            return None
        return list(table.columns)

    return parse


def _numbers(fields: list[Any], layout: CsvLayout) -> tuple[np.ndarray, list[bool]]:
    """fields × rows, and which fields have words."""
    import pyarrow as pa

    if (
        matrix := float_matrix(pa.Table.from_arrays(fields, numbered("f", len(fields))))
    ) is not None:
        return matrix.T, [False] * len(fields)
    values = np.empty((len(fields), len(fields[0])))
    return values, [_convert(field, layout, out) for field, out in zip(fields, values, strict=True)]


def _convert(field: Any, layout: CsvLayout, out: np.ndarray) -> bool:
    """Fill `out` with a field's numbers. Say whether any cell is neither a number nor missing."""
    import pyarrow as pa

    if field.type != pa.string():
        copy_numbers(field, out.dtype, out)
        return False
    import pyarrow.compute as pc

    cells = pc.utf8_trim_whitespace(field)
    if layout.reading.decimal is not None:  # the other mark is known to group thousands
        group = "[ '’\u00a0\u202f" + ("," if layout.decimal == "." else ".") + "]"
        grouped = rf"^[-+]?[0-9]{{1,3}}({group}[0-9]{{3}})+({re.escape(layout.decimal)}[0-9]*)?$"
        ungrouped = pc.replace_substring_regex(cells, group, "")
        cells = pc.if_else(pc.match_substring_regex(cells, grouped), ungrouped, cells)
    pattern = NUMBER.replace(r"\.", re.escape(layout.decimal))
    are_numbers = pc.match_substring_regex(cells, f"^{pattern}$")
    are_gaps = pc.match_substring_regex(cells, f"(?i)^({_GAPS})$")
    written = pc.replace_substring(cells.filter(are_numbers), layout.decimal, ".")
    numbers = np.empty(len(written))
    copy_numbers(written.cast(pa.float64()), numbers.dtype, numbers)
    out[:] = np.nan
    out[as_mask(are_numbers)] = numbers
    return not as_mask(pc.or_(are_numbers, are_gaps)).all()


def _trailing_blanks(layout: CsvLayout, values: np.ndarray, as_text: Callable[[], Any]) -> int:
    """How many last fields have no name and no cell: the lines end in separators."""
    for count, index in enumerate(range(layout.width - 1, 0, -1)):
        if layout.names is None or layout.names[index] or not np.isnan(values[index]).all():
            return count
        if any(cell.strip() for cell in as_text()[index].to_pylist()):
            return count
    return layout.width - 1


def _explain(body: str, layout: CsvLayout) -> Exception:
    rows = (line for line in lines(body, layout.separator) if _is_row(line, layout))
    for number, line in enumerate(rows, 1):
        if len(line.cells) != layout.width:
            error = ragged(number, len(line.cells), layout.width)
            error.message += f", in {quote(line)}"
            is_last = next(rows, None) is None
            error.may_end_table = is_last or not has_values(line.cells)
            return error
    return Unreadable("unreadable_csv", "a line is longer than 16 MB, or holds only separators")
