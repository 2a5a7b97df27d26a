"""Receipts: the first reply to each idempotency key."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, tuple_

from eigenstream_service.store.lookups import Lookup
from eigenstream_service.store.tables import receipts


class Receipt(NamedTuple):
    stream_id: int
    key: bytes
    created: float
    fingerprint: bytes
    status: int
    body: str


_FIND = Lookup(select(receipts), receipts.c.key)
_ADD = receipts.insert()


def find_many(
    connection: Connection, wanted: Collection[tuple[int, bytes]]
) -> dict[tuple[int, bytes], Receipt]:
    """By stream id and key."""
    return {(row.stream_id, row.key): Receipt(*row) for row in _FIND.rows(connection, wanted)}


def add(connection: Connection, new: Sequence[Receipt]) -> None:
    if new:
        connection.execute(_ADD, [receipt._asdict() for receipt in new])


def expire(connection: Connection, before: float, most: int) -> int:
    key = (receipts.c.stream_id, receipts.c.key)
    old = (
        select(*key)
        .where(receipts.c.created < before)
        .limit(most)
        .with_for_update(skip_locked=True)
    )
    return connection.execute(receipts.delete().where(tuple_(*key).in_(old))).rowcount
