"""The rules for a stream's tags."""

import re

from sqlalchemy import Connection

from eigenstream.errors import Invalid, quote
from eigenstream_service.options import LATEST, TAG_NAME
from eigenstream_service.store import tags
from eigenstream_service.store.streams import Stream

MOST_TAGS = 1000


def check_new_tag(connection: Connection, stream: Stream, tag: str) -> None:
    if len(tags.of_stream(connection, stream.id).keys() | {tag}) > MOST_TAGS:
        raise Invalid("too_many_tags", f"a stream may have {MOST_TAGS:,} tags; delete one")


def checked_tag(tag: str) -> str:
    if not re.fullmatch(TAG_NAME, tag) or tag == LATEST:
        rule = "up to 64 letters, digits, _ . and -, starting with a letter, other than latest"
        raise Invalid("invalid_name", f"{quote(tag)} cannot name a tag; use {rule}")
    return tag
