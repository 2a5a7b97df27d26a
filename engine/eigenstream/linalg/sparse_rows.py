"""Rows in compressed sparse (CSR) form. SciPy is imported only by those who have some."""

from collections.abc import Iterator
from typing import Any

import numpy as np

#: Above this share of stored values, a product with a few vectors is faster on dense tiles.
DENSE_ENOUGH = 0.2

_DENSE_NUMBERS = 2**20


def is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def as_csr(data: Any) -> Any:
    """With each cell stored at most once. The original is never changed."""
    from scipy.sparse import csr_array

    rows = csr_array(data.reshape(1, -1) if data.ndim == 1 else data)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def is_sound(rows: Any, most: float) -> bool:
    """Whether every value is finite and within ±`most`."""
    return bool(-most <= float(rows.data.min(initial=0)) <= float(rows.data.max(initial=0)) <= most)


def row_span(rows: Any, start: int, stop: int) -> Any:
    bounds = rows.indptr[start : stop + 1]
    stored = slice(bounds[0], bounds[-1])
    shape = (len(bounds) - 1, rows.shape[1])
    return _view(type(rows), shape, rows.data[stored], rows.indices[stored], bounds - bounds[0])


def transposed(rows: Any) -> Any:
    from scipy.sparse import csc_array

    return _view(csc_array, rows.shape[::-1], rows.data, rows.indices, rows.indptr)


def as_float64(rows: Any) -> Any:
    data = rows.data.astype(np.float64, copy=False)
    return _view(type(rows), rows.shape, data, rows.indices, rows.indptr)


def dense_tiles(rows: Any, height: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """Each tile's first row and its values, which are valid until the next. `rows` may be dense."""
    count, width = rows.shape
    height = height or max(1, _DENSE_NUMBERS // max(1, width))
    if not is_sparse(rows):
        yield from ((start, rows[start : start + height]) for start in range(0, count, height))
        return
    buffer = np.empty((min(height, count), width), rows.dtype)
    for start in range(0, count, height):
        span = row_span(rows, start, start + height)
        yield start, span.toarray(out=buffer[: span.shape[0]])


def shifted(rows: Any, columns: np.ndarray, amounts: np.ndarray) -> Any:
    """Float64 rows with `amounts` subtracted from a few `columns`, which so become full.

    Centring after a product, rather than before, costs digits only in a column whose mean is far
    above its spread. Such a column has almost no zeros, so shifting it first costs little room.
    """
    if not len(columns):
        return rows
    count, full = rows.shape[0], len(columns)
    offsets = (np.tile(amounts, count), np.tile(columns, count), np.arange(count + 1) * full)
    return rows - type(rows)(offsets, rows.shape)


def nearly_centred(rows: Any, mass: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """Float64 rows less an origin, that origin, and their mean, which is now safe to take out."""
    rows, shares = as_float64(rows), mass / mass.sum()
    stored = _view(type(rows), rows.shape, np.ones(len(rows.data)), rows.indices, rows.indptr)
    origin, full = np.zeros(rows.shape[1]), np.flatnonzero(transposed(stored) @ shares > 0.9)
    if len(full):
        # The median is one of the column's own values, so a constant column becomes exactly zero.
        # It is also within a standard deviation of the mean.
        values = rows[:, full].toarray()
        origin[full] = np.quantile(values, 0.5, axis=0, weights=mass, method="inverted_cdf")
        rows = shifted(rows, full, origin[full])
    return rows, origin, transposed(rows) @ shares


def _view(kind: Any, shape: tuple[int, ...], *arrays: np.ndarray) -> Any:
    """SciPy's constructors copy an array that is a small part of a larger one."""
    view = kind(shape, dtype=arrays[0].dtype)
    view.data, view.indices, view.indptr = arrays
    return view
