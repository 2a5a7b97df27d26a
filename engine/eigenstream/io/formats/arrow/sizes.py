"""How large Arrow data will be once decoded, found without decoding it."""

import struct
from collections.abc import Iterator
from typing import Any

_RECORD_BATCH, _DICTIONARY_BATCH = 3, 2


def declared_size(data: bytes, is_file: bool) -> int:
    """The bytes that an IPC stream's or file's buffers claim, and that Arrow would allocate."""
    try:
        return sum(map(_message_size, _messages(data, is_file)))
    except struct.error as error:
        raise ValueError(error) from None


def spelled_out_size(column: Any) -> int:
    """The bytes of a chunked array once each row has its own copy of a dictionary's entry."""
    return sum(map(_array_size, column.chunks))


def _array_size(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, types = array.type, pa.types
    if types.is_dictionary(kind) and kind.value_type in (
        pa.string(),
        pa.large_string(),
        pa.binary(),
    ):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if types.is_string_view(kind) or types.is_binary_view(kind):
        views = memoryview(array.buffers()[1] or b"").cast("B")[16 * array.offset :][
            : 16 * len(array)
        ]
        return sum(views.cast("i")[::4])
    if types.is_struct(kind):
        return sum(_array_size(array.field(index)) for index in range(kind.num_fields))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _array_size(array.flatten())
    if types.is_dictionary(kind) or (kind.num_fields and not types.is_map(kind)):
        return int(len(array) * array.nbytes)  # every row could repeat all that is stored
    return int(max(array.nbytes, len(array)))


def _messages(data: bytes, is_file: bool) -> Iterator[Any]:
    import pyarrow as pa

    buffer = pa.py_buffer(data)
    if not is_file:
        yield from pa.ipc.MessageReader.open_stream(buffer)
        return
    # A file's footer lists where its dictionaries and record batches are.
    (length,) = struct.unpack_from("<i", data, len(data) - 10)
    footer = _Flatbuffer(data[-10 - length : -10])
    for slot in (2, 3):
        for offset, _, _ in footer.structs(footer.root, slot, "<qqq"):
            yield pa.ipc.read_message(buffer.slice(offset))


def _message_size(message: Any) -> int:
    metadata = _Flatbuffer(message.metadata.to_pybytes())
    kind, batch = metadata.field(metadata.root, 1), metadata.child(metadata.root, 2)
    if not kind or metadata.data[kind] not in (_RECORD_BATCH, _DICTIONARY_BATCH):
        return 0
    if metadata.data[kind] == _DICTIONARY_BATCH:
        batch = metadata.child(batch, 1)
    buffers = metadata.structs(batch, 2, "<qq")
    # The old format 4 states compression in the message's custom metadata.
    if not (metadata.field(batch, 3) or b"ARROW:experimental_compression" in metadata.data):
        return sum(max(0, length) for _, length in buffers)
    # A compressed buffer starts with its decoded length, or −1 if it was left as it is.
    body = memoryview(message.body or b"")
    return sum(max(n, *struct.unpack_from("<q", body, at)) for at, n in buffers if n > 0)


class _Flatbuffer:
    """Just enough of FlatBuffers to follow the slots of Arrow's Message.fbs and File.fbs."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.root = self._read("<I", 0)

    def field(self, table: int, slot: int) -> int:
        """Where a table's field is, or 0 if it is absent."""
        vtable = table - self._read("<i", table)
        entry = 4 + 2 * slot
        offset = self._read("<H", vtable + entry) if entry < self._read("<H", vtable) else 0
        return offset and table + offset

    def child(self, table: int, slot: int) -> int:
        at = self.field(table, slot)
        return at and at + self._read("<I", at)

    def structs(self, table: int, slot: int, layout: str) -> list[tuple[int, ...]]:
        if not (at := self.child(table, slot)):
            return []
        size = self._read("<I", at) * struct.calcsize(layout)
        return list(struct.iter_unpack(layout, self.data[at + 4 : at + 4 + size]))

    def _read(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, self.data, at)[0])
