"""A Zarr array as blocks of whole rows."""

import math
from bisect import bisect, bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any

import numpy as np

from eigenstream.data.grids import Box, sides
from eigenstream.data.packing import Packing
from eigenstream.errors import Invalid, quote
from eigenstream.io.sources.blocks import Block
from eigenstream.io.sources.matrices import ArrayLayout, Matrix
from eigenstream.io.sources.zarr.chunks import ChunkGrid, ChunkReader, Index
from eigenstream.storage.zarr_nodes import refuse_pickle


class CheckedArray:
    """Boxes of a Zarr array, where an absent chunk is treated as `absent_chunks` says."""

    def __init__(self, array: Any, absent_chunks: str, holds_rows: bool = True) -> None:
        """The chunks of a sparse matrix's arrays hold no whole rows, so none can be skipped."""
        refuse_pickle(array)
        self.shape, self._holds_rows = array.shape, holds_rows
        self.grid = ChunkGrid(array)
        self.dtype = array.dtype
        self._absent_chunks = absent_chunks
        self._fill_value = array.fill_value or 0
        self._idle_readers: list[ChunkReader] = []
        if self.grid.hides_holes and absent_chunks != "fill":
            message = (
                "unwritten chunks cannot be seen in this kind of shard; say absent_chunks=fill"
            )
            raise Invalid("absent_chunk", message)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_readers": []}

    def __getitem__(self, box: slice | Box) -> np.ndarray:
        with self.reader() as reader:
            values, _ = self.read(reader, box if isinstance(box, tuple) else (box,))
            return np.require(values, requirements="O")

    @contextmanager
    def reader(self) -> Iterator[ChunkReader]:
        """Readers pass from task to task, with their buffers."""
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = ChunkReader(self.grid)
        yield reader
        self._idle_readers.append(reader)

    def read(self, reader: ChunkReader, box: Box) -> tuple[np.ndarray, list[Box]]:
        """The values, valid until `reader` is used again, and the boxes in them to be skipped."""
        indexes = list(self.grid.touching(box))
        if len(indexes) == 1 and (chunk := self.chunk(reader, indexes[0])) is not None:
            place = self.grid.box(indexes[0])
            return (chunk if place == box else chunk[_relative(box, place)]), []
        values, skipped = np.empty(sides(box), self.dtype), []
        for index in indexes:
            place = self.grid.box(index)
            shared = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(place, box, strict=True)
            )
            if (chunk := self.chunk(reader, index)) is None:
                skipped.append(_relative(shared, box))
            else:
                values[_relative(shared, box)] = chunk[_relative(shared, place)]
        return values, skipped

    def chunk(self, reader: ChunkReader, index: Index) -> np.ndarray | None:
        """None if its rows are to be skipped."""
        chunk = reader.read(index)
        if chunk is not None or (self._absent_chunks == "skip" and self._holds_rows):
            return chunk
        if self._absent_chunks == "fill":
            return np.broadcast_to(
                np.array(self._fill_value, self.dtype), sides(self.grid.box(index))
            )
        message = f"Zarr chunk {quote(reader.name(index))} was never written, or holds only the "
        message += f"fill value; say absent_chunks=fill to read it as {self._fill_value}"
        skipping = ", or absent_chunks=skip to leave its rows out" if self._holds_rows else ""
        raise Invalid("absent_chunk", message + skipping)


def _relative(inner: Box, outer: Box) -> Box:
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(side.start - base.start, side.stop - base.start) for side, base in pairs)


class ZarrMatrix(Matrix):
    def __init__(
        self, array: Any, layout: ArrayLayout, absent_chunks: str, packing: Packing
    ) -> None:
        super().__init__(layout, array.dtype)
        self._array = CheckedArray(array, absent_chunks)
        self._packing = packing
        self._chunks_hold_whole_rows = (
            layout.order == [0, 1] and len(self._array.grid.starts[1]) == 1
        )
        self.chunk_shape = self._array.grid.largest_chunk() if array.size else self.chunk_shape
        self.tile_itemsize = 8 if packing.widens else self.tile_itemsize
        steps, stride = self._array.grid.starts[layout.rows[0]], self.stride
        if isinstance(steps, range):
            self.starts = range(0, self.size, steps.step * stride)
        else:
            self.starts = [step * stride for step in steps]

    def footprint(self, block_bytes: int) -> int:
        chunk = self._array.grid.largest_chunk()
        # The stored bytes, their decoding, and a codec's own copy.
        memory = 3 * math.prod(chunk) * self.dtype.itemsize
        block = min(block_bytes, chunk[self.layout.rows[0]] * self.stride * self.unit_bytes)
        if not self._chunks_hold_whole_rows:
            memory += len(chunk) * block
        return memory + (2 * block * 8 // self.dtype.itemsize if self._packing.applies else 0)

    def blocks(self, start: int, stop: int, block_bytes: int) -> Iterator[Block]:
        # An array that has grown is taken up where it ended, which may be inside a chunk.
        first_step, last_step = bisect(self.starts, start) - 1, bisect_left(self.starts, stop)
        edges = (
            chain([start], self.starts[first_step + 1 : last_step], [stop]) if start < stop else ()
        )
        with self._array.reader() as reader:
            for step, (top, bottom) in enumerate(pairwise(edges), first_step):
                # The usual case, kept short because small chunks come by the thousand.
                is_one_block = (
                    self._chunks_hold_whole_rows and (bottom - top) * self.unit_bytes <= block_bytes
                )
                if is_one_block and (chunk := self._array.chunk(reader, (step, 0))) is not None:
                    yield self.block(top, self._packing.unpack(chunk[top - bottom :]))
                    continue
                # Rows beyond the budget come in several blocks, each decoding their chunks again.
                for first, box in self.row_boxes(top, bottom, block_bytes):
                    values, skipped = self._array.read(reader, box)
                    if skipped:
                        yield from self._unskipped(first, values, skipped)
                    else:
                        yield self.block(first, self._packing.unpack(self.as_rows(values)))

    def tile(self, start: int, stop: int, features: Box) -> np.ndarray:
        with self._array.reader() as reader:
            values, skipped = self._array.read(reader, self.box_of(start, stop, features))
            if skipped:
                message = "absent_chunks=skip is for a single variable; say absent_chunks=fill"
                raise Invalid("absent_chunk", message)
            values = np.require(values, requirements="O")  # the reader will reuse its own
        return self._packing.unpack(self.as_rows(values))

    def _unskipped(self, first: int, values: np.ndarray, skipped: list[Box]) -> Iterator[Block]:
        kept = np.ones([values.shape[position] for position in self.layout.rows], bool)
        for box in skipped:
            kept[tuple(box[position] for position in self.layout.rows)] = False
        rows, flat = self.as_rows(values), kept.ravel()
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(flat)) + 1).tolist(), len(flat)]):
            if flat[start]:
                yield self.block(first + start, self._packing.unpack(rows[start:stop]))
            else:
                yield Block(self.layout.template, first + stop, first + stop, skipped=stop - start)
