"""The limits on how many streams, parts, tags and jobs there may be."""

from sqlalchemy import Connection

from eigenstream.errors import Invalid
from eigenstream_service.problems import Busy
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs, parts, streams, tags
from eigenstream_service.store.streams import Stream

MOST_TAGS = 1000


def open_stream(connection: Connection, settings: Settings, name: str) -> Stream:
    """The stream of that name, created if need be."""
    if (stream := streams.find(connection, name)) is not None:
        return stream
    if streams.count(connection) >= settings.max_streams:
        message = f"the service holds its limit of {settings.max_streams:,} streams"
        raise Invalid("too_many_streams", f"{message}; delete one, or raise --max-streams")
    return streams.create(connection, name)


def check_parts(connection: Connection, settings: Settings, stream: Stream, new: int) -> None:
    if new and parts.count(connection, stream.id) + new > settings.max_parts:
        message = f"the stream would pass its limit of {settings.max_parts:,} parts"
        raise Invalid("too_many_parts", f"{message}; delete some, set retain, or raise --max-parts")


def check_new_tag(connection: Connection, stream: Stream, tag: str) -> None:
    if len(tags.of_stream(connection, stream.id).keys() | {tag}) > MOST_TAGS:
        raise Invalid("too_many_tags", f"a stream may have {MOST_TAGS:,} tags; delete one")


def check_new_job(connection: Connection, settings: Settings) -> None:
    if jobs.count_unfinished(connection) >= settings.max_jobs:
        raise Busy("too_many_jobs", f"{settings.max_jobs:,} jobs are waiting; retry when some end")
