"""How a pass is cut into tasks, and how many run at once, within a memory budget."""

import bisect
from dataclasses import dataclass

from eigenstream.errors import Invalid, TooLarge, quote
from eigenstream.io.sources.blocks import Source
from eigenstream.linalg.blas import cores
from eigenstream.moments.accumulator import tile_rows

DEFAULT_MEMORY = 10**9

_RUN_BYTES = 2**25
_FEWEST_RUNS = 16
#: Longer runs keep the graph itself small for the largest arrays.
_MOST_RUNS = 4096


@dataclass(frozen=True)
class Plan:
    #: Where each task starts and stops, in the source's units.
    runs: list[tuple[int, int]]
    workers: int
    #: How many Moments one task merges.
    fan_in: int
    block_bytes: int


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


def plan_pass(source: Source, columns: int, memory: int | None) -> Plan:
    """A `memory` that even one task cannot meet is an error. The default gives way instead."""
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
    # The tree holds up to fan_in − 1 finished Moments at each level.
    fan_in, waiting = (8, 28) if 28 * square < budget // 16 else (2, 12)
    workers = max(1, min(cores(), (budget - waiting * square) // task))
    return Plan(runs_of(source, columns), workers, fan_in, block_bytes)


def runs_of(source: Source, columns: int, longest: int | None = None) -> list[tuple[int, int]]:
    """Cut at the source's own chunks. The cores play no part, so that the sums do not vary.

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
