"""One Dask pass whose tasks' results are combined in a fixed order."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from eigenstream.compute.clusters import as_task, result_of
from eigenstream.linalg.blas import single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    #: How many local tasks run at once. One is run directly, with BLAS's own threads.
    count: int
    cluster: Any
    #: Gets how many of a pass's tasks are done, and their number. What it raises stops the pass.
    progress: Callable[[int, int], None]

    @property
    def is_alone(self) -> bool:
        return self.count == 1 and self.cluster is None

    def fold(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """`work` and all that it holds is sent to each of a cluster's workers once."""
        if self.cluster is None and min(self.count, len(items)) == 1:
            total = work(items[0])
            for done, item in enumerate(items[1:], 1):
                self.progress(done, len(items))
                total = combine(total, work(item))
            return total
        from dask import threaded
        from dask.delayed import delayed

        shared = delayed(_Sealed(work), traverse=False, pure=False)
        tasks = [delayed(_task, pure=False)(shared, _Sealed(item)) for item in items]
        last = tasks[0]
        for task in tasks[1:]:
            last = delayed(combine, pure=False)(last, task)
        result: Result
        if self.cluster is not None:
            (future,) = self.cluster.get(dict(last.dask), [last.key], sync=False)
            result = result_of(future, lambda: self.progress(0, len(items)))
            return result
        waiting = {task.key for task in tasks}

        def after_task(key: Any, *_: Any) -> None:
            waiting.discard(key)
            self.progress(len(items) - len(waiting), len(items))

        with single_threaded_blas(), ThreadPoolExecutor(self.count) as threads:
            callbacks = [(None, None, None, after_task, None)]
            result = threaded.get(dict(last.dask), last.key, pool=threads, callbacks=callbacks)
        return result


class _Sealed:
    """Dask would take a list or a dataclass apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _task(work: _Sealed, item: _Sealed) -> Any:
    with as_task():
        return work.value(item.value)


def in_groups(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    count = min(most, len(items))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
