"""A Source → Moments: a task for each run, and a fixed graph that merges them.

Each stage of runs is merged by a tree, and then into the total of the stages before it. So there is
always a total of the source's first so many rows, which can be saved.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, cast

from eigenstream.compute.clusters import as_task, current_cluster, result_of, wait_for
from eigenstream.compute.memory_plan import Plan, plan_pass
from eigenstream.compute.walks import Parts, Recipe
from eigenstream.errors import EigenstreamError
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.io.sources.matrices import DaskMatrix
from eigenstream.linalg.blas import single_threaded_blas
from eigenstream.linalg.gram import DIRECT_COLUMNS

#: Gets how much of the source is done. What it raises stops the pass.
Report = Callable[[int], None]
#: Gets a place in the source, and a way to get the total up to there.
Save = Callable[[int, Callable[[], Parts]], None]

_STAGE_RUNS = 8
_UNTHREADED_COLUMNS = 24


def reduce_source(
    source: Source, recipe: Recipe, memory: int | None, report: Report, save: Save
) -> Parts:
    plan = plan_pass(source, len(recipe.schema.columns), memory)
    stages = [plan.runs[i : i + _STAGE_RUNS] for i in range(0, len(plan.runs), _STAGE_RUNS)]
    cluster = cluster_for(source)
    # A task in the middle of a file knows neither its rows' numbers nor whether it starts inside a
    # quoted cell. So its error is not final: the walk at the end gives the true outcome.
    is_final = source.is_addressable or len(plan.runs) == 1
    with nullcontext() if is_final else suppress(EigenstreamError):
        if cluster or isinstance(source, DaskMatrix) or min(plan.workers, len(plan.runs)) > 1:
            graph = _Graph(source, recipe, plan, stages)
            return graph.on_cluster(cluster, report, save) if cluster else graph.here(report, save)
        total: list[Parts] = []
        for stage in stages:
            walked = _walk(source, recipe, plan, stage[0][0], stage[-1][1], report)
            total = [recipe.merge(*total, walked)]
            save(stage[-1][1], total.copy().pop)
        return total[0]
    if cluster:
        whole = source.run(source.first, source.size, plan.block_bytes)
        parts: Parts = result_of(
            cluster.submit(_task, recipe, whole, pure=False), partial(report, source.first)
        )
        return parts
    return _walk(source, recipe, plan, source.first, source.size, report)


def cluster_for(source: Source) -> Any:
    return None if source.is_private else current_cluster()


def blas_for_one_walk(columns: int) -> Any:
    """A lone walk gains from BLAS threads only if it is wide. The narrowest get none anyway."""
    return (
        single_threaded_blas() if _UNTHREADED_COLUMNS < columns < DIRECT_COLUMNS else nullcontext()
    )


def _walk(
    source: Source, recipe: Recipe, plan: Plan, start: int, stop: int, report: Report
) -> Parts:
    def reported() -> Iterator[Block]:
        for block in source.blocks(start, stop, plan.block_bytes):
            yield block
            report(block.end)

    with blas_for_one_walk(len(recipe.schema.columns)):
        return recipe.walk(reported())


def _task(recipe: Recipe, blocks: Iterable[Block]) -> Parts:
    with as_task():
        return recipe.walk(blocks)


class _Graph:
    def __init__(
        self, source: Source, recipe: Recipe, plan: Plan, stages: list[list[tuple[int, int]]]
    ) -> None:
        from dask.delayed import delayed

        self._first, self._workers = source.first, plan.workers
        #: The size of each run, and where each total ends, by their tasks' keys.
        self._sizes: dict[Any, int] = {}
        self._ends: dict[Any, int] = {}
        self._totals: list[Any] = []
        walk, merge = (delayed(partial(f, recipe), pure=False) for f in (_task, Recipe.merge))
        for stage in stages:
            level = [walk(source.run(start, stop, plan.block_bytes)) for start, stop in stage]
            self._sizes |= {
                t.key: stop - start for t, (start, stop) in zip(level, stage, strict=True)
            }
            while len(level) > plan.fan_in:
                level = [
                    merge(*level[i : i + plan.fan_in]) for i in range(0, len(level), plan.fan_in)
                ]
            self._totals.append(merge(*self._totals[-1:], *level))
            self._ends[self._totals[-1].key] = stage[-1][1]

    def here(self, report: Report, save: Save) -> Parts:
        from dask import config, threaded

        last = self._totals[-1]
        if config.get("scheduler", None) not in (None, "dask.distributed"):  # the user's own choice
            return cast(Parts, last.compute())
        done = self._first

        def after_task(key: Any, result: Parts, *_: Any) -> None:
            nonlocal done
            done += self._sizes.get(key, 0)
            report(done)
            if key in self._ends:
                save(self._ends[key], lambda: result)

        # Callbacks are passed rather than registered: global ones would mix up concurrent passes.
        with single_threaded_blas(), ThreadPoolExecutor(self._workers) as threads:
            # Not `compute`, which spends 0.3 seconds importing `distributed` if it is there.
            callbacks = [(None, None, None, after_task, None)]
            parts: Parts = threaded.get(
                dict(last.dask), last.key, pool=threads, callbacks=callbacks
            )
        return parts

    def on_cluster(self, cluster: Any, report: Report, save: Save) -> Parts:
        keys = list(self._ends)
        waiting = cluster.get(dict(self._totals[-1].dask), keys, sync=False)[::-1]
        done = self._first
        try:
            while True:
                wait_for(waiting[-1], partial(report, done))
                report(done := self._ends[waiting[-1].key])
                if len(waiting) == 1:
                    parts: Parts = result_of(waiting[0], partial(report, done))
                    return parts
                save(done, waiting[-1].result)
                waiting.pop()  # so that the workers can let it go
        finally:
            for future in waiting:
                future.release()
