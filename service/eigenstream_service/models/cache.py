"""A process's caches: what names mean, briefly, and models, which never change."""

import asyncio
import re
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from eigenstream.errors import NotPossible, quote
from eigenstream.model.fitted import Model
from eigenstream_service.options import DEFAULT_TAG, LATEST, TAG_NAME
from eigenstream_service.problems import NotFound, no_stream
from eigenstream_service.store import models, streams, tags
from eigenstream_service.store.database import Database
from eigenstream_service.store.models import ModelKey
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.payloads import unpack

#: A change waits this long before it is answered, so that no process still serves the old answer.
NAME_SECONDS = 0.05

_MOST_NAMES = 4096
_MODEL_BYTES = 2**30
#: Loading a model lets go of those unused for this long, or refits would fill the cache.
_IDLE_SECONDS = 30

Found = TypeVar("Found")


class Names:
    """Used from the event loop only. Its lookups never wait for a writer."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._meanings: dict[Any, tuple[float, asyncio.Future[Any]]] = {}
        self._reader = ThreadPoolExecutor(2, "names")
        self._models: OrderedDict[int, tuple[int, asyncio.Future[Model | None]]] = OrderedDict()
        self._used: dict[int, float] = {}

    async def stream(self, name: str) -> Stream | None:
        stream = await self._look_up(name, lambda connection: streams.find(connection, name))
        if stream is None or stream.schema is None:  # a first chunk changes this without waiting
            self.forget(name)
        return stream

    def forget(self, name: Any) -> None:
        self._meanings.pop(name, None)

    async def model(self, name: str, reference: str | None) -> tuple[int, Model]:
        """The version and the model that `reference` means in a stream."""
        while True:
            key = await self._look_up((name, reference), lambda c: find_model(c, name, reference))
            if key.id not in self._models:
                loading = asyncio.get_running_loop().run_in_executor(None, self._load, key)
                self._models[key.id] = (0, loading)
                loading.add_done_callback(partial(self._loaded, key.id))
            self._models.move_to_end(key.id)
            self._used[key.id] = time.monotonic()
            loaded = self._models[key.id][1]
            if model := loaded.result() if loaded.done() else await asyncio.shield(loaded):
                return key.version, model
            self.forget((name, reference))  # it was just deleted, so the name means another

    async def _look_up(self, name: Any, find: Callable[[Connection], Found]) -> Found:
        now = time.monotonic()  # taken before the read, so that the answer is never older than it
        expires, meaning = self._meanings.get(name, (0.0, None))
        if meaning is None or now >= expires:
            loop = asyncio.get_running_loop()
            if self._database.is_remote:  # requests that come meanwhile share the one read
                meaning = loop.run_in_executor(self._reader, self._read, find)
            else:
                meaning = loop.create_future()
                meaning.set_result(self._read(find))
            if len(self._meanings) >= _MOST_NAMES:
                self._meanings.clear()
            self._meanings[name] = (now + NAME_SECONDS, meaning)
        try:
            found: Found = meaning.result() if meaning.done() else await asyncio.shield(meaning)
        except Exception:
            self.forget(name)
            raise
        return found

    def _read(self, find: Callable[[Connection], Found]) -> Found:
        with self._database.read() as connection:
            return find(connection)

    def _load(self, key: ModelKey) -> Model | None:
        with self._database.read() as connection:
            payload = models.payload(connection, key.id)
        return None if payload is None else unpack(payload)

    def _loaded(self, model_id: int, loading: asyncio.Future[Model | None]) -> None:
        self._models.pop(model_id, None)
        if loading.cancelled() or loading.exception() or (model := loading.result()) is None:
            self._used.pop(model_id, None)
            return
        # Applying a model in every way keeps four more copies of its axes.
        self._models[model_id] = (
            5 * model.components.nbytes + 300 * len(model.schema.fields) + 2**14,
            loading,
        )
        total = sum(size for size, _ in self._models.values())
        idle = time.monotonic() - _IDLE_SECONDS
        for oldest in list(self._models)[:-1]:
            if total <= _MODEL_BYTES and self._used.get(oldest, 0) > idle:
                break
            total -= self._models.pop(oldest)[0]
            self._used.pop(oldest, None)


def find_stream(connection: Connection, name: str) -> Stream:
    if (stream := streams.find(connection, name)) is None:
        raise no_stream(name)
    return stream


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
