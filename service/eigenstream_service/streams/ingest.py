"""Chunks: validated whole, then appended with their receipts, many to a commit."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sqlalchemy import Connection

from eigenstream.data.schema import Schema
from eigenstream.errors import EigenstreamError, NotPossible, quote
from eigenstream_service.options import StreamSettings, settings_of
from eigenstream_service.problems import Busy
from eigenstream_service.schemas import ChunkReply
from eigenstream_service.settings import Settings
from eigenstream_service.store import parts, receipts, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.parts import Piece
from eigenstream_service.store.receipts import Receipt
from eigenstream_service.store.streams import NO_SETTINGS, Stream
from eigenstream_service.streams.chunks import Reduced
from eigenstream_service.streams.idempotency import Reply, Retry
from eigenstream_service.streams.lookup import open_stream
from eigenstream_service.streams.name_cache import NameCache
from eigenstream_service.streams.parts import check_parts
from eigenstream_service.streams.payloads import parse_schema, schema_text

#: Seconds of pending compaction at which senders are slowed, and at which they are refused.
SLOW_SECONDS = 2.0
BUSY_SECONDS = 8.0

#: Reads a request against a stream's settings and columns. It may be called again.
Reducer = Callable[[StreamSettings, Schema | None], Awaitable[Reduced]]


@dataclass(frozen=True)
class Chunk:
    stream_name: str
    #: The stream as it was when the rows were read.
    read_against: Stream | None
    retry: Retry | None
    #: The pieces, or why the rows are refused.
    verdict: Reduced | EigenstreamError


#: None means that the stream changed, so the rows must be read again.
Outcome = Reply | EigenstreamError | None


class Ingest:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        names: NameCache,
        count_rows: Callable[[int], None],
    ) -> None:
        self.count_rows = count_rows
        self._settings = settings
        self._database = database
        self._names = names
        self._writer = ThreadPoolExecutor(1, "commit")
        self._waiting: list[tuple[Chunk, asyncio.Future[Outcome]]] = []
        self._committing: asyncio.Task[None] | None = None
        #: Seconds of folding that are pending. Housekeeping keeps it current.
        self.backlog = 0.0

    async def add(self, name: str, reduce: Reducer, retry: Retry | None) -> Reply:
        """Returns once the rows are on disk."""
        if self.backlog > BUSY_SECONDS:
            raise Busy("backlog", "rows are arriving faster than they can be folded; retry shortly")
        if self.backlog > SLOW_SECONDS:
            await asyncio.sleep((self.backlog - SLOW_SECONDS) / 4)
        while True:
            stream = await self._names.stream(name)
            settings = settings_of(stream.settings if stream else NO_SETTINGS)
            verdict: Reduced | EigenstreamError
            try:
                verdict = await reduce(settings, parse_schema(stream.schema if stream else None))
            except EigenstreamError as error:
                # Even a refused chunk may be the retry of one that an earlier setting let in.
                if retry is None:
                    raise
                verdict = error
            outcome = await self._commit(Chunk(name, stream, retry, verdict))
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
            sharing, self._waiting = self._waiting, []
            chunks = [chunk for chunk, _ in sharing]
            committed = asyncio.wrap_future(self._writer.submit(self._write, chunks))
            await asyncio.wait([committed])
            error = committed.exception()
            for index, (_, waiter) in enumerate(sharing):
                if waiter.done():
                    continue
                if error is None:
                    waiter.set_result(committed.result()[index])
                else:
                    waiter.set_exception(error)

    def _write(self, chunks: list[Chunk]) -> list[Outcome]:
        with self._database.write(*{chunk.stream_name for chunk in chunks}) as connection:
            commit = _Commit(self._settings, connection, chunks)
            outcomes = [commit.outcome(chunk) for chunk in chunks]
            parts.append(connection, commit.pieces)
            receipts.add(connection, commit.new_receipts)
        self.count_rows(int(sum(piece.rows for _, piece in commit.pieces)))
        return outcomes


class _Commit:
    """One transaction's chunks. A chunk writes nothing until every check on it has passed.

    What they all need is looked up at once, since each query is a round trip.
    """

    def __init__(self, settings: Settings, connection: Connection, chunks: list[Chunk]) -> None:
        self._settings = settings
        self._connection = connection
        self._streams = streams.find_many(connection, {chunk.stream_name for chunk in chunks})
        known = [
            (self._streams[c.stream_name].id, c) for c in chunks if c.stream_name in self._streams
        ]
        self._receipts = receipts.find_many(
            connection, {(stream_id, c.retry.key) for stream_id, c in known if c.retry}
        )
        self._parts = parts.find_many(
            connection,
            {
                (stream_id, name)
                for stream_id, chunk in known
                if isinstance(chunk.verdict, Reduced)
                for name in chunk.verdict.pieces
            },
        )
        self.pieces: list[tuple[int, Piece]] = []
        self.new_receipts: list[Receipt] = []

    def outcome(self, chunk: Chunk) -> Outcome:
        try:
            return self._admit(chunk)
        except EigenstreamError as error:
            return error

    def _admit(self, chunk: Chunk) -> Reply | None:
        name, retry, reduced = chunk.stream_name, chunk.retry, chunk.verdict
        stream = self._streams.get(name)
        if stream and retry and (receipt := self._receipts.get((stream.id, retry.key))):
            return retry.replay(receipt)
        if not _still_holds(chunk, stream):
            return None
        if isinstance(reduced, EigenstreamError):
            raise reduced
        if stream is None:
            stream = open_stream(self._connection, self._settings, name)
        else:
            self._check_parts(stream, reduced)
        if reduced.schema:
            if stream.schema is None:
                stream = streams.change(
                    self._connection, stream, schema=schema_text(reduced.schema)
                )
            for part, piece in reduced.pieces.items():
                self.pieces.append((self._part_id(stream, part, reduced.schema), piece))
        self._streams[name] = stream
        body = ChunkReply(
            stream=name, accepted=reduced.accepted, dropped=reduced.dropped, labels=reduced.labels
        )
        reply = Reply(200, body.model_dump_json())
        if retry:
            self.new_receipts.append(retry.receipt(stream.id, reply))
            self._receipts[stream.id, retry.key] = self.new_receipts[-1]
        return reply

    def _check_parts(self, stream: Stream, reduced: Reduced) -> None:
        found = [self._parts.get((stream.id, name)) for name in reduced.pieces]
        for part in filter(None, found):
            if part.source is not None:
                message = f"an import feeds the part {quote(part.name)}; delete it, or use another"
                raise NotPossible("part_in_use", message)
        check_parts(self._connection, self._settings, stream, found.count(None))

    def _part_id(self, stream: Stream, name: str, schema: Schema) -> int:
        if (stream.id, name) not in self._parts:
            part = parts.create(self._connection, stream.id, name, len(schema.columns))
            self._parts[stream.id, name] = part
        return self._parts[stream.id, name].id


def _still_holds(chunk: Chunk, stream: Stream | None) -> bool:
    """Whether reading the rows again would give the same pieces."""
    before = chunk.read_against
    if before == stream:
        return True
    if stream is None or (before is not None and before.id != stream.id):
        return False
    same_settings = stream.settings == (before.settings if before else NO_SETTINGS)
    schema = chunk.verdict.schema if isinstance(chunk.verdict, Reduced) else None
    return same_settings and parse_schema(stream.schema) in (None, schema)
