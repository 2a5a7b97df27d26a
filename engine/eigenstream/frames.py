"""Python values (arrays, lists, records, data frames) as Tables."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, quote
from eigenstream.options import Names
from eigenstream.tables import (
    MAX_COLUMNS,
    Cells,
    Table,
    check_real_matrix,
    check_width,
    ragged,
)

_BATCH_CELLS = 2**16
_PLAIN_NUMBERS = {int, float}


def as_table(data: Any) -> Table:
    """A matrix, a data frame, a list of rows or records, or a single row or record."""
    if is_frame(data):
        return _table_from_frame(data)
    if isinstance(data, Mapping | list | tuple):
        rows = [data] if is_one_row(data) else data
        return table_from_rows(lambda: rows)
    if hasattr(data, "toarray"):
        raise Invalid("unsupported_source", "sparse matrices are not read; pass dense batches")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    values = np.asarray(data)
    if values.ndim == 1:
        if hasattr(data, "items") and all(isinstance(name, str) for name, _ in data.items()):
            return as_table(dict(data.items()))  # one row of a pandas frame
        values = values[np.newaxis]
    check_real_matrix(values.dtype, values.shape)
    return Table(values)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "shape")


def is_one_row(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and not isinstance(data[0], Mapping | list | tuple | np.ndarray)
    return isinstance(data, Mapping) or getattr(data, "ndim", None) == 1


def is_dask_array(data: Any) -> bool:
    return hasattr(data, "map_blocks") and hasattr(data, "numblocks")


def table_from_rows(
    read_rows: Callable[[], Iterable[Any]],
    names: Names | None = None,
    max_columns: int = MAX_COLUMNS,
) -> Table:
    """`read_rows` gives lists or records, and is called again when labels are wanted."""
    first: Any = next(iter(read_rows()), None)
    if isinstance(first, Mapping):
        check_width(len(first), max_columns)
        names = names or tuple(first)
    width = len(names) if names is not None else len(first) if _is_list(first) else 0
    check_width(width, max_columns)

    def aligned() -> Iterator[Sequence[Any]]:
        for number, row in enumerate(read_rows(), 1):
            if isinstance(first, Mapping) and isinstance(row, Mapping):
                row = _record_cells(row, names or (), number)
            elif isinstance(first, Mapping) or not _is_list(row):
                shape = "a record" if isinstance(first, Mapping) else "a list of values"
                raise Invalid("not_a_row", f"expected {shape}, found {quote(row)}", number)
            if len(row) != width:
                raise ragged(number, len(row), width)
            yield row

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        picked = [[row[index] for index in fields] for row in aligned()]
        return [[row[place] for row in picked] for place in range(len(fields))]

    non_numeric: set[int] = set()
    values = _matrix(aligned(), width, non_numeric)
    text_names = None if names is None else tuple(map(str, names))
    return Table(values, text_names, frozenset(non_numeric), read_cells)


def _is_list(row: Any) -> Any:
    return isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)


def _record_cells(record: Mapping[str, Any], names: Names, number: int) -> Sequence[Any]:
    if tuple(record) == names:
        return list(record.values())
    if odd_keys := record.keys() ^ names:
        name = min(odd_keys, key=str)
        problem = "has a key that the first lacks" if name in record else "lacks this key"
        advice = f"the record {problem}; give every record the same keys"
        raise Invalid("ragged_rows", advice, number, str(name))
    return [record[name] for name in names]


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
    if cell is not None:
        non_numeric.add(index)
    return math.nan


def _floats(numbers: list[Any]) -> np.ndarray:
    try:
        return np.array(numbers, np.float64)
    except OverflowError:  # an integer beyond float64, refused later with its place
        return np.array([math.inf if abs(x) > 1e308 else x for x in numbers], np.float64)


def _table_from_frame(frame: Any) -> Table:
    keys = list(getattr(frame, "column_names", frame.columns))
    if len(set(keys)) < len(keys):
        raise Invalid("duplicate_column", "the frame has two columns of one name; rename one")
    columns = [np.asarray(frame[key]) for key in keys]
    values = np.full((len(columns), frame.shape[0]), np.nan).T
    non_numeric: set[int] = set()
    for index, column in enumerate(columns):
        if column.dtype.kind in "biuf":
            values[:, index] = column
        elif column.dtype.kind == "O":
            values[:, index] = _floats([_number(cell, index, non_numeric) for cell in column])
        else:
            columns[index] = column.astype(str)
            non_numeric.add(index)
    names = None if keys == list(range(len(keys))) else tuple(map(str, keys))
    return Table(
        values, names, frozenset(non_numeric), lambda fields: [columns[i].tolist() for i in fields]
    )
