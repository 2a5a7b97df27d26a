"""Deleting what a stream's settings say not to keep: old parts, and old models."""

import json

from sqlalchemy import Connection

from eigenstream.data.times import EARLIEST, format_time
from eigenstream_service.options import settings_of
from eigenstream_service.store import jobs, models, parts, streams, tags
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.placement import is_expired, last_expired_start


def expire_all_parts(database: Database) -> None:
    with database.read() as connection:
        due = [s for s in streams.with_setting(connection, "retain") if _expired(connection, s)]
    for stream in due:
        with database.write(stream.name) as connection:
            if current := streams.find_by_id(connection, stream.id):  # `retain` may have changed
                expire_parts(connection, current)
    if due:
        database.erase_deleted()


def expire_parts(connection: Connection, stream: Stream) -> None:
    for part_id in _expired(connection, stream):
        parts.delete(connection, part_id)


def _expired(connection: Connection, stream: Stream) -> list[int]:
    settings = settings_of(stream.settings)
    if (edge := last_expired_start(settings)) is None:
        return []
    # Timed parts' names sort as their starts do.
    early = parts.named_up_to(connection, stream.id, format_time(max(edge, EARLIEST)))
    return [part_id for part_id, name in early if is_expired(name, settings)]


def prune_models(connection: Connection, stream: Stream) -> None:
    """Tagged models stay, and so do those that a job is yet to use."""
    if (kept := settings_of(stream.settings).keep_models) is None:
        return
    waiting = jobs.unfinished_of(connection, stream.id, "projection")
    spared = {*tags.of_stream(connection, stream.id).values()}
    spared.update(json.loads(job.request)["model"] for job in waiting)
    for key in models.newest(connection, stream.id, None)[kept:]:
        if key.version not in spared:
            models.delete(connection, key.id)
