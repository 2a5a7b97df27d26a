"""Single Zarr chunks, fetched and decoded on the calling thread.

Zarr's own reader cannot say which chunks were never written, and its event loop costs more than
decoding a small chunk. So common codecs are run here, and Zarr decodes only the others.
"""

import math
import operator
import os
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import Any

import numpy as np
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import LocalStore

from eigenstream.data.grids import Box, sides, whole
from eigenstream.errors import Unreadable, quote
from eigenstream.io.sources.zarr.codecs import Decoder, decoder, format_3_decoder

Index = tuple[int, ...]

_KEPT_INDEXES = 64
_HOLE = 2**64 - 1
_SHARDING = "sharding_indexed"


class ChunkGrid:
    """Where an array's chunks and shards begin, and how they are encoded."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = array.shape
        metadata = array.metadata.to_dict()
        codecs = metadata.get("codecs", ())
        self.sharding = None
        if [codec["name"] for codec in codecs] == [_SHARDING]:
            self.sharding = codecs[0]["configuration"]
            codecs = self.sharding["codecs"]
        self.codecs = codecs
        #: Absent chunks cannot be detected in nested shards, or in shards behind another codec.
        self.hides_holes = any(codec["name"] == _SHARDING for codec in codecs)

        grid = metadata.get(
            "chunk_grid", {"configuration": {"chunk_shape": metadata.get("chunks")}}
        )
        self.file_shape = grid["configuration"].get("chunk_shape")  # None if the sizes vary
        self.chunk_shape = self.sharding["chunk_shape"] if self.sharding else self.file_shape
        if self.sharding and not self.file_shape:
            self.hides_holes, self.sharding, self.chunk_shape = True, None, None
        self.starts = self._starts(self.chunk_shape)
        #: On each axis, how many chunks have no padding.
        self.full_chunks = [
            n // step for n, step in zip(self.shape, self.chunk_shape or (), strict=False)
        ]

    def box(self, index: Index) -> Box:
        return tuple(
            slice(starts[i], starts[i + 1] if i + 1 < len(starts) else size)
            for i, starts, size in zip(index, self.starts, self.shape, strict=True)
        )

    def touching(self, box: Box) -> Iterator[Index]:
        pairs = zip(self.starts, box, strict=True)
        return product(
            *(range(bisect(s, side.start) - 1, bisect(s, side.stop - 1)) for s, side in pairs)
        )

    def chunks_in_shard(self) -> Index:
        return tuple(n // step for n, step in zip(self.file_shape, self.chunk_shape, strict=True))

    def largest_chunk(self) -> tuple[int, ...]:
        return tuple(self.chunk_shape or map(max, self.array.write_chunk_sizes))

    def _starts(self, shape: Sequence[int] | None) -> list[Sequence[int]]:
        if shape:
            return [
                range(0, size, step) for size, step in zip(self.array.shape, shape, strict=True)
            ]
        return [list(accumulate(sizes[:-1], initial=0)) for sizes in self.array.write_chunk_sizes]


class ChunkReader:
    """Reads the chunks of one array, for one thread. A chunk is valid until the next is read.

    Its buffers are reused: with fresh ones, page faults took a third of a pass.
    """

    def __init__(self, grid: ChunkGrid) -> None:
        self._grid = grid
        self._array = array = grid.array
        self._folder = None
        if type(array.store) is LocalStore:
            self._folder = os.path.join(array.store.root, array.store_path.path)
        self._decode: Decoder | None = None
        if array.metadata.zarr_format == 2:
            codecs = (*array.filters, *array.compressors)
            order = range(array.ndim)[:: -1 if array.metadata.order == "F" else 1]
            self._decode = decoder(codecs, array.dtype, grid.chunk_shape, order)
        elif grid.chunk_shape:
            self._decode = format_3_decoder(grid.codecs, array.dtype, grid.chunk_shape)
        self._indexes: dict[str, np.ndarray | None] = {}
        self._latest: tuple[Index | None, np.ndarray | None] = (None, None)
        self._stored = np.empty(0, np.uint8)

    def read(self, index: Index) -> np.ndarray | None:
        """The chunk at this place in the grid, without padding. None if it was never written."""
        if index != self._latest[0]:  # a large chunk is asked for once for each slice of it
            self._latest = (None, None)
            self._latest = (index, self._read(index))
        return self._latest[1]

    def _read(self, index: Index) -> np.ndarray | None:
        try:
            stored = self._stored_bytes(index)
            if stored is None:
                return None
            if self._decode is None:
                return np.asarray(self._array[self._grid.box(index)])
            chunk = self._decode(stored)
            is_inner = all(map(operator.lt, index, self._grid.full_chunks))
            return chunk if is_inner else chunk[whole(sides(self._grid.box(index)))]
        except Exception as error:  # each codec has errors of its own
            message = f"Zarr chunk {quote(self.name(index))} cannot be read: {error}"
            raise Unreadable("corrupt_chunk", message) from error

    def name(self, index: Index) -> str:
        key = "/".join(filter(None, (self._array.path, self._key(self._file(index)))))
        return f"{key} (chunk {index})" if self._grid.sharding else key

    def _file(self, index: Index) -> Index:
        grid = self._grid
        if not grid.sharding:
            return index
        return tuple(i // count for i, count in zip(index, grid.chunks_in_shard(), strict=True))

    def _key(self, file: Index) -> str:
        return str(self._array.metadata.encode_chunk_key(file))

    def _stored_bytes(self, index: Index) -> np.ndarray | None:
        key = self._key(self._file(index))
        if not self._grid.sharding:
            return self._fetch(key, 0, None if self._decode else 1)
        if key not in self._indexes:
            if len(self._indexes) == _KEPT_INDEXES:
                self._indexes.clear()
            self._indexes[key] = self._read_index(key, self._grid.sharding)
        if (places := self._indexes[key]) is None:
            return None
        offset, length = map(int, places[tuple(np.mod(index, places.shape[:-1]))])
        if offset == length == _HOLE:
            return None
        return self._fetch(key, offset, length if self._decode else 1)

    def _read_index(self, key: str, sharding: dict[str, Any]) -> np.ndarray | None:
        """An (offset, length) pair for each chunk of a shard."""
        shape, codecs = (*self._grid.chunks_in_shard(), 2), sharding["index_codecs"]
        size = 8 * math.prod(shape) + 4 * sum(codec["name"] == "crc32c" for codec in codecs)
        at_start = sharding.get("index_location", "end") == "start"
        if (stored := self._fetch(key, 0 if at_start else -size, size)) is None:
            return None
        if (decode := format_3_decoder(codecs, np.dtype(np.uint64), shape)) is None:
            raise ValueError("its shard's index uses an unknown codec")
        return decode(stored).copy()

    def _fetch(self, key: str, offset: int, length: int | None) -> np.ndarray | None:
        """A negative `offset` counts from the end."""
        if self._folder is not None:
            try:
                return self._read_file(os.path.join(self._folder, key), offset, length)
            except FileNotFoundError:
                return None
        request: RangeByteRequest | SuffixByteRequest | None = None
        if length is not None:
            request = (
                SuffixByteRequest(length)
                if offset < 0
                else RangeByteRequest(offset, offset + length)
            )
        found = sync((self._array.store_path / key).get(default_buffer_prototype(), request))
        return None if found is None else np.asarray(found.as_numpy_array())

    def _read_file(self, path: str, offset: int, length: int | None) -> np.ndarray:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if offset:
                size -= file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
            size = max(0, size if length is None else min(size, length))
            if len(self._stored) < size:
                self._stored = np.empty(size + size // 8, np.uint8)
            filled = 0
            while filled < size and (count := file.readinto(self._stored[filled:size].data)):
                filled += count
            return self._stored[:filled]
