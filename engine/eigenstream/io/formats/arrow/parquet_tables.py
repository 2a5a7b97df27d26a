"""Parquet."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

import numpy as np

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import Table, check_width
from eigenstream.io.formats.arrow.arrow_tables import reading, to_table
from eigenstream.io.formats.arrow.parquet_pages import claims

_READ_BUFFERS = 2**25
_BODY_BATCH_BYTES = 2**23


def read(data: bytes, context: ReadContext) -> Table:
    import pyarrow as pa

    with reading("Parquet"):
        _open(pa.BufferReader(data), context)  # its errors say more than those of `claims`
        claimed, longest = 0, Counter[int]()
        deltas = set()
        for claim in claims(data):
            context.check_decoded_size(claimed := claimed + claim.size)
            longest[claim.column] = max(longest[claim.column], claim.longest_value)
            deltas |= {claim.column} if claim.has_deltas else set()
        parquet = _open(pa.BufferReader(data), context, deltas)
        # Such text is spelled out as it is read, so even the worst batch must fit the limit.
        most_rows = context.max_bytes / max(1, sum(longest[column] for column in deltas))
        batches, size = [], 0
        for batch in _batches(parquet, range(parquet.num_row_groups), _BODY_BATCH_BYTES, most_rows):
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
    file: IO[bytes], context: ReadContext, groups: Sequence[int], block_bytes: int, deleted: bytes
) -> Iterator[Table]:
    """`deleted` has a bit for each row of these groups that is to be left out."""
    import pyarrow as pa

    gone = np.unpackbits(np.frombuffer(deleted, np.uint8))
    with reading("Parquet"):
        for batch in _batches(_open(file, context), groups, block_bytes):
            own, gone = gone[: len(batch)], gone[len(batch) :]
            if own.any():
                batch = batch.filter(np.pad(own, (0, len(batch) - len(own))) == 0)
            yield to_table(pa.Table.from_batches([batch]), context)


def _open(file: Any, context: ReadContext, spelled_out: Collection[int] = ()) -> Any:
    from pyarrow import parquet

    metadata = parquet.read_metadata(file)
    check_width(metadata.num_columns, context.max_columns)
    fields = map(metadata.schema.column, set(range(metadata.num_columns)).difference(spelled_out))
    # Under a limit, text stays in its dictionary, where one long value can stand for many rows.
    is_limited = math.isfinite(context.max_bytes)
    text = [field.path for field in fields if is_limited and field.physical_type == "BYTE_ARRAY"]
    # Buffered reads hold a page of each column, rather than a whole row group.
    buffer = min(2**20, _READ_BUFFERS // max(1, metadata.num_columns))
    return parquet.ParquetFile(
        file, metadata=metadata, read_dictionary=text, buffer_size=buffer, pre_buffer=False
    )


def _batches(
    parquet: Any, groups: Sequence[int], block_bytes: int, most_rows: float = math.inf
) -> Iterator[Any]:
    for group in groups:
        if rows := parquet.metadata.row_group(group).num_rows:
            size = block_bytes * rows // max(1, 2 * _decoded_size(parquet, group))
            size = max(1, int(min(size, most_rows)))
            yield from parquet.iter_batches(size, [group], use_threads=False)


def _decoded_size(parquet: Any, group: int) -> int:
    """An estimate, counting each value as at least a float32."""
    metadata = parquet.metadata.row_group(group)
    return int(max(metadata.total_byte_size, 4 * metadata.num_rows * metadata.num_columns))
