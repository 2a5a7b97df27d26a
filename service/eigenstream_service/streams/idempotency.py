"""Idempotency keys: a repeated request takes effect once, and gets its first reply again."""

import time
from dataclasses import dataclass

import xxhash
from sqlalchemy import Connection

from eigenstream.errors import Invalid
from eigenstream_service.problems import KeyReused
from eigenstream_service.store import receipts
from eigenstream_service.store.receipts import Receipt

_MAX_KEY_BYTES = 255


@dataclass(frozen=True)
class Reply:
    status: int
    body: str
    replayed: bool = False


@dataclass(frozen=True)
class Retry:
    """Digests of a request's key; and of its method, path, query and body, then its body's."""

    key: bytes
    fingerprint: bytes

    @classmethod
    def of(cls, key: bytes, method: bytes, path: bytes, query: bytes, body: bytes) -> "Retry":
        if not 0 < len(key) <= _MAX_KEY_BYTES:
            raise Invalid("invalid_key", f"Idempotency-Key must be 1 to {_MAX_KEY_BYTES} bytes")
        fingerprint = xxhash.xxh3_128()
        for item in (method, path, query, body):
            fingerprint.update(len(item).to_bytes(8))
            fingerprint.update(item)
        return cls(xxhash.xxh3_128_digest(key), fingerprint.digest() + xxhash.xxh3_64_digest(body))

    def replay(self, receipt: Receipt) -> Reply:
        if not self.fingerprint.startswith(receipt.fingerprint):  # 0.1 stored only the first digest
            message = "this Idempotency-Key was used for a different request; use a new key"
            error = KeyReused("key_reused", message)
            error.same_body = receipt.fingerprint.endswith(self.fingerprint[-8:])
            raise error
        return Reply(receipt.status, receipt.body, replayed=True)

    def receipt(self, stream_id: int, reply: Reply) -> Receipt:
        return Receipt(stream_id, self.key, time.time(), self.fingerprint, reply.status, reply.body)


def earlier_reply(connection: Connection, stream_id: int, retry: Retry | None) -> Reply | None:
    if retry is None:
        return None
    receipt = receipts.find_many(connection, [(stream_id, retry.key)]).get((stream_id, retry.key))
    return receipt and retry.replay(receipt)


def remember(connection: Connection, stream_id: int, retry: Retry | None, reply: Reply) -> Reply:
    if retry is not None:
        receipts.add(connection, [retry.receipt(stream_id, reply)])
    return reply
