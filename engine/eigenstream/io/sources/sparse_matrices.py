"""Sparse rows, from SciPy or from the arrays of a CSR or CSC matrix on disk."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eigenstream.data.grids import Box
from eigenstream.errors import Unreadable
from eigenstream.io.sources.blocks import Block
from eigenstream.io.sources.csc_copies import CscCopy
from eigenstream.io.sources.matrices import ArrayLayout, Matrix
from eigenstream.linalg.sparse_rows import as_csr, row_span

#: A block has at most this many rows and, unless one row has more, this many stored values.
_BLOCK_ROWS = 2**16
_BLOCK_VALUES = 2**21
#: A value and its index, in the forms that a pass holds them.
_VALUE_BYTES = 32
_SLAB_VALUES = 2**24


class SparseMatrix(Matrix):
    """Its blocks hold CSR arrays."""

    def __init__(self, layout: ArrayLayout, dtype: np.dtype, stored: int) -> None:
        super().__init__(layout, dtype)
        self.stored = stored
        self.unit_bytes = 8 + stored * (dtype.itemsize + 4) // max(1, self.size)

    @abstractmethod
    def _open(self, start: int, stop: int) -> tuple[np.ndarray, Callable[[int, int], Any]]:
        """The `indptr` of these rows, and a way to get some of them."""

    def footprint(self, block_bytes: int) -> int:
        return min(block_bytes, _BLOCK_VALUES * _VALUE_BYTES)

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        bounds, rows_between = self._open(start, stop)
        most = self.footprint(block_bytes) // _VALUE_BYTES
        for top, bottom in _spans(bounds, most, _BLOCK_ROWS):
            yield self.block(start + top, rows_between(start + top, start + bottom))

    def tile(self, start: int, stop: int, features: Box) -> np.ndarray:
        values = np.empty((stop - start, features[0].stop - features[0].start), self.dtype)
        for block in self.blocks(start, stop, _BLOCK_VALUES * _VALUE_BYTES):
            rows: Any = block.table.values
            rows[:, features[0]].toarray(out=values[block.first - start : block.end - start])
        return values


class CsrInMemory(SparseMatrix):
    is_private = True

    def __init__(self, rows: Any, layout: ArrayLayout) -> None:
        super().__init__(layout, rows.dtype, rows.nnz)
        self._rows = rows

    def _open(self, start: int, stop: int) -> tuple[np.ndarray, Callable[[int, int], Any]]:
        bounds = self._rows.indptr[start : stop + 1].astype(np.int64)
        return bounds, lambda top, bottom: row_span(self._rows, top, bottom)


class _StoredRows:
    """The `indptr`, `indices` and `data` of a CSR matrix, each read when it is sliced."""

    def __init__(self, arrays: Sequence[Any], width: int) -> None:
        self._arrays, self._width = arrays, width
        self.dtype, self.stored = arrays[2].dtype, int(arrays[2].shape[0])

    def open(self, start: int, stop: int) -> tuple[np.ndarray, Callable[[int, int], Any]]:
        from scipy.sparse import csr_array

        bounds = self._read(0, start, stop + 1).astype(np.int64)
        if (np.diff(bounds) < 0).any():
            raise _damaged("its indptr does not rise")

        def rows_between(top: int, bottom: int) -> Any:
            own = bounds[top - start : bottom - start + 1]
            indices, data = (self._read(which, int(own[0]), int(own[-1])) for which in (1, 2))
            # SciPy has no float16, and widens both indexes if their types differ.
            data = data.astype(np.float32) if data.dtype == np.float16 else data
            offsets = (own - own[0]).astype(np.result_type(indices.dtype, np.int32))
            try:
                rows = csr_array((data, indices, offsets), (bottom - top, self._width))
                rows.check_format(full_check=True)
            except ValueError as error:
                raise _damaged(str(error)) from None
            return as_csr(rows)

        return bounds, rows_between

    def _read(self, which: int, first: int, last: int) -> np.ndarray:
        array = self._arrays[which]
        if not 0 <= first <= last <= array.shape[0]:
            raise _damaged("its indptr does not fit its arrays")
        return np.asarray(array[first:last]) if first < last else np.empty(0, array.dtype)


class _StoredByRows(SparseMatrix):
    def __init__(self, arrays: Sequence[Any], layout: ArrayLayout) -> None:
        self._rows = _StoredRows(arrays, layout.width)
        super().__init__(layout, self._rows.dtype, self._rows.stored)

    def _open(self, start: int, stop: int) -> tuple[np.ndarray, Callable[[int, int], Any]]:
        return self._rows.open(start, stop)


class _StoredByColumns(SparseMatrix):
    """It is copied by rows to a temporary folder when it is first read."""

    is_private = True

    def __init__(self, arrays: Sequence[Any], layout: ArrayLayout) -> None:
        super().__init__(layout, arrays[2].dtype, int(arrays[2].shape[0]))
        self._columns = _StoredRows(arrays, self.size)
        self._copy: CscCopy | None = None
        self._lock = threading.Lock()

    def _open(self, start: int, stop: int) -> tuple[np.ndarray, Callable[[int, int], Any]]:
        with self._lock:
            if self._copy is None:
                bounds, between = self._columns.open(0, self.layout.width)
                spans = _spans(bounds, _SLAB_VALUES, self.layout.width)
                self._copy = CscCopy((between(*span) for span in spans), self.size)
        return self._copy.indptr[start : stop + 1], self._copy.rows_between


def stored_sparse(arrays: Sequence[Any], kind: str, layout: ArrayLayout) -> SparseMatrix:
    """`arrays` are the `indptr`, `indices` and `data` of a matrix of that kind: csr or csc."""
    is_by_rows = (kind == "csr") == (layout.order == [0, 1])
    matrix = (_StoredByRows if is_by_rows else _StoredByColumns)(arrays, layout)
    # Each column of blocks would decode all of it.
    matrix.chunk_shape = (1, layout.width)[:: 1 if layout.order == [0, 1] else -1]
    return matrix


def _spans(bounds: np.ndarray, most_values: int, most_rows: int) -> Iterator[tuple[int, int]]:
    """Stretches of the rows whose `indptr` this is. A row with more values is one by itself."""
    top, count = 0, len(bounds) - 1
    while top < count:
        fitting = int(np.searchsorted(bounds, int(bounds[top]) + most_values, "right")) - 1
        yield top, (bottom := min(max(fitting, top + 1), top + most_rows, count))
        top = bottom


def _damaged(cause: str) -> Unreadable:
    return Unreadable("unreadable_zarr", f"the sparse matrix is damaged: {cause}")
