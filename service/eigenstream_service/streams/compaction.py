"""Folding pieces into their part's checkpoint."""

import time
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from eigenstream_service.store import parts, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.parts import Backlog
from eigenstream_service.streams.parts import checkpoint_seconds, contents, fold
from eigenstream_service.streams.payloads import pack, parse_schema

_WORTH_SECONDS = 0.03
_OLD_SECONDS = 3.0
_CROWDED_SECONDS = 1.0
_ROUND_SECONDS = 0.5
_ROUND_PIECES = 10_000


def compact_due(database: Database, offload: Callable[..., object]) -> bool:
    """One round for each part that needs it. Says whether any did.

    `offload` takes a stream's width, a function of the database, and its further arguments.
    """
    # The revision check makes a race harmless; the lock only saves the wasted work.
    with database.exclusive("compaction", wait=False) as held:
        if not held:
            return False
        with database.read() as connection:
            backlog = parts.backlog(connection)
        crowded = sum(part.work for part in backlog) > _CROWDED_SECONDS
        due = [part for part in backlog if crowded or _is_due(part)]
        for part in due:
            offload(part.width, compact, part.part_id)
        return bool(due)


def _is_due(part: Backlog) -> bool:
    """Wide parts wait longer, since their checkpoints cost more to rewrite."""
    cost = checkpoint_seconds(part.width)
    return (
        part.work >= _WORTH_SECONDS + cost or time.time() - part.oldest >= _OLD_SECONDS + 20 * cost
    )


def compact(database: Database, part_id: int) -> bool:
    """One bounded round. False if the part was changed or deleted meanwhile."""
    with database.read() as connection:
        part = parts.find_by_id(connection, part_id)
        stream = part and streams.find_by_id(connection, part.stream_id)
        if not part or not stream or (schema := parse_schema(stream.schema)) is None:
            return False
        pending = parts.pending(connection, part_id, _ROUND_PIECES)
        budget = _ROUND_SECONDS + 4 * checkpoint_seconds(len(schema.columns))
        pending = pending[: 1 + bisect_left(list(accumulate(work for _, work in pending)), budget)]
        moments = fold(schema, contents(connection, part_id, pending))
    checkpoint, folded = pack(moments), [piece_id for piece_id, _ in pending]
    with database.write(stream.name) as connection:
        return parts.set_checkpoint(connection, part, checkpoint, moments.rows, folded)
