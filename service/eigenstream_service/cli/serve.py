"""`eigenstream serve`."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from contextlib import nullcontext
from typing import Any

import click

from eigenstream.compute.allocator import keep_freed_memory
from eigenstream_service.cli.setting_flags import database_of, flags_for_settings, given_settings
from eigenstream_service.runtime.logs import configure_logs, log_config
from eigenstream_service.runtime.subprocesses import exit_when_readable
from eigenstream_service.settings import TOKEN_SETTINGS, ServerSettings, Settings

#: Counters are mapped files, and writing to one on a full disk would kill its process.
_MEMORY_FOLDER = "/dev/shm"
#: How workers learn their settings; and where they count, which prometheus_client reads on import.
_SETTINGS_VARIABLE, _METRICS_VARIABLE = "EIGENSTREAM_SERVE_SETTINGS", "PROMETHEUS_MULTIPROC_DIR"


@click.command(
    "serve",
    params=flags_for_settings(dict.fromkeys(["host", "port", "workers", *Settings.model_fields])),
)
def serve_command(**flags: Any) -> None:
    """Serve the HTTP API. Any address but loopback needs EIGENSTREAM_TOKEN."""
    import uvicorn

    settings = given_settings(ServerSettings, flags | _tokens())
    with database_of(settings) as database:
        database.migrate()  # here, so that its troubles are plain errors
    configure_logs(settings.log_level)
    # uvicorn raises the signal again once it has stopped, which would skip the cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    place = _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="eigenstream-metrics-", dir=place) as counters:
        os.environ[_METRICS_VARIABLE] = counters
        os.environ[_SETTINGS_VARIABLE] = settings.model_dump_json()
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            lifespan="on",
            ws="none",
            log_config=log_config(settings.log_level),
            access_log=False,  # queries can hold rows
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=65,  # longer than clients and proxies keep idle connections
            timeout_graceful_shutdown=20,
            timeout_worker_healthcheck=30,
        )


def worker_app() -> Any:
    """The app for a process that does nothing else, and so may be set up for it."""
    from eigenstream_service.http.app import App

    class WorkerApp(App):
        def _start(self) -> Any:
            context = super()._start()
            context.enter_context(context.blas_limit)  # once, and not for each request
            context.blas_limit = nullcontext()
            _notice_signals(context.stopping)
            return context

    if (parent := multiprocessing.parent_process()) is not None:
        exit_when_readable(parent.sentinel)
    keep_freed_memory()
    settings = ServerSettings(**json.loads(os.environ[_SETTINGS_VARIABLE]), **_tokens())
    return WorkerApp(settings, os.environ[_METRICS_VARIABLE])


def _tokens() -> dict[str, Any]:
    """They are never flags, which show in the list of processes."""
    return {n: os.environ.get(f"EIGENSTREAM_{n.upper()}", "") for n in TOKEN_SETTINGS.values()}


def _notice_signals(stopping: threading.Event) -> None:
    """uvicorn waits for requests before it tells the app, and some of them would wait for jobs."""

    def handle(number: int, frame: object) -> None:
        stopping.set()
        handlers[number](number, frame)

    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers: dict[int, Any] = {number: signal.signal(number, handle) for number in numbers}
