"""Arrow's IPC formats, and its tables."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

import numpy as np

from eigenstream.data.tables import Cells, ResultTable, Table, check_width, ragged
from eigenstream.data.vectors import vector_field, with_vectors
from eigenstream.errors import EigenstreamError, Unreadable
from eigenstream.io.formats.arrow.buffers import copy_numbers, float_matrix
from eigenstream.io.formats.arrow.sizes import declared_size, spelled_out_size
from eigenstream.io.formats.context import ReadContext

FILE_MAGIC = b"ARROW1"

_DAMAGE = (OSError, EOFError, ValueError, ArithmeticError, LookupError, TypeError)


@contextmanager
def reading(name: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except EigenstreamError:
        raise
    except (pa.ArrowException, *_DAMAGE) as error:
        message = f"the {name} data is damaged, cut short or of a kind not read: {str(error)[:200]}"
        raise Unreadable(f"unreadable_{name.lower()}", message) from None


def read(data: bytes, context: ReadContext) -> Table:
    import pyarrow as pa

    with reading("Arrow"):
        is_file = data.startswith(FILE_MAGIC)
        context.check_decoded_size(declared_size(data, is_file))
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(pa.py_buffer(data))
        return to_table(reader.read_all(), context)


def stream(file: IO[bytes], context: ReadContext, block_bytes: int) -> Iterator[Table]:
    """A file's rows. Each of its record batches is held whole."""
    import pyarrow as pa

    with reading("Arrow"):
        is_file = file.read(len(FILE_MAGIC)) == FILE_MAGIC
        file.seek(0)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            step = max(1, block_bytes * len(batch) // max(1, batch.nbytes, 8 * len(batch)))
            for start in range(0, len(batch), step):
                yield to_table(pa.Table.from_batches([batch.slice(start, step)]), context)


def to_table(table: Any, context: ReadContext) -> Table:
    check_width(table.num_columns, context.max_columns)
    context.check_decoded_size(4 * table.num_rows * max(1, table.num_columns))
    table.validate(full=True)
    # pandas stores an unnamed index under this name.
    names = tuple("index" if name == "__index_level_0__" else name for name in table.column_names)
    is_named = names != tuple(map(str, range(len(names))))  # as pandas stores unnamed columns
    if (matrix := float_matrix(table)) is not None:
        return Table(matrix, names if is_named else None)
    columns = list(table.columns)

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        with reading("Arrow"):
            context.check_decoded_size(sum(spelled_out_size(columns[index]) for index in fields))
            return [columns[index].to_pylist() for index in fields]

    lists = [index for index, column in enumerate(columns) if _is_vector(column.type)]
    if (vector := vector_field(names, lists, context.options.variable)) is not None:
        vectors = Table(_vectors(columns.pop(vector), context))
        others = names[:vector] + names[vector + 1 :]
        return with_vectors(vectors, others, read_cells, context.max_columns)
    values = np.empty((len(columns), table.num_rows))
    non_numeric = set()
    for index, column in enumerate(columns):
        if _is_number(column.type):
            _copy(column, values[index])
        else:
            values[index] = np.nan
            if column.null_count < len(column):
                non_numeric.add(index)
    return Table(values.T, names if is_named else None, frozenset(non_numeric), read_cells)


@lru_cache(maxsize=64)
def _is_number(kind: Any) -> bool:
    from pyarrow import types

    kind = kind.value_type if types.is_dictionary(kind) else kind
    checks = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean)
    return any(check(kind) for check in checks)


@lru_cache(maxsize=64)
def _is_vector(kind: Any) -> bool:
    from pyarrow import types

    checks = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(check(kind) for check in checks) and _is_number(kind.value_type)


def _copy(column: Any, out: np.ndarray) -> None:
    import pyarrow as pa

    if column.type not in (pa.float64(), pa.float32()):
        if pa.types.is_decimal(column.type):  # through text, which rounds once
            column = column.cast(pa.string())
        column = column.cast(pa.float64(), safe=False)
    copy_numbers(column, np.dtype(f"f{column.type.byte_width}"), out)


def _vectors(column: Any, context: ReadContext) -> np.ndarray:
    """A null vector is a row of gaps."""
    import pyarrow as pa
    import pyarrow.compute as pc

    lengths = np.empty(len(column))
    _copy(pc.list_value_length(column), lengths)
    present = ~np.isnan(lengths)
    width = int(
        lengths[present.argmax()] if present.any() else getattr(column.type, "list_size", 0)
    )
    check_width(width, context.max_columns)
    context.check_decoded_size(4 * len(column) * width)
    if len(odd := np.flatnonzero(present & (lengths != width))):
        raise ragged(int(odd[0]) + 1, int(lengths[odd[0]]), width)
    flat = pc.list_flatten(column)
    values = np.empty((int(present.sum()), width), "f4" if flat.type == pa.float32() else "f8")
    _copy(flat, values.reshape(-1))
    if present.all():
        return values
    rows = np.full((len(column), width), np.nan, values.dtype)
    rows[present] = values
    return rows


def from_result(result: ResultTable) -> Any:
    """Labels first, then the numbers. NaN becomes null."""
    import pyarrow as pa

    arrays = list(map(label_array, result.labels.values()))
    arrays += map(number_array, np.ascontiguousarray(result.values.T))
    return pa.Table.from_arrays(arrays, result.flat_names())


def number_array(values: np.ndarray) -> Any:
    """Of a contiguous vector of floats."""
    import pyarrow as pa

    gaps = np.isnan(values)
    validity = pa.py_buffer(np.packbits(~gaps, bitorder="little")) if gaps.any() else None
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)])


def label_array(cells: Cells) -> Any:
    import pyarrow as pa

    try:
        array = pa.array(cells)
    except (pa.ArrowException, OverflowError):  # cells of several types
        as_json = (c if isinstance(c, str | None) else json.dumps(c, default=str) for c in cells)
        array = pa.array(list(as_json), pa.string())
    return array.cast(pa.string()) if array.type == pa.null() else array


def write(result: ResultTable) -> bytes:
    return to_stream(from_result(result))


def to_stream(table: Any) -> bytes:
    import pyarrow as pa

    file = io.BytesIO()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()
