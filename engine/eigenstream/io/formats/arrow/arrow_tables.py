"""Arrow's IPC formats, and its tables."""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

import numpy as np

from eigenstream.data.read_context import ReadContext
from eigenstream.data.schema import numbered
from eigenstream.data.tables import Cells, ResultTable, Table, check_width
from eigenstream.data.vectors import with_vectors
from eigenstream.errors import EigenstreamError, Unreadable
from eigenstream.io.formats.arrow.buffers import copy_as_floats, float_matrix, is_number
from eigenstream.io.formats.arrow.origins import KEY, with_origin
from eigenstream.io.formats.arrow.sizes import declared_size, spelled_out_size
from eigenstream.io.formats.arrow.vector_columns import is_vector, vector_matrix
from eigenstream.options import Names

FILE_MAGIC = b"ARROW1\0\0"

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
        table, origin = (
            to_table(reader.read_all(), context),
            (reader.schema.metadata or {}).get(KEY),
        )
        return with_origin(table, origin) if origin else table


def stream(file: IO[bytes], context: ReadContext, block_bytes: int) -> Iterator[Table]:
    """A file's rows. Each of its record batches is held whole."""
    import pyarrow as pa

    with reading("Arrow"):
        is_file = file.read(len(FILE_MAGIC)) == FILE_MAGIC
        file.seek(0)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            yield from in_blocks(batch, context, block_bytes)


def in_blocks(
    batch: Any, context: ReadContext, block_bytes: int, partitions: Collection[str] = ()
) -> Iterator[Table]:
    import pyarrow as pa

    size = max(1, batch.get_total_buffer_size(), 8 * len(batch))
    step = max(1, block_bytes * len(batch) // size)
    for start in range(0, len(batch), step):
        yield to_table(pa.Table.from_batches([batch.slice(start, step)]), context, partitions)


def to_table(table: Any, context: ReadContext, partitions: Collection[str] = ()) -> Table:
    check_width(table.num_columns, context.max_columns)
    context.check_decoded_size(4 * table.num_rows * max(1, table.num_columns))
    table.validate(full=True)
    stored = tuple(table.column_names)
    said = _said_by_pandas(table.schema) | dict.fromkeys(partitions, "partition")
    kinds = {index: said[name] for index, name in enumerate(stored) if name in said} if said else {}
    names = _names(stored, kinds)
    if (matrix := float_matrix(table)) is not None:
        return Table(matrix, names, kinds=kinds)
    columns = [_decoded(column, context) for column in table.columns]

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        with reading("Arrow"):
            context.check_decoded_size(sum(spelled_out_size(columns[index]) for index in fields))
            return [columns[index].to_pylist() for index in fields]

    lists = [index for index, column in enumerate(columns) if is_vector(column.type)]
    if (vector := context.vector_field(fields := names or stored, lists)) is not None:
        vectors = Table(vector_matrix(columns.pop(vector), context))
        others = fields[:vector] + fields[vector + 1 :]
        return with_vectors(vectors, fields[vector], others, read_cells, context.max_columns)
    values = np.empty((len(columns), table.num_rows))
    non_numeric = set()
    kinds |= dict.fromkeys(lists, "list")
    for index, column in enumerate(columns):
        if is_number(column.type):
            copy_as_floats(column, values[index])
            if kind := _kind_of(column.type):
                kinds.setdefault(index, kind)
        else:
            values[index] = np.nan
            if column.null_count < len(column):
                non_numeric.add(index)
    return Table(values.T, names, frozenset(non_numeric), read_cells, kinds=kinds)


def _said_by_pandas(schema: Any) -> dict[str, str]:
    """Its indexes and categories, which Parquet's own types do not show."""
    text = (schema.metadata or {}).get(b"pandas")
    return _indexes_and_categories(text) if text else {}


@lru_cache(maxsize=8)
def _indexes_and_categories(text: bytes) -> dict[str, str]:
    try:
        said = json.loads(text)
        columns = [column for column in said["columns"] if _is_category(column)]
        categories = {
            str(column.get("field_name", column["name"])): "category" for column in columns
        }
        return categories | {name: "index" for name in said["index_columns"] if type(name) is str}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("its pandas metadata is damaged") from None


def _is_category(column: dict[str, Any]) -> bool:
    """A period is stored as a number."""
    return column["pandas_type"] == "categorical" or str(column.get("numpy_type"))[:6] == "period"


def _names(stored: Names, kinds: dict[int, str]) -> Names | None:
    """pandas stores unnamed columns as 0, 1, …, and an unnamed index as __index_level_0__."""
    count = len(stored) - sum(kind == "index" for kind in kinds.values())
    if stored[:count] == numbered("", count):
        if count == len(stored):
            return None
        stored = numbered("x", count) + stored[count:]
    free = "index" if "index" not in stored else "level_0"
    return tuple(free if name == "__index_level_0__" else name for name in stored)


@lru_cache(maxsize=64)
def _kind_of(kind: Any) -> str | None:
    """Of a type of numbers."""
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return "category"
    return {pa.bool_(): "boolean", pa.float32(): "float32"}.get(kind)


def _decoded(column: Any, context: ReadContext) -> Any:
    """Without its run-end encoding; and a tensor as the list that it is stored as."""
    import pyarrow as pa

    if isinstance(kind := column.type, pa.BaseExtensionType) and is_vector(kind.storage_type):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if not isinstance(kind, pa.RunEndEncodedType):
        return column
    import pyarrow.compute as pc

    context.check_decoded_size(
        8 * len(column) if is_number(kind.value_type) else spelled_out_size(column)
    )
    return pc.run_end_decode(column)


def from_result(result: ResultTable) -> Any:
    """Labels first, then the numbers. NaN becomes null."""
    import pyarrow as pa

    arrays = list(map(label_array, result.labels.values()))
    if result.vector is None:
        arrays += map(number_array, np.ascontiguousarray(result.values.T))
    else:
        arrays.append(vector_array(result.values))
    return pa.Table.from_arrays(arrays, result.flat_names())


def vector_array(values: np.ndarray) -> Any:
    """A row of only NaN becomes null as a whole."""
    import pyarrow as pa

    entries = number_array(np.ascontiguousarray(values).reshape(-1))
    mask = pa.array(np.isnan(values).all(axis=1)) if entries.null_count else None
    return pa.FixedSizeListArray.from_arrays(entries, values.shape[1], mask=mask)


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
