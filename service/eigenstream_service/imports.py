"""Imports: a source on the service's disk becomes one part of a stream."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta
from sqlalchemy import Connection

from eigenstream.errors import NotPossible, quote
from eigenstream.options import SourceOptions, option_fields
from eigenstream.passes.batches import accumulate_batches
from eigenstream.sources import Opener
from eigenstream_service import leases
from eigenstream_service.leases import Lease
from eigenstream_service.parts import MAIN, reading_options
from eigenstream_service.payloads import pack, parse_schema, schema_text
from eigenstream_service.retries import Reply, Retry
from eigenstream_service.roots import check_links, resolve_source
from eigenstream_service.schemas import ImportResult
from eigenstream_service.settings import Settings
from eigenstream_service.store import parts, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream


class ImportOptions(SourceOptions, frozen=True, kw_only=True):
    """What to import, and how to read it."""

    source: Annotated[
        str, Meta(max_length=4096, description="A path, glob or s3:// URL under an allowed root.")
    ]
    mode: Annotated[Literal["replace"], Meta(description="Read the source anew.")] = "replace"
    part: Annotated[
        Annotated[str, Meta(min_length=1, max_length=255)] | None,
        Meta(description="The part to fill or replace. Default: the source's name."),
    ] = None


def submit(
    database: Database,
    settings: Settings,
    name: str,
    given: Mapping[str, Any],
    retry: Retry | None,
) -> Reply:
    def make_request(connection: Connection, stream: Stream) -> dict[str, Any]:
        reading = {
            key: value for key, value in given.items() if key in option_fields(SourceOptions)
        }
        path = resolve_source(given["source"], settings.allow_source)
        request = {"path": path, "part": given.get("part"), "options": reading}
        _target(connection, stream, request)
        return request

    return leases.submit(
        database, "import", retry, lambda found: streams.find_or_create(found, name), make_request
    )


def run(database: Database, settings: Settings, lease: Lease) -> None:
    request = json.loads(lease.job.request)
    # The roots, or the links, may have changed while the job waited.
    path = resolve_source(request["path"], settings.allow_source)
    while not _read_and_commit(database, settings, lease, request, path):
        pass


def _read_and_commit(
    database: Database, settings: Settings, lease: Lease, request: dict[str, Any], path: str
) -> bool:
    """False if a first chunk fixed other columns meanwhile, so the source must be read again."""
    with database.read() as connection:
        before = lease.stream(connection)
    options = reading_options(before.settings, request["options"])
    opener = Opener(options, parse_schema(before.schema), settings.max_columns)
    check_links(path, settings.allow_source)
    moments = accumulate_batches(opener, path, lease.report)
    schema, checkpoint = schema_text(moments.schema), pack(moments)
    with database.write() as connection:
        stream = lease.stream(connection)
        if moments.columns and stream.schema not in (None, schema):
            return False
        name, source = _target(connection, stream._replace(settings=before.settings), request)
        if (replaced := parts.find(connection, stream.id, name)) is not None:
            parts.delete(connection, replaced.id)
        if moments.rows:
            streams.change(connection, stream, schema=schema)
            part = parts.create(connection, stream.id, name, len(moments.columns), source)
            parts.set_checkpoint(connection, part, checkpoint, moments.rows)
        result = ImportResult(
            stream=stream.name,
            part=name,
            accepted=moments.rows,
            dropped=moments.dropped,
            labels=list(moments.schema.labels),
            dropped_columns=list(moments.schema.masked),
        )
        lease.finish(connection, result.model_dump_json())
    return True


def _target(connection: Connection, stream: Stream, request: dict[str, Any]) -> tuple[str, str]:
    """The part's name and its source. An import never replaces other rows unasked."""
    variable = reading_options(stream.settings, request["options"]).variable
    suffix = f":{variable}" if variable else ""
    source = request["path"] + suffix
    name = request["part"] or Path(request["path"]).name + suffix
    part = parts.find(connection, stream.id, name)
    if name == MAIN or (part and part.source is None):
        raise NotPossible(
            "part_in_use", f"chunks feed the part {quote(name)}; give another as part"
        )
    if part and part.source != source and not request["part"]:
        message = (
            f"the part {quote(name)} holds another source; "
            "give a new name as part, or this one to replace it"
        )
        raise NotPossible("part_in_use", message)
    return name, source
