"""Arrow's many ways to hold a column of vectors, as a matrix. A null vector is a row of gaps."""

from functools import lru_cache
from typing import Any

import numpy as np

from eigenstream.data.read_context import ReadContext
from eigenstream.data.tables import check_width, ragged
from eigenstream.errors import Invalid
from eigenstream.io.formats.arrow.buffers import copy_as_floats, is_number

_SPARK_FIELDS = ["type", "size", "indices", "values"]


@lru_cache(maxsize=64)
def _is_list_of_numbers(kind: Any) -> bool:
    from pyarrow import types

    lists = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    views = (types.is_list_view, types.is_large_list_view)
    return any(check(kind) for check in lists + views) and is_number(kind.value_type)


def is_vector(kind: Any) -> bool:
    return _is_spark_vector(kind) or _is_list_of_numbers(kind)


def _is_spark_vector(kind: Any) -> bool:
    from pyarrow import types

    return types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def vector_matrix(column: Any, context: ReadContext) -> np.ndarray:
    import pyarrow as pa
    import pyarrow.compute as pc

    if _is_spark_vector(column.type):
        return _from_spark(column, context)
    lengths = _floats(pc.list_value_length(column))
    present, width = _common_width(lengths, getattr(column.type, "list_size", 0), context)
    flat = pc.list_flatten(column)
    values = np.empty((int(present.sum()), width), "f4" if flat.type == pa.float32() else "f8")
    copy_as_floats(flat, values.reshape(-1))
    if present.all():
        return values
    rows = np.full((len(column), width), np.nan, values.dtype)
    rows[present] = values
    return rows


def _from_spark(column: Any, context: ReadContext) -> np.ndarray:
    """Each row is sparse (type 0), with a size and indices, or dense (type 1)."""
    import pyarrow.compute as pc

    kinds, sizes, indices, values = (pc.struct_field(column, name) for name in _SPARK_FIELDS)
    is_sparse, stored = _floats(kinds) == 0, _floats(pc.list_value_length(values))
    present, width = _common_width(np.where(is_sparse, _floats(sizes), stored), 0, context)
    counts = np.nan_to_num(stored).astype(np.intp)
    owners = np.repeat(np.arange(len(column)), counts)
    places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    given = _floats(pc.list_flatten(indices))
    has_indices = np.nan_to_num(_floats(pc.list_value_length(indices))) == counts * is_sparse
    if not (has_indices.all() and ((given >= 0) & (given < width)).all()):
        raise Invalid("ragged_rows", "a sparse vector's indices do not fit its values or its size")
    places[is_sparse[owners]] = given
    rows = np.zeros((len(column), width))
    rows[owners, places] = _floats(pc.list_flatten(values))
    rows[~present] = np.nan
    return rows


def _common_width(
    lengths: np.ndarray, default: int, context: ReadContext
) -> tuple[np.ndarray, int]:
    """Which rows have a vector, and its length."""
    present = ~np.isnan(lengths)
    width = int(lengths[present.argmax()]) if present.any() else default
    check_width(width, context.max_columns)
    context.check_decoded_size(4 * len(lengths) * width)
    if len(odd := np.flatnonzero(present & (lengths != width))):
        raise ragged(int(odd[0]) + 1, int(lengths[odd[0]]), width)
    return present, width


def _floats(column: Any) -> np.ndarray:
    copy_as_floats(column, values := np.empty(len(column)))
    return values
