"""The processes that a service starts. Each runs a module, and ends when its parent does.

They are not made by `multiprocessing`, which would run the embedding program's main module again.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from eigenstream.compute.executor import ignore
from eigenstream_service.runtime.logs import configure_logs
from eigenstream_service.settings import Settings


class Child:
    def __init__(self, module: str, settings: Settings) -> None:
        self.pipe, theirs = Pipe()
        with theirs:  # once only the child has that end, its death closes the pipe
            command = [sys.executable, "-P", "-m", module, str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()]
            )
        self.pipe.send(settings)

    def close(self) -> None:
        self.process.communicate()  # closing its input ends it


def start_as_child() -> tuple[Settings, Connection]:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which ends this
    os.nice(10)  # requests come first
    pipe = Connection(int(sys.argv[1]))
    settings: Settings = pipe.recv()
    configure_logs(settings.log_level)
    return settings, pipe


def exit_when_readable(*files: Any, first: Callable[[], None] = ignore) -> None:
    """A process that outlived a killed parent would keep its port, or its locks."""

    def watch() -> None:
        wait(files)
        try:
            first()
        finally:
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
