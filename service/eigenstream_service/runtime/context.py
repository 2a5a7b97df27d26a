"""What a running service holds, in one process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from typing import TypeVar

from sqlalchemy import Connection

from eigenstream.linalg.blas import single_threaded_blas
from eigenstream_service.models.cache import ModelCache
from eigenstream_service.runtime.housekeeping import Housekeeping
from eigenstream_service.runtime.metrics import Metrics
from eigenstream_service.runtime.offloading import Offload
from eigenstream_service.settings import Settings
from eigenstream_service.store import open_database
from eigenstream_service.streams.ingest import Ingest
from eigenstream_service.streams.name_cache import NameCache, wait_for_name_caches

Result = TypeVar("Result")


class Context(ExitStack):
    def __init__(self, settings: Settings, metrics_folder: str | None) -> None:
        super().__init__()
        self.settings = settings
        self.bytes_in_flight = 0
        #: Each request enters this, since requests compute side by side.
        self.blas_limit: AbstractContextManager[None] = single_threaded_blas()
        #: Set when the service is told to stop, while requests are still being finished.
        self.stopping = threading.Event()
        self.database = database = open_database(settings.database_url, settings.data_dir)
        self.callback(database.close)
        database.migrate()
        database.erase_deleted()  # in case the last run was killed just after a delete
        self.metrics = Metrics(database, metrics_folder)
        self.names = NameCache(database)
        self.models = ModelCache(database, self.names)
        self.ingest = Ingest(settings, database, self.names, self.metrics.count_rows)
        self.callback(self.ingest.close)
        #: Fits have threads of their own, so that a queue of them holds up nothing else.
        self.fit_threads = self.enter_context(ThreadPoolExecutor(4, "fit"))
        self.offload = self.enter_context(closing(Offload(settings, database)))
        chores = Housekeeping(settings, database, self.ingest, self.offload, self.stopping)
        self.callback(chores.close)

    async def read(self, query: Callable[[Connection], Result]) -> Result:
        def in_snapshot() -> Result:
            with self.database.read() as connection:
                return query(connection)

        return await asyncio.to_thread(in_snapshot)

    async def write(
        self, stream: str | None, work: Callable[[Connection], Result], erases: bool = False
    ) -> Result:
        """A change in one transaction. With `erases`, what it deleted also leaves the disk."""

        def in_transaction() -> Result:
            with self.database.write(*filter(None, [stream])) as connection:
                result = work(connection)
            if erases:
                self.database.erase_deleted()
            return result

        return await self.change(in_transaction)

    async def change(
        self, work: Callable[[], Result], threads: ThreadPoolExecutor | None = None
    ) -> Result:
        """Returns only when no process of the service still gives an answer from before `work`."""
        result = await asyncio.get_running_loop().run_in_executor(threads, work)
        await wait_for_name_caches()
        return result
