"""Sending batches of rows, halving any that the service finds too large."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import httpx

from eigenstream.errors import error_location
from eigenstream_service.client.batches import RequestBatch
from eigenstream_service.client.connection import Connection, ServiceError

_TOO_LARGE = ("body_too_large", "reply_too_large")

Answer = TypeVar("Answer")


def each_reply(
    batches: Iterable[RequestBatch], send: Callable[[RequestBatch], Answer], file: str | None = None
) -> Iterator[Answer]:
    """One at a time, so that what has been sent is always the first so many rows."""
    for batch in batches:
        try:
            with error_location(batch.first, file):
                answer = send(batch)
        except ServiceError as error:
            if error.code not in _TOO_LARGE or len(batch) < 2:
                raise
            yield from each_reply(batch.halves(), send, file)
        else:
            yield answer


def post_rows(
    connection: Connection,
    path: str,
    batch: RequestBatch,
    query: Mapping[str, Any],
    headers: Mapping[str, str],
) -> httpx.Response:
    body, known = batch.encoded
    return connection.request(
        "POST", path, query, body, {"Content-Type": known.media_types[0], **headers}
    )


def key_of(key: str, first: int) -> dict[str, str]:
    """A batch's key includes its first row's number. If a retry cuts the rows differently, the
    first batch to differ reuses a key with another body, and is refused, not counted again."""
    return {"Idempotency-Key": f"{key}:{first}" if first else key}
