"""Arrow's columns as NumPy arrays. Its own `to_numpy` imports pandas, which takes half a second."""

from functools import lru_cache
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


@lru_cache(maxsize=64)
def is_number(kind: Any) -> bool:
    from pyarrow import types

    kind = kind.value_type if types.is_dictionary(kind) else kind
    checks = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean)
    return any(check(kind) for check in checks)


def copy_as_floats(column: Any, out: np.ndarray) -> None:
    import pyarrow as pa

    if column.type not in (pa.float64(), pa.float32()):
        if pa.types.is_decimal(column.type):  # through text, which rounds once
            column = column.cast(pa.string())
        column = column.cast(pa.float64(), safe=False)
    copy_numbers(column, np.dtype(f"f{column.type.byte_width}"), out)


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
