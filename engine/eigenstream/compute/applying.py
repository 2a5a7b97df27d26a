"""A model applied to a whole source, a block at a time and in order."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from eigenstream.compute.executor import Progress
from eigenstream.compute.memory_plan import plan_pass
from eigenstream.compute.passes import map_source
from eigenstream.data.grids import Axis
from eigenstream.data.maps import maps_of
from eigenstream.data.schema import positions
from eigenstream.data.tables import MAX_FIELDS, ResultTable, Table
from eigenstream.errors import error_location
from eigenstream.io.sources.blocks import Block, Source, split_block
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.io.writers.results import Results
from eigenstream.model.fitted import FittedModel
from eigenstream.model.operations import Operation
from eigenstream.options import BulkOptions, Names
from eigenstream.options.parsing import only

#: The results of a run wait in memory for their turn, so there is a limit to its length: in
#: numbers of output, or for files, whose rows are not known beforehand, in bytes of input.
_HELD_NUMBERS, _HELD_FILE_BYTES = 2**23, 2**28
#: Output can be far wider than its input, so blocks are split to give at most this many numbers.
_BLOCK_NUMBERS = 2**22


def apply_to_source(
    operation: Operation, model: FittedModel, source: Any, options: BulkOptions, progress: Progress
) -> Generator[Results, None, None]:
    """Each batch's results. Use each up before asking for the next."""
    unlabelled, before = only(type(options), options, labels=()), 0
    grid, maps = model.schema.grid, []
    if operation.result == "rows" and grid and (grid.parts or len(grid.dims) > 1):
        maps = maps_of(model.schema, model.columns)
    for batch in Opener(options, operation.inputs(model, None)[0], MAX_FIELDS).batches(source):
        if isinstance(batch, Table):
            with error_location(before):
                table = operation.apply(model, batch, options)
            yield Results(iter([table]), maps=maps)
            before += len(table.values)
            continue
        is_array = isinstance(batch, Matrix)
        # A table of no rows comes first, since the source may have none.
        template = batch.layout.template if isinstance(batch, Matrix) else Table(np.empty((0, 0)))
        with error_location(0, batch.file):
            empty = operation.apply(model, template, unlabelled)
        own = unlabelled if is_array else options
        place = error_location(before if is_array and not batch.file else 0, batch.file)
        tables = chain([empty], _tables(operation, model, batch, own, progress, place))
        if isinstance(batch, Matrix):
            axes = _with_labels(batch.layout.row_axes, options.labels)
            yield Results(tables, axes, batch.file is None, maps)
            before += batch.size
        else:
            yield Results(tables, maps=maps)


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


def _tables(
    operation: Operation,
    model: FittedModel,
    source: Source,
    options: BulkOptions,
    progress: Progress,
    place: error_location,
) -> Iterator[ResultTable]:
    inputs, outputs = len(operation.inputs(model, None)[1]), len(operation.outputs(model, options))
    longest = _HELD_FILE_BYTES * inputs // max(inputs, outputs)
    longest = _HELD_NUMBERS // outputs if source.is_addressable else longest
    plan = plan_pass(source, 1, None, max(1, longest))
    work = partial(_apply_to_blocks, operation, model, options, max(1, _BLOCK_NUMBERS // outputs))
    results = map_source(source, work, plan, lambda done: progress(done, source.size))
    with place, closing(results):
        yield from (table for _, table in results)


def _apply_to_blocks(
    operation: Operation,
    model: FittedModel,
    options: BulkOptions,
    most_rows: int,
    blocks: Iterable[Block],
) -> Iterator[ResultTable]:
    for block in (some for whole in blocks for some in split_block(whole, most_rows)):
        with error_location(block.first, block.file):
            table = operation.apply(model, block.table, options)
        yield table
