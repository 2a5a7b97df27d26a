"""Sparse rows, from SciPy or from AnnData's CSR groups in Zarr."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eigenstream.data.grids import Box
from eigenstream.data.tables import Table
from eigenstream.errors import Unreadable
from eigenstream.io.sources.blocks import Block
from eigenstream.io.sources.matrices import ArrayLayout, Matrix
from eigenstream.linalg.sparse_rows import as_csr, row_span

#: A block has at most this many rows and, unless one row has more, this many stored values.
_BLOCK_ROWS = 2**16
_BLOCK_VALUES = 2**21
#: A value and its index, in the forms that a pass holds them.
_VALUE_BYTES = 32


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
        most, template, top = (
            self.footprint(block_bytes) // _VALUE_BYTES,
            self.layout.template,
            start,
        )
        while top < stop:
            fitting = int(np.searchsorted(bounds, int(bounds[top - start]) + most, "right")) - 1
            bottom = min(max(start + fitting, top + 1), top + _BLOCK_ROWS, stop)
            table = Table(
                rows_between(top, bottom),
                template.names,
                labels=template.labels,
                grid=template.grid,
            )
            yield Block(table, top, bottom, self.file)
            top = bottom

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


class CsrInZarr(SparseMatrix):
    def __init__(self, group: Any, layout: ArrayLayout, absent_chunks: str) -> None:
        from eigenstream.io.sources.zarr.arrays import CheckedArray

        super().__init__(layout, group["data"].dtype, group["data"].shape[0])
        # A chunk of these holds no whole rows, so there is nothing to skip.
        policy = "fill" if absent_chunks == "fill" else "error"
        self._arrays = [CheckedArray(group[name], policy) for name in ("indptr", "indices", "data")]
        # Each column of blocks would decode all of it.
        self.chunk_shape = (1, layout.width)

    def _open(self, start: int, stop: int) -> tuple[np.ndarray, Callable[[int, int], Any]]:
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
                rows = csr_array((data, indices, offsets), (bottom - top, self.layout.width))
                rows.check_format(full_check=True)
            except ValueError as error:
                raise _damaged(str(error)) from None
            return as_csr(rows)

        return bounds, rows_between

    def _read(self, which: int, first: int, last: int) -> np.ndarray:
        array = self._arrays[which]
        if not 0 <= first <= last <= array.grid.shape[0]:
            raise _damaged("its indptr does not fit its arrays")
        if first == last:
            return np.empty(0, array.dtype)
        with array.reader() as reader:
            return np.require(array.read(reader, (slice(first, last),))[0], requirements="O")


def _damaged(cause: str) -> Unreadable:
    return Unreadable("unreadable_zarr", f"the CSR group is damaged: {cause}")
