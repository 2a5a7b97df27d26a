"""The service as real processes on loopback, or as an app in this process."""

import contextlib
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import uvicorn
from fastapi.testclient import TestClient

from eigenstream.io.zipped import from_zip
from eigenstream.moments.moments import moments_from
from eigenstream_service import Settings, create_app
from tests.answers import npy

EIGENSTREAM = Path(sys.executable).with_name("eigenstream")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def clean_environment(**variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("EIGENSTREAM")}
    return kept | {name: str(value) for name, value in variables.items()}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def answers(client):
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


class Server:
    def __init__(self, folder, *flags, database_url=None, log=None, **variables):
        self.folder, self.database_url, self._log = folder, database_url, log
        if database_url:
            variables["EIGENSTREAM_DATABASE_URL"] = database_url
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [EIGENSTREAM, "serve", "--data-dir", folder, "--port", self.port, *flags]
        self.environment = clean_environment(**variables)
        # A connection for each request, so that requests spread over the workers.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.client = httpx.Client(base_url=self.url, timeout=60, limits=limits, trust_env=False)

    def start(self):
        command = list(map(str, self.command))
        self.process = subprocess.Popen(
            command, env=self.environment, stderr=self._log, start_new_session=True
        )
        eventually(lambda: self.process.poll() is not None or answers(self.client))
        assert self.process.poll() is None, "the server did not start"

    def kill(self):
        """kill -9 of every process."""
        counters = set()
        with contextlib.suppress(psutil.Error):
            for process in (psutil.Process(self.process.pid), *self.children("spawn_main")):
                paths = (Path(file.path).parent for file in process.open_files())
                counters.update(p for p in paths if p.name.startswith("eigenstream-metrics-"))
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.wait_for_port()
        for path in counters:  # killed, it cannot clear them away itself
            shutil.rmtree(path, ignore_errors=True)

    def wait_for_port(self):
        def is_free():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) != 0

        eventually(is_free)

    def children(self, marker):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if marker in " ".join(child.cmdline()):
                    found.append(child)
        return found

    def stream(self, name):
        return Stream(self.client, name)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()


@contextlib.contextmanager
def embedded(**settings):
    with TestClient(create_app(Settings(**settings))) as client:
        yield SimpleNamespace(client=client, stream=partial(Stream, client))


@contextlib.contextmanager
def listening(app):
    """An app's URL, while it is served on a thread of this process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Stream:
    def __init__(self, client, name):
        self.client = client
        self.name = name
        self.path = f"/v1/streams/{name}"

    def post(self, action, body=b"", headers=None, **query):
        """Arrays go as npy, text and bytes as they are, and anything else as JSON."""
        body = npy(body) if isinstance(body, np.ndarray) else body
        content = {"content" if isinstance(body, bytes | str) else "json": body}
        return self.client.post(f"{self.path}/{action}", params=query, headers=headers, **content)

    def get(self, action="", **query):
        return self.client.get(f"{self.path}/{action}".rstrip("/"), params=query)

    def put(self, action="", **body):
        return self.client.put(f"{self.path}/{action}".rstrip("/"), json=body)

    def delete(self, action=""):
        return self.client.delete(f"{self.path}/{action}".rstrip("/"))

    def parts(self):
        """Each part's rows."""
        return {part["name"]: part["rows"] for part in ok(self.get("parts"))["items"]}

    def moments(self, **window):
        response = self.get("moments", **window)
        assert response.status_code == 200, response.text
        return moments_from(from_zip(response.content))

    def add(self, body, **query):
        return ok(self.post("chunks", body, **query))

    def fit(self, **options):
        return ok(self.post("models", options), 201)

    def table(self, name):
        return np.load(io.BytesIO(self.get(f"models/latest/{name}", format="npy").content))

    def scores(self, body, **query):
        return np.array(ok(self.post("project", body, **query))["scores"])

    def describe(self):
        return ok(self.get())

    def start_import(self, source, **options):
        return ok(self.post("imports", {"source": str(source), **options}), 202)["id"]

    def job(self, job_id, wait=50):
        return ok(self.client.get(f"/v1/jobs/{job_id}", params={"wait": wait}))

    def imported(self, source, **options):
        return self.job(self.start_import(source, **options))


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, code):
    problem = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert (problem["status"], problem["code"]) == (status, code), problem
    return problem


def as_query(options):
    return {n: ",".join(map(str, v)) if isinstance(v, list) else v for n, v in options.items()}
