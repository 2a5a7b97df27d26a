"""The rules for a stream's tags."""

from sqlalchemy import Connection

from eigenstream.errors import Invalid
from eigenstream_service.store import tags
from eigenstream_service.store.streams import Stream

MOST_TAGS = 1000


def check_new_tag(connection: Connection, stream: Stream, tag: str) -> None:
    if len(tags.of_stream(connection, stream.id).keys() | {tag}) > MOST_TAGS:
        raise Invalid("too_many_tags", f"a stream may have {MOST_TAGS:,} tags; delete one")
