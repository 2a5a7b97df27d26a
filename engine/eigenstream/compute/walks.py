"""One thread's walk over blocks: choose the columns, deal with gaps, and accumulate."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from eigenstream.data.gaps import with_gaps_marked
from eigenstream.data.routing import UNROUTED, UNSPLIT, Routing
from eigenstream.data.schema import Schema
from eigenstream.data.selection import Selection, select_to_accumulate
from eigenstream.data.tables import Table
from eigenstream.errors import Invalid, error_location
from eigenstream.io.sources.blocks import Block, dense_blocks
from eigenstream.linalg.sparse_rows import is_sparse
from eigenstream.moments.accumulator import Accumulator
from eigenstream.moments.moments import Moments, merge
from eigenstream.options import ReadOptions

#: Moments by part. UNSPLIT is always there, and has the schema.
Parts = dict[str, Moments]

#: Each holds buffers of a megabyte or more.
_OPEN_ACCUMULATORS = 8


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
    routing: Routing = UNROUTED
    #: What gaps are filled with.
    fill: np.ndarray | None = None
    #: Accumulate each column with zeros for gaps, and then where each has a value.
    measures_gaps: bool = False

    def walk(self, blocks: Iterable[Block]) -> Parts:
        walk = Walk(self)
        for block in blocks:
            walk.add(block, self.before + block.first)
        return walk.finish()

    def merge(self, *results: Parts) -> Parts:
        """A walk that never saw a column which another saw has a gap in every row."""
        seen = {name for result in results for name in result[UNSPLIT].columns}
        gathered: dict[str, list[Moments]] = defaultdict(list)
        lost = 0
        for result in results:
            if len(result[UNSPLIT].columns) < len(seen):
                lost += sum(moments.dropped + moments.rows for moments in result.values())
                continue
            for name, moments in result.items():
                gathered[name].append(moments)
        if self.masks_columns:
            schema = self.keeping(np.array([name in seen for name in self.schema.columns]))
            gathered[UNSPLIT].insert(0, replace(Moments.empty(schema), dropped=lost))
        self.routing.check_count(len(gathered) - 1, len(seen))
        return {name: merge(*moments) for name, moments in gathered.items()}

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
        self._open: dict[str, Accumulator] = {}
        self._closed: Parts = {}
        self._seen = self._lost = 0

    def add(self, block: Block, position: int) -> None:
        """`position` is the number of rows before the block, in the whole source."""
        self._seen += block.skipped
        self._lost += block.skipped
        for piece in [block] if self._takes_as_it_is(block.table.values) else dense_blocks(block):
            if count := piece.table.values.shape[0]:
                place = position + piece.first - block.first
                with error_location(place if piece.file is None else piece.first, piece.file):
                    self._add(piece.table, place)
                self._seen += count

    def _takes_as_it_is(self, values: Any) -> bool:
        """Sparse rows stay so unless an option must look at their cells."""
        if not is_sparse(values):
            return True
        recipe, options = self._recipe, self._recipe.options
        looks = (options.missing_values, options.required, options.weights, options.counts)
        if any(looks) or recipe.routing.field or recipe.measures_gaps or self._schema.masked:
            return False
        return options.missing == "error" or not np.isnan(values.data).any()

    def finish(self) -> Parts:
        for name in list(self._open):
            self._close(name)
        unsplit = self._closed.get(UNSPLIT, Moments.empty(self._schema))
        return self._closed | {UNSPLIT: replace(unsplit, dropped=unsplit.dropped + self._lost)}

    def _add(self, table: Table, position: int) -> None:
        recipe, options = self._recipe, self._recipe.options
        table = with_gaps_marked(table, options.missing_values)
        selection = self._select(table)
        rows = selection.rows(table, options)
        for name, vector in recipe.vectors.items():
            part: Any = vector[position : position + table.values.shape[0]]
            if len(part) < table.values.shape[0]:
                raise wrong_length(name, vector)
            rows = replace(rows, **{name: part})
        if is_sparse(rows.values):
            self._accumulator(UNSPLIT).add_sparse(rows)
            return
        if self._schema.masked and recipe.masks_columns:
            self._notice_columns(rows.values)
            if not self._live.any():
                self._lost += len(rows.values)
                return
            rows = replace(rows, values=rows.values[:, self._live])
        if recipe.fill is not None:
            rows = replace(rows, values=np.where(np.isnan(rows.values), recipe.fill, rows.values))
        elif recipe.measures_gaps:
            present = ~np.isnan(rows.values)
            rows = replace(rows, values=np.hstack([np.where(present, rows.values, 0), present]))
        routing = UNROUTED if recipe.measures_gaps else recipe.routing
        columns, drops = self._schema.columns, options.missing == "drop"
        for name, some in routing.split(table, selection.names, rows, columns, drops).items():
            self._accumulator(name).add(some)

    def _select(self, table: Table) -> Selection:
        recipe = self._recipe
        layout = (table.names, table.values.shape[1], table.non_numeric, table.grid)
        if self._selection is None or layout != self._layout:  # blocks alike are matched once
            self._selection = select_to_accumulate(
                table, recipe.options, recipe.schema, recipe.routing.labels
            )
            self._layout = layout
        return self._selection

    def _notice_columns(self, values: np.ndarray) -> None:
        live = self._live | ~np.isnan(values).all(axis=0)
        if (live != self._live).any():  # every earlier row had a gap there
            self._live, self._schema = live, self._recipe.keeping(live)
            self._open, self._closed, self._lost = {}, {}, self._seen

    def _accumulator(self, name: str) -> Accumulator:
        if name not in self._open:
            if len(self._open) == _OPEN_ACCUMULATORS:
                self._close(next(reversed(self._open)))
            self._open[name] = Accumulator(self._schema)
        return self._open[name]

    def _close(self, name: str) -> None:
        moments = self._open.pop(name).finish()
        self._closed[name] = self._closed[name] + moments if name in self._closed else moments
        self._recipe.routing.check_count(len(self._closed) - 1, len(moments.columns))


def wrong_length(name: str, vector: np.ndarray) -> Invalid:
    return Invalid("invalid_option", f"{name} has {len(vector):,} values; give one for each row")
