"""The models that a process has loaded. They never change, so they are kept by id."""

import asyncio
import time
from collections import OrderedDict
from functools import partial

from eigenstream.model.fitted import FittedModel
from eigenstream_service.models.lookup import find_model
from eigenstream_service.store import models
from eigenstream_service.store.database import Database
from eigenstream_service.store.models import ModelKey
from eigenstream_service.streams.name_cache import NameCache
from eigenstream_service.streams.payloads import unpack

_MODEL_BYTES = 2**30
#: Loading a model lets go of those unused for this long, or refits would fill the cache.
_IDLE_SECONDS = 30


class ModelCache:
    """Used from the event loop only."""

    def __init__(self, database: Database, names: NameCache) -> None:
        self._database = database
        self._names = names
        self._models: OrderedDict[int, tuple[int, asyncio.Future[FittedModel | None]]] = (
            OrderedDict()
        )
        self._used: dict[int, float] = {}

    async def get(self, name: str, reference: str | None) -> tuple[int, FittedModel]:
        """The version and the model that `reference` means in a stream."""
        while True:
            key = await self._names.look_up(
                (name, reference), lambda c: find_model(c, name, reference)
            )
            if key.id not in self._models:
                loading = asyncio.get_running_loop().run_in_executor(None, self._load, key)
                self._models[key.id] = (0, loading)
                loading.add_done_callback(partial(self._loaded, key.id))
            self._models.move_to_end(key.id)
            self._used[key.id] = time.monotonic()
            loaded = self._models[key.id][1]
            if model := loaded.result() if loaded.done() else await asyncio.shield(loaded):
                return key.version, model
            self._names.forget((name, reference))  # it was just deleted, so the name means another

    def _load(self, key: ModelKey) -> FittedModel | None:
        with self._database.read() as connection:
            payload = models.payload(connection, key.id)
        return None if payload is None else unpack(payload)

    def _loaded(self, model_id: int, loading: asyncio.Future[FittedModel | None]) -> None:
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
