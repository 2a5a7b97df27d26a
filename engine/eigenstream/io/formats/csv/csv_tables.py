"""CSV and its kin. Arrow parses it, with a known dialect and forced types."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from eigenstream.data.schema import numbered
from eigenstream.data.tables import MISSING_TEXT, Cells, ResultTable, Table, ragged
from eigenstream.errors import Invalid, Unreadable, quote
from eigenstream.io.formats.arrow.buffers import as_mask, copy_numbers, float_matrix
from eigenstream.io.formats.context import ReadContext
from eigenstream.io.formats.csv.cells import NUMBER, lines, starts_comment
from eigenstream.io.formats.csv.layout import CsvLayout, find_layout
from eigenstream.io.formats.json.json_tables import number_lists
from eigenstream.io.formats.text import decode

_EMPTY_ROW = re.compile(r"\n[ \t,;|]+(?=[\r\n]|\Z)")
_NULL_ROW = re.compile(rb"^(?=null(,null)*$)", re.MULTILINE)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_SUMMARIES: dict[str, Any] = dict.fromkeys(("total", "totals", "grand total", "sum"), np.sum)
_SUMMARIES |= dict.fromkeys(("mean", "average"), np.mean)
_GAPS = "|".join(sorted(MISSING_TEXT)).replace(".", r"\.")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read(data: bytes, context: ReadContext) -> Table:
    text = decode(data)
    layout = find_layout(text, context)
    return read_rows(text[layout.start :], layout)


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
        return Table(np.empty((0, layout.width)), layout.names)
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
    last_words = [fields[i][-1].as_py() for i, words in enumerate(has_words) if words]
    _refuse_totals(values, last_words if last else [], whole)
    kept = range(layout.width - _trailing_blanks(layout, values, as_text))

    def read_cells(indices: Sequence[int]) -> list[Cells]:
        source = fields if layout.numeric.isdisjoint(indices) else as_text() or []
        return [[cell.strip() for cell in source[index].to_pylist()] for index in indices]

    names = layout.names and layout.names[: len(kept)]
    non_numeric = frozenset(index for index in kept if has_words[index])
    return Table(values[: len(kept)].T, names, non_numeric, read_cells)


def _parser(body: str, layout: CsvLayout) -> Callable[[frozenset[int]], list[Any] | None]:
    """Gives the fields, the `numeric` ones as float64 and the rest as text; None on failure."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    separator = layout.separator
    if separator == " ":
        body, separator = _csv_text(line.cells for line in lines(body, " ")), ","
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
    if layout.grouped:
        group = "[ '’\u00a0\u202f" + ("," if layout.decimal == "." else ".") + "]"
        grouped = rf"^[-+]?[0-9]{{1,3}}({group}[0-9]{{3}})+({re.escape(layout.decimal)}[0-9]*)?$"
        ungrouped = pc.replace_substring_regex(cells, group, "")
        cells = pc.if_else(pc.match_substring_regex(cells, grouped), ungrouped, cells)
    pattern = NUMBER.replace(r"\.", re.escape(layout.decimal))
    is_number = pc.match_substring_regex(cells, f"^{pattern}$")
    is_gap = pc.match_substring_regex(cells, f"(?i)^({_GAPS})$")
    written = pc.replace_substring(cells.filter(is_number), layout.decimal, ".")
    numbers = np.empty(len(written))
    copy_numbers(written.cast(pa.float64()), numbers.dtype, numbers)
    out[:] = np.nan
    out[as_mask(is_number)] = numbers
    return not as_mask(pc.or_(is_number, is_gap)).all()


def _refuse_totals(values: np.ndarray, last_words: list[str], whole: bool) -> None:
    """A spreadsheet's row of totals would be the data's largest outlier."""
    for word in last_words:
        if (summarize := _SUMMARIES.get(word.strip(" :").lower())) and values.shape[1] > 2:
            with np.errstate(all="ignore"):
                summary = summarize(values[:, :-1], axis=1)
                matches = np.isclose(summary, values[:, -1], rtol=1e-3)
                if not whole and summarize is np.sum:
                    matches = np.abs(values[:, -1]) >= np.abs(summary)
            if 2 * matches.sum() >= max(1, np.isfinite(values[:, -1]).sum()):
                message = f"{quote(word)} sums up the rows above and is not data; remove it"
                raise Invalid("summary_row", message, values.shape[1])


def _trailing_blanks(layout: CsvLayout, values: np.ndarray, as_text: Callable[[], Any]) -> int:
    """How many last fields have no name and no cell: the lines end in separators."""
    for count, index in enumerate(range(layout.width - 1, 0, -1)):
        if layout.names is None or layout.names[index] or not np.isnan(values[index]).all():
            return count
        if any(cell.strip() for cell in as_text()[index].to_pylist()):
            return count
    return layout.width - 1


def _explain(body: str, layout: CsvLayout) -> Exception:
    rows = (
        line.cells
        for line in lines(body, layout.separator)
        if len(line.cells) == layout.width or not line.is_comment
    )
    for number, cells in enumerate(rows, 1):
        if len(cells) != layout.width:
            return ragged(number, len(cells), layout.width)
    return Unreadable("unreadable_csv", "a line is longer than 16 MB, or holds only separators")


def write(result: ResultTable, header: bool = True) -> bytes:
    """Labels first, then the numbers with every digit."""
    names = _csv_text([map(_inert, result.flat_names())]) if header else ""
    blocks = (block[1:-1].replace(b"],[", b"\n") + b"\n" for block in number_lists(result.values))
    # Readers pass over a line of only commas, so such a row starts with an empty quoted cell.
    if not result.labels:
        marked = (_NULL_ROW.sub(b'""', block) if b"n" in block else block for block in blocks)
        return names.encode() + b"".join(block.replace(b"null", b"") for block in marked)
    numbers = (
        line for block in blocks for line in block.replace(b"null", b"").decode().splitlines()
    )
    labels = zip(*result.labels.values(), strict=True)
    rows = (
        f"{','.join(_quoted(_inert(cell)) for cell in cells)},{line}\n"
        for cells, line in zip(labels, numbers, strict=True)
    )
    return (names + "".join(row if row.strip(",\n") else f'""{row}' for row in rows)).encode()


def _csv_text(rows: Iterable[Iterable[Any]]) -> str:
    return "".join(",".join(map(_quoted, row)) + "\n" for row in rows)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def _inert(cell: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = "" if cell is None else str(cell)
    runs = text.lstrip(" ").startswith(_FORMULA_STARTS) and not re.fullmatch(NUMBER, text)
    return f"'{text}" if runs else text
