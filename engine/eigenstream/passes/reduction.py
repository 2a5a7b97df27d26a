"""A Matrix → Moments: a task for each run of rows, and a fixed tree that merges them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.blas import single_threaded_blas
from eigenstream.columns import Schema
from eigenstream.gram import DIRECT_COLUMNS
from eigenstream.kernel import moments_of
from eigenstream.moments import Moments, merge
from eigenstream.passes.plan import Plan, plan_pass
from eigenstream.selection import Rows
from eigenstream.sources import Matrix
from eigenstream.sources.matrices import Block, DaskMatrix

#: Gives the Rows in a block of a matrix.
Take = Callable[[int, np.ndarray], Rows]


def reduce_matrix(
    matrix: Matrix, schema: Schema, take: Take, memory: int | None, report: Callable[[int], None]
) -> Moments:
    """`report` gets the number of rows done. What it raises stops the pass."""
    plan = plan_pass(matrix, len(schema.columns), memory)
    if isinstance(matrix, DaskMatrix) or min(plan.workers, len(plan.runs)) > 1:
        return _reduce_with_dask(matrix, plan, _Walk(schema, take), report)

    def reported() -> Iterator[Block]:
        for first, values in matrix.blocks(0, matrix.rows, plan.band_bytes):
            yield first, values
            report(first + len(values))

    with blas_for_one_walk(len(schema.columns)):
        return _Walk(schema, take)(reported(), matrix.rows)


def blas_for_one_walk(columns: int) -> Any:
    """A lone walk gains from BLAS threads only if it is wide."""
    return nullcontext() if columns >= DIRECT_COLUMNS else single_threaded_blas()


class _Walk:
    def __init__(self, schema: Schema, take: Take) -> None:
        self._schema = schema
        self._take = take

    def __call__(self, blocks: Iterable[Block], rows: int) -> Moments:
        """Of the `rows` that the blocks span, those never seen were skipped."""
        skipped = rows

        def taken() -> Iterator[Rows]:
            nonlocal skipped
            for first, values in blocks:
                skipped -= len(values)
                yield self._take(first, values)

        moments = moments_of(self._schema, taken())
        return replace(moments, dropped=moments.dropped + skipped)

    def as_task(self, blocks: Iterable[Block], rows: int) -> Moments:
        with single_threaded_blas():  # a cluster's workers are other processes
            return self(blocks, rows)


def _reduce_with_dask(
    matrix: Matrix, plan: Plan, walk: _Walk, report: Callable[[int], None]
) -> Moments:
    from dask.base import get_scheduler
    from dask.delayed import delayed

    walk_task, merge_task = delayed(walk.as_task, pure=False), delayed(merge, pure=False)
    level = [
        walk_task(matrix.run(start, stop, plan.band_bytes), stop - start)
        for start, stop in plan.runs
    ]
    rows_of = {task.key: stop - start for task, (start, stop) in zip(level, plan.runs, strict=True)}
    while len(level) > 1:
        level = [merge_task(*level[i : i + plan.fan_in]) for i in range(0, len(level), plan.fan_in)]

    moments: Moments
    if get_scheduler() is not None:  # the user's own choice, such as a distributed Client
        moments = level[0].compute()
        return moments
    done = 0

    def after_task(key: Any, *_: Any) -> None:
        nonlocal done
        done += rows_of.get(key, 0)
        report(done)

    # Callbacks are passed rather than registered: global ones would mix up concurrent passes.
    with single_threaded_blas(), ThreadPoolExecutor(plan.workers) as threads:
        moments = level[0].compute(
            scheduler="threads", pool=threads, callbacks=[(None, None, None, after_task, None)]
        )
    return moments
