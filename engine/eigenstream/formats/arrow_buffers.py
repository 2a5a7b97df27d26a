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


def as_mask(column: Any) -> np.ndarray:
    """A chunked array of booleans that has no nulls."""
    parts = [_bits(chunk.buffers()[1], chunk) for chunk in column.chunks if len(chunk)]
    return np.concatenate([np.empty(0, bool), *parts])


def _bits(buffer: Any, chunk: Any) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[chunk.offset : chunk.offset + len(chunk)].view(bool)
