"""Tables whose rows are their columns: genes in rows, or spectra side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from msgspec.structs import replace as changed

from eigenstream.data.findings import counters_in
from eigenstream.data.labels import is_label_name
from eigenstream.data.read_context import ReadContext
from eigenstream.data.schema import numbered, repeated_in, respell
from eigenstream.data.tables import Cells, Table, check_width, is_gap
from eigenstream.errors import Invalid
from eigenstream.options import Names
from eigenstream.options.plain_values import made_distinct


def oriented(table: Table, context: ReadContext) -> Table:
    """The table, transposed if the options say so or if only then the model fits it."""
    wanted = context.options.transpose
    if wanted is None and context.remembered.transpose:
        wanted = is_transposed_again(table.names, table.values.shape, table.reading.format, context)
    return _transposed(table, context) if wanted and table.values.size else table


def is_transposed_again(
    names: Names | None, shape: Sequence[int], format_name: str, context: ReadContext
) -> bool:
    """Whether rows lie as those did that a model was fitted on, which had to be transposed."""
    schema = context.schema
    if names is not None:
        return set(respell(names, schema.columns)).isdisjoint(schema.columns)
    widths = {len(schema.columns), len(schema.fields) - len(schema.labels), len(schema.fields)}
    if shape[0] in widths and shape[1] in widths and format_name == schema.reading.format:
        message = "the model's rows were transposed, and these fit it either way"
        raise Invalid("ambiguous_order", f"{message}; say transpose=true or transpose=false")
    return shape[0] in widths and shape[1] not in widths


def _transposed(table: Table, context: ReadContext) -> Table:
    count, width = table.values.shape
    check_width(count, context.max_columns)
    heads = table.names or numbered("x", width)
    asides = _asides(table, heads, context)
    kept = sorted(set(range(width)).difference(asides))
    names, values = _names(table, asides), table.values[:, kept].T
    written = cache(lambda: table.cells(kept))
    wordy = [written()[place] for place, index in enumerate(kept) if index in table.non_numeric]
    non_numeric = {
        row
        for row in (np.flatnonzero(np.isnan(values).any(axis=0)).tolist() if wordy else ())
        if not all(is_gap(written()[at][row]) for at in np.flatnonzero(np.isnan(values[:, row])))
    }
    left_out = tuple(heads[index] for index in asides if table.names and heads[index])
    reading = changed(table.reading, transpose=True, repeated=repeated_in(names or ()))
    names = names and made_distinct(names)

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        return [[column[row] for column in written()] for row in fields]

    turned = Table(values, names, frozenset(non_numeric), read_cells, reading=reading)
    if table.names:
        turned = turned.with_labels({"index": [heads[index] for index in kept]}, "header")
    return replace(turned, left_out=left_out)


def _asides(table: Table, heads: Names, context: ReadContext) -> list[int]:
    """The fields that describe each row, and so are no samples."""
    if table.labels is not None:
        return sorted(table.labels)
    excluded = {str(name).casefold() for name in getattr(context.options, "exclude", ())}
    excluded |= {name.casefold() for name in context.schema.labels if table.names}
    values = table.values
    asides = [
        index
        for index, name in enumerate(heads)
        if table.is_declared_label(index)
        or (table.names and (is_label_name(name) or name.casefold() in excluded))
        or (index in table.non_numeric and np.isnan(values[:, index]).all())
    ]
    first_two = sorted(set(range(len(heads))).difference(asides))[:2]
    if len(first_two) == 2 and _is_axis(values[:, first_two], bool(asides)):
        asides.append(first_two[0])
    return sorted(asides)


def _is_axis(pair: np.ndarray, has_label: bool) -> bool:
    """Whether the first of two fields is more regular than the next, as a wavelength is."""
    if len(pair) < 3:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(pair.astype(np.float64), axis=0)
        runs = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
        is_even = runs & (np.ptp(steps, axis=0) <= 0.05 * np.abs(steps[0]))
        is_whole = (pair % 1 == 0).all(axis=0)
    is_id = not has_label and len(np.unique(pair[:, 0])) == len(pair) and is_whole[0] > is_whole[1]
    return bool(is_even[0] > is_even[1] or is_id or counters_in(pair) == [0])


def _names(table: Table, asides: list[int]) -> Names | None:
    """From the first such field that does more than count."""
    count = len(table.values)
    for cells in table.cells(asides) if asides else ():
        names = tuple(str(int(c) if isinstance(c, float) and c % 1 == 0 else c) for c in cells)
        if names not in (numbered("", count), numbered("", count, 1)) and any(names):
            return names
    return None
