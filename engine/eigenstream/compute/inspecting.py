"""How rows would be read, judged from the first of them."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from eigenstream.analyses.notes import notes_on_reading
from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.data.cell_names import chosen_names
from eigenstream.data.findings import by_column, survey
from eigenstream.data.labels import why_label
from eigenstream.data.preparation import Preparation
from eigenstream.data.schema import Schema, positions, respell
from eigenstream.data.selection import refuse_text, select_to_accumulate
from eigenstream.data.tables import Table
from eigenstream.errors import Invalid, Unreadable, error_location, listing, quote
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.io.sources.table_files import TableFiles
from eigenstream.linalg.sparse_rows import dense_tiles
from eigenstream.options import RowOptions

_SHOWN_ROWS, _SHOWN_COLUMNS = 5, 1000
_MOST_NUMBERS = 2**21
_MOST_REFUSALS = 3


@dataclass(frozen=True, repr=False)
class Inspection:
    """How a source would be read. `inspect` makes one, and printing it gives a summary.

    Attributes
    ----------
    format : str
        Such as "csv", "workbook", "parquet" or "netcdf". Of several files, it is the first's.
    layout : dict
        The reading options as they came out, such as `separator`, `skip_rows` and `feature_dims`.
    columns : tuple of str
        The fields that would be measured.
    labels : dict
        The other fields, each with the reason.
    rows_seen, is_whole : int, and bool
        How many rows were looked at, and whether those are all that there are.
    gaps : dict
        For each column that has any, how many of those rows lack a value.
    first_rows : list of list
        The first five, in the order of `columns` and up to 1,000 wide, with None for a gap.
    notes : tuple of str
        What looks amiss, and what a fit would refuse.
    """

    format: str
    layout: dict[str, Any]
    columns: tuple[str, ...]
    labels: dict[str, str]
    rows_seen: int
    is_whole: bool
    gaps: dict[str, int]
    first_rows: list[list[float | None]]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        layout = ", ".join(f"{name}={value!r}" for name, value in self.layout.items())
        worst = sorted(self.gaps, key=self.gaps.__getitem__, reverse=True)
        gaps = ", ".join(f"{self.gaps[name]:,} in {quote(name)}" for name in worst[:5])
        gaps += f" and more in {len(worst) - 5:,} columns" if len(worst) > 5 else ""
        lines = [
            f"Format   {self.format}{f' ({layout})' if layout else ''}",
            f"Rows     {self.rows_seen:,}{'' if self.is_whole else ' looked at, and more follow'}",
            f"Columns  {len(self.columns):,}: {listing(self.columns, 15)}",
            *(f"Label    {quote(name)}: {why}" for name, why in list(self.labels.items())[:20]),
            f"Gaps     {gaps or 'none'}",
            "",
            "".join(f"{quote(name)[1:-1][-15:]:>16}" for name in self.columns[:6]),
        ]
        for row in self.first_rows:
            lines.append("".join(f"{'' if v is None else f'{v:.9g}':>16}" for v in row[:6]))
        return "\n".join(
            [*lines, *([""] if self.notes else []), *(f"Note: {n}" for n in self.notes)]
        )


def inspect_source(source: Any, options: RowOptions, opener: Opener) -> Inspection:
    with closing(opener.batches(source)) as batches:
        for batch in batches:
            with error_location(0, getattr(batch, "file", None)):
                block, is_whole = _first_block(batch)
            if block is not None:
                with error_location(0, block.file):
                    found = inspect_table(block.table, options, _format_of(batch))
                is_whole = is_whole and found.is_whole and next(batches, None) is None
                return replace(found, is_whole=is_whole)
    raise Unreadable("empty_input", "the source has no rows")


def _first_block(batch: Source | Table) -> tuple[Block | None, bool]:
    """And whether it is the only one."""
    if isinstance(batch, Table):
        return Block(batch) if batch.values.shape[0] else None, True
    blocks = batch.blocks(0, batch.size, min(block_bytes_for(None), 8 * _MOST_NUMBERS))
    filled = (block for block in blocks if block.table.values.shape[0])
    first = next(filled, None)
    if isinstance(batch, Matrix):  # the next block would take this one's memory
        return first, first is not None and first.end == batch.size
    return first, next(filled, None) is None


def _format_of(batch: Source | Table) -> str:
    return batch.files[0].format.name if isinstance(batch, TableFiles) else "table"


def inspect_table(table: Table, options: RowOptions, format_name: str) -> Inspection:
    count, width = table.values.shape
    if not count:
        raise Unreadable("empty_input", "there are no rows")
    seen = min(count, max(_SHOWN_ROWS, _MOST_NUMBERS // max(1, width)))
    some = table.slicer()(slice(seen)) if seen < count else table
    some = replace(some, values=next(dense_tiles(some.values, seen))[1])
    preparation = Preparation(options)
    schema, some = preparation.schema_of(some), preparation.marked(some)
    places = list(positions(schema.columns, schema.fields))
    values = some.values[:, places].astype(np.float64)
    gaps = by_column(np.isnan(values).sum(axis=0), schema.columns)
    notes = [*_refusals(some, schema, places, options, gaps), *_suspicions(values, schema)]
    shown = values[:_SHOWN_ROWS, :_SHOWN_COLUMNS].tolist()
    return Inspection(
        table.reading.format or format_name,
        _layout(table),
        schema.columns,
        _labels(some, schema, options),
        seen,
        seen == count,
        gaps,
        [[value if np.isfinite(value) else None for value in row] for row in shown],
        tuple(notes),
    )


def _layout(table: Table) -> dict[str, Any]:
    reading = table.reading
    found = {name: getattr(reading, name, None) for name in sorted(reading.options_taken())}
    found["decimal"] = "comma" if reading.has_decimal_commas else reading.decimal
    found["variable"] = reading.variable or (table.grid and table.grid.variable) or None
    return {name: msgspec.to_builtins(v) for name, v in found.items() if v is not None}


def _labels(table: Table, schema: Schema, options: RowOptions) -> dict[str, str]:
    places = {name: place for place, name in enumerate(schema.fields)}
    excluded = set(respell(chosen_names(options.exclude, schema.fields, schema), schema.labels))

    def why(name: str) -> str:
        if name in excluded or (name in places and options.columns is not None):
            return "exclude names it" if name in excluded else "columns does not name it"
        if name not in places:
            return "it describes the columns" if name in table.left_out else "it labels the rows"
        return why_label(table, places[name], name) or "it is empty"

    weighing = {options.weights: "it holds the weights", options.counts: "it holds the counts"}
    return {name: why(name) for name in schema.labels} | {n: w for n, w in weighing.items() if n}


def _refusals(
    table: Table, schema: Schema, places: list[int], options: RowOptions, gaps: dict[str, int]
) -> list[str]:
    found = []
    for place in sorted(table.non_numeric.intersection(places))[:_MOST_REFUSALS]:
        try:
            refuse_text(table, place, schema.fields[place])
        except Invalid as error:
            found.append(f"A fit would refuse {error}.")
    try:
        if not found:
            select_to_accumulate(table, options, schema).rows(table, options)
    except Invalid as error:
        if error.code == "column_not_found":
            raise
        found.append(f"A fit would refuse {error}.")
    if gaps and not found and options.missing == "error":
        found.append("A fit would refuse the gaps; say missing=drop or missing=mean.")
    return found


def _suspicions(values: np.ndarray, schema: Schema) -> list[str]:
    is_usable = np.abs(values) <= 1e100
    values = np.where(is_usable, values, 0)
    values = np.where(is_usable, values, values.sum(axis=0) / np.maximum(is_usable.sum(axis=0), 1))
    findings = survey(values, values.var(axis=0) * len(values), schema.columns)
    return list(notes_on_reading(replace(schema, labels=()), findings, len(values)))
