"""Arrow's columns as NumPy arrays. Its own `to_numpy` imports pandas, which takes half a second."""

from typing import Any

import numpy as np


def copy_numbers(column: Any, dtype: np.dtype, out: np.ndarray) -> None:
    """Copy a chunked array whose values are of `dtype`. Nulls become NaN."""
    start = 0
    for chunk in filter(len, column.chunks):
        validity, data = chunk.buffers()
        part = out[start : start + len(chunk)]
        part[:] = np.frombuffer(data, dtype, len(chunk), chunk.offset * dtype.itemsize)
        if chunk.null_count:
            part[~_bits(validity, chunk)] = np.nan
        start += len(chunk)


def float_matrix(table: Any) -> np.ndarray | None:
    """A table of one batch and one float type, in a single call. Nulls become NaN."""
    import pyarrow as pa

    batches = table.to_batches()
    if (
        len(batches) != 1
        or not len(table)
        or set(table.schema.types) not in ({pa.float64()}, {pa.float32()})
    ):
        return None
    return np.asarray(batches[0].to_tensor(null_to_nan=True, row_major=False))


def as_mask(column: Any) -> np.ndarray:
    """A chunked array of booleans that has no nulls."""
    parts = [_bits(chunk.buffers()[1], chunk) for chunk in column.chunks if len(chunk)]
    return np.concatenate([np.empty(0, bool), *parts])


def _bits(buffer: Any, chunk: Any) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[chunk.offset : chunk.offset + len(chunk)].view(bool)
