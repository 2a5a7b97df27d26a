"""Parquet."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import IO, Any

from eigenstream.data.tables import Table, check_width
from eigenstream.io.formats.arrow.arrow_tables import reading, to_table
from eigenstream.io.formats.arrow.parquet_pages import claimed_sizes
from eigenstream.io.formats.context import ReadContext

_READ_BUFFERS = 2**25
_BODY_BATCH_BYTES = 2**23


def read(data: bytes, context: ReadContext) -> Table:
    import pyarrow as pa

    with reading("Parquet"):
        parquet = _open(pa.BufferReader(data), context)
        groups = range(parquet.num_row_groups)
        for claimed in accumulate(claimed_sizes(data)):
            context.check_decoded_size(claimed)
        batches, size = [], 0
        for batch in _batches(parquet, groups, _BODY_BATCH_BYTES):
            batches.append(batch)
            size += batch.nbytes
            context.check_decoded_size(size // 2)  # encodings expand too
        return to_table(pa.Table.from_batches(batches, parquet.schema_arrow), context)


def row_group_shares(file: IO[bytes], context: ReadContext) -> list[float]:
    """Where each row group starts, as a share of the rows."""
    with reading("Parquet"):
        metadata = _open(file, context).metadata
        rows, shares = 0, []
        for group in range(metadata.num_row_groups):
            shares.append(rows / max(1, metadata.num_rows))
            rows += metadata.row_group(group).num_rows
    return shares


def stream(
    file: IO[bytes], context: ReadContext, groups: Sequence[int], block_bytes: int
) -> Iterator[Table]:
    import pyarrow as pa

    with reading("Parquet"):
        for batch in _batches(_open(file, context), groups, block_bytes):
            yield to_table(pa.Table.from_batches([batch]), context)


def _open(file: Any, context: ReadContext) -> Any:
    from pyarrow import parquet

    metadata = parquet.read_metadata(file)
    check_width(metadata.num_columns, context.max_columns)
    fields = map(metadata.schema.column, range(metadata.num_columns))
    # Under a limit, text stays in its dictionary, where one long value can stand for many rows.
    is_limited = math.isfinite(context.max_bytes)
    text = [field.path for field in fields if is_limited and field.physical_type == "BYTE_ARRAY"]
    # Buffered reads hold a page of each column, rather than a whole row group.
    buffer = min(2**20, _READ_BUFFERS // max(1, metadata.num_columns))
    return parquet.ParquetFile(
        file, metadata=metadata, read_dictionary=text, buffer_size=buffer, pre_buffer=False
    )


def _batches(parquet: Any, groups: Sequence[int], block_bytes: int) -> Iterator[Any]:
    for group in groups:
        if rows := parquet.metadata.row_group(group).num_rows:
            size = max(1, block_bytes * rows // max(1, 2 * _decoded_size(parquet, group)))
            yield from parquet.iter_batches(size, [group], use_threads=False)


def _decoded_size(parquet: Any, group: int) -> int:
    """An estimate, counting each value as at least a float32."""
    metadata = parquet.metadata.row_group(group)
    return int(max(metadata.total_byte_size, 4 * metadata.num_rows * metadata.num_columns))
