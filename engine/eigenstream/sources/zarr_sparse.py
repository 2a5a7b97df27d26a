"""AnnData's CSR groups, made dense a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from eigenstream.errors import Unreadable
from eigenstream.sources.blocks import BLOCK_BYTES, Block
from eigenstream.sources.matrices import Layout, Matrix
from eigenstream.sources.zarr_arrays import CheckedArray
from eigenstream.sources.zarr_chunks import ChunkReader


class CsrMatrix(Matrix):
    def __init__(self, group: Any, layout: Layout, absent_chunks: str) -> None:
        super().__init__(layout, group["data"].dtype)
        # A chunk of these holds no whole rows, so there is nothing to skip.
        policy = "fill" if absent_chunks == "fill" else "error"
        self._arrays = [CheckedArray(group[name], policy) for name in ("indptr", "indices", "data")]

    def blocks(self, start: int, stop: int, band_bytes: int) -> Iterator[Block]:
        from scipy.sparse import csr_array

        readers = [ChunkReader(array.grid) for array in self._arrays]

        def read(which: int, first: int, last: int) -> np.ndarray:
            array = self._arrays[which]
            if not 0 <= first <= last <= array.grid.shape[0]:
                raise Unreadable(
                    "unreadable_zarr", "the CSR group's indptr does not fit its arrays"
                )
            if first == last:
                return np.empty(0, array.dtype)
            return array.read(readers[which], (slice(first, last),))[0]

        for first, (rows, _) in self.row_boxes(start, stop, min(band_bytes, BLOCK_BYTES)):
            bounds = read(0, rows.start, rows.stop + 1).astype(np.int64)
            indices, data = (read(which, int(bounds[0]), int(bounds[-1])) for which in (1, 2))
            try:
                shape = (len(bounds) - 1, self.layout.width)
                sparse = csr_array((data, indices, bounds - bounds[0]), shape, copy=True)
                sparse.check_format(full_check=True)
            except ValueError as error:
                raise Unreadable("unreadable_zarr", f"the CSR group is damaged: {error}") from None
            yield self.block(first, sparse.toarray())
