"""`eigenstream serve`."""

import os
import signal
import sys
import tempfile
from typing import Any

import click

from eigenstream_service.cli.setting_flags import database_of, flags_for_settings, given_settings
from eigenstream_service.runtime.logs import configure_logs, log_config
from eigenstream_service.settings import HANDOVER_VARIABLE, Settings

#: Counters are mapped files, and writing to one on a full disk would kill its process.
_MEMORY_FOLDER = "/dev/shm"


@click.command("serve", params=flags_for_settings(Settings.model_fields))
def command(**flags: Any) -> None:
    """Serve the HTTP API. Any address but loopback needs EIGENSTREAM_TOKEN."""
    import uvicorn

    settings = given_settings(flags)
    with database_of(settings) as database:
        database.migrate()
        database.erase_deleted()  # in case the last run was killed just after a delete
    configure_logs(settings.log_level)
    # uvicorn raises the signal again once it has stopped, which would skip the cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    place = _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="eigenstream-metrics-", dir=place) as counters:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        os.environ[HANDOVER_VARIABLE] = settings.model_dump_json()
        uvicorn.run(
            "eigenstream_service.http.app:create_worker_app",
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
