"""Receipts: the first reply to each idempotency key."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, tuple_

from eigenstream_service.store.tables import receipts


class Receipt(NamedTuple):
    stream_id: int
    key: bytes
    created: float
    fingerprint: bytes
    status: int
    body: str


_THIS = (receipts.c.stream_id == bindparam("stream"), receipts.c.key == bindparam("digest"))
_FIND = select(receipts).where(*_THIS)
_ADD = receipts.insert()


def find(connection: Connection, stream_id: int, key: bytes) -> Receipt | None:
    row = connection.execute(_FIND, {"stream": stream_id, "digest": key}).first()
    return None if row is None else Receipt(*row)


def add(connection: Connection, new: Sequence[Receipt]) -> None:
    if new:
        connection.execute(_ADD, [receipt._asdict() for receipt in new])


def expire(connection: Connection, before: float, most: int) -> int:
    key = (receipts.c.stream_id, receipts.c.key)
    old = select(*key).where(receipts.c.created < before).limit(most)
    return connection.execute(receipts.delete().where(tuple_(*key).in_(old))).rowcount
