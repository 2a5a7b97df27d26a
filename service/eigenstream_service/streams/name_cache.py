"""What names mean in the database, remembered briefly."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from sqlalchemy import Connection

from eigenstream_service.store import streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream

#: How long an answer is kept.
_SECONDS = 0.05
_MOST_NAMES = 4096

Found = TypeVar("Found")


class NameCache:
    """Used from the event loop only. Its lookups never wait for a writer."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._meanings: dict[Any, tuple[float, asyncio.Future[Any]]] = {}
        self._reader = ThreadPoolExecutor(2, "names")

    async def stream(self, name: str) -> Stream | None:
        stream = await self.look_up(name, lambda connection: streams.find(connection, name))
        if stream is None or stream.schema is None:  # a first chunk changes this without waiting
            self.forget(name)
        return stream

    def forget(self, name: Any) -> None:
        self._meanings.pop(name, None)

    async def look_up(self, name: Any, find: Callable[[Connection], Found]) -> Found:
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
            self._meanings[name] = (now + _SECONDS, meaning)
        try:
            found: Found = meaning.result() if meaning.done() else await asyncio.shield(meaning)
        except Exception:
            self.forget(name)
            raise
        return found

    def _read(self, find: Callable[[Connection], Found]) -> Found:
        with self._database.read() as connection:
            return find(connection)


async def wait_for_name_caches() -> None:
    """Returns when every process's cached names from before the call have expired."""
    await asyncio.sleep(_SECONDS)
