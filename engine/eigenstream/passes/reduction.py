"""A Source → Moments: a task for each run, and a fixed tree that merges them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from eigenstream.blas import single_threaded_blas
from eigenstream.errors import EigenstreamError
from eigenstream.gram import DIRECT_COLUMNS
from eigenstream.moments import Moments
from eigenstream.passes.plan import Plan, plan_pass
from eigenstream.passes.walks import Recipe
from eigenstream.sources.blocks import Block, Source
from eigenstream.sources.matrices import DaskMatrix


def reduce_source(
    source: Source, recipe: Recipe, memory: int | None, report: Callable[[int], None]
) -> Moments:
    """`report` gets how much of the source is done. What it raises stops the pass."""
    columns = len(recipe.schema.columns)
    plan = plan_pass(source, columns, memory)
    if isinstance(source, DaskMatrix) or min(plan.workers, len(plan.runs)) > 1:
        # A task in the middle of a file knows neither its rows' numbers nor whether it starts
        # inside a quoted cell. So its error is not final: the walk below gives the true outcome.
        with nullcontext() if source.is_addressable else suppress(EigenstreamError):
            return _reduce_with_dask(source, plan, recipe, report)

    def reported() -> Iterator[Block]:
        for block in source.blocks(0, source.size, plan.band_bytes):
            yield block
            report(block.end)

    with blas_for_one_walk(columns):
        return recipe.walk(reported())


def blas_for_one_walk(columns: int) -> Any:
    """A lone walk gains from BLAS threads only if it is wide."""
    return nullcontext() if columns >= DIRECT_COLUMNS else single_threaded_blas()


def _task(recipe: Recipe, blocks: Iterable[Block]) -> Moments:
    with single_threaded_blas():  # a cluster's workers are other processes
        return recipe.walk(blocks)


def _reduce_with_dask(
    source: Source, plan: Plan, recipe: Recipe, report: Callable[[int], None]
) -> Moments:
    from dask import config, threaded
    from dask.delayed import delayed

    walk, merge = (delayed(partial(f, recipe), pure=False) for f in (_task, Recipe.merge))
    level = [walk(source.run(start, stop, plan.band_bytes)) for start, stop in plan.runs]
    sizes = {task.key: stop - start for task, (start, stop) in zip(level, plan.runs, strict=True)}
    while len(level) > 1:
        level = [merge(*level[i : i + plan.fan_in]) for i in range(0, len(level), plan.fan_in)]

    moments: Moments
    if config.get("scheduler", None):  # the user's own choice, such as a distributed Client
        moments = level[0].compute()
        return moments
    done = 0

    def after_task(key: Any, *_: Any) -> None:
        nonlocal done
        done += sizes.get(key, 0)
        report(done)

    # Callbacks are passed rather than registered: global ones would mix up concurrent passes.
    with single_threaded_blas(), ThreadPoolExecutor(plan.workers) as threads:
        # Not `compute`, which spends a third of a second importing `distributed` if it is there.
        callbacks = [(None, None, None, after_task, None)]
        moments = threaded.get(dict(level[0].dask), level[0].key, pool=threads, callbacks=callbacks)
    return moments
