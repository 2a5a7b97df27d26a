"""A series of batches → one total. Large ones get a pass of their own; small ones share a walk."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Generic

from msgspec.structs import replace as changed

from eigenstream.compute.executor import Executor, Progress, ignore
from eigenstream.compute.memory_plan import block_bytes_for, plan_pass
from eigenstream.compute.passes import Save, cluster_for, reduce_source
from eigenstream.compute.walks import Total, Walk
from eigenstream.data.preparation import Preparation
from eigenstream.data.rows import check_one_for_each_row
from eigenstream.data.schema import Schema
from eigenstream.data.tables import Table
from eigenstream.errors import EigenstreamError, error_location
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.moments.accumulator import blas_for_one_walk

#: The total is offered for saving after this many small files.
_BATCHES_PER_SAVE = 64


@dataclass
class BatchReduction(Generic[Total]):
    """The first rows fix the columns, unless the Preparation has them already."""

    preparation: Preparation
    start_walk: Callable[[Preparation], Walk[Total]]
    #: Takes the Preparation and any number of totals. Without it, one walk takes every row.
    merge: Callable[..., Total] | None
    memory: int | None
    #: Progress is reported for each batch separately.
    progress: Progress
    save: Save[Total] = ignore
    totals: list[Total] = field(default_factory=list)
    _walk: Walk[Total] | None = None
    #: Rows so far, except those of files that were read in parallel.
    _rows: int = 0
    _small_batches: int = 0
    _blas: ExitStack = field(default_factory=ExitStack)

    def run(self, batches: Iterable[Source | Table]) -> Total | None:
        """None if there are no rows."""
        with self._blas:
            for batch in batches:
                if isinstance(batch, Table):
                    self._add_block(Block(batch))
                else:
                    self._add_source(batch)
            for name, vector in self.preparation.vectors.items():
                check_one_for_each_row(name, vector, self._rows)
            return self._total() if self.totals or self._walk else None

    def _total(self, *more: Total) -> Total:
        totals = [*self.totals, *([self._walk.finish()] if self._walk else []), *more]
        return self.merge(self.preparation, *totals) if self.merge else totals[0]

    def _add_source(self, source: Source) -> None:
        is_small = source.is_small and not cluster_for(source)
        needs_order = self.preparation.vectors and not source.is_addressable
        try:
            with error_location(0, source.file):
                if self.merge is None or is_small or needs_order:
                    self._walk_through(source)
                else:
                    self._reduce(source, self.merge)
        except EigenstreamError as error:
            if source.first and not source.is_addressable and error.row is not None:
                start = f"byte {source.first:,}, where reading began"
                error.message += f" (rows are counted from {start})"
            raise
        if source.size:
            self.progress(source.size, source.size)

    def _reduce(self, source: Source, merge: Callable[..., Total]) -> None:
        def report(done: int) -> None:
            self.progress(done, source.size)

        def save(done: int, so_far: Callable[[], Total]) -> None:
            self.save(done, lambda: self._total(so_far()))

        if self.preparation.schema is None:
            # A file's first rows must be read for this, which is a task for the cluster.
            is_file = not (source.is_addressable or source.is_delayed)
            executor = Executor(1, cluster_for(source) if is_file else None)
            first = partial(_first_schema, self.preparation, source)
            for found in executor.relay(first, partial(report, source.first)):
                self.preparation = changed(self.preparation, schema=found)
        if (schema := self.preparation.schema) is None or source.first >= source.size:
            return
        plan, merge = (
            plan_pass(source, len(schema.columns), self.memory),
            partial(merge, self.preparation),
        )
        work = partial(_walk_run, self.start_walk, self.preparation, self._rows)
        self.totals = [merge(*self.totals, reduce_source(source, work, merge, plan, report, save))]
        self._rows += source.size if source.is_addressable else 0

    def _walk_through(self, source: Source) -> None:
        self._rows += source.first if source.is_addressable else 0
        for block in source.blocks(source.first, source.size, block_bytes_for(self.memory)):
            self._rows += block.skipped
            self._add_block(block)
            self.progress(block.end, source.size)
        self._small_batches += 1
        if self._walk and not self._small_batches % _BATCHES_PER_SAVE:
            total = self._total()  # even if it is not saved, so that the sums never vary
            self.save(source.size, lambda: total)

    def _add_block(self, block: Block) -> None:
        if not block.table.values.shape[0] and not block.skipped:
            return
        if self._walk is None:
            if self.preparation.schema is None:
                with error_location(0, block.file):
                    schema = self.preparation.schema_of(block.table)
                self.preparation = changed(self.preparation, schema=schema)
            self._walk = self.start_walk(self.preparation)
            self._blas.enter_context(blas_for_one_walk(len(self._walk.schema.columns)))
        self._walk.add(block, self._rows)
        self._rows += block.table.values.shape[0]


def _first_schema(preparation: Preparation, source: Source) -> Iterator[Schema]:
    if (head := source.head()) is not None:
        yield preparation.schema_of(head)


def _walk_run(
    start_walk: Callable[[Preparation], Walk[Total]],
    preparation: Preparation,
    before: int,
    blocks: Iterable[Block],
) -> Total:
    walk = start_walk(preparation)
    with blas_for_one_walk(len(walk.schema.columns)):
        for block in blocks:
            walk.add(block, before + block.first)
        return walk.finish()
