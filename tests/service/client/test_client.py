import contextlib
import socket
import socketserver
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

import eigenstream as es
from eigenstream_service import Client, ServiceError
from eigenstream_service.client import batches
from tests.answers import F4, assert_exact, close, correlated, two_pass
from tests.servers import free_port

pytestmark = pytest.mark.real_server

ROWS = correlated(300, 3) + 1e6
FRAME = pd.DataFrame(ROWS, columns=list("abc")).assign(site=["p", "q", "r"] * 100)


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2400)


@contextlib.contextmanager
def losing_replies(port, lost):
    """A proxy on loopback that delivers each request, and drops the replies numbered in `lost`."""
    count = 0

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            nonlocal count
            lines = list(iter(self.rfile.readline, b"\r\n"))
            length = sum(int(h[15:]) for h in lines if h.lower().startswith(b"content-length"))
            lines = [h for h in lines if not h.lower().startswith(b"connection")]
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                upstream.sendall(
                    b"".join(lines) + b"Connection: close\r\n\r\n" + self.rfile.read(length)
                )
                reply = upstream.makefile("rb").read()
            count += 1
            if count not in lost:
                self.wfile.write(reply)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        try:
            yield f"127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
    assert count > max(lost)


def test_it_imports_no_server_code():
    code = "from eigenstream_service import Client; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {
        "fastapi",
        "sqlalchemy",
        "starlette",
        "uvicorn",
        "eigenstream_service.http.app",
    }


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        np.asfortranarray(ROWS),
        FRAME,
        pl.from_pandas(FRAME),
        FRAME.to_dict("records"),
        [{"id": n, "v": row} for n, row in enumerate(ROWS.tolist())],
    ],
    ids=["array", "fortran", "pandas", "polars", "records", "vectors"],
)
def test_rows_of_any_kind_go_and_come_back(client, stream, rows):
    assert client.add(stream.name, rows).accepted == 300
    assert_exact(client.moments(stream.name).covariance(), two_pass(ROWS))
    assert client.fit(stream.name, n_components=2).version == 1
    local = es.fit(ROWS, n_components=2)
    close(client.project(stream.name, rows), local.project(ROWS), 1e-9)
    found, expected = (
        client.diagnose(stream.name, rows, contributions=True),
        local.diagnose(ROWS, contributions=True),
    )
    close(found.spe_contributions, expected.spe_contributions, 1e-8)
    assert (found.outlier == expected.outlier).all()


@pytest.mark.usefixtures("small_batches")
def test_lost_replies_count_nothing_twice(server, stream):
    with losing_replies(server.port, {1, 3, 4, 7, 9}) as url, Client(url) as client:
        assert client.add(stream.name, ROWS).accepted == 300
        assert client.fit(stream.name).version == 1
        client.delete_model(stream.name, 1)
    assert stream.describe()["rows"] == 300


@pytest.mark.usefixtures("small_batches")
def test_a_refusal_names_the_callers_row_and_a_key_resumes(client, stream):
    damaged = ROWS.copy()
    damaged[250, 1] = np.inf
    with pytest.raises(ServiceError, match=r'^row 251, column "x1": the value is inf') as caught:
        client.add(stream.name, damaged, key="batch")
    assert (caught.value.status, caught.value.accepted) == (422, 200)
    assert client.add(stream.name, ROWS, key="batch").accepted == 300
    assert stream.describe()["rows"] == 300
    mixed = FRAME.astype({"b": object})
    mixed.loc[7, "b"] = "12..3"
    with pytest.raises(ServiceError, match=r'^row 8, column "b": "12..3" is not a number'):
        client.add(f"{stream.name}-mixed", mixed)


def test_a_body_over_the_services_limit_is_halved(client, stream, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2**25)
    rows = correlated(250_000, 10)
    assert client.add(stream.name, rows).accepted == len(rows)
    assert_exact(stream.moments().covariance(), np.cov(rows.T))


def test_the_rest_of_the_api(client, stream, folder):
    name = stream.name
    client.configure(name, keep_models=5)
    client.add(name, FRAME, part_by="site")
    client.add_moments(name, es.accumulate(FRAME), part="a/b, c")
    assert [part.name for part in client.parts(name, limit=1)] == ["a/b, c", "p", "q", "r"]
    assert client.moments(name, parts=["a/b, c", "q"]).rows == 400
    client.delete_part(name, "a/b, c")
    client.fit(name, n_components=np.int64(1))
    client.publish(name, es.fit(FRAME, n_components=1))
    assert client.tag(name, "default", 1).model == 1
    close(client.compare(name, "default", "latest").principal_angles, 0, 1e-6)
    assert [item.rows for item in client.drift(name)] == [100] * 3
    scores = client.project(name, ROWS[0])
    close(client.reconstruct(name, scores), client.model(name).denoise(ROWS[0]), 1e-6)
    FRAME.to_parquet(folder / "rows.parquet")
    assert client.wait(client.start_import(name, folder / "rows.parquet")).result.accepted == 300
    job = client.start_projection(name, folder / "rows.parquet", folder / "scores.csv")
    assert client.wait(job).result.model == 1
    with pytest.raises(ServiceError, match="not found"):
        client.wait(client.start_import(name, folder / "rows.parquet", columns=["z"]))
    client.delete_tag(name, "default")
    assert (len(client.models(name)), client.describe(name).tags) == (2, {})
    client.delete_stream(name)
    assert name not in [found.name for found in client.streams()]


def test_it_gives_up_on_a_service_that_never_answers():
    with (
        Client(f"127.0.0.1:{free_port()}", retry_for=0.3) as client,
        pytest.raises(ServiceError) as caught,
    ):
        client.add("s", F4)
    assert (caught.value.code, caught.value.status) == ("unreachable", None)
