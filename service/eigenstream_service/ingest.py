"""Chunks: validated whole, then appended with their receipts, many to a commit."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import Connection

from eigenstream.columns import Schema
from eigenstream.errors import EigenstreamError, Invalid
from eigenstream.gaps import with_gaps_marked
from eigenstream.options import ReadOptions
from eigenstream.selection import select_to_accumulate
from eigenstream.tables import Table
from eigenstream_service.names import Names
from eigenstream_service.parts import MAIN, make_piece, reading_options
from eigenstream_service.payloads import parse_schema, schema_text
from eigenstream_service.problems import Busy
from eigenstream_service.retries import Reply, Retry, earlier_reply
from eigenstream_service.schemas import ChunkReply
from eigenstream_service.store import parts, receipts, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.parts import Piece
from eigenstream_service.store.receipts import Receipt
from eigenstream_service.store.streams import NO_SETTINGS, Stream
from eigenstream_service.uploads import Upload

#: With this many seconds of folding pending, senders are slowed; with that many, turned away.
SLOW_SECONDS = 2.0
BUSY_SECONDS = 8.0

# Work up to about a millisecond runs on the event loop: a thread hop would cost more than it saves.
_INLINE_PRODUCTS = 2**26
_INLINE_NUMBERS = 2**18


@dataclass(frozen=True)
class Chunk:
    stream_name: str
    #: The stream as it was when the rows were read.
    read_against: Stream | None
    retry: Retry | None
    #: The reply to give, or why the rows are refused.
    verdict: Reply | EigenstreamError
    schema: Schema | None = None
    piece: Piece | None = None


#: None means that the stream changed, so the rows must be read again.
Outcome = Reply | EigenstreamError | None


class Ingest:
    def __init__(self, database: Database, names: Names) -> None:
        self._database = database
        self._names = names
        self._writer = ThreadPoolExecutor(1, "commit")
        self._waiting: list[tuple[Chunk, asyncio.Future[Outcome]]] = []
        self._committing: asyncio.Task[None] | None = None
        #: Seconds of folding that are pending. Housekeeping keeps it current.
        self.backlog = 0.0

    async def add(
        self, name: str, upload: Upload, given: Mapping[str, Any], retry: Retry | None
    ) -> Reply:
        """Returns once the rows are on disk."""
        if self.backlog > BUSY_SECONDS:
            raise Busy("backlog", "rows are arriving faster than they can be folded; retry shortly")
        if self.backlog > SLOW_SECONDS:
            await asyncio.sleep((self.backlog - SLOW_SECONDS) / 4)
        while True:
            chunk = await _prepare(name, self._names.stream(name), upload, given, retry)
            # Even a refused chunk may be the retry of one that an earlier setting let in.
            refused_outright = retry is None and isinstance(chunk.verdict, EigenstreamError)
            outcome = chunk.verdict if refused_outright else await self._commit(chunk)
            if isinstance(outcome, EigenstreamError):
                raise outcome
            if outcome is not None:
                return outcome
            self._names.forget(name)

    def close(self) -> None:
        self._writer.shutdown()

    def _commit(self, chunk: Chunk) -> asyncio.Future[Outcome]:
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((chunk, outcome))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit_waiting())
        return outcome

    async def _commit_waiting(self) -> None:
        """Chunks that arrive during one commit share the next."""
        while self._waiting:
            batch, self._waiting = self._waiting, []
            chunks = [chunk for chunk, _ in batch]
            committed = asyncio.wrap_future(self._writer.submit(commit, self._database, chunks))
            await asyncio.wait([committed])
            error = committed.exception()
            for index, (_, waiter) in enumerate(batch):
                if waiter.done():
                    continue
                if error is None:
                    waiter.set_result(committed.result()[index])
                else:
                    waiter.set_exception(error)


async def _prepare(
    name: str, stream: Stream | None, upload: Upload, given: Mapping[str, Any], retry: Retry | None
) -> Chunk:
    """All the reading and arithmetic, done before the write lock is taken."""
    chunk = partial(Chunk, name, stream, retry)
    try:
        options = reading_options(stream.settings if stream else NO_SETTINGS, given)
        schema = parse_schema(stream.schema if stream else None)
        table = await upload.read(options, schema)
        if not len(table.values):
            return chunk(_reply(name, 0, 0, []))
        arguments = (name, table, options, schema)
        size, width = table.values.size, table.values.shape[1]
        if size <= _INLINE_NUMBERS and size * width <= _INLINE_PRODUCTS and not table.non_numeric:
            return chunk(*_reduce(*arguments))
        return chunk(*await asyncio.to_thread(_reduce, *arguments))
    except EigenstreamError as error:
        return chunk(error)


def _reduce(
    name: str, table: Table, options: ReadOptions, schema: Schema | None
) -> tuple[Reply, Schema, Piece]:
    table = with_gaps_marked(table, options.missing_values)
    selection = select_to_accumulate(table, options, schema)
    rows, columns = selection.rows(table, options), selection.schema.columns
    # One chunk cannot tell whether a column is always empty, or holds labels.
    if schema is None and (empty := np.isnan(rows.values).all(axis=0)).any():
        advice = "the first chunk has no value for it; send one, or leave it out with exclude"
        raise Invalid("missing_value", advice, 1, columns[empty.argmax()])
    if options.missing == "drop":
        rows = rows.complete(columns)
    piece, accepted, dropped = make_piece(selection.schema, rows)
    labels = [selection.names[index] for index in selection.labels]
    return _reply(name, accepted, dropped, labels), selection.schema, piece


def _reply(name: str, accepted: int, dropped: int, labels: list[str]) -> Reply:
    body = ChunkReply(stream=name, accepted=accepted, dropped=dropped, labels=labels)
    return Reply(200, body.model_dump_json())


def commit(database: Database, chunks: list[Chunk]) -> list[Outcome]:
    with database.write() as connection:
        batch = _Batch(connection)
        outcomes = [batch.admit(chunk) for chunk in chunks]
        parts.append(connection, batch.pieces)
        receipts.add(connection, list(batch.receipts.values()))
    return outcomes


class _Batch:
    """One transaction's chunks. A chunk writes nothing until every check on it has passed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._streams: dict[str, Stream | None] = {}
        self._main_parts: dict[int, int] = {}
        self.pieces: list[tuple[int, Piece]] = []
        self.receipts: dict[tuple[int, bytes], Receipt] = {}

    def admit(self, chunk: Chunk) -> Outcome:
        name, retry = chunk.stream_name, chunk.retry
        if name not in self._streams:
            self._streams[name] = streams.find(self._connection, name)
        stream = self._streams[name]
        try:
            if stream and retry and (reply := self._earlier_reply(stream, retry)):
                return reply
        except EigenstreamError as error:
            return error
        if not _still_holds(chunk, stream):
            return None
        if isinstance(chunk.verdict, EigenstreamError):
            return chunk.verdict
        stream = stream or streams.find_or_create(self._connection, name)
        if chunk.piece and chunk.schema:
            if stream.schema is None:
                stream = streams.change(self._connection, stream, schema=schema_text(chunk.schema))
            self.pieces.append((self._main_part(stream, len(chunk.schema.columns)), chunk.piece))
        if retry:
            self.receipts[stream.id, retry.key] = retry.receipt(stream.id, chunk.verdict)
        self._streams[name] = stream
        return chunk.verdict

    def _earlier_reply(self, stream: Stream, retry: Retry) -> Reply | None:
        if receipt := self.receipts.get((stream.id, retry.key)):
            return retry.replay(receipt)
        return earlier_reply(self._connection, stream.id, retry)

    def _main_part(self, stream: Stream, width: int) -> int:
        if stream.id not in self._main_parts:
            part = parts.find(self._connection, stream.id, MAIN)
            part = part or parts.create(self._connection, stream.id, MAIN, width)
            self._main_parts[stream.id] = part.id
        return self._main_parts[stream.id]


def _still_holds(chunk: Chunk, stream: Stream | None) -> bool:
    """Whether reading the rows again would give the same piece."""
    before = chunk.read_against
    if before == stream:
        return True
    if stream is None or (before is not None and before.id != stream.id):
        return False
    same_settings = stream.settings == (before.settings if before else NO_SETTINGS)
    return same_settings and parse_schema(stream.schema) in (None, chunk.schema)
