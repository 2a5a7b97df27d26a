"""One pass over a Source: a task for each run of it, whose results come in order."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import repeat, takewhile
from typing import Any, TypeVar

from eigenstream.compute.clusters import current_cluster
from eigenstream.compute.executor import Executor, ignore
from eigenstream.compute.memory_plan import Plan
from eigenstream.errors import EigenstreamError, error_location
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.io.sources.text_files import CutInsideQuotes

Result = TypeVar("Result")
#: Turns a run's blocks into any number of results.
Work = Callable[[Iterable[Block]], Iterator[Result]]
#: Gets how much of the source is done. What it raises stops the pass.
Report = Callable[[int], None]
#: Gets a place in the source, and a way to get the total up to there.
Save = Callable[[int, Callable[[], Result]], None]


def cluster_for(source: Source) -> Any:
    return None if source.is_private else current_cluster()


def map_source(
    source: Source, work: Work[Result], plan: Plan, report: Report
) -> Generator[tuple[int, Result], None, None]:
    """Each result, with the end of its run.

    A task in the middle of a file does not know its rows' numbers, so they are counted here. Nor
    does it know whether it starts inside a quoted cell. If it does, the task before it ends on an
    open quote and fails first. One walk then reads from that task's start to the end of the file.
    """
    # Dask computes a delayed source's blocks wherever it is set to, and they are taken in turn.
    cluster, runs = None if source.is_delayed else cluster_for(source), deque(plan.runs)
    executor = Executor(plan.threads, cluster)
    rows_before: Counter[str | None] = Counter()
    done, is_one_walk = source.first, source.is_delayed or (len(runs) == 1 and cluster is None)

    def wait() -> None:
        report(done)

    try:
        while runs:
            short = takewhile(lambda run: run[1] - run[0] <= plan.longest, runs.copy())
            tasks = () if is_one_walk else (source.run(*run, plan.block_bytes) for run in short)
            outcomes = executor.map_ordered(partial(_task, work), tasks, wait)
            with suppress(CutInsideQuotes), closing(outcomes):
                for results, rows in outcomes:
                    done = runs.popleft()[1]
                    rows_before += rows
                    yield from zip(repeat(done), results)
                    report(done)
            if runs:
                stop = source.next_row_start(runs[0][1])
                each_block = ignore if executor.cluster else report
                walk = partial(_walk, work, source, done, stop, plan.block_bytes, each_block)
                for done, result in executor.relay(walk, wait):
                    yield stop, result
                    report(done)
                done, runs = stop, deque((max(a, stop), b) for a, b in runs if b > stop)
    except EigenstreamError as error:
        with error_location(0 if source.is_addressable else rows_before[error.file]):
            raise


def reduce_source(
    source: Source,
    work: Callable[[Iterable[Block]], Result],
    merge: Callable[..., Result],
    plan: Plan,
    report: Report,
    save: Save[Result],
) -> Result:
    """There is always a total of the source's first so many runs, which is offered to `save`."""
    if source.is_delayed:
        ends = [source.first, *(stop for _, stop in plan.runs)]
        executor = Executor(plan.threads, cluster_for(source), lambda done, _: report(ends[done]))
        chunks = [source.run(*run, plan.block_bytes) for run in plan.runs]
        return executor.reduce_delayed(work, chunks, merge)
    held: list[Result] = []
    with closing(map_source(source, lambda blocks: iter([work(blocks)]), plan, report)) as results:
        for end, result in results:
            held.append(result)
            if len(held) == plan.fan_in or end == source.size:
                held = [merge(*held)]
                save(end, held.copy().pop)
    return held[0]


def _task(work: Work[Result], blocks: Iterable[Block]) -> tuple[list[Result], Counter[str | None]]:
    """The results, and how many rows each file had."""
    rows: Counter[str | None] = Counter()

    def counted() -> Iterator[Block]:
        for block in blocks:
            rows[block.file] += block.table.values.shape[0]
            yield block

    return list(work(counted())), rows


def _walk(
    work: Work[Result], source: Source, start: int, stop: int, block_bytes: int, report: Report
) -> Iterator[tuple[int, Result]]:
    """Each result, with where reading had got to."""
    done = start

    def reported() -> Iterator[Block]:
        nonlocal done
        for block in source.blocks(start, stop, block_bytes):
            done = block.end
            yield block
            report(done)

    for result in work(reported()):
        yield done, result
