"""A source that can be read in runs, each a series of blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from eigenstream.data.tables import Table
from eigenstream.linalg.sparse_rows import dense_tiles, is_sparse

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

    def run(self, start: int, stop: int, block_bytes: int) -> Iterable[Block]:
        """`blocks`, in a form that a Dask task can be given."""
        return _Run(self, start, stop, block_bytes)


class _Run:
    """A plain class, since Dask would take a dataclass apart."""

    def __init__(self, source: Source, *span: int) -> None:
        self._source = source
        self._span = span

    def __iter__(self) -> Iterator[Block]:
        return self._source.blocks(*self._span)


def dense_blocks(block: Block) -> Iterator[Block]:
    """A sparse block as tiles, each valid until the next. Any other as it is."""
    if not is_sparse(block.table.values):
        yield block
        return
    for start, tile in dense_tiles(block.table.values):
        first = block.first + start
        yield Block(replace(block.table, values=tile), first, first + len(tile), block.file)
