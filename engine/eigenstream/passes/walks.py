"""One thread's walk over blocks: choose the columns, deal with gaps, and accumulate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from eigenstream.columns import Schema
from eigenstream.errors import Invalid, Placed
from eigenstream.gaps import with_gaps_marked
from eigenstream.kernel import Accumulator
from eigenstream.moments import Moments, merge
from eigenstream.options import ReadOptions
from eigenstream.rows import Rows
from eigenstream.selection import Selection, select_to_accumulate
from eigenstream.sources.blocks import Block
from eigenstream.tables import Table


@dataclass(frozen=True)
class Recipe:
    """All that a walk must know. Every walk of one pass has the same."""

    options: ReadOptions
    schema: Schema
    #: Whether columns that stay empty are left out. They are not once a stream has fixed them.
    masks_columns: bool = False
    #: Weights and counts given beside the source, and how many of their rows came before it.
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)
    before: int = 0
    #: What gaps are filled with.
    fill: np.ndarray | None = None
    #: Accumulate each column with zeros for gaps, and then where each has a value.
    measures_gaps: bool = False

    def walk(self, blocks: Iterable[Block]) -> Moments:
        walk = Walk(self)
        for block in blocks:
            walk.add(block, self.before + block.first)
        return walk.finish()

    def merge(self, *parts: Moments) -> Moments:
        """A part that never saw a column which another saw has a gap in every row."""
        if not self.masks_columns:
            return merge(*parts)
        seen = {name for part in parts for name in part.columns}
        complete = [part for part in parts if len(part.columns) == len(seen)]
        lost = sum(part.dropped + part.rows for part in parts if len(part.columns) < len(seen))
        nothing = Moments.empty(
            self.keeping(np.array([name in seen for name in self.schema.columns]))
        )
        return merge(replace(nothing, dropped=lost), *complete)

    def keeping(self, live: np.ndarray) -> Schema:
        kept, masked = (tuple(compress(self.schema.columns, flags)) for flags in (live, ~live))
        return replace(self.schema, columns=kept, masked=masked)


class Walk:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._layout: object = None
        self._selection: Selection | None = None
        #: The columns that have had a value.
        self._live = np.full(len(recipe.schema.columns), not recipe.masks_columns)
        self._schema = recipe.keeping(self._live) if recipe.masks_columns else recipe.schema
        if recipe.measures_gaps:
            self._schema = Schema(recipe.schema.columns * 2)
        self._accumulator: Accumulator | None = None
        self._seen = self._lost = 0

    def add(self, block: Block, position: int) -> None:
        """`position` is the number of rows before the block, in the whole source."""
        self._seen += block.skipped
        self._lost += block.skipped
        if count := len(block.table.values):
            with Placed(position if block.file is None else block.first, block.file):
                self._add(self._rows(block.table, position))
            self._seen += count

    def finish(self) -> Moments:
        moments = self._accumulator.finish() if self._accumulator else Moments.empty(self._schema)
        return replace(moments, dropped=moments.dropped + self._lost)

    def _rows(self, table: Table, position: int) -> Rows:
        options = self._recipe.options
        table = with_gaps_marked(table, options.missing_values)
        layout = (table.names, table.values.shape[1], table.non_numeric, table.grid)
        if self._selection is None or layout != self._layout:  # blocks alike are matched once
            self._selection = select_to_accumulate(table, options, self._recipe.schema)
            self._layout = layout
        rows = self._selection.rows(table, options)
        for name, vector in self._recipe.vectors.items():
            part: Any = vector[position : position + len(rows.values)]
            if len(part) < len(rows.values):
                raise wrong_length(name, vector)
            rows = replace(rows, **{name: part})
        return rows

    def _add(self, rows: Rows) -> None:
        if self._schema.masked and self._recipe.masks_columns:
            live = self._live | ~np.isnan(rows.values).all(axis=0)
            if (live != self._live).any():  # every earlier row had a gap there
                self._live, self._schema = live, self._recipe.keeping(live)
                self._accumulator, self._lost = None, self._seen
            if not live.any():
                self._lost += len(rows.values)
                return
            rows = replace(rows, values=rows.values[:, live])
        if self._recipe.options.missing == "drop":
            rows = rows.complete(self._schema.columns)
        elif self._recipe.fill is not None:
            rows = replace(
                rows, values=np.where(np.isnan(rows.values), self._recipe.fill, rows.values)
            )
        elif self._recipe.measures_gaps:
            present = ~np.isnan(rows.values)
            rows = replace(rows, values=np.hstack([np.where(present, rows.values, 0), present]))
        self._accumulator = self._accumulator or Accumulator(self._schema)
        self._accumulator.add(rows)


def wrong_length(name: str, vector: np.ndarray) -> Invalid:
    return Invalid("invalid_option", f"{name} has {len(vector):,} values; give one for each row")
