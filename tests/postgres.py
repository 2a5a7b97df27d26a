"""A real PostgreSQL on loopback, in a folder of its own."""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

PASSWORD = "pg-s3cret"


def programs():
    """The folder of PostgreSQL's server programs, or None. Debian keeps them off the PATH."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, parent=None):
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-", dir=parent))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        options = ["-D", "data", "-U", "test", "--pwfile", "password", "-A", "scram-sha-256"]
        assert self._run("initdb", *options, "-E", "UTF8", "--no-sync").wait() == 0

    def url(self, name):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"d{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        settings = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N", "300"]
        self._process = self._run("postgres", "-D", "data", *settings)
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            if self._process.poll() is not None:  # a killed process still held its memory
                self._process = self._run("postgres", "-D", "data", *settings)
            with contextlib.suppress(psycopg.OperationalError):
                return psycopg.connect(self.url("postgres")).close()
            time.sleep(0.05)
        raise AssertionError("PostgreSQL did not start")

    def kill(self):
        """kill -9 of every process. They share no process group."""
        first = psutil.Process(self._process.pid)
        first.suspend()
        for process in (*first.children(recursive=True), first):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        psutil.Process(self._process.pid).send_signal(3)  # SIGQUIT: at once, but freeing its memory
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, program, *arguments):
        return subprocess.Popen(
            [programs() / program, *arguments],
            cwd=self._folder,
            user=self._user,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
