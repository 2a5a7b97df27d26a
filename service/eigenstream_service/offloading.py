"""Work on wide streams, done in other processes.

Copying their Moments to or from the database holds the GIL, which would stall every request.
Such a process also returns its memory when it ends, and takes nothing with it if it is killed.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import cache
from typing import Any, TypeVar

from eigenstream.spectra import LARGE_MATRIX
from eigenstream_service.logs import configure_logs
from eigenstream_service.problems import Busy
from eigenstream_service.settings import Settings
from eigenstream_service.store import open_database
from eigenstream_service.store.database import Database

_PROCESSES = 4

Result = TypeVar("Result")


class Offload:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def run(self, width: int, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work(database, *arguments)`, here or elsewhere. It waits for the result."""
        if width < LARGE_MATRIX:
            return work(self._database, *arguments)
        with self._lock:
            context = multiprocessing.get_context("spawn")
            pool = self._pool = self._pool or ProcessPoolExecutor(_PROCESSES, context, _begin)
        try:
            return pool.submit(_work, work, *arguments).result()
        except BrokenProcessPool:
            with self._lock:
                self._pool = None if self._pool is pool else self._pool
            message = "the process doing this died, perhaps for lack of memory; retry under a key"
            raise Busy("process_died", message) from None

    def close(self) -> None:
        """Work that is still going is in a transaction or has written nothing, so it can go."""
        for child in multiprocessing.active_children():
            child.kill()
        if self._pool is not None:
            self._pool.shutdown()


def end_with_parent() -> None:
    """A process that outlived a killed parent would keep its port, or its locks."""

    def wait(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    if (parent := multiprocessing.parent_process()) is not None:
        threading.Thread(target=wait, args=(parent,), daemon=True).start()


def _begin() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # its worker ends it, after its requests
        signal.signal(number, signal.SIG_IGN)
    end_with_parent()
    os.nice(10)
    configure_logs(Settings.handed_over().log_level)


def _work(work: Callable[..., Result], *arguments: Any) -> Result:
    return work(_database(), *arguments)


@cache
def _database() -> Database:
    settings = Settings.handed_over()
    return open_database(settings.database_url, settings.data_dir)
