"""A process's caches: what names mean, briefly, and models, which never change."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection

from eigenstream.errors import NotPossible, quote
from eigenstream.model import Model
from eigenstream_service.payloads import unpack
from eigenstream_service.problems import NotFound, no_stream
from eigenstream_service.store import models, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.models import ModelKey
from eigenstream_service.store.streams import Stream

#: A change waits this long before it is answered, so that no process still serves the old answer.
NAME_SECONDS = 0.05

_MOST_NAMES = 4096
_MODEL_BYTES = 2**29

Found = TypeVar("Found")


class Names:
    """Used from the event loop only. Its lookups take microseconds and never wait for a writer."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._meanings: dict[Any, tuple[float, Any]] = {}
        self._models: OrderedDict[int, tuple[int, asyncio.Future[Model]]] = OrderedDict()

    def stream(self, name: str) -> Stream | None:
        stream = self._look_up(name, lambda connection: streams.find(connection, name))
        if stream is None or stream.schema is None:  # a first chunk changes this without waiting
            self.forget(name)
        return stream

    def forget(self, name: str) -> None:
        self._meanings.pop(name, None)

    async def model(self, name: str, reference: str) -> tuple[int, Model]:
        """The version and the model that `reference` means in a stream."""
        key = self._look_up((name, reference), lambda found: find_model(found, name, reference))
        if key.id not in self._models:
            loading = asyncio.get_running_loop().run_in_executor(None, self._load, key)
            self._models[key.id] = (0, loading)
            loading.add_done_callback(lambda done: self._loaded(key.id, done))
        self._models.move_to_end(key.id)
        model = self._models[key.id][1]
        return key.version, model.result() if model.done() else await asyncio.shield(model)

    def _look_up(self, name: Any, find: Callable[[Connection], Found]) -> Found:
        now = time.monotonic()  # taken before the read, so that the answer is never older than it
        expires, meaning = self._meanings.get(name, (0.0, None))
        if now >= expires:
            with self._database.read() as connection:
                meaning = find(connection)
            if len(self._meanings) >= _MOST_NAMES:
                self._meanings.clear()
            self._meanings[name] = (now + NAME_SECONDS, meaning)
        found: Found = meaning
        return found

    def _load(self, key: ModelKey) -> Model:
        with self._database.read() as connection:
            payload = models.payload(connection, key.id)
        if payload is None:
            raise NotFound("model_not_found", f"model {key.version} was just deleted")
        model: Model = unpack(payload)
        return model

    def _loaded(self, model_id: int, loading: asyncio.Future[Model]) -> None:
        self._models.pop(model_id, None)
        if loading.cancelled() or loading.exception():
            return
        # Projecting keeps a second copy of the axes.
        self._models[model_id] = (2 * loading.result().components.nbytes + 2**16, loading)
        total = sum(size for size, _ in self._models.values())
        while total > _MODEL_BYTES and len(self._models) > 1:
            total -= self._models.popitem(last=False)[1][0]


def find_stream(connection: Connection, name: str) -> Stream:
    if (stream := streams.find(connection, name)) is None:
        raise no_stream(name)
    return stream


def find_model(connection: Connection, name: str, reference: str) -> ModelKey:
    stream = find_stream(connection, name)
    if reference == "latest":
        if (key := models.find(connection, stream.id, None)) is None:
            message = f"stream {quote(name)} has no model yet; POST /v1/streams/{name}/models"
            raise NotPossible("no_model", message)
        return key
    is_version = reference.isascii() and reference.isdigit() and len(reference) < 10
    if not is_version or (key := models.find(connection, stream.id, int(reference))) is None:
        message = f"stream {quote(name)} has no model {quote(reference)}; give a version or latest"
        raise NotFound("model_not_found", message)
    return key
