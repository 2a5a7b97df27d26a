"""A whole source → scores, a block at a time and in order."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from eigenstream.compute.accumulating import Progress
from eigenstream.compute.clusters import as_task, result_of
from eigenstream.compute.memory_plan import block_bytes_for, plan_pass, runs_of
from eigenstream.compute.reduction import cluster_for
from eigenstream.compute.relays import relayed
from eigenstream.data.grids import Axis
from eigenstream.data.schema import positions
from eigenstream.data.tables import MAX_FIELDS, ResultTable, Table
from eigenstream.errors import EigenstreamError, error_location
from eigenstream.io.sources.blocks import Block, Source, dense_blocks
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.io.writers.results import Results
from eigenstream.linalg.blas import single_threaded_blas
from eigenstream.model.fitted import Model
from eigenstream.options import ApplyOptions, BulkProjectOptions, Names, SourceOptions, narrowed

#: Runs of scores wait in memory for their turn, so a longer run is walked alone.
_HELD_NUMBERS = 2**23
#: The same, for a run of a file, whose rows are not known beforehand.
_HELD_FILE_BYTES = 2**28
#: How many cuts in a row may fall inside quoted cells.
_MOST_JOINS = 16

#: Each block's file and scores.
ResultTables = list[tuple[str | None, ResultTable]]
#: Starts on a run, and gives a way to wait for it.
Start = Callable[[int, int], Callable[[], ResultTables]]


def project_source(
    model: Model, source: str, options: BulkProjectOptions, progress: Progress
) -> Iterator[Results]:
    """The scores of each batch at a path, glob or URL. Use each up before asking for the next."""
    unlabelled = msgspec.structs.replace(options, labels=())
    for batch in opener_for(model, options).batches(source):
        if isinstance(batch, Table):
            yield Results(iter([model.project_table(batch, options)]))
        elif isinstance(batch, Matrix):
            with error_location(0, batch.file):
                nothing = model.project_table(batch.layout.template, unlabelled)
            tables = chain([nothing], _tables(model, batch, unlabelled, progress))
            axes = _with_labels(batch.layout.row_axes, options.labels)
            yield Results(tables, axes, batch.file is None)
        else:
            nothing = model.project_table(Table(np.empty((0, 0))), unlabelled)  # files may be empty
            yield Results(chain([nothing], _tables(model, batch, options, progress)))


def opener_for(model: Model, options: ApplyOptions) -> Opener:
    """Gaps are the model's to deal with."""
    reading = narrowed(SourceOptions, options, missing="error", missing_values=())
    return Opener(reading, model.schema, MAX_FIELDS)


def _with_labels(axes: list[Axis], wanted: Names | None) -> list[Axis]:
    """An array's labels are its rows' coordinates."""
    if wanted is None:
        return axes
    names = tuple(name for axis in axes for name in axis.coordinates)
    kept = {names[index] for index in positions(wanted, names)}
    return [
        replace(axis, coordinates={n: c for n, c in axis.coordinates.items() if n in kept})
        for axis in axes
    ]


def _project(model: Model, block: Block, options: BulkProjectOptions) -> ResultTable:
    # These options may make gaps of the zeros, or add columns, so they see dense tiles.
    looks_at_cells = options.missing_values or options.missing == "estimate"
    tables = []
    for piece in dense_blocks(block) if looks_at_cells else [block]:
        with error_location(piece.first, piece.file):
            tables.append(model.project_table(piece.table, options))
    return (
        tables[0]
        if len(tables) == 1
        else replace(tables[0], values=np.vstack([s.values for s in tables]))
    )


def _task(model: Model, blocks: Iterable[Block], options: BulkProjectOptions) -> ResultTables:
    with as_task():
        return [(block.file, _project(model, block, options)) for block in blocks]


def _walk(
    model: Model, source: Source, options: BulkProjectOptions
) -> Iterator[tuple[int, ResultTable]]:
    """Where each block ends, and its scores."""
    for block in source.blocks(0, source.size, block_bytes_for(None)):
        yield block.end, _project(model, block, options)


def _tables(
    model: Model, source: Source, options: BulkProjectOptions, progress: Progress
) -> Iterator[ResultTable]:
    held = _HELD_NUMBERS // model.n_components if source.is_addressable else _HELD_FILE_BYTES
    runs, cluster = runs_of(source, 1, held), cluster_for(source)
    with error_location(0, source.file):
        if any(stop - start > held for start, stop in runs) or (len(runs) == 1 and not cluster):
            walk, done = partial(_walk, model, source, options), 0
            steps = (
                relayed(cluster, walk, lambda: progress(done, source.size)) if cluster else walk()
            )
            for done, sheet in steps:
                yield sheet
                progress(done, source.size)
            return
        with _workers(model, source, options, cluster, progress) as (start, count):
            yield from _in_order(source, deque(runs), start, count, progress)


@contextmanager
def _workers(
    model: Model, source: Source, options: BulkProjectOptions, cluster: Any, progress: Progress
) -> Iterator[tuple[Start, int]]:
    """A way to start runs, and how many to have under way."""
    plan = plan_pass(source, 1, None)
    if cluster is None:
        with single_threaded_blas(), ThreadPoolExecutor(plan.workers) as threads:

            def on_thread(start: int, stop: int) -> Callable[[], ResultTables]:
                blocks = source.run(start, stop, plan.block_bytes)
                return threads.submit(_task, model, blocks, options).result

            yield on_thread, plan.workers + 1
        return
    # As a task's result it is sent once to each worker, and outlives any of them.
    shared = cluster.submit(partial(replace, model), pure=False)

    def on_cluster(start: int, stop: int) -> Callable[[], ResultTables]:
        blocks = source.run(start, stop, plan.block_bytes)
        future = cluster.submit(_task, shared, blocks, options, pure=False)
        return partial(result_of, future, partial(progress, start, source.size))

    yield on_cluster, 2 * max(1, sum(cluster.nthreads().values()))


def _in_order(
    source: Source, runs: deque[tuple[int, int]], start_run: Start, count: int, progress: Progress
) -> Iterator[ResultTable]:
    started: deque[tuple[int, int, Callable[[], ResultTables]]] = deque()
    rows_of: Counter[str | None] = Counter()
    joins = 0
    while started or runs:
        while runs and len(started) <= count:
            start, stop = runs.popleft()
            started.append((start, stop, start_run(start, stop)))
        start, stop, result = started.popleft()
        try:
            tables = result()
        except EigenstreamError as error:
            # A run that is cut inside a quoted cell ends on an open quote. Join it to the next.
            if error.code == "unreadable_csv" and started and (joins := joins + 1) <= _MOST_JOINS:
                stop = started.popleft()[1]
                started.appendleft((start, stop, start_run(start, stop)))
                continue
            with error_location(0 if source.is_addressable else rows_of[error.file]):
                raise
        joins = 0
        for file, sheet in tables:
            rows_of[file] += len(sheet.values)
            yield sheet
        progress(stop, source.size)
