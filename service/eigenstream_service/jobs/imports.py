"""Imports: a source that the service can reach becomes a part of a stream, or several."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from eigenstream.compute.accumulating import accumulate_parts
from eigenstream.compute.walks import Parts
from eigenstream.data.preparation import Preparation
from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import insisted_on
from eigenstream.data.routing import UNSPLIT
from eigenstream.errors import Invalid, NotPossible, quote
from eigenstream.io.sources.opener import Opener
from eigenstream.io.sources.read_positions import ReadPositions, Remainder
from eigenstream.options.parsing import only, parse_options
from eigenstream_service.jobs.leases import Lease
from eigenstream_service.jobs.roots import checked_source, resolve_source
from eigenstream_service.jobs.savepoints import Savepoints
from eigenstream_service.options import (
    ImportOptions,
    PlacedSourceOptions,
    StreamSettings,
    settings_of,
    with_request,
)
from eigenstream_service.schemas import ImportResult
from eigenstream_service.settings import Settings
from eigenstream_service.store import parts, read_positions, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.parts import Part, Piece
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.parts import check_parts, piece_of
from eigenstream_service.streams.payloads import parse_schema, schema_text
from eigenstream_service.streams.placement import MAIN, is_expired, part_for, routing_of


@dataclass(frozen=True)
class _Target:
    options: StreamSettings
    #: The path, and which variables or sheet.
    source: str
    #: UNSPLIT if a column sends rows to parts.
    part: str
    #: What has been read already, if this adds to it.
    positions: str | None
    #: The parts that this replaces.
    replaced: frozenset[int]


def request_for(
    options: ImportOptions, settings: Settings, connection: Connection, stream: Stream
) -> dict[str, Any]:
    reading = dict(vars(only(PlacedSourceOptions, options)))
    request = {
        "path": resolve_source(options.source, settings.allow_source),
        "part": reading.pop("part", None),
        "mode": options.mode,
        "options": reading,
    }
    _target(connection, stream, request)
    return request


def run(database: Database, settings: Settings, lease: Lease) -> int:
    """Gives how many rows it added."""
    request = json.loads(lease.job.request)
    path = checked_source(request["path"], settings.allow_source)
    while (added := _read_and_commit(database, settings, lease, request, path)) is None:
        pass
    return added


def _read_and_commit(
    database: Database, settings: Settings, lease: Lease, request: dict[str, Any], path: str
) -> int | None:
    """None if the stream changed meanwhile, so that the source must be read again."""
    with database.read() as connection:
        before = lease.stream(connection)
        target = _target(connection, before, request)
    fixed, widest = parse_schema(before.schema), settings.max_columns
    # An append reads only what is new, which need not be what an option is for.
    insisted = insisted_on(request["options"] if target.positions is None else {})
    opener = Opener(target.options, fixed, widest, insisted=insisted)
    routing = routing_of(settings_of(before.settings), target.options, settings.max_parts)
    preparation = Preparation(target.options, fixed, routing=routing, max_columns=widest)
    savepoints = Savepoints(database, lease, [before.settings, before.schema, target.positions])
    remainder, earlier = _remainder(opener, path, target, savepoints)

    def save(done: int, so_far: Callable[[], Parts]) -> None:
        savepoints.offer(lambda: (remainder.positions(done), so_far()))

    found = accumulate_parts(
        replace(opener, insisted=frozenset()),
        remainder,
        preparation,
        None,
        lease.report,
        earlier,
        save,
    )
    schema, dropped = found[UNSPLIT].schema, sum(moments.dropped for moments in found.values())
    named = {name or target.part: moments for name, moments in found.items() if moments.rows}
    kept = {name: m for name, m in named.items() if not is_expired(name, target.options)}
    accepted = sum(moments.rows for moments in kept.values())
    result = ImportResult(
        stream=before.name,
        part=target.part or None,
        accepted=accepted,
        dropped=dropped + sum(moments.rows for moments in named.values()) - accepted,
        labels=list(schema.labels),
        dropped_columns=list(schema.masked),
    )
    pieces = {name: piece_of(moments) for name, moments in kept.items()}
    with database.write(before.name) as connection:
        stream = lease.stream(connection)
        current = _target(connection, stream._replace(settings=before.settings), request)
        if (current.positions, stream.settings) != (target.positions, before.settings) or (
            schema.columns and parse_schema(stream.schema) not in (None, schema)
        ):
            return None
        if pieces:
            streams.change(connection, stream, schema=schema_text(schema))
        _store(connection, settings, stream, current, pieces, len(schema.columns))
        read_positions.put(
            connection, stream.id, target.source, target.part, json.dumps(remainder.positions())
        )
        lease.finish(connection, result.model_dump_json())
    return accepted


def _remainder(
    opener: Opener, path: str, target: _Target, savepoints: Savepoints
) -> tuple[Remainder, Parts | None]:
    if (saved := savepoints.load()) is not None:
        remainder = Remainder(opener, path, saved[0])
        if remainder.is_possible():  # or else the source was rewritten while the job waited
            return remainder, saved[1]
    positions: ReadPositions = json.loads(target.positions or "{}")
    return Remainder(opener, path, positions), None


def _store(
    connection: Connection,
    settings: Settings,
    stream: Stream,
    target: _Target,
    pieces: dict[str, Piece],
    width: int,
) -> None:
    for part_id in target.replaced:
        parts.delete(connection, part_id)
    if target.positions is None:
        for name in read_positions.of_source(connection, stream.id, target.source):
            if UNSPLIT in (name, target.part):
                read_positions.delete(connection, stream.id, target.source, name)
    existing = parts.find_many(connection, [(stream.id, name) for name in pieces])
    check_parts(connection, settings, stream, len(pieces) - len(existing))
    for name, piece in pieces.items():
        if (part := existing.get((stream.id, name))) is None:
            _check_free(name, None, target.source)
            part = parts.create(connection, stream.id, name, width, target.source)
            parts.set_checkpoint(connection, part, piece.payload, piece.rows)
        else:
            _check_free(name, part, target.source)
            parts.append(connection, [(part.id, piece)])


def _target(connection: Connection, stream: Stream, request: dict[str, Any]) -> _Target:
    """Unless told to, an import never replaces other rows, or stores one source twice."""
    given = request["options"] | {"part": request["part"]}
    checked = parse_options(PlacedSourceOptions, given)
    options = with_request(settings_of(stream.settings), vars(checked))
    if "\0" in (variables := ",".join(ReadContext(options).variables)):
        raise Invalid("invalid_option", "variable holds a null character")
    appends = request.get("mode") == "append"
    if "\0" in (options.sheet or ""):
        raise Invalid("invalid_option", "sheet holds a null character")
    if appends and options.missing == "mean":
        raise Invalid("invalid_option", "missing=mean needs the whole source; use mode replace")
    suffix = "".join(f":{name}" for name in (variables, options.sheet) if name)
    source = request["path"] + suffix
    read = read_positions.of_source(connection, stream.id, source)
    own = {part.id for part in parts.of_source(connection, stream.id, source)}
    if options.part_by is not None or options.time_column is not None:
        positions = read.get(UNSPLIT) if appends else None
        return _Target(options, source, UNSPLIT, positions, frozenset(() if positions else own))
    is_named = request["part"] is not None or checked.time is not None
    name = part_for(options, time.time()) if is_named else Path(request["path"]).name + suffix
    part = parts.find(connection, stream.id, name)
    _check_free(name, part, part.source if part and part.source and request["part"] else source)
    if appends and part and part.source == source and name in read:
        return _Target(options, source, name, read[name], frozenset())
    replaced = (own if UNSPLIT in read else set()) | ({part.id} if part else set())
    return _Target(options, source, name, None, frozenset(replaced))


def _check_free(name: str, part: Part | None, source: str) -> None:
    if name == MAIN or (part and part.source is None):
        message = f"chunks feed the part {quote(name)}; give another as part, or delete it"
        raise NotPossible("part_in_use", message)
    if part and part.source != source:
        advice = "give a new name as part, or this one to replace it"
        raise NotPossible("part_in_use", f"the part {quote(name)} holds another source; {advice}")
