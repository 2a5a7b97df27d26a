"""Arrays, whose rows can be read in any order."""

import bisect
import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table
from eigenstream.data.grids import ArrayHeader, Box, Grid, boxes, cells_in, sides, whole
from eigenstream.data.packing import Packing
from eigenstream.data.reading import UNREMARKABLE, Reading
from eigenstream.data.row_labels import RowLabels
from eigenstream.data.tables import MAX_FIELDS, Table, check_real, check_width
from eigenstream.io.sources.blocks import BLOCK_BYTES, Block, Source
from eigenstream.linalg.sparse_rows import is_sparse

#: Under this many numbers, starting threads costs more than they save.
PARALLEL_NUMBERS = 2**20


class ArrayLayout:
    """How an array's axes make rows and columns, each in C order."""

    def __init__(
        self,
        header: ArrayHeader,
        features: list[int],
        max_columns: int = MAX_FIELDS,
        reading: Reading = UNREMARKABLE,
    ) -> None:
        axes = header.axes
        self.rows = [position for position in range(len(axes)) if position not in features]
        self.features, self.order = features, self.rows + features
        self.row_axes = [axes[position] for position in self.rows]
        self.feature_box = whole([axes[position].size for position in features])
        self.width = math.prod(sides(self.feature_box))
        check_width(self.width, max_columns)
        self.grid = Grid.of(header, features)
        has_labels = any(axis.coordinates for axis in self.row_axes)
        self.template = Table(
            np.empty((0, self.width)),
            self.grid.names(),
            labels=frozenset(),
            grid=None if header.is_plain and len(axes) == 2 else self.grid,
            reading=reading,
            row_labels=RowLabels(self.row_axes, range(0)) if has_labels else None,
        )


class Matrix(Source):
    #: Its path or URL, if it has one.
    location = ""

    def __init__(self, layout: ArrayLayout, dtype: np.dtype) -> None:
        check_real(dtype)
        self.layout = layout
        self.dtype = dtype
        self.size = cells_in(layout.row_axes)
        self.unit_bytes = max(1, layout.width * dtype.itemsize)
        #: The rows in one step of the first row axis.
        self.stride = max(1, cells_in(layout.row_axes[1:]))
        self.starts = range(0, self.size, self.stride)
        #: On each of the array's own axes, how much is decoded together.
        self.chunk_shape: tuple[int, ...] = (1,) * len(layout.order)
        self.tile_itemsize: int = dtype.itemsize

    @abstractmethod
    def tile(self, start: int, stop: int, features: Box) -> np.ndarray:
        """Those rows of the columns in a box of the feature axes."""

    @property
    def is_small(self) -> bool:
        return self.size * self.layout.width < PARALLEL_NUMBERS

    @property
    def variable(self) -> str | None:
        return self.layout.grid.variable

    def head(self) -> Table | None:
        return self.layout.template if self.size else None

    def footprint(self, block_bytes: int) -> int:
        return 3 * min(block_bytes, BLOCK_BYTES)

    def block(self, first: int, values: Any) -> Block:
        return _block(self.layout.template, self.file, first, values)

    def row_boxes(self, start: int, stop: int, most_bytes: int) -> Iterator[tuple[int, Box]]:
        """Each box's first row, and its place in the array's own order of axes."""
        layout = self.layout
        for box in boxes(self._rows_box(start, stop), most_bytes // self.unit_bytes):
            yield start, self._in_own_order(box + layout.feature_box)
            start += math.prod(sides(box))

    def box_of(self, start: int, stop: int, features: Box) -> Box:
        return self._in_own_order(self._rows_box(start, stop) + features)

    def _rows_box(self, start: int, stop: int) -> Box:
        steps = slice(start // self.stride, stop // self.stride)
        return (steps, *whole([axis.size for axis in self.layout.row_axes[1:]]))

    def _in_own_order(self, box: Box) -> Box:
        by_axis = dict(zip(self.layout.order, box, strict=True))
        return tuple(by_axis[position] for position in range(len(by_axis)))

    def as_rows(self, values: Any) -> Any:
        layout = self.layout
        if layout.order == [0, 1] and layout.features:
            return values
        shape = (
            math.prod(values.shape[a] for a in axes) for axes in (layout.rows, layout.features)
        )
        return values.transpose(layout.order).reshape(tuple(shape))


def _block(template: Table, file: str | None, first: int, values: Any) -> Block:
    if type(values) is not np.ndarray:
        values = as_table(values).values
    end, labels = first + values.shape[0], template.row_labels
    table = Table(
        values,
        template.names,
        labels=template.labels,
        grid=template.grid,
        reading=template.reading,
        row_labels=labels and RowLabels(labels.axes, range(first, end)),
    )
    return Block(table, first, end, file)


class SlicedMatrix(Matrix):
    """A NumPy array, or anything that slices like one."""

    def __init__(self, array: Any, layout: ArrayLayout, packing: Packing | None = None) -> None:
        super().__init__(layout, np.dtype(array.dtype))
        self._array, self._packing = array, packing
        self.is_private = isinstance(array, np.ndarray)
        self.tile_itemsize = 8 if packing and packing.widens else self.tile_itemsize
        self._least_bytes = BLOCK_BYTES
        chunks = getattr(array, "chunks", None)
        if isinstance(chunks, tuple) and all(isinstance(size, int) for size in chunks):
            self.chunk_shape, step = chunks, chunks[layout.rows[0]] * self.stride
            self.starts = range(0, self.size, step)
            # Each block decodes all the chunks that it touches, so it takes them whole if it can.
            self._least_bytes = -(-BLOCK_BYTES // (step * self.unit_bytes)) * step * self.unit_bytes

    def footprint(self, block_bytes: int) -> int:
        return 3 * min(block_bytes, self._least_bytes) * self.tile_itemsize // self.dtype.itemsize

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        for first, box in self.row_boxes(start, stop, min(block_bytes, self._least_bytes)):
            yield self.block(first, self._read(box))

    def tile(self, start: int, stop: int, features: Box) -> np.ndarray:
        return as_table(self._read(self.box_of(start, stop, features))).values

    def _read(self, box: Box) -> np.ndarray:
        values: np.ndarray = self.as_rows(np.asanyarray(self._array[box]))
        return self._packing.unpack(values) if self._packing else values


class DaskMatrix(Matrix):
    """A Dask array. The pass's tasks are added to its own graph."""

    is_delayed = True

    def __init__(self, array: Any, layout: ArrayLayout) -> None:
        super().__init__(layout, array.dtype)
        whole_rows = self.as_rows(array.rechunk(dict.fromkeys(layout.features, -1))).rechunk(
            {1: -1}
        )
        sizes = whole_rows.chunks[0]
        starts = list(accumulate(sizes[:-1], initial=0))
        chunks = zip(starts, sizes, whole_rows.to_delayed()[:, 0], strict=True)
        self._chunks = [(start, chunk) for start, size, chunk in chunks if size]
        self.starts = [start for start, _ in self._chunks]
        self._chunk_bytes: int = max(sizes) * self.unit_bytes
        self._array, self.chunk_shape = array, tuple(max(1, size) for size in array.chunksize)

    def tile(self, start: int, stop: int, features: Box) -> np.ndarray:
        from dask import config

        # Tiles are already read side by side, unless the user has chosen where the graph runs.
        scheduler = config.get("scheduler", None) or "synchronous"
        values = self._array[self.box_of(start, stop, features)].compute(scheduler=scheduler)
        return as_table(self.as_rows(values.toarray() if is_sparse(values) else values)).values

    @property
    def is_small(self) -> bool:
        return False  # its chunks are computed in one graph, however few they are

    def footprint(self, block_bytes: int) -> int:
        return 2 * max(self._chunk_bytes, block_bytes)

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        for block in self.run(start, stop, block_bytes):
            yield block.compute()

    def run(self, start: int, stop: int, block_bytes: int) -> list[Any]:
        from dask.delayed import delayed

        first, last = (bisect.bisect_left(self.starts, row) for row in (start, stop))
        make = delayed(partial(_block, self.layout.template, None), pure=False)
        return [make(at, chunk) for at, chunk in self._chunks[first:last]]
