"""Two-dimensional arrays whose rows can be read in any order."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.formats import npy_tables
from eigenstream.frames import as_table
from eigenstream.tables import check_real_matrix

#: How many rows come before a block, and its values.
Block = tuple[int, np.ndarray]

_BLOCK_BYTES = 2**23


class Matrix(ABC):
    rows: int
    width: int
    dtype: np.dtype
    #: The rows at which reading can start without decoding anything twice.
    starts: Sequence[int]

    def __init__(self, shape: Sequence[int], dtype: np.dtype) -> None:
        check_real_matrix(dtype, shape)
        self.rows, self.width = map(int, shape)
        self.dtype = dtype
        self.starts = range(self.rows)

    @property
    def row_bytes(self) -> int:
        return max(1, self.width * self.dtype.itemsize)

    def footprint(self, band_bytes: int) -> int:
        """The memory that reading holds at once."""
        return 2 * min(band_bytes, _BLOCK_BYTES)

    @abstractmethod
    def blocks(self, start: int, stop: int, band_bytes: int) -> Iterator[Block]:
        """Rows `start` to `stop`, in blocks of at most `band_bytes`, each valid until the next."""

    def run(self, start: int, stop: int, band_bytes: int) -> Iterable[Block]:
        """`blocks`, in a form that a Dask task can be given."""
        return _Run(self, start, stop, band_bytes)


@dataclass(frozen=True)
class _Run:
    matrix: Matrix
    start: int
    stop: int
    band_bytes: int

    def __iter__(self) -> Iterator[Block]:
        return self.matrix.blocks(self.start, self.stop, self.band_bytes)


class SlicedMatrix(Matrix):
    """A NumPy array, or anything that slices like one."""

    def __init__(self, array: Any) -> None:
        super().__init__(array.shape, np.dtype(array.dtype))
        self._array = array

    def blocks(self, start: int, stop: int, band_bytes: int) -> Iterator[Block]:
        for first, last in spans(start, stop, min(band_bytes, _BLOCK_BYTES) // self.row_bytes):
            yield first, as_table(self._array[first:last]).values


class NpyMatrix(Matrix):
    """An npy file. It is read rather than mapped, so that rows already seen leave memory."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            layout = npy_tables.layout(file.read(2**14), path.stat().st_size)
        shape, self._fortran_order, dtype, self._offset = layout
        super().__init__(shape, dtype)
        self._path = path

    def blocks(self, start: int, stop: int, band_bytes: int) -> Iterator[Block]:
        with self._path.open("rb") as file:

            def read(skip: int, count: int) -> np.ndarray:
                file.seek(self._offset + skip * self.dtype.itemsize)
                return np.fromfile(file, self.dtype, count)

            for first, last in spans(start, stop, min(band_bytes, _BLOCK_BYTES) // self.row_bytes):
                count = last - first
                if self._fortran_order:
                    columns = [read(j * self.rows + first, count) for j in range(self.width)]
                    yield first, np.array(columns).reshape(self.width, count).T
                else:
                    yield first, read(first * self.width, count * self.width).reshape(count, -1)


class DaskMatrix(Matrix):
    """A Dask array. Its own graph feeds the pass."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__(array.shape, array.dtype)
        whole_rows = array.rechunk({1: -1})
        sizes = whole_rows.chunks[0]
        starts = accumulate(sizes, initial=0)
        delayed = whole_rows.to_delayed()[:, 0]
        self._blocks = [(at, block) for at, n, block in zip(starts, sizes, delayed) if n]  # noqa: B905
        self.starts = [start for start, _ in self._blocks]
        self._block_bytes: int = max(sizes) * self.row_bytes

    def footprint(self, band_bytes: int) -> int:
        return 2 * max(self._block_bytes, band_bytes)

    def blocks(self, start: int, stop: int, band_bytes: int) -> Iterator[Block]:
        for first, block in self.run(start, stop, band_bytes):
            yield first, as_table(block.compute()).values

    def run(self, start: int, stop: int, band_bytes: int) -> list[tuple[int, Any]]:
        first, last = (bisect.bisect_left(self.starts, row) for row in (start, stop))
        return self._blocks[first:last]


def spans(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    step = max(1, step)
    return ((first, min(first + step, stop)) for first in range(start, stop, step))
