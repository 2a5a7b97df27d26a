"""A sparse matrix that is stored by columns, copied to disk by rows."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np


class CscCopy:
    """Each slab of columns is turned by itself, so a stretch of rows is a piece of every slab."""

    def __init__(self, slabs: Iterable[Any], rows: int) -> None:
        """Each slab is a CSR array of some columns × all rows."""
        self._folder = Path(tempfile.mkdtemp(prefix="eigenstream-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._slabs: list[tuple[int, list[np.dtype]]] = []
        self.indptr = np.zeros(rows + 1, np.int64)
        for number, slab in enumerate(slabs):
            turned = slab.T.tocsr()
            arrays = turned.indptr, turned.indices, turned.data
            for which, array in enumerate(arrays):
                array.tofile(self._folder / f"{number}-{which}")
            self._slabs.append((turned.shape[1], [array.dtype for array in arrays]))
            self.indptr += turned.indptr

    def rows_between(self, top: int, bottom: int) -> Any:
        from scipy.sparse import csr_array, hstack

        pieces = []
        for number, (width, _) in enumerate(self._slabs):
            bounds = self._read(number, 0, top, bottom + 1)
            indices, data = (self._read(number, which, bounds[0], bounds[-1]) for which in (1, 2))
            pieces.append(csr_array((data, indices, bounds - bounds[0]), (bottom - top, width)))
        return hstack(pieces, format="csr")

    def _read(self, number: int, which: int, start: int, stop: int) -> np.ndarray:
        dtype, path = self._slabs[number][1][which], self._folder / f"{number}-{which}"
        return np.fromfile(path, dtype, int(stop - start), offset=int(start) * dtype.itemsize)
