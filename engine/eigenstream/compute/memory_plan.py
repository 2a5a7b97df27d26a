"""How a pass is cut into tasks, and how many run at once, within a memory budget."""

import bisect
import math
from dataclasses import dataclass

from eigenstream.errors import Invalid, TooLarge, quote
from eigenstream.io.sources.blocks import Source
from eigenstream.linalg.blas import cores
from eigenstream.moments.accumulator import tile_rows

DEFAULT_MEMORY = 10**9

_RUN_BYTES = 2**25
_FEWEST_RUNS = 16
#: Longer runs keep the number of tasks small for the largest arrays.
_MOST_RUNS = 4096


@dataclass(frozen=True)
class Plan:
    #: Where each task starts and stops, in the source's units.
    runs: list[tuple[int, int]]
    threads: int
    #: How many results are held before they are merged.
    fan_in: int
    block_bytes: int
    #: The results of a longer run are too many to hold.
    longest: float


def parse_memory(memory: int | str | None) -> int | None:
    if memory is None:
        return None
    from dask.utils import parse_bytes

    try:
        if (size := parse_bytes(memory)) > 0:
            return size
    except (ValueError, TypeError, AttributeError, OverflowError):
        pass
    raise Invalid("invalid_option", f"memory={quote(memory)}: give a size such as 500MB or 2GB")


def block_bytes_for(memory: int | None) -> int:
    return (memory or DEFAULT_MEMORY) // 16


def plan_pass(source: Source, columns: int, memory: int | None, longest: int | None = None) -> Plan:
    """A `memory` that even one task cannot meet is an error. The default may be exceeded."""
    budget = memory or DEFAULT_MEMORY
    block_bytes = block_bytes_for(memory)
    square = 8 * columns**2
    # A walk holds the sum of its latest tiles, the total before them, and the merge of the two.
    task = 3 * square + 8 * columns * (3 * tile_rows(columns) // 2 + 1536)
    task += source.footprint(block_bytes)
    if memory is not None and task > memory:
        raise TooLarge(
            "memory_budget",
            f"one task needs {task / 1e6:,.0f} MB for {columns:,} columns of this source, "
            f"and memory is {memory / 1e6:,.0f} MB; raise it",
        )
    fan_in = 8 if 28 * square < budget // 16 else 2
    runs = runs_of(source, columns, longest)
    # Up to two results for each thread wait for their turn.
    threads = min(len(runs), (budget - (fan_in + 2) * square) // (task + 2 * square))
    threads = min(threads, cores()) if threads > 1 else 1  # asking for the cores imports Dask
    return Plan(runs, threads, fan_in, block_bytes, longest or math.inf)


def runs_of(source: Source, columns: int, longest: int | None = None) -> list[tuple[int, int]]:
    """Cut at the source's own chunks. The cuts ignore the core count, so that sums never vary.

    With `longest` there may be any number of runs, and only a single chunk is longer.
    """
    if source.is_small:
        return [(source.first, source.size)]
    size = source.size - source.first
    length = max(
        min(_RUN_BYTES // source.unit_bytes, size // _FEWEST_RUNS),
        0 if longest else size // _MOST_RUNS,
        2**19 // source.unit_bytes,
        8 * columns,  # so that a task's d² costs are spread over many rows
    )
    length = min(length, longest or length)
    runs = []
    start = source.first
    while start < source.size:
        # The last cut within `length`, so that a run of large chunks is a single chunk.
        index = max(
            bisect.bisect(source.starts, start + length) - 1, bisect.bisect(source.starts, start)
        )
        ends = index == len(source.starts) or start + length >= source.size
        runs.append((start, source.size if ends else source.starts[index]))
        start = runs[-1][1]
    return runs
