"""Finding a stream by its name, or creating it."""

from sqlalchemy import Connection

from eigenstream.errors import Invalid
from eigenstream_service.problems import no_stream
from eigenstream_service.settings import Settings
from eigenstream_service.store import streams
from eigenstream_service.store.streams import Stream


def open_stream(connection: Connection, settings: Settings, name: str) -> Stream:
    """The stream of that name, created if need be."""
    if (stream := streams.find(connection, name)) is not None:
        return stream
    if streams.count(connection) >= settings.max_streams:
        message = f"the service holds its limit of {settings.max_streams:,} streams"
        raise Invalid("too_many_streams", f"{message}; delete one, or raise --max-streams")
    return streams.create(connection, name)


def find_stream(connection: Connection, name: str) -> Stream:
    if (stream := streams.find(connection, name)) is None:
        raise no_stream(name)
    return stream
