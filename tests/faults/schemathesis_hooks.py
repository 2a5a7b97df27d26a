"""Schemathesis loads this. It sends generated bodies of these types as they are."""

import schemathesis

from eigenstream.io.formats import FORMATS, JSON

_TYPES = ["application/zip", *(known.media_types[0] for known in FORMATS if known is not JSON)]


@schemathesis.serializer(*_TYPES)
def as_bytes(context, value):
    return value.data if hasattr(value, "data") else str(value).encode(errors="replace")
