"""A real Dask cluster on loopback, from the commands that the compose file runs."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import yaml
from distributed import Client

from tests.answers import ROOT
from tests.servers import clean_environment, free_port

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


class Cluster:
    def __init__(self, folder, workers=2):
        self.port = free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self._folder, self._count, self._processes = folder, workers, []

    def on_loopback(self, command):
        """A container's command, with the scheduler's name and port made local."""
        program, action, *rest = command
        local = (a.replace("scheduler:8786", f"127.0.0.1:{self.port}") for a in rest)
        swaps = {"scheduler": "127.0.0.1", "8786": str(self.port)}
        return [
            str(Path(sys.executable).with_name(program)),
            action,
            *(swaps.get(a, a) for a in local),
        ]

    def tasks_run(self):
        return sum(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def __enter__(self):
        for service in ("scheduler", *["worker"] * self._count):
            self._processes.append(
                subprocess.Popen(
                    self.on_loopback(SERVICES[service]["command"]),
                    cwd=self._folder,
                    env=clean_environment(DASK_TEMPORARY_DIRECTORY=self._folder),
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            )
        self.client = Client(self.address, set_as_default=False, timeout=60)
        self.client.wait_for_workers(self._count, timeout=60)
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
