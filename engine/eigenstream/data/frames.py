"""Python values (arrays, lists, records, data frames) as Tables."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import (
    MAX_FIELDS,
    Cells,
    Table,
    check_real_matrix,
    check_width,
    is_gap,
    ragged,
)
from eigenstream.data.vectors import with_vectors
from eigenstream.errors import Invalid, quote
from eigenstream.linalg.sparse_rows import as_csr, is_sparse
from eigenstream.options import Names

#: A result: a NumPy array, except that a Dask array or an xarray gives one of its own kind. With
#: Any in place of those two, a type checker accepts all that a NumPy array can do.
Array: TypeAlias = np.ndarray | Any

_SPARSEST_RECORDS = 16
_BATCH_CELLS = 2**16
_PLAIN_NUMBERS = {int, float}
_FRAME_KINDS = {kind: kind for kind in ("category", "boolean", "float32")} | {"bool": "boolean"}


def as_table(data: Any, context: ReadContext = ReadContext()) -> Table:  # noqa: B008
    """A matrix, a pandas frame, a list of rows or records, or a single row or record."""
    if isinstance(data, Mapping | list | tuple):
        rows = [data] if isinstance(data, Mapping) or is_one_row(data) else data
        return table_from_rows(lambda: rows, None, context)
    if type(data) is not np.ndarray and is_pandas_frame(data):
        return _table_from_frame(data, context)
    if is_sparse(data):
        check_real_matrix(data.dtype, data.shape if data.ndim > 1 else (1, *data.shape))
        return Table(as_csr(data))
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    values = np.asarray(data)
    if values.ndim == 1:
        if hasattr(data, "items") and all(isinstance(name, str) for name, _ in data.items()):
            return as_table(dict(data.items()), context)  # one row of a pandas frame
        values = values[np.newaxis]
    check_real_matrix(values.dtype, values.shape)
    return Table(values)


def is_pandas_frame(data: Any) -> bool:
    from narwhals.dependencies import is_pandas_like_dataframe

    return is_pandas_like_dataframe(data)


def is_one_row(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and not isinstance(data[0], Mapping | list | tuple | np.ndarray)
    if isinstance(data, Mapping):
        return not _are_columns(data)
    return getattr(data, "ndim", None) == 1


def _are_columns(record: Mapping[Any, Any]) -> bool:
    """Whether it has several lists of one length, and nothing else."""
    lengths = {len(cell) if _is_list(cell) or _is_series(cell) else -1 for cell in record.values()}
    return len(record) > 1 and len(lengths) == 1 and -1 not in lengths


def _is_series(data: Any) -> bool:
    return len(getattr(data, "shape", ())) == 1


def is_dask_array(data: Any) -> bool:
    return (arrays := sys.modules.get("dask.array")) is not None and isinstance(data, arrays.Array)


def table_from_rows(
    read_rows: Callable[[], Iterable[Any]], names: Names | None, context: ReadContext
) -> Table:
    """`read_rows` gives lists or records, and is called again when labels are wanted."""
    first, *more = list(islice(read_rows(), 2)) or [None]
    max_columns = context.max_columns
    is_alone = isinstance(first, Mapping) and not more and names is None
    if is_alone and _are_columns(first) and not (context.variables or context.remembered.variable):
        columns = [np.asarray(c, object).tolist() if _is_series(c) else c for c in first.values()]
        keys = tuple(map(str, first))
        return _table_from_fields(lambda: zip(*columns, strict=True), keys, context)
    if not isinstance(first, Mapping):
        width = len(names) if names is not None else len(first) if _is_list(first) else 0
        check_width(width, max_columns)
        return _table_from_lists(lambda: _lists(read_rows(), width), names, width)
    try:
        return _table_from_records(read_rows, names or tuple(first), context)
    except _NewKey:
        return _table_from_records(read_rows, _all_keys(read_rows(), max_columns), context)


class _NewKey(Exception):
    """A record has a key that the first lacks."""


def _table_from_records(
    read_records: Callable[[], Iterable[Any]], keys: Names, context: ReadContext
) -> Table:
    names = tuple(map(str, keys))
    return _table_from_fields(lambda: _record_cells(read_records(), keys), names, context)


def _table_from_fields(
    rows: Callable[[], Iterator[Sequence[Any]]], names: Names, context: ReadContext
) -> Table:
    check_width(len(names), max_columns := context.max_columns)
    lists = [index for index, cell in enumerate(next(rows(), ())) if _is_vector(cell)]
    if (vector := context.vector_field(names, lists)) is None:
        table = _table_from_lists(rows, names, len(names))
        return replace(table, kinds=dict.fromkeys(lists, "list")) if lists else table
    vectors = _table_from_vectors(lambda: (row[vector] for row in rows()), max_columns)
    others = [index for index in range(len(names)) if index != vector]
    return with_vectors(
        vectors,
        names[vector],
        tuple(names[index] for index in others),
        lambda fields: _picked(rows(), [others[place] for place in fields]),
        max_columns,
    )


def _table_from_vectors(read_vectors: Callable[[], Iterable[Any]], max_columns: int) -> Table:
    """A vector that is missing as a whole is a row of gaps."""
    width = len(next(filter(_is_list, read_vectors())))
    check_width(width, max_columns)

    def rows() -> Iterator[Any]:
        gaps = 0
        for number, vector in enumerate(read_vectors(), 1):
            if is_absent := not _is_list(vector) and is_gap(vector):
                gaps += 1
                _check_sparsity((number - gaps) * width + gaps, number * width)
            yield [None] * width if is_absent else vector

    return _table_from_lists(lambda: _lists(rows(), width), None, width)


def _table_from_lists(
    rows: Callable[[], Iterable[Sequence[Any]]], names: Names | None, width: int
) -> Table:
    non_numeric: set[int] = set()
    values = _matrix(rows(), width, non_numeric)
    return Table(values, names, frozenset(non_numeric), lambda fields: _picked(rows(), fields))


def _picked(rows: Iterable[Sequence[Any]], fields: Sequence[int]) -> list[Cells]:
    picked = [[row[index] for index in fields] for row in rows]
    return [[row[place] for row in picked] for place in range(len(fields))]


def _is_list(row: Any) -> Any:
    return isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)


def _is_vector(cell: Any) -> bool:
    return bool(_is_list(cell) and len(cell) and isinstance(cell[0], Real | None))


def _lists(rows: Iterable[Any], width: int) -> Iterator[Sequence[Any]]:
    for number, row in enumerate(rows, 1):
        if not _is_list(row):
            raise Invalid("not_a_row", f"expected a list of values, found {quote(row)}", number)
        if len(row) != width:
            raise ragged(number, len(row), width)
        yield row.tolist() if isinstance(row, np.ndarray) else row


def _record_cells(records: Iterable[Any], keys: Names) -> Iterator[Sequence[Any]]:
    """A key that a record lacks is a gap."""
    known, present = set(keys), 0
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise Invalid("not_a_row", f"expected a record, found {quote(record)}", number)
        present += len(record)
        if tuple(record) == keys:
            yield list(record.values())
            continue
        if not known.issuperset(record):
            raise _NewKey
        _check_sparsity(present, number * len(keys))
        yield [record.get(key) for key in keys]


def _check_sparsity(present: int, cells: int) -> None:
    """Records with few keys each could expand to a huge table of gaps."""
    if cells > _SPARSEST_RECORDS * max(present, _BATCH_CELLS):
        raise Invalid("ragged_rows", "most records lack most values; give them the same keys")


def _all_keys(records: Iterable[Any], max_columns: int) -> Names:
    keys: dict[str, None] = {}
    for record in records:
        keys.update(dict.fromkeys(record if isinstance(record, Mapping) else ()))
        check_width(len(keys), max_columns)
    return tuple(keys)


def _matrix(rows: Iterable[Sequence[Any]], width: int, non_numeric: set[int]) -> np.ndarray:
    """Convert in batches, so that few Python numbers are alive at once."""
    blocks = []
    batch: list[Any] = []
    count = 0
    for row in rows:
        count += 1
        if _PLAIN_NUMBERS.issuperset(map(type, row)):
            batch.extend(row)
        else:
            batch.extend(_number(cell, index, non_numeric) for index, cell in enumerate(row))
        if len(batch) >= _BATCH_CELLS:
            blocks.append(_floats(batch))
            batch = []
    return np.concatenate([*blocks, _floats(batch)]).reshape(count, width)


def _number(cell: Any, index: int, non_numeric: set[int]) -> Any:
    kind = type(cell)
    if kind in _PLAIN_NUMBERS or (kind is not bool and isinstance(cell, Real | Decimal)):
        return cell
    if cell is not None and not is_gap(cell):
        non_numeric.add(index)
    return math.nan


def _floats(numbers: list[Any]) -> np.ndarray:
    try:
        return np.array(numbers, np.float64)
    except OverflowError:  # an integer beyond float64, refused later with its place
        return np.array([math.inf if abs(x) > 1e308 else x for x in numbers], np.float64)


def _kind_of(dtype: Any) -> str | None:
    name = dtype.type.__name__ if isinstance(dtype, np.dtype) else str(dtype)  # NumPy's str is slow
    return _FRAME_KINDS.get(name.lower().rstrip("_"))


def _table_from_frame(frame: Any, context: ReadContext) -> Table:
    keys = list(frame.columns)
    if len(set(keys)) < len(keys):
        raise Invalid("duplicate_column", "the frame has two columns of one name; rename one")
    fields = {str(key): series for key, series in frame.items()}
    kinds = {i: _kind_of(s.dtype) for i, s in enumerate(fields.values())}
    is_named = keys != list(range(len(keys)))
    for level, name in enumerate(frame.index.names if is_named else ()):
        index = frame.index.get_level_values(level)
        if name is None and index.dtype.kind not in "iu":  # more than the rows' numbers
            name = f"level_{level}" if level else "index"
        if name is not None and str(name) not in fields:
            kinds[len(fields)], fields[str(name)] = "index", index
    names, columns = tuple(fields), list(map(np.asarray, fields.values()))

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        picked = (columns[index] for index in fields)
        return [(c.astype(str) if c.dtype.kind in "mM" else c).tolist() for c in picked]

    objects = (i for i, column in enumerate(columns) if column.dtype.kind == "O")
    lists = [i for i in objects if any(map(_is_vector, columns[i][:100]))]
    if (vector := context.vector_field(names, lists)) is not None:
        cells, others = columns.pop(vector), names[:vector] + names[vector + 1 :]
        vectors = _table_from_vectors(lambda: cells, MAX_FIELDS)
        return with_vectors(vectors, names[vector], others, read_cells, MAX_FIELDS)
    values = np.full((len(columns), frame.shape[0]), np.nan).T
    non_numeric: set[int] = set()
    for index, column in enumerate(columns):
        if column.dtype.kind in "biuf":
            values[:, index] = column
        elif column.dtype.kind == "O":
            values[:, index] = _floats([_number(cell, index, non_numeric) for cell in column])
        else:
            non_numeric.add(index)
    said = {index: kind for index, kind in kinds.items() if kind} | dict.fromkeys(lists, "list")
    return Table(
        values, names if is_named else None, frozenset(non_numeric), read_cells, kinds=said
    )
