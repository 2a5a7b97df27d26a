"""Servers on loopback, and load on them from wrk."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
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
local run, streams, count = os.getenv("KEY"), tonumber(os.getenv("STREAMS")), 0
if run ~= "" then
  request = function()
    count = count + 1
    wrk.headers["Idempotency-Key"] = run .. "-" .. count
    return wrk.format(nil, string.format(os.getenv("TARGET"), count % streams))
  end
end
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def serving(*command, **environment):
    port = free_port()
    return running([*command, "--port", port], port, None, **environment)


@contextmanager
def running(command, port, folder, **environment):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        list(map(str, command)), cwd=folder, env=os.environ | environment, **quiet
    )
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            wait_for(lambda: client.get("/healthz"))
            yield client
    finally:
        process.terminate()
        process.wait()


def wait_for(answer):
    for _ in range(600):
        with suppress(httpx.TransportError):
            if answer():
                return
        time.sleep(0.1)
    raise SystemExit("a server did not start")


def rate(client, path, body, media_type, folder, seconds, keyed=False, connections=8, streams=1):
    """Requests a second. A keyed `path` may have %d for a stream's number."""
    if shutil.which("wrk") is None:
        raise SystemExit("install wrk to run the HTTP benchmarks")
    (folder / "body").write_bytes(body)
    (folder / "post.lua").write_text(_SCRIPT)
    key = str(time.time_ns()) if keyed else ""
    output = subprocess.check_output(
        [
            *("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"),
            *("-s", folder / "post.lua", str(client.base_url.join("/" if keyed else path))),
        ],
        env=os.environ
        | {
            "BODY": str(folder / "body"),
            "TYPE": media_type,
            "KEY": key,
            "STREAMS": str(streams),
            "TARGET": path,
        },
        text=True,
    )
    if "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(output)
    client.get("/healthz")  # waits for the requests that wrk left behind
    time.sleep(0.2)
    return float(re.search(r"Requests/sec:\s*([\d.]+)", output)[1])


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()
