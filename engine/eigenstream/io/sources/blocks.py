"""A source that can be read in runs, each a series of blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eigenstream.data.tables import Table

BLOCK_BYTES = 2**23


class Block(NamedTuple):
    table: Table
    #: How many rows of its array or its file come before it.
    first: int = 0
    #: Where reading has got to, in the source's own units.
    end: int = 0
    file: str | None = None
    #: Rows just before it that were skipped.
    skipped: int = 0


class Source(ABC):
    #: In its own units: rows for an array, bytes for files.
    size: int
    unit_bytes: int
    #: Where reading can start without decoding anything twice.
    starts: Sequence[int]
    #: Whether a run knows its rows' numbers, and where rows begin, without reading earlier runs.
    is_addressable: bool = True
    #: Its name in errors, if it is one of several.
    file: str | None = None
    #: Where reading starts. What lies before has been read already.
    first: int = 0
    #: Whether only this process can read it, so that a cluster is of no use.
    is_private: bool = False
    #: Whether its runs are Dask's delayed blocks, to which a pass adds its own tasks.
    is_delayed: bool = False

    @property
    @abstractmethod
    def is_small(self) -> bool:
        """Too small for threads to gain what they cost."""

    @abstractmethod
    def head(self) -> Table | None:
        """Enough to tell the columns from the labels. None if there are no rows."""

    @abstractmethod
    def footprint(self, block_bytes: int) -> int:
        """The memory that reading holds at once."""

    @abstractmethod
    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        """In order, in blocks of about `block_bytes` at most, each valid until the next."""

    def takes(self, asked: set[str]) -> set[str]:
        """Which of these options, that only some inputs take, have an effect on it."""
        head = self.head()
        return asked if head is None else head.reading.options_taken()

    def run(self, start: int, stop: int, block_bytes: int) -> Iterable[Block]:
        """`blocks`, in a form that can be sent to another process."""
        return _Run(self, start, stop, block_bytes)

    def next_row_start(self, position: int) -> int:
        """The first place from this cut on that is sure not to lie inside a row."""
        return position


class _Run:
    def __init__(self, source: Source, *span: int) -> None:
        self._source = source
        self._span = span

    def __iter__(self) -> Iterator[Block]:
        return self._source.blocks(*self._span)


def split_block(block: Block, most_rows: int) -> Iterator[Block]:
    table = block.table
    if (count := table.values.shape[0]) <= most_rows:
        yield block
        return
    some = table.slicer()
    for start in range(0, count, most_rows):
        yield block._replace(table=some(slice(start, start + most_rows)), first=block.first + start)
