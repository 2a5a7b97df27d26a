"""What Parquet's pages claim to decode to. Arrow allocates that, whatever the footer says."""

from collections.abc import Iterator
from typing import Any

_UNCOMPRESSED_SIZE, _COMPRESSED_SIZE = 2, 3
_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12
_DEEPEST = 4


def page_sizes(data: bytes, metadata: Any) -> Iterator[int]:
    unwalked = len(data)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            start = min(chunk.data_page_offset, chunk.dictionary_page_offset or len(data))
            length = chunk.total_compressed_size
            if min(start, length, unwalked := unwalked - length) < 0:
                raise ValueError("its columns overlap")
            reader = _Thrift(data, start)
            while chunk.num_values and reader.at < start + length:
                header = reader.struct()
                if min(header[_UNCOMPRESSED_SIZE], header[_COMPRESSED_SIZE]) < 0:
                    raise ValueError("a page has a negative size")
                reader.at += header[_COMPRESSED_SIZE]
                yield header[_UNCOMPRESSED_SIZE]


class _Thrift:
    """As much of Thrift's compact protocol as a page header uses."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data = data
        self.at = at

    def struct(self, depth: int = 0) -> dict[int, int]:
        """Its integer fields, by id."""
        integers, field = {}, 0
        while byte := self._byte():
            step, kind = divmod(byte, 16)
            field = field + step if step else self._integer()
            if kind in (_I16, _I32, _I64):
                value = self._integer()
                if kind == _I32:
                    integers[field] = value
            elif kind == _BINARY:
                length = self._varint()
                self.at += length
            elif kind == _STRUCT and depth < _DEEPEST:
                self.struct(depth + 1)
            elif kind not in (_TRUE, _FALSE):
                raise ValueError("a page header is damaged")
        return integers

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._byte()) & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a page header is damaged")

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)
