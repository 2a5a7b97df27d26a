"""A whole source → scores, a block at a time and in order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice

import msgspec
import numpy as np

from eigenstream.blas import single_threaded_blas
from eigenstream.columns import positions
from eigenstream.errors import Placed
from eigenstream.grids import Axis
from eigenstream.model import Model
from eigenstream.options import BulkProjectOptions, Names, SourceOptions
from eigenstream.passes.batches import Progress
from eigenstream.passes.plan import band_bytes_for, plan_pass
from eigenstream.sources import Opener
from eigenstream.sources.blocks import Block, Source
from eigenstream.sources.matrices import Matrix
from eigenstream.tables import Sheet, Table
from eigenstream.targets.scores import Scores

#: Runs of scores wait in memory for their turn, so a longer run is walked alone.
_HELD_NUMBERS = 2**23


def project_source(
    model: Model, source: str, options: BulkProjectOptions, progress: Progress
) -> Iterator[Scores]:
    """The scores of each batch at a path, glob or URL. Use each up before asking for the next."""
    shared = ("header", "decimal", "variable", "feature_dims", "absent_chunks")
    reading = SourceOptions(**{name: getattr(options, name) for name in shared})
    unlabelled = msgspec.structs.replace(options, labels=())
    for batch in Opener(reading, model.schema).batches(source):
        if isinstance(batch, Table):
            yield Scores(iter([model.project_table(batch, options)]))
        elif isinstance(batch, Matrix):
            sheets = _from_matrix(model, batch, unlabelled, progress)
            yield Scores(
                sheets, _with_labels(batch.layout.row_axes, options.labels), batch.file is None
            )
        else:
            nothing = model.project_table(Table(np.empty((0, 0))), unlabelled)  # files may be empty
            yield Scores(chain([nothing], _walk(model, batch, options, progress)))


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


def _project(model: Model, block: Block, options: BulkProjectOptions) -> Sheet:
    with Placed(block.first, block.file):
        return model.project_table(block.table, options)


def _walk(
    model: Model, source: Source, options: BulkProjectOptions, progress: Progress
) -> Iterator[Sheet]:
    for block in source.blocks(0, source.size, band_bytes_for(None)):
        yield _project(model, block, options)
        progress(block.end, source.size)


def _from_matrix(
    model: Model, matrix: Matrix, options: BulkProjectOptions, progress: Progress
) -> Iterator[Sheet]:
    with Placed(0, matrix.file):
        yield model.project_table(matrix.layout.template, options)
        plan = plan_pass(matrix, 1, None)
        longest = max((stop - start for start, stop in plan.runs), default=0)
        if len(plan.runs) == 1 or longest * model.n_components > _HELD_NUMBERS:
            yield from _walk(model, matrix, options, progress)
            return

        def run(start: int, stop: int) -> list[Sheet]:
            blocks = matrix.blocks(start, stop, plan.band_bytes)
            return [_project(model, block, options) for block in blocks]

        with single_threaded_blas(), ThreadPoolExecutor(plan.workers) as threads:
            started = ((stop, threads.submit(run, start, stop)) for start, stop in plan.runs)
            waiting = deque(islice(started, plan.workers + 1))
            while waiting:
                stop, sheets = waiting.popleft()
                waiting.extend(islice(started, 1))
                yield from sheets.result()
                progress(stop, matrix.size)
