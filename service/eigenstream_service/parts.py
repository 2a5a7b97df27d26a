"""A part is its checkpoint plus its pieces. This makes pieces, and folds them."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from sqlalchemy import Connection

from eigenstream.columns import Schema
from eigenstream.kernel import Accumulator, moments_of
from eigenstream.moments import Moments, merge
from eigenstream.options import SourceOptions, parse_options
from eigenstream.rows import Rows
from eigenstream.tables import check_values
from eigenstream_service.payloads import pack, parse_schema, unpack
from eigenstream_service.store import parts
from eigenstream_service.store.parts import Piece
from eigenstream_service.store.streams import Stream

#: The part that chunks feed.
MAIN = "main"

# Rough costs on one core, in seconds. They only pace compaction and senders.
_PER_PIECE = 5e-5
_PER_PRODUCT = 2e-11
_PER_CELL = 4e-9

_MERGE_BYTES = 2**23


def reading_options(settings: str, given: Mapping[str, Any]) -> SourceOptions:
    """A request's options over its stream's settings."""
    return parse_options(SourceOptions, json.loads(settings) | dict(given))


def make_piece(schema: Schema, rows: Rows) -> tuple[Piece, int, int]:
    """The rows or their Moments, whichever is smaller; how many count; how many were dropped."""
    count, width = rows.values.shape
    if rows.values.nbytes >= 4 * width * (width + 1):
        moments = moments_of(schema, [rows])
        piece = Piece(moments.rows, _PER_PIECE + _PER_CELL * width**2, pack(moments))
        return piece, moments.rows, moments.dropped
    check_values(rows.values, schema.columns)
    accepted, dropped = rows.tally()
    work = _PER_PIECE + count * width * (_PER_CELL + _PER_PRODUCT * width)
    return Piece(accepted, work, pack(rows)), accepted, dropped


def checkpoint_seconds(width: int) -> float:
    """Roughly what it takes to read, merge and write a checkpoint."""
    return 5 * _PER_CELL * width**2


def fold(schema: Schema, payloads: Iterable[bytes | None]) -> Moments:
    walk = Accumulator(schema)
    waiting: list[Moments] = []
    most = min(64, max(2, _MERGE_BYTES // (8 * len(schema.columns) ** 2)))
    for value in map(unpack, filter(None, payloads)):
        if isinstance(value, Rows):
            walk.add(value)
            continue
        waiting.append(value)
        if len(waiting) >= most:
            waiting = [merge(*waiting)]
    return merge(*waiting, walk.finish())


def stream_moments(connection: Connection, stream: Stream) -> tuple[Moments, list[str]]:
    """All of a stream's acknowledged rows, and the names of its parts, from one snapshot."""
    found = parts.of_stream(connection, stream.id)
    if (schema := parse_schema(stream.schema)) is None:
        return Moments.empty(Schema()), []
    payloads = chain.from_iterable(
        chain(
            [parts.checkpoint(connection, part.id)],
            (payload for _, _, payload in parts.pieces_of(connection, part.id)),
        )
        for part in found
    )
    return fold(schema, payloads), [part.name for part in found]
