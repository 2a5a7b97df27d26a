"""Sending files and standard input to a stream, so that a second run counts no row twice."""

import copy
import json
import os
import secrets
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import httpx
import numpy as np
import xxhash

from eigenstream import accumulate
from eigenstream.compute.executor import Progress, read_ahead
from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.data.reading import check_taken, insisted_on, without_input_options
from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_FIELDS, Table
from eigenstream.errors import EigenstreamError, Invalid, error_location
from eigenstream.io.sources.blocks import Block, Source
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.io.sources.table_files import TableFiles
from eigenstream.io.zipped import to_zip
from eigenstream.linalg.sparse_rows import dense_tiles, is_sparse
from eigenstream.options.parsing import option_fields, parse_options
from eigenstream_service.client import stream_path
from eigenstream_service.client.batches import BATCH_BYTES, RequestBatch, batches_of
from eigenstream_service.client.connection import Connection, ServiceError
from eigenstream_service.client.sending import each_reply, key_of, post_rows
from eigenstream_service.options import PLACING, StreamSettings, with_request

#: A wrong address should be reported sooner than `retry_for`.
_FIRST_CONTACT_SECONDS = 5
_BLOCK_BYTES = block_bytes_for(None)
_RUN_BYTES = 2**28
#: With any of these, the service must see the rows themselves.
_NEEDING_ROWS = (
    "columns",
    "exclude",
    "missing_values",
    "required",
    "weights",
    "counts",
    "part_by",
    "time_column",
)


@dataclass
class Tally:
    accepted: int = 0
    dropped: int = 0
    #: Rows that an earlier run had sent.
    already_there: int = 0


class Push:
    def __init__(
        self, connection: Connection, stream: str, given: Mapping[str, Any], again: bool
    ) -> None:
        self._connection = connection
        self._path, self._moments_path = (stream_path(stream, to) for to in ("chunks", "moments"))
        self._query = without_input_options(given)
        self._salt = secrets.token_hex(16) if again else ""
        self._seen: Counter[str] = Counter()
        self.tally = Tally()
        described = _describe(connection, stream)
        settings = described.get("settings", {})
        known = {k: v for k, v in settings.items() if k in option_fields(StreamSettings)}
        self._options = with_request(parse_options(StreamSettings, known), given)
        # A line of numbers may be a header that the stream knows.
        fields = (*described.get("columns", ()), *described.get("labels", ()))
        schema = Schema(tuple(described.get("columns", ())), fields=fields)
        self._opener = Opener(self._options, schema, MAX_FIELDS, insisted=insisted_on(given))
        self.context = self._opener.context

    def send_source(self, location: str, progress: Progress, is_repeatable: bool = True) -> None:
        for source in self._opener.batches(location):
            if isinstance(source, Table):
                self.send_stream([source])
                continue
            with error_location(0, source.file):
                if isinstance(source, Matrix):
                    self._send_array(source, source.location if is_repeatable else None, progress)
                    continue
                assert isinstance(source, TableFiles)
                deltas = {
                    f.entry.location: f.entry.delta.table for f in source.files if f.entry.delta
                }
                blocks = _by_table(source.blocks(0, source.size, _BLOCK_BYTES), deltas)
                for file, own in groupby(blocks, lambda block: block.file):
                    is_table = file in deltas.values()
                    key_for = partial(self._key, file if is_repeatable else None, is_table=is_table)
                    self._send_blocks(own, key_for, partial(_report, progress, source))

    def send_lines(self, tables: Iterable[Table]) -> None:
        def checked(table: Table) -> Table:
            check_taken(self._opener.insisted or (), table.reading.options_taken())
            return table

        self.send_stream(map(checked, tables))

    def send_stream(self, tables: Iterable[Table]) -> None:
        """Rows that cannot be read again, each table as soon as it comes."""
        key, first = secrets.token_hex(16), 0
        iterator = iter(tables)
        while True:
            with error_location(first):
                if (table := next(iterator, None)) is None:
                    return
            self._deliver(self._batches(Block(table, first)), key, None)
            first += len(table.values)

    def _send_array(self, matrix: Matrix, name: str | None, progress: Progress) -> None:
        """Where it can, it sends a run's Moments in place of its rows."""
        blocks = _dense(matrix, 0, matrix.size)
        first = next((block for block in blocks if len(block.table.values)), None)
        key = self._key(name, next(self._batches(first))) if first else ""
        for start, stop in _runs(matrix):
            if not self._sends_moments(matrix, start, stop, key):
                blocks = _dense(matrix, start, stop)
                self._send_blocks(blocks, lambda _: key, partial(_report, progress, matrix))
            progress(stop, matrix.size)

    def _sends_moments(self, matrix: Matrix, start: int, stop: int, key: str) -> bool:
        """If those are refused, the rows are sent instead. Their first batch has
        the same key, so the run cannot count both ways."""
        saves_little = (stop - start) * matrix.unit_bytes < max(
            BATCH_BYTES, 64 * matrix.layout.width**2
        )
        if saves_little or any(getattr(self._options, name) for name in _NEEDING_ROWS):
            return False
        run = copy.copy(matrix)
        run.first, run.size = start, stop
        query = {name: self._query.get(name) for name in ("part", "time")}
        try:
            body = to_zip(accumulate([run]))
            headers = key_of(key, start)
            response = self._connection.request("POST", self._moments_path, query, body, headers)
        except EigenstreamError as error:
            if isinstance(error, ServiceError) and (error.status or 500) >= 500:
                raise
            return False
        self._count(response, stop - start)
        return True

    def _send_blocks(
        self,
        blocks: Iterator[Block],
        key_for: Callable[[RequestBatch], str],
        report: Callable[[int], None],
    ) -> None:
        """The next block is read and encoded while this one is sent."""

        def encoded(block: Block) -> tuple[Block, list[RequestBatch]]:
            if block.table.read_cells is None:  # an array's reader may reuse the block's memory
                values = np.require(block.table.values, requirements="O")
                block = block._replace(table=replace(block.table, values=values))
            return block, [batch for batch in self._batches(block) if batch.encoded]

        key = None
        for block, batches in read_ahead(map(encoded, blocks)):
            self.tally.dropped += block.skipped
            if batches:
                self._deliver(batches, key := key or key_for(batches[0]), block.file)
            report(block.end)

    def _batches(self, block: Block) -> Iterator[RequestBatch]:
        return batches_of(block.table, block.first, vars(self._options))

    def _key(self, location: str | None, batch: RequestBatch, is_table: bool = False) -> str:
        """A file is known by its name, its first row and where it is sent. So it can be moved, or
        mended from the row that was refused, and a new file under an old name is still new.
        A Delta table is known without its first row, since that may be deleted."""
        if location is None:
            return secrets.token_hex(16)
        placing, row = (
            [self._query.get(option) for option in PLACING],
            batch.rows(0, 0 if is_table else 1),
        )
        facts = [self._salt, os.path.basename(location), placing, row.names, row.cells]
        digest = xxhash.xxh3_128_hexdigest(
            json.dumps(facts, default=str).encode() + row.values.astype("<f8").tobytes()
        )
        self._seen[digest] += 1  # a file just like it came earlier
        return f"push-{digest}-{self._seen[digest]}"

    def _deliver(self, batches: Iterable[RequestBatch], key: str, file: str | None) -> None:
        deque(each_reply(batches, partial(self._post, key), file), maxlen=0)

    def _post(self, key: str, batch: RequestBatch) -> None:
        try:
            response = post_rows(
                self._connection, self._path, batch, self._query, key_of(key, batch.first)
            )
        except ServiceError as error:
            if error.code != "key_reused":
                raise
            if not error.same_body:
                message = (
                    "these rows differ from those that were pushed from this file before. "
                    "Push only the new rows, or use --again to add the whole file once more"
                )
                raise Invalid("source_changed", message, 1) from None
            self.tally.already_there += len(batch)  # they were sent under other options
        else:
            self._count(response, len(batch))

    def _count(self, response: httpx.Response, rows: int) -> None:
        if "idempotent-replayed" in response.headers and not response.extensions["retried"]:
            self.tally.already_there += rows
        else:
            reply = response.json()
            self.tally.accepted += reply["accepted"]
            self.tally.dropped += reply["dropped"]


def _by_table(blocks: Iterable[Block], deltas: Mapping[str, str]) -> Iterator[Block]:
    """A Delta table's files count as one, since the same rows move between them."""
    rows: Counter[str] = Counter()
    for block in blocks:
        if table := deltas.get(block.file or ""):
            block = block._replace(file=table, first=rows[table])
            rows[table] += len(block.table.values)
        yield block


def _dense(matrix: Matrix, start: int, stop: int) -> Iterator[Block]:
    for block in matrix.blocks(start, stop, _BLOCK_BYTES):
        values = block.table.values
        for first, tile in dense_tiles(values) if is_sparse(values) else [(0, values)]:
            yield block._replace(table=replace(block.table, values=tile), first=block.first + first)


def _runs(matrix: Matrix) -> Iterator[tuple[int, int]]:
    """Cut at the array's own chunks, in the same places on every run."""
    start, rows = 0, max(1, _RUN_BYTES // matrix.unit_bytes)
    while start < matrix.size:
        index = bisect_left(matrix.starts, start + rows)
        stop = matrix.starts[index] if index < len(matrix.starts) else matrix.size
        yield start, stop
        start = stop


def _report(progress: Progress, source: Source, done: int) -> None:
    progress(done, source.size)


def _describe(connection: Connection, stream: str) -> dict[str, Any]:
    patience = connection.retry_for
    connection.retry_for = min(patience, _FIRST_CONTACT_SECONDS)
    try:
        described: dict[str, Any] = connection.request("GET", stream_path(stream)).json()
        return described
    except ServiceError as error:
        if error.code != "stream_not_found":
            raise
        return {}
    finally:
        connection.retry_for = patience
