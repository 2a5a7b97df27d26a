"""Work on wide streams, done in other processes.

Copying their Moments to or from the database holds the GIL, which would stall every request.
Such a process also returns its memory when it ends, and takes nothing with it if it is killed.
"""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from eigenstream.errors import EigenstreamError
from eigenstream.linalg.spectra import LARGE_MATRIX
from eigenstream_service.problems import Busy
from eigenstream_service.runtime.logs import configure_logs
from eigenstream_service.settings import Settings
from eigenstream_service.store import open_database
from eigenstream_service.store.database import Database

Result = TypeVar("Result")

_log = logging.getLogger(__name__)


class Offload:
    """A process for each caller. The standard pool can hang when one of its own is killed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._idle: list[tuple[BaseProcess, Connection]] = []
        self._is_closed = False

    def run(self, width: int, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work(database, *arguments)`, here or elsewhere. It waits for the result."""
        if width < LARGE_MATRIX:
            return work(self._database, *arguments)
        process, pipe = self._take()
        result: Result
        try:
            pipe.send((work, arguments))
            result, error = pipe.recv()
        except (EOFError, OSError):
            message = "the process doing this died, perhaps for lack of memory; retry under a key"
            raise Busy("process_died", message) from None
        with self._lock:
            self._idle.append((process, pipe))
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Work that is still going is in a transaction or has written nothing, so it can go."""
        with self._lock:
            self._is_closed = True
            for child in multiprocessing.active_children():
                child.kill()
                child.join()

    def _take(self) -> tuple[BaseProcess, Connection]:
        with self._lock:
            if self._is_closed:
                raise Busy("stopping", "this process is shutting down")
            self._idle = [pair for pair in self._idle if pair[0].is_alive()]
            if self._idle:
                return self._idle.pop()
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            with theirs:  # once only the child has that end, its death closes the pipe
                process = context.Process(target=_serve, args=(theirs,))
                process.start()
            return process, ours


def end_with_parent() -> None:
    """A process that outlived a killed parent would keep its port, or its locks."""

    def wait(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    if (parent := multiprocessing.parent_process()) is not None:
        threading.Thread(target=wait, args=(parent,), daemon=True).start()


def _serve(pipe: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # its worker ends it, after its requests
        signal.signal(number, signal.SIG_IGN)
    end_with_parent()
    os.nice(10)
    settings = Settings.handed_over()
    configure_logs(settings.log_level)
    database = open_database(settings.database_url, settings.data_dir)
    with suppress(EOFError):
        while True:
            work, arguments = pipe.recv()
            try:
                pipe.send((work(database, *arguments), None))
            except Exception as error:
                if not isinstance(error, EigenstreamError):  # its trace does not travel
                    _log.exception("%s failed", work.__name__)
                pipe.send((None, error))
