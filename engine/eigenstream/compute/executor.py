"""Running tasks: here, on threads, on the scheduler that Dask is set to, or on a cluster.

Results come back in the tasks' order and are merged in it, so the place never changes a sum.
Arguments travel inside `partial`, which Dask does not take apart.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, count, islice
from typing import Any, TypeVar

from eigenstream.compute.clusters import as_task, has_chosen_scheduler, wait_for
from eigenstream.errors import EigenstreamError
from eigenstream.linalg.blas import single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")
#: Gets how much is done, and of how much. What it raises stops the work.
Progress = Callable[[int, int], None]


def ignore(*_: Any) -> None:
    pass


@dataclass(frozen=True)
class Executor:
    #: How many tasks run at once here. A single one runs on the caller's thread.
    threads: int
    #: A `distributed.Client`, which then runs every task.
    cluster: Any = None
    progress: Progress = ignore

    @property
    def is_alone(self) -> bool:
        return self.threads == 1 and self.cluster is None

    def map_ordered(
        self, work: Callable[[Item], Result], items: Iterable[Item], wait: Callable[[], None]
    ) -> Generator[Result, None, None]:
        """A few tasks run ahead of the one whose result is next. `wait` is called while a cluster
        is waited for. `work`, with all that it holds, is sent to each of its workers once."""
        items = iter(items)
        if self.cluster is None and has_chosen_scheduler():
            yield from _on_chosen_scheduler(work, items, 8 * self.threads)
        elif self.is_alone:
            yield from map(work, items)
        else:
            with self._pool(work, wait) as (start, size):
                started = deque(map(start, islice(items, 2 * size)))
                while started:
                    result = started.popleft()()
                    started.extend(map(start, islice(items, 1)))
                    yield result

    def reduce(
        self, work: Callable[[Item], Result], items: Sequence[Item], merge: Callable[..., Result]
    ) -> Result:
        executor = replace(self, threads=min(self.threads, len(items)))
        total: list[Result] = []
        waiting = partial(self.progress, 0, len(items))
        with closing(executor.map_ordered(work, items, waiting)) as results:
            for done, result in enumerate(results, 1):
                total = [merge(*total, result) if total else result]
                self.progress(done, len(items))
        return total[0]

    def reduce_delayed(
        self, work: Callable[[Any], Result], items: Sequence[Any], merge: Callable[..., Result]
    ) -> Result:
        """For the chunks of a Dask array. One graph does the work that they share only once."""
        from dask import threaded
        from dask.delayed import delayed

        tasks = [delayed(partial(_task, work), pure=False)(item) for item in items]
        totals = list(accumulate(tasks, delayed(merge, pure=False)))
        graph, places = dict(totals[-1].dask), {t.key: done for done, t in enumerate(totals, 1)}

        def after_task(key: Any, *_: Any) -> None:
            if key in places:
                self.progress(places[key], len(items))

        result: Result
        if self.cluster is not None:
            futures = deque(self.cluster.get(graph, list(places), sync=False))
            while futures:  # each is let go in turn, so that the workers can free it
                future = futures.popleft()
                wait_for(future, partial(self.progress, places[future.key] - 1, len(items)))
                after_task(future.key)
            result = future.result()
        elif has_chosen_scheduler():
            result = totals[-1].compute()
        else:
            # `compute` spends 0.3 seconds importing `distributed`, and its callbacks are global.
            with single_threaded_blas(), ThreadPoolExecutor(self.threads) as pool:
                callbacks = [(None, None, None, after_task, None)]
                result = threaded.get(graph, totals[-1].key, pool=pool, callbacks=callbacks)
        return result

    def relay(
        self, produce: Callable[[], Iterator[Item]], wait: Callable[[], None]
    ) -> Iterator[Item]:
        """One task whose results are too many to hold, handed back as they come. `produce` must
        give the same ones each time, since another worker may have to catch up."""
        if self.cluster is None:
            yield from produce()
            return
        cursor = self.cluster.submit(partial(_Cursor, produce), pure=False)
        coming = self.cluster.submit(_Cursor.pair, cursor, 0, pure=False)
        for number in count(2, 2):
            if len(pair := wait_for(coming, wait).result()) == 2:
                coming = self.cluster.submit(_Cursor.pair, cursor, number, pure=False)
            yield from pair
            if len(pair) < 2:
                return

    @contextmanager
    def _pool(
        self, work: Callable[[Item], Result], wait: Callable[[], None]
    ) -> Iterator[tuple[Callable[[Item], Callable[[], Result]], int]]:
        """How to start a task and get a way to wait for it; and how many can run at once."""
        if (cluster := self.cluster) is None:
            with single_threaded_blas(), ThreadPoolExecutor(self.threads) as pool:
                try:
                    yield (lambda item: pool.submit(work, item).result), self.threads
                finally:
                    pool.shutdown(cancel_futures=True)
            return
        # As a task's result, it is sent once to each worker and outlives any of them.
        shared = cluster.submit(lambda: work, pure=False)

        def start(item: Item) -> Callable[[], Result]:
            future = cluster.submit(partial(_task, item=item), shared, pure=False)
            return lambda: wait_for(future, wait).result()

        yield start, max(1, sum(cluster.nthreads().values()))


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The next item is made on another thread while this one is used. None may not be one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


def in_groups(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    size, groups = len(items), min(most, len(items))
    return [items[size * i // groups : size * (i + 1) // groups] for i in range(groups)]


def _task(work: Callable[[Item], Result], item: Item) -> Result:
    with as_task():
        return work(item)


def _on_chosen_scheduler(
    work: Callable[[Item], Result], items: Iterator[Item], at_once: int
) -> Iterator[Result]:
    from dask.base import compute
    from dask.delayed import delayed

    def attempt(item: Item) -> Result | EigenstreamError:
        try:
            return _task(work, item)
        except EigenstreamError as error:  # it must wait for the results before it
            return error

    while tasks := [delayed(partial(attempt, i), pure=False)() for i in islice(items, at_once)]:
        for outcome in compute(*tasks):
            if isinstance(outcome, EigenstreamError):
                raise outcome
            yield outcome


class _Cursor:
    """It stays on a worker as a task's result. A copy of it starts from the beginning."""

    def __init__(self, produce: Callable[[], Iterator[Any]]) -> None:
        self._produce = produce
        self._items: Iterator[Any] = iter(())
        self._next: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cursor, (self._produce,)

    def pair(self, first: int) -> list[Any]:
        """Two items, or fewer at the end. So a task of one result is done in one step."""
        if self._next != first:  # a task may run twice
            self._items = islice(self._produce(), first, None)
        self._next = None
        with as_task():
            found = list(islice(self._items, 2))
        self._next = first + 2
        return found


def add_each(first: Any, second: Any) -> Any:
    """Of two tuples."""
    return tuple(a + b for a, b in zip(first, second, strict=True))
