"""NumPy's .npy format, read without a copy and without trusting its header."""

import io
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import ResultTable, Table, check_real, check_real_matrix, check_width
from eigenstream.errors import Unreadable

_MAX_HEADER = 10_000


def read(data: bytes, context: ReadContext) -> Table:
    shape, fortran_order, dtype, offset = layout(data, len(data))
    check_real_matrix(dtype, shape)
    check_width(shape[1], context.max_columns)
    values = np.frombuffer(data, dtype, offset=offset)
    return Table(values.reshape(shape, order="F" if fortran_order else "C"))


def is_matrix(data: bytes) -> bool:
    return len(layout(data, len(data))[0]) == 2


def layout(start: bytes, size: int) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """Shape, Fortran order, dtype and data offset, from the start of a file of `size` bytes."""
    length_stop = 10 if start[6:7] == b"\x01" else 12
    offset = length_stop + int.from_bytes(start[8:length_stop], "little")
    shape, fortran_order, dtype = _parse_header(start[: min(offset, _MAX_HEADER)])
    if len(shape) == 1:
        shape = (1, *shape) if shape[0] else (0, 0)
    check_real(dtype)
    claimed = math.prod(shape) * dtype.itemsize
    if not shape or min(shape) < 0 or (shape[0] and not claimed):
        raise Unreadable("unreadable_npy", f"the npy header claims the shape {shape}")
    if claimed != size - offset:
        cause = "it is cut short" if claimed > size - offset else "send one array at a time"
        message = f"the npy header claims {claimed:,} bytes, and {size - offset:,} follow: {cause}"
        raise Unreadable("unreadable_npy", message)
    return shape, fortran_order, dtype, offset


@lru_cache(maxsize=256)  # senders repeat one header, and parsing it takes 30 µs
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    try:
        version = npy.read_magic(file)
        parse: Any = npy.read_array_header_1_0 if version[0] == 1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = parse(file)
    except Exception as error:  # the header is a Python literal, which can fail in many ways
        cause = str(error)[:200]
        message = f"the npy header is damaged or cut short ({cause}); with curl, use --data-binary"
        raise Unreadable("unreadable_npy", message) from None
    return tuple(map(int, shape)), fortran_order, dtype


@lru_cache(maxsize=256)
def header(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    """NumPy pads it so that its length does not depend on the number of rows."""
    file = io.BytesIO()
    description = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, description)
    return file.getvalue()


def write(result: ResultTable) -> bytes:
    return to_bytes(result.values)


def to_bytes(values: np.ndarray) -> bytes:
    flat = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    return b"".join([header(values.shape, values.dtype), flat.data])
