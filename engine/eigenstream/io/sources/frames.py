"""Data frames other than pandas' own. Dask's become its tasks, and the rest come through Arrow."""

import os
import sys
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from types import GeneratorType
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table, is_pandas_frame
from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import Table
from eigenstream.data.xarrays import is_xarray
from eigenstream.io.formats.arrow import arrow_tables
from eigenstream.io.sources.blocks import BLOCK_BYTES, Block, Source

#: A partition's size is not known beforehand, so each counts for this many units.
_PARTITION = 2**25
_NO_FRAMES = (np.ndarray, str, os.PathLike, list, tuple, dict, chain, GeneratorType)


def is_frame(data: Any) -> bool:
    """Of any library, eager or lazy."""
    if isinstance(data, _NO_FRAMES):
        return False  # narwhals is slow to import, and to say no
    from narwhals.dependencies import is_into_dataframe, is_into_lazyframe, is_into_series

    if is_pandas_frame(data):
        return True
    # A series and an xarray object have a stream too.
    has_stream = hasattr(type(data), "__arrow_c_stream__")
    has_stream = has_stream and not (is_into_series(data) or is_xarray(data))
    return has_stream or is_into_dataframe(data) or is_into_lazyframe(data) or _is_dataset(data)


def open_frame(frame: Any, context: ReadContext) -> Source | Table:
    """One that is in memory gives a Table."""
    import narwhals as nw

    checks = nw.dependencies
    frame = nw.to_native(frame, pass_through=True)
    if checks.is_pandas_like_dataframe(frame):
        return as_table(frame, context)
    if checks.is_dask_dataframe(frame):
        return DaskFrame(frame, context)
    import pyarrow as pa

    if checks.is_polars_dataframe(frame) or checks.is_polars_lazyframe(frame):
        frame = frame.cast({sys.modules["polars"].Int128: float})  # Arrow has no such type
    if checks.is_into_dataframe(frame) or isinstance(frame, pa.RecordBatch):
        if not frame.shape[1]:
            return as_table([])
        with arrow_tables.reading("Arrow"):
            return arrow_tables.to_table(pa.table(frame), context)
    partitions = _partition_fields(frame) if _is_dataset(frame) else ()
    return FrameStream(_tables(frame, context, partitions))


def _is_dataset(data: Any) -> bool:
    module = sys.modules.get("pyarrow.dataset")
    return module is not None and isinstance(data, module.Dataset | module.Scanner)


def _partition_fields(dataset: Any) -> Collection[str]:
    from pyarrow.dataset import get_partition_keys

    fragments = dataset.get_fragments() if hasattr(dataset, "get_fragments") else ()
    return {name for piece in fragments for name in get_partition_keys(piece.partition_expression)}


def _tables(
    frame: Any, context: ReadContext, partitions: Collection[str]
) -> Generator[Table, None, None]:
    with closing(_record_batches(frame)) as batches:
        for batch in batches:
            with arrow_tables.reading("Arrow"):
                yield from arrow_tables.in_blocks(batch, context, BLOCK_BYTES, partitions)


def _record_batches(frame: Any) -> Any:
    import narwhals as nw
    import pyarrow as pa

    if _is_dataset(frame):
        is_scanner = not hasattr(frame, "scanner")
        # By default it reads 16 batches ahead in each of 4 files.
        scanner = frame if is_scanner else frame.scanner(batch_readahead=2, fragment_readahead=1)
        return scanner.to_reader()
    if nw.dependencies.is_polars_lazyframe(frame):
        return (
            batch for piece in frame.collect_batches() for batch in pa.table(piece).to_batches()
        )
    if not hasattr(type(frame), "__arrow_c_stream__"):  # such as Spark's, which has no stream
        frame = nw.from_native(frame).collect("pyarrow")
    return pa.RecordBatchReader.from_stream(frame)


class FrameStream(Source):
    """Tables that come one after another, and only once."""

    size, unit_bytes, starts = 1, 1, (0,)
    is_addressable, is_private = False, True

    def __init__(self, tables: Generator[Table, None, None]) -> None:
        self._tables: Iterator[Table] = tables
        #: A database takes no other query until its stream is closed.
        self.close = tables.close

    @property
    def is_small(self) -> bool:
        return True  # a single walk must read it

    def head(self) -> Table | None:
        if (first := next(self._tables, None)) is not None:
            self._tables = chain([first], self._tables)
        return first

    def footprint(self, block_bytes: int) -> int:
        return 3 * BLOCK_BYTES

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        first = 0
        for table in self._tables:
            yield Block(table, first)
            first += len(table.values)


class DaskFrame(Source):
    """The pass's tasks are added to the frame's own graph."""

    unit_bytes = 1
    is_addressable, is_delayed = False, True

    def __init__(self, frame: Any, context: ReadContext) -> None:
        self._partitions, self._context = frame.to_delayed(), context
        self.size = _PARTITION * len(self._partitions)
        self.starts = range(0, self.size, _PARTITION)
        self._head: Table | None = None

    @property
    def is_small(self) -> bool:
        return False

    def head(self) -> Table | None:
        tables = (block.table for block in self.blocks(0, self.size, 0))
        self._head = self._head or next((table for table in tables if len(table.values)), None)
        return self._head

    def footprint(self, block_bytes: int) -> int:
        return 2 * block_bytes

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        for place in range(start // _PARTITION, stop // _PARTITION):
            yield _block(self._context, place, self._partitions[place].compute())

    def run(self, start: int, stop: int, block_bytes: int) -> list[Any]:
        from dask.delayed import delayed

        make = delayed(partial(_block, self._context), pure=False)
        places = range(start // _PARTITION, stop // _PARTITION)
        return [make(place, self._partitions[place]) for place in places]


def _block(context: ReadContext, place: int, partition: Any) -> Block:
    return Block(as_table(partition, context), 0, (place + 1) * _PARTITION, f"partition {place}")
