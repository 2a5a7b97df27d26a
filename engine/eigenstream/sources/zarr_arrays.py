"""A Zarr array as blocks of whole rows."""

import base64
import bisect
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import zarr

from eigenstream.errors import Invalid, Unreadable, listing, quote
from eigenstream.options import SourceOptions
from eigenstream.sources.matrices import Block, Matrix, spans
from eigenstream.sources.zarr_chunks import ChunkGrid, ChunkReader
from eigenstream.zarr_nodes import refuse_pickle


class ZarrMatrix(Matrix):
    def __init__(self, node: Any, options: SourceOptions) -> None:
        array = _choose_array(node, options.variable)
        refuse_pickle(array)
        super().__init__(array.shape, array.dtype)
        self._grid = ChunkGrid(array)
        self.starts = self._grid.starts[0]
        self._absent_chunks = options.absent_chunks
        self._fill_value = array.fill_value
        self._idle_readers: list[ChunkReader] = []
        self._packing = _Packing(array)
        if self._grid.hides_holes and options.absent_chunks != "fill":
            message = (
                "unwritten chunks cannot be seen in this kind of shard; say absent_chunks=fill"
            )
            raise Invalid("absent_chunk", message)

    def footprint(self, band_bytes: int) -> int:
        chunk = self._grid.largest_chunk()
        # The stored bytes, their decoding, and a codec's own copy.
        memory = 3 * math.prod(chunk) * self.dtype.itemsize
        band = min(band_bytes, chunk[0] * self.row_bytes)
        if len(self._grid.starts[1]) > 1:
            memory += 2 * band
        return memory + (2 * band * 8 // self.dtype.itemsize if self._packing.applies else 0)

    def blocks(self, start: int, stop: int, band_bytes: int) -> Iterator[Block]:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = ChunkReader(self._grid)
        yield from self._blocks(reader, start, stop, band_bytes)
        self._idle_readers.append(reader)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_readers": []}

    def _blocks(
        self, reader: ChunkReader, start: int, stop: int, band_bytes: int
    ) -> Iterator[Block]:
        one_across = len(self._grid.starts[1]) == 1
        for row in range(*(bisect.bisect_left(self.starts, edge) for edge in (start, stop))):
            top, bottom = self._grid.span(0, row)
            # A band taller than the budget is built in slices, decoding its chunks for each.
            chunk = self._chunk(reader, row, 0) if one_across else None
            for first, last in spans(top, bottom, band_bytes // self.row_bytes):
                rows = slice(first - top, last - top)
                if one_across:
                    block = None if chunk is None else chunk[rows]
                else:
                    block = self._band(reader, row, rows)
                if block is None:
                    break
                yield first, self._packing.unpack(block)

    def _band(self, reader: ChunkReader, row: int, rows: slice) -> np.ndarray | None:
        band = np.empty((rows.stop - rows.start, self.width), self.dtype)
        for column in range(len(self._grid.starts[1])):
            if (chunk := self._chunk(reader, row, column)) is None:
                return None
            band[:, slice(*self._grid.span(1, column))] = chunk[rows]
        return band

    def _chunk(self, reader: ChunkReader, row: int, column: int) -> np.ndarray | None:
        """None if its rows are to be skipped."""
        chunk = reader.read(row, column)
        if chunk is not None or self._absent_chunks == "skip":
            return chunk
        (top, bottom), (left, right) = self._grid.span(0, row), self._grid.span(1, column)
        if self._absent_chunks == "fill":
            fill = np.array(self._fill_value or 0, self.dtype)
            return np.broadcast_to(fill, (bottom - top, right - left))
        raise Invalid(
            "absent_chunk",
            f"Zarr chunk {quote(reader.name(row, column))} was never written, or holds only the "
            f"fill value; say absent_chunks=fill to read it as {self._fill_value or 0}, or "
            "absent_chunks=skip to leave its rows out",
            top + 1,
        )


class _Packing:
    """xarray leaves masking and scaling to the reader. Masked cells become NaN."""

    def __init__(self, array: Any) -> None:
        attributes = dict(array.attrs)
        fill = attributes.get("_FillValue")
        if "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2:
            fill = array.fill_value
        try:
            if isinstance(fill, str):  # format 3 spells a float as its bytes, in base64
                (fill,) = struct.unpack("<d", base64.b64decode(fill))
            markers = [fill, *np.atleast_1d(attributes.get("missing_value", []))]
            self._masked = [np.array(m).astype(array.dtype) for m in markers if _is_set(m)]
            self._scale = float(attributes.get("scale_factor", 1))
            self._offset = float(attributes.get("add_offset", 0))
        except (TypeError, ValueError, struct.error) as error:
            message = f"the array's fill or packing attributes are not numbers: {error}"
            raise Unreadable("unreadable_zarr", message) from None
        self._unsigned = attributes.get("_Unsigned") == "true" and array.dtype.kind == "i"
        self.applies = bool(self._masked or self._unsigned or self._scale != 1 or self._offset)

    def unpack(self, block: np.ndarray) -> np.ndarray:
        if not self.applies:
            return block
        stored = block.view(block.dtype.str.replace("i", "u")) if self._unsigned else block
        values: np.ndarray = np.multiply(stored, self._scale, dtype=np.float64)
        values += self._offset
        for marker in self._masked:
            values[block == marker] = np.nan
        return values


def _is_set(marker: Any) -> bool:
    return marker is not None and not math.isnan(marker)


def _choose_array(node: Any, variable: str | None) -> Any:
    if isinstance(node, zarr.Array):
        return node
    if not isinstance(node, zarr.Group):
        raise Invalid("unsupported_source", "give a Zarr array or group, not its store")
    try:
        array = node.get(variable) if variable else None
    except ValueError:  # ".." in the name
        array = None
    if isinstance(array, zarr.Array):
        return array
    matrices = sorted(name for name, member in node.arrays() if member.ndim == 2)
    if variable is None and len(matrices) == 1:
        return node[matrices[0]]
    wanted = f"has no array {quote(variable)}" if variable else "needs variable to choose an array"
    found = listing(matrices) or "none"
    raise Invalid("variable_not_found", f"the group {wanted}; two-dimensional ones: {found}")
