"""What a Parquet file claims to decode to. Arrow allocates what its pages claim.

The footer is read here too: on a damaged one, pyarrow's `RowGroupMetaData.column` aborts the
process. The numbers are field ids in parquet.thrift.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

_ROW_GROUPS, _COLUMNS, _COLUMN_METADATA = 4, 1, 3
_VALUES, _CHUNK_SIZE, _DATA_OFFSET, _DICTIONARY_OFFSET = 5, 7, 9, 11
_PAGE_VALUES, _UNCOMPRESSED_SIZE, _COMPRESSED_SIZE = 1, 2, 3
#: The two versions of a data page's header, and the field of each that has its encoding.
_ENCODINGS = {5: 2, 8: 4}
_DELTA_LENGTHS, _DELTA_PREFIXES = 6, 7

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = *range(1, 10), 12
_DEEPEST = 12


class Claim(NamedTuple):
    column: int
    #: Counting a value as at least a float32.
    size: int
    #: Whether it has text in a delta encoding, which Arrow cannot read as a dictionary.
    has_deltas: bool
    #: If each row could then repeat what others stored, the size of its largest page; or else 0.
    longest_value: int


def claims(data: bytes) -> Iterator[Claim]:
    """For each column of each row group."""
    footer = _Thrift(data, len(data) - 8 - int.from_bytes(data[-8:-4], "little")).value(_STRUCT)
    unwalked = len(data)
    for group in footer[_ROW_GROUPS]:
        for place, column in enumerate(group[_COLUMNS]):
            chunk = column[_COLUMN_METADATA]
            start = min(chunk[_DATA_OFFSET], chunk[_DICTIONARY_OFFSET] or len(data))
            length = chunk[_CHUNK_SIZE]
            if min(start, length, unwalked := unwalked - length) < 0:
                raise ValueError("its columns overlap")
            reader, size, largest, encodings = _Thrift(data, start), 0, 0, set()
            unread = chunk[_VALUES]
            while unread > 0:  # as Arrow does, so that it meets no page that was not seen here
                if reader.at >= start + length:
                    raise ValueError("a column has fewer values than it claims")
                header = reader.value(_STRUCT)
                if min(header[_UNCOMPRESSED_SIZE], header[_COMPRESSED_SIZE]) < 0:
                    raise ValueError("a page has a negative size")
                reader.at += header[_COMPRESSED_SIZE]
                if reader.at > len(data):
                    raise ValueError("a page runs past the end of the file")
                unread -= sum(header[at][_PAGE_VALUES] for at in _ENCODINGS if header[at])
                size += header[_UNCOMPRESSED_SIZE]
                largest = max(largest, header[_UNCOMPRESSED_SIZE])
                encodings |= {header[at][field] for at, field in _ENCODINGS.items() if header[at]}
            repeats = largest if encodings - {_DELTA_LENGTHS} else 0
            has_deltas = not encodings.isdisjoint((_DELTA_LENGTHS, _DELTA_PREFIXES))
            yield Claim(place, max(size, 4 * chunk[_VALUES]), has_deltas, repeats)


class _Thrift:
    """As much of Thrift's compact protocol as Parquet uses. Only integers are kept."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data = data
        self.at = at

    def value(self, kind: int, depth: int = 0) -> Any:
        if kind in (_I16, _I32, _I64):
            return self._integer()
        if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY):
            length = self._varint() - 1 if kind == _BINARY else 7 if kind == _DOUBLE else 0
            self.at += length
            self._byte()  # fails past the end
            return None
        if kind == _LIST and depth < _DEEPEST:
            count, item = divmod(self._byte(), 16)
            return [
                self.value(item, depth + 1) for _ in range(count if count < 15 else self._varint())
            ]
        if kind != _STRUCT or depth >= _DEEPEST:
            raise ValueError("its metadata is damaged")
        fields: defaultdict[int, Any] = defaultdict(lambda: None)
        field = 0
        while byte := self._byte():
            step, kind = divmod(byte, 16)
            field = field + step if step else self._integer()
            if kind not in (_TRUE, _FALSE):  # a field's boolean is in its type
                fields[field] = self.value(kind, depth + 1)
        return fields

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._byte()) & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("its metadata is damaged")

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)
