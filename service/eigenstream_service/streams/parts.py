"""A part is its checkpoint plus its pieces. This makes pieces, and folds them."""

from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import Connection

from eigenstream.data.rows import Rows
from eigenstream.data.schema import Schema
from eigenstream.data.tables import check_values
from eigenstream.errors import Invalid
from eigenstream.moments.accumulator import Accumulator, moments_of
from eigenstream.moments.moments import Moments, empty_moments, merge
from eigenstream_service.options import Window
from eigenstream_service.settings import Settings
from eigenstream_service.store import parts
from eigenstream_service.store.parts import Part, Piece
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.payloads import pack, parse_schema, unpack
from eigenstream_service.streams.windows import weigh

#: Parts, each with the factor on its weight.
Weighed = Sequence[tuple[Part, float]]

# Rough costs on one core, in seconds. They only pace compaction and senders.
_PER_PIECE = 5e-5
_PER_PRODUCT = 2e-11
_PER_CELL = 4e-9

_MERGE_BYTES = 2**23


def make_piece(schema: Schema, rows: Rows) -> tuple[Piece, int, int]:
    """The rows or their Moments, whichever is smaller; how many count; how many were dropped."""
    count, width = rows.values.shape
    if rows.values.nbytes >= 4 * width * (width + 1):
        moments = moments_of(schema, [rows])
        return piece_of(moments), moments.rows, moments.dropped
    check_values(rows.values, schema.columns)
    accepted, dropped = rows.tally()
    work = _PER_PIECE + count * width * (_PER_CELL + _PER_PRODUCT * width)
    return Piece(float(accepted), work, pack(rows)), accepted, dropped


def piece_of(moments: Moments) -> Piece:
    work = _PER_PIECE + _PER_CELL * len(moments.columns) ** 2
    return Piece(float(moments.rows), work, pack(moments))


def checkpoint_seconds(width: int) -> float:
    """Roughly what it takes to read, merge and write a checkpoint."""
    return 5 * _PER_CELL * width**2


def fold(schema: Schema, values: Iterable[Rows | Moments]) -> Moments:
    walk = Accumulator(schema)
    waiting: list[Moments] = []
    most = min(64, max(2, _MERGE_BYTES // (8 * len(schema.columns) ** 2)))
    for value in values:
        if isinstance(value, Rows):
            walk.add(value)
            continue
        waiting.append(value)
        if len(waiting) >= most:
            waiting = [merge(*waiting)]
    return merge(*waiting, walk.finish())


def contents(
    connection: Connection, part_id: int, pending: Sequence[tuple[int, float]]
) -> Iterator[Rows | Moments]:
    if checkpoint := parts.checkpoint(connection, part_id):
        yield unpack(checkpoint)
    yield from map(unpack, parts.payloads(connection, part_id, pending))


def width_of(stream: Stream | None) -> int:
    schema = parse_schema(stream.schema if stream else None)
    return len(schema.columns) if schema else 0


def parts_in(connection: Connection, stream: Stream, window: Window) -> Weighed:
    return weigh(parts.of_stream(connection, stream.id), window)


def window_moments(connection: Connection, stream: Stream, weighed: Weighed) -> Moments:
    """Every acknowledged row of those parts. Use the snapshot that listed them."""
    if (schema := parse_schema(stream.schema)) is None:
        return empty_moments(Schema())

    def values() -> Iterator[Rows | Moments]:
        for part, factor in weighed:
            pending = parts.pending(connection, part.id) if part.pieces else []
            held = contents(connection, part.id, pending)
            yield from held if factor == 1 else [fold(schema, held).scale(factor)]

    return fold(schema, values())


def check_parts(connection: Connection, settings: Settings, stream: Stream, new: int) -> None:
    if new and parts.count(connection, stream.id) + new > settings.max_parts:
        message = f"the stream would pass its limit of {settings.max_parts:,} parts"
        raise Invalid("too_many_parts", f"{message}; delete some, set retain, or raise --max-parts")
