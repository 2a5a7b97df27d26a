"""Work on wide streams, done in other processes.

Copying their Moments to or from the database holds the GIL, which would stall every request.
Such a process also returns its memory when it ends, and takes nothing with it if it is killed.
"""

import logging
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from eigenstream.errors import EigenstreamError
from eigenstream.linalg.blas import single_threaded_blas
from eigenstream.linalg.spectra import LARGE_MATRIX
from eigenstream_service.problems import Busy
from eigenstream_service.runtime.subprocesses import Child, exit_when_readable, start_as_child
from eigenstream_service.settings import Settings
from eigenstream_service.store import open_database
from eigenstream_service.store.database import Database

Result = TypeVar("Result")

_log = logging.getLogger(__spec__.name)


class Offload:
    """A process for each caller. The standard pool can hang when one of its own is killed."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._lock = threading.Lock()
        self._children: list[Child] = []
        self._idle: list[Child] = []
        self._is_closed = False

    def run(self, width: int, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work(database, *arguments)`, here or elsewhere. It waits for the result."""
        if width < LARGE_MATRIX:
            with single_threaded_blas():
                return work(self._database, *arguments)
        result: Result
        try:
            (child := self._take()).pipe.send((work, arguments))
            result, error = child.pipe.recv()
        except (EOFError, OSError):
            message = "the process doing this died, perhaps for lack of memory; retry under a key"
            raise Busy("process_died", message) from None
        with self._lock:
            self._idle.append(child)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Work that is still going is in a transaction or has written nothing, so it can go."""
        with self._lock:
            self._is_closed = True
            for child in self._children:
                child.process.kill()
                child.close()

    def _take(self) -> Child:
        with self._lock:
            if self._is_closed:
                raise Busy("stopping", "this process is shutting down")
            self._children = [child for child in self._children if child.process.poll() is None]
            self._idle = [child for child in self._idle if child in self._children]
            if self._idle:
                return self._idle.pop()
            self._children.append(Child(__name__, self._settings))
            return self._children[-1]


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # its parent ends it, after its requests
    settings, pipe = start_as_child()
    exit_when_readable(sys.stdin)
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


if __name__ == "__main__":
    main()
