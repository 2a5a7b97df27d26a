"""Which model a version, a tag or "latest" means."""

import re

from sqlalchemy import Connection

from eigenstream.errors import NotPossible, quote
from eigenstream_service.options import DEFAULT_TAG, LATEST, TAG_NAME
from eigenstream_service.problems import NotFound
from eigenstream_service.store import models, tags
from eigenstream_service.store.models import ModelKey
from eigenstream_service.streams.lookup import find_stream


def find_model(connection: Connection, name: str, reference: str | None) -> ModelKey:
    stream = find_stream(connection, name)
    key = tags.find(connection, stream.id, DEFAULT_TAG) if reference is None else None
    if reference is None or reference == LATEST:
        if (key := key or models.find(connection, stream.id, None)) is None:
            message = f"stream {quote(name)} has no model yet; POST /v1/streams/{name}/models"
            raise NotPossible("no_model", message)
    elif re.fullmatch(TAG_NAME, reference):
        key = tags.find(connection, stream.id, reference)
    elif re.fullmatch("[0-9]{1,9}", reference):
        key = models.find(connection, stream.id, int(reference))
    if key is None:
        message = f"stream {quote(name)} has no model {quote(reference)}"
        raise NotFound("model_not_found", f"{message}; give a version, a tag or latest")
    return key
