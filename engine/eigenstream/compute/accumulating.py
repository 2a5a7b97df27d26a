"""A series of batches → Moments. Large ones get a pass of their own; small ones share a walk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eigenstream.compute.clusters import result_of
from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.compute.reduction import Save, blas_for_one_walk, cluster_for, reduce_source
from eigenstream.compute.walks import Parts, Recipe, Walk, wrong_length
from eigenstream.data.gaps import with_gaps_marked
from eigenstream.data.routing import UNROUTED, UNSPLIT, Routing
from eigenstream.data.schema import Schema
from eigenstream.data.selection import select_to_accumulate
from eigenstream.data.tables import Table, check_width
from eigenstream.errors import EigenstreamError, Invalid, error_location
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.io.sources.opener import Opener
from eigenstream.moments.moments import Moments
from eigenstream.options import ReadOptions

#: Gets how much of the current batch is done, and its size. What it raises stops the work.
Progress = Callable[[int, int], None]

#: The total is offered for saving after this many small files.
_STAGE_BATCHES = 64


def _ignore(*_: Any) -> None:
    pass


def accumulate_batches(
    opener: Opener,
    source: Any,
    progress: Progress | None = None,
    memory: int | None = None,
    vectors: Mapping[str, np.ndarray] | None = None,
    routing: Routing = UNROUTED,
    earlier: Parts | None = None,
    save: Save = _ignore,
) -> Parts:
    """`earlier` is what `save` was given by a pass that this one continues."""

    def accumulate(save: Save = _ignore, **steps: Any) -> Parts:
        job = _Job(opener, progress or _ignore, memory, vectors or {}, routing, save, steps)
        with _Total(job, earlier) as total:
            for batch in opener.batches(source):
                total.add(batch)
            return total.finish()

    if opener.options.missing != "mean":
        return accumulate(save)
    if isinstance(source, Iterator):
        raise Invalid("invalid_option", "missing=mean reads twice, so it cannot take an iterator")
    measured = accumulate(measures_gaps=True)[UNSPLIT]
    if not measured.rows:
        return accumulate()
    sums, shares = np.split(measured.mean, 2)
    # A column with no value keeps its gaps, and is refused with its name.
    return accumulate(fill=np.divide(sums, shares, np.full(len(sums), np.nan), where=shares > 0))


@dataclass(frozen=True)
class _Job:
    opener: Opener
    progress: Progress
    memory: int | None
    vectors: Mapping[str, np.ndarray]
    routing: Routing
    save: Save
    steps: dict[str, Any] = field(default_factory=dict)


class _Total(ExitStack):
    def __init__(self, job: _Job, earlier: Parts | None) -> None:
        super().__init__()
        self._job = job
        self._recipe: Recipe | None = None
        self._walk: Walk | None = None
        self._parts: list[Parts] = []
        #: Rows so far, except those of files that were read in parallel.
        self._rows = 0
        self._small_batches = 0
        if earlier is not None:
            self._parts.append(earlier)
            self._fix_columns(job.opener.schema or _unmasked(earlier[UNSPLIT].schema))
        elif job.opener.schema is not None:
            self._fix_columns(job.opener.schema)

    def add(self, batch: Source | Table) -> None:
        if isinstance(batch, Table):
            self._add_block(Block(batch), self._rows)
            return
        try:
            with error_location(0, batch.file):
                self._add_source(batch)
        except EigenstreamError as error:
            if batch.first and not batch.is_addressable and error.row is not None:
                error.message += (
                    f" (rows are counted from byte {batch.first:,}, where reading began)"
                )
            raise
        if batch.size:
            self._job.progress(batch.size, batch.size)

    def finish(self) -> Parts:
        for name, vector in self._job.vectors.items():
            if len(vector) != self._rows:
                raise wrong_length(name, vector)
        if self._recipe is None or not (self._parts or self._walk):
            return {UNSPLIT: Moments.empty(self._job.opener.schema or Schema())}
        return self._with(self._recipe)

    def _with(self, recipe: Recipe, *more: Parts) -> Parts:
        return recipe.merge(*self._parts, *([self._walk.finish()] if self._walk else []), *more)

    def _add_source(self, source: Source) -> None:
        job, cluster = self._job, cluster_for(source)
        if (source.is_small and not cluster) or (job.vectors and not source.is_addressable):
            self._walk_through(source)
            return

        def report(done: int) -> None:
            job.progress(done, source.size)

        if self._recipe is None:
            arguments = (source, replace(job.opener, keeper=None), job.routing)
            if cluster and not source.is_addressable:  # its first rows must be read for this
                task = cluster.submit(_first_schema, *arguments, pure=False)
                self._fix_columns(result_of(task, lambda: report(source.first)))
            else:
                self._fix_columns(_first_schema(*arguments))
        if self._recipe is None or source.first >= source.size:
            return
        recipe = replace(self._recipe, before=self._rows)

        def save(done: int, so_far: Callable[[], Parts]) -> None:
            job.save(done, lambda: self._with(recipe, so_far()))

        parts = reduce_source(source, recipe, job.memory, report, save)
        self._parts = [recipe.merge(*self._parts, parts)]
        self._rows += source.size if source.is_addressable else 0

    def _walk_through(self, source: Source) -> None:
        self._rows += source.first if source.is_addressable else 0
        for block in source.blocks(source.first, source.size, block_bytes_for(self._job.memory)):
            self._rows += block.skipped
            self._add_block(block, self._rows)
            self._job.progress(block.end, source.size)
        self._small_batches += 1
        if self._recipe and self._walk and not self._small_batches % _STAGE_BATCHES:
            self._job.save(source.size, self._with(self._recipe).copy)

    def _add_block(self, block: Block, position: int) -> None:
        if not block.table.values.shape[0] and not block.skipped:
            return
        if self._walk is None:
            if self._recipe is None:
                with error_location(0, block.file):
                    self._fix_columns(schema_of(block.table, self._job.opener, self._job.routing))
            assert self._recipe is not None
            self.enter_context(blas_for_one_walk(len(self._recipe.schema.columns)))
            self._walk = Walk(self._recipe)
        self._walk.add(block, position)
        self._rows += block.table.values.shape[0]

    def _fix_columns(self, schema: Schema | None) -> None:
        job = self._job
        if schema is not None:
            options: ReadOptions = job.opener.options
            masks = options.missing == "drop" and job.opener.schema is None
            self._recipe = Recipe(
                options, schema, masks, job.vectors, routing=job.routing, **job.steps
            )


def _first_schema(source: Source, opener: Opener, routing: Routing) -> Schema | None:
    return None if (head := source.head()) is None else schema_of(head, opener, routing)


def schema_of(head: Table, opener: Opener, routing: Routing) -> Schema:
    """The first rows fix the columns."""
    check_width(head.values.shape[1], opener.max_columns)
    marked = with_gaps_marked(head, opener.options.missing_values)
    return select_to_accumulate(marked, opener.options, None, routing.labels).schema


def _unmasked(schema: Schema) -> Schema:
    """A column that has been empty so far may yet have values."""
    if not schema.masked:
        return schema
    used = {*schema.columns, *schema.masked}
    return replace(schema, columns=tuple(name for name in schema.fields if name in used), masked=())
