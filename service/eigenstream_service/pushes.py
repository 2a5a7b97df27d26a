"""Sending files and standard input to a stream, so that a second run counts no row twice."""

import json
import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import xxhash

from eigenstream.columns import Schema
from eigenstream.errors import Invalid, Placed
from eigenstream.formats import Hints
from eigenstream.options import SourceOptions, parse_options
from eigenstream.passes.batches import Progress
from eigenstream.passes.plan import band_bytes_for
from eigenstream.sources import Opener
from eigenstream.sources.blocks import Block
from eigenstream.tables import Table
from eigenstream_service.client import stream_path
from eigenstream_service.client.connection import Connection, ServiceError
from eigenstream_service.client.sending import each_reply, key_of, post_rows
from eigenstream_service.parcels import Parcel, parcels_of
from eigenstream_service.stream_options import (
    PLACING,
    ChunkOptions,
    StreamSettings,
    narrowed,
    with_request,
)

#: A wrong address should not take the whole patience to report.
_FIRST_CONTACT_SECONDS = 5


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
        self._path = stream_path(stream, "chunks")
        self._query = {
            name: given[name] for name in ChunkOptions.__struct_fields__ if name in given
        }
        self._salt = secrets.token_hex(16) if again else ""
        self._seen: Counter[str] = Counter()
        self.tally = Tally()
        described = _describe(connection, stream)
        settings = described.get("settings", {})
        known = {k: v for k, v in settings.items() if k in StreamSettings.__struct_fields__}
        self._options = with_request(parse_options(StreamSettings, known), given)
        self._reading = narrowed(SourceOptions, self._options)
        # A line of numbers may be a header that the stream knows.
        fields = (*described.get("columns", ()), *described.get("labels", ()))
        self._opener = Opener(self._reading, Schema(fields=fields))
        self.hints = Hints(self._reading, fields)

    def send_source(self, location: str, progress: Progress, is_repeatable: bool = True) -> None:
        for batch in self._opener.batches(location):
            if isinstance(batch, Table):
                self.send_stream([batch])
                continue
            blocks = batch.blocks(0, batch.size, band_bytes_for(None))
            name = getattr(batch, "location", "")
            with Placed(0, batch.file):
                for file, own in groupby(blocks, lambda block: block.file):
                    identity = os.path.basename(file or name) if is_repeatable else None
                    self._send(own, identity, file, partial(_report, progress, batch.size))

    def send_stream(self, tables: Iterable[Table]) -> None:
        """Rows that cannot be read again, each table as soon as it comes."""
        key, first = secrets.token_hex(16), 0
        iterator = iter(tables)
        while True:
            with Placed(first):
                if (table := next(iterator, None)) is None:
                    return
            self._deliver(self._parcels(Block(table, first)), key, None)
            first += len(table.values)

    def _send(
        self,
        blocks: Iterator[Block],
        identity: str | None,
        file: str | None,
        report: Callable[[int], None],
    ) -> None:
        """The next block is read and encoded while this one is sent."""

        def read() -> tuple[Block, list[Parcel]] | None:
            if (block := next(blocks, None)) is None:
                return None
            return block, self._parcels(block)

        key = None
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(read)
            while found := reading.result():
                reading, (block, parcels) = reader.submit(read), found
                self.tally.dropped += block.skipped
                if parcels:
                    key = key or self._key(identity, parcels[0])
                    self._deliver(parcels, key, file)
                report(block.end)

    def _parcels(self, block: Block) -> list[Parcel]:
        table = block.table
        if table.read_cells is None:  # an array's reader may reuse the block's memory
            table = replace(table, values=np.require(table.values, requirements="O"))
        parcels = list(
            parcels_of(table, block.first, self._options.part_by, self._options.variable)
        )
        for parcel in parcels:
            _ = parcel.encoded
        return parcels

    def _key(self, name: str | None, parcel: Parcel) -> str:
        """A file is known by its name, its first row and where it is sent. So it can be moved, or
        mended from the row that was refused, and a new file under an old name is still new."""
        if name is None:
            return secrets.token_hex(16)
        placing = [self._query.get(option) for option in PLACING]
        row = parcel.rows(0, 1)
        facts = [self._salt, name, placing, row.names, row.values.astype(float).tolist(), row.cells]
        digest = xxhash.xxh3_128_hexdigest(json.dumps(facts, default=str).encode())
        self._seen[digest] += 1  # a twin in another folder of the same run
        return f"push-{digest}-{self._seen[digest]}"

    def _deliver(self, parcels: Iterable[Parcel], key: str, file: str | None) -> None:
        def send(parcel: Parcel) -> None:
            try:
                response = post_rows(
                    self._connection, self._path, parcel, self._query, key_of(key, parcel)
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
                self.tally.already_there += len(parcel)  # under other options
                return
            if "idempotent-replayed" in response.headers and not response.extensions["retried"]:
                self.tally.already_there += len(parcel)
            else:
                reply = response.json()
                self.tally.accepted += reply["accepted"]
                self.tally.dropped += reply["dropped"]

        for _ in each_reply(parcels, send, file):
            pass


def _report(progress: Progress, size: int, done: int) -> None:
    progress(done, size)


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
