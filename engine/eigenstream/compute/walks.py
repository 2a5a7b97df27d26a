"""A walk is one thread's way through blocks: it prepares each, and adds the rows to a total."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from typing import Generic, TypeVar

import numpy as np

from eigenstream.data.findings import by_column
from eigenstream.data.preparation import Preparation, Prepared
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.schema import with_only
from eigenstream.data.selection import Selection
from eigenstream.errors import error_location
from eigenstream.io.sources.blocks import Block
from eigenstream.moments.accumulator import Accumulator
from eigenstream.moments.moments import Moments, empty_moments, merge

#: Moments by part. UNSPLIT is always there, and has the schema.
Parts = dict[str, Moments]
Total = TypeVar("Total")

#: Each holds buffers of a megabyte or more.
_OPEN_ACCUMULATORS = 8


class Walk(ABC, Generic[Total]):
    def __init__(self, preparation: Preparation) -> None:
        assert preparation.schema is not None
        self.preparation, self.schema = preparation, preparation.schema
        self._selection: Selection | None = None
        #: Rows so far; and how many of them were dropped, before or after being accumulated.
        self.seen = self.lost = 0

    def add(self, block: Block, position: int) -> None:
        """`position` is the number of rows before the block, in the whole source."""
        self.seen += block.skipped
        self.lost += block.skipped
        for start, table in self.preparation.tiles(block.table):
            if count := table.values.shape[0]:
                with error_location(start + (block.first if block.file else position), block.file):
                    prepared = self.preparation.prepare(table, position + start, self._selection)
                    self._selection = prepared.selection
                    self.take(prepared)
                self.seen += count

    @abstractmethod
    def take(self, prepared: Prepared) -> None: ...

    @abstractmethod
    def finish(self) -> Total: ...


class MomentsWalk(Walk[Parts]):
    """Where empty columns are dropped, it accumulates only those that it has seen a value in."""

    def __init__(self, preparation: Preparation) -> None:
        super().__init__(preparation)
        self._present = np.full(len(self.schema.columns), not preparation.drops_empty_columns)
        self._kept = with_only(self.schema, self._present)
        self._open: dict[str, Accumulator] = {}
        self._closed: Parts = {}
        #: The gaps that cost rows before they reached an accumulator.
        self._gaps: Counter[str] = Counter()

    def take(self, prepared: Prepared) -> None:
        if prepared.present is not None or self._kept is not self.schema:
            present = prepared.present
            present = np.ones_like(self._present) if present is None else present
            if (present > self._present).any():  # every earlier row had a gap there
                self._count_gaps(present > self._present, self.seen)
                self._present |= present
                self._kept = with_only(self.schema, self._present)
                self._open, self._closed, self.lost = {}, {}, self.seen
            if (present < self._present).any() or not present.any():
                self._count_gaps(present < self._present, len(prepared.table.values))
                self.lost += len(prepared.table.values)
                return
        for name, rows in prepared.parts.items():
            if name not in self._open:
                if len(self._open) == _OPEN_ACCUMULATORS:
                    self._close(next(reversed(self._open)))
                self._open[name] = Accumulator(self._kept)
            self._open[name].add(rows)

    def finish(self) -> Parts:
        for name in list(self._open):
            self._close(name)
        unsplit = self._closed.get(UNSPLIT) or empty_moments(self._kept)
        lost = empty_moments(self._kept, self.lost, self._gaps)
        return self._closed | {UNSPLIT: unsplit + lost}

    def _count_gaps(self, lacking: np.ndarray, rows: int) -> None:
        self._gaps.update(by_column(lacking * rows, self.schema.columns))

    def _close(self, name: str) -> None:
        moments = self._open.pop(name).finish()
        self._closed[name] = self._closed[name] + moments if name in self._closed else moments
        self.preparation.routing.check_count(len(self._closed) - 1, len(moments.columns))


def merge_parts(preparation: Preparation, *totals: Parts) -> Parts:
    """A walk that never saw a value in a column, where another did, had a gap in every row."""
    seen = {name for total in totals for name in total[UNSPLIT].columns}
    gathered: dict[str, list[Moments]] = defaultdict(list)
    lost, gaps = 0, Counter[str]()
    for total in totals:
        if len(total[UNSPLIT].columns) < len(seen):
            lost += (rows := sum(moments.dropped + moments.rows for moments in total.values()))
            gaps.update(dict.fromkeys(sorted(seen.difference(total[UNSPLIT].columns)), rows))
            continue
        for name, moments in total.items():
            gathered[name].append(moments)
    if preparation.drops_empty_columns and (schema := preparation.schema):
        kept = with_only(schema, np.array([name in seen for name in schema.columns]))
        gathered[UNSPLIT].insert(0, empty_moments(kept, lost, gaps))
    preparation.routing.check_count(len(gathered) - 1, len(seen))
    return {name: merge(*moments) for name, moments in gathered.items()}
