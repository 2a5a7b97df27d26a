"""A series of batches → Moments. Large ones get a pass of their own; small ones share a walk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.columns import Schema
from eigenstream.errors import Invalid, Placed
from eigenstream.gaps import with_gaps_marked
from eigenstream.moments import Moments
from eigenstream.passes.plan import band_bytes_for
from eigenstream.passes.reduction import blas_for_one_walk, reduce_source
from eigenstream.passes.walks import Recipe, Walk, wrong_length
from eigenstream.selection import select_to_accumulate
from eigenstream.sources import Opener
from eigenstream.sources.blocks import Block, Source
from eigenstream.tables import Table, check_width

#: Gets how much of the current batch is done, and its size. What it raises stops the work.
Progress = Callable[[int, int], None]


def accumulate_batches(
    opener: Opener,
    source: Any,
    progress: Progress | None = None,
    memory: int | None = None,
    vectors: Mapping[str, np.ndarray] | None = None,
) -> Moments:
    def accumulate(**steps: Any) -> Moments:
        with _Total(opener, progress or _ignore, memory, vectors or {}, steps) as total:
            for batch in opener.batches(source):
                total.add(batch)
            return total.finish()

    if opener.options.missing != "mean":
        return accumulate()
    if isinstance(source, Iterator):
        raise Invalid("invalid_option", "missing=mean reads twice, so it cannot take an iterator")
    measured = accumulate(measures_gaps=True)
    if not measured.rows:
        return accumulate()
    sums, shares = np.split(measured.mean, 2)
    # A column with no value keeps its gaps, and is refused with its name.
    return accumulate(fill=np.divide(sums, shares, np.full(len(sums), np.nan), where=shares > 0))


def _ignore(done: int, size: int) -> None:
    pass


class _Total(ExitStack):
    def __init__(
        self,
        opener: Opener,
        progress: Progress,
        memory: int | None,
        vectors: Mapping[str, np.ndarray],
        steps: dict[str, Any],
    ) -> None:
        super().__init__()
        self._opener, self._progress, self._memory = opener, progress, memory
        self._vectors, self._steps = vectors, steps
        self._recipe: Recipe | None = None
        self._walk: Walk | None = None
        self._parts: list[Moments] = []
        #: Rows so far, except those of files that were read in parallel.
        self._rows = 0

    def add(self, batch: Source | Table) -> None:
        if isinstance(batch, Table):
            self._add_block(Block(batch), self._rows)
            return
        with Placed(0, batch.file):
            if batch.is_small or (self._vectors and not batch.is_addressable):
                self._walk_through(batch)
            elif (head := batch.head()) is not None:
                recipe = replace(self._recipe_for(head), before=self._rows)
                moments = reduce_source(
                    batch, recipe, self._memory, lambda done: self._progress(done, batch.size)
                )
                self._parts = [recipe.merge(*self._parts, moments)]
                self._rows += batch.size if batch.is_addressable else 0
        if batch.size:
            self._progress(batch.size, batch.size)

    def finish(self) -> Moments:
        for name, vector in self._vectors.items():
            if len(vector) != self._rows:
                raise wrong_length(name, vector)
        if self._recipe is None:
            return Moments.empty(self._opener.schema or Schema())
        return self._recipe.merge(*self._parts, *([self._walk.finish()] if self._walk else []))

    def _walk_through(self, source: Source) -> None:
        for block in source.blocks(0, source.size, band_bytes_for(self._memory)):
            self._rows += block.skipped
            self._add_block(block, self._rows)
            self._progress(block.end, source.size)

    def _add_block(self, block: Block, position: int) -> None:
        if not len(block.table.values) and not block.skipped:
            return
        if self._walk is None:
            with Placed(0, block.file):
                recipe = self._recipe_for(block.table)
            self.enter_context(blas_for_one_walk(len(recipe.schema.columns)))
            self._walk = Walk(recipe)
        self._walk.add(block, position)
        self._rows += len(block.table.values)

    def _recipe_for(self, head: Table) -> Recipe:
        """The first rows fix the columns."""
        if self._recipe is None:
            options, fixed = self._opener.options, self._opener.schema
            check_width(head.values.shape[1], self._opener.max_columns)
            marked = with_gaps_marked(head, options.missing_values)
            schema = fixed or select_to_accumulate(marked, options, None).schema
            masks_columns = options.missing == "drop" and fixed is None
            self._recipe = Recipe(options, schema, masks_columns, self._vectors, **self._steps)
        return self._recipe
