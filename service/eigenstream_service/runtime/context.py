"""What one web worker holds while it runs."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from eigenstream.linalg.blas import single_threaded_blas
from eigenstream_service.models.cache import ModelCache
from eigenstream_service.runtime.housekeeping import Housekeeping
from eigenstream_service.runtime.offloading import Offload
from eigenstream_service.settings import Settings
from eigenstream_service.store import open_database
from eigenstream_service.streams.ingest import Ingest
from eigenstream_service.streams.name_cache import NameCache

Result = TypeVar("Result")


class Context(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.enter_context(single_threaded_blas())  # requests compute side by side
        self.settings = settings
        self.bytes_in_flight = 0
        #: Set at the signal to stop, while requests are still being finished.
        self.stopping = threading.Event()
        self.database = open_database(settings.database_url, settings.data_dir)
        self.callback(self.database.close)
        self.names = NameCache(self.database)
        self.models = ModelCache(self.database, self.names)
        self.ingest = Ingest(settings, self.database, self.names)
        self.callback(self.ingest.close)
        #: Fits have threads of their own, so that a queue of them holds up nothing else.
        self.fit_threads = self.enter_context(ThreadPoolExecutor(4, "fit"))
        self.offload = Offload(self.database)
        self.callback(self.offload.close)
        self.callback(
            Housekeeping(settings, self.database, self.ingest, self.offload, self.stopping).close
        )

    async def read(self, query: Callable[[Connection], Result]) -> Result:
        return await asyncio.to_thread(_inside, self.database.read, query)

    async def write(self, stream: str | None, change: Callable[[Connection], Result]) -> Result:
        transaction = partial(self.database.write, *filter(None, [stream]))
        return await asyncio.to_thread(_inside, transaction, change)


def _inside(transaction: Callable[[], Any], work: Callable[[Connection], Result]) -> Result:
    with transaction() as connection:
        return work(connection)
