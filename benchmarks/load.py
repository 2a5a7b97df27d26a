"""Servers on loopback, and load on them from wrk."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

EIGENSTREAM = Path(sys.executable).with_name("eigenstream")

_SCRIPT = """
local file = io.open(os.getenv("BODY"), "rb")
wrk.method = "POST"
wrk.body = file:read("*a")
wrk.headers["Content-Type"] = os.getenv("TYPE")
wrk.headers["Accept"] = os.getenv("TYPE")
local run, count = os.getenv("KEY"), 0
if run ~= "" then
  request = function()
    count = count + 1
    wrk.headers["Idempotency-Key"] = run .. "-" .. count
    return wrk.format()
  end
end
"""


@contextmanager
def serving(*command, **environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [*map(str, command), "--port", str(port)]
    process = subprocess.Popen(arguments, env=os.environ | environment, stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            _wait_for(client)
            yield client
    finally:
        process.terminate()
        process.wait()


def _wait_for(client):
    for _ in range(300):
        try:
            return client.get("/healthz")
        except httpx.TransportError:
            time.sleep(0.1)
    raise SystemExit("a server did not start")


def rate(client, path, body, media_type, folder, seconds, keyed=False):
    """Requests a second over 8 connections. Any failed request ends the benchmark."""
    if shutil.which("wrk") is None:
        raise SystemExit("install wrk to run the HTTP benchmarks")
    (folder / "body").write_bytes(body)
    (folder / "post.lua").write_text(_SCRIPT)
    key = str(time.time_ns()) if keyed else ""
    output = subprocess.check_output(
        [
            *("wrk", "-t1", "-c8", f"-d{seconds}s", "--timeout", "30s"),
            *("-s", folder / "post.lua", str(client.base_url.join(path))),
        ],
        env=os.environ | {"BODY": str(folder / "body"), "TYPE": media_type, "KEY": key},
        text=True,
    )
    if "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(output)
    client.get("/healthz")  # waits for the requests that wrk left behind
    time.sleep(0.5)
    return float(re.search(r"Requests/sec:\s*([\d.]+)", output)[1])


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()
