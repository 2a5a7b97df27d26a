"""The service as an app inside someone else's program."""

import multiprocessing
import os
import signal
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
import zarr
from fastapi import FastAPI
from fastapi.testclient import TestClient

from eigenstream import Invalid
from eigenstream.linalg.spectra import LARGE_MATRIX
from eigenstream_service import Client, Settings, create_app
from tests.answers import F4, F4_EIGENVALUES, F4_SCORES, close, correlated
from tests.servers import Stream, embedded, eventually, listening, ok, refused


def host_of(app):
    host = FastAPI(lifespan=app.lifespan)
    host.get("/v1/streams")(lambda: "the host's own")
    host.mount("/tools/pca", app)
    return host


def test_an_app_starts_at_its_first_request_and_again_after_it_was_closed(tmp_path):
    with closing(create_app(Settings(data_dir=tmp_path / "data"))) as app:
        assert not (tmp_path / "data").exists()
        stream = Stream(TestClient(app), "s")
        stream.add(F4)
        app.close()
        close(stream.fit()["explained_variance"], F4_EIGENVALUES)


def test_two_apps_share_nothing(tmp_path):
    with embedded(data_dir=tmp_path / "a") as first, embedded(data_dir=tmp_path / "b") as second:
        first.stream("s").add(F4), second.stream("s").add(F4[:3])
        for server, rows in ((first, 4), (second, 3)):
            assert server.stream("s").fit()["rows"] == rows
            assert f"eigenstream_rows_accepted_total {rows}.0" in server.client.get("/metrics").text


def test_a_mounted_app_keeps_its_prefix_in_every_link(tmp_path):
    np.save(tmp_path / "rows.npy", F4)
    app = create_app(Settings(data_dir=tmp_path / "data", allow_source=[tmp_path]))
    with TestClient(host_of(app)) as client:
        assert ok(client.get("/v1/streams")) == "the host's own"
        stream = Stream(client, "s")
        stream.path = f"/tools/pca{stream.path}"
        job = stream.post("imports", {"source": str(tmp_path / "rows.npy")})
        assert ok(client.get(job.headers["location"], params={"wait": 50}))["state"] == "done"
        stream.fit()
        assert ok(client.get(stream.post("models").headers["location"]))["version"] == 2
        assert ok(client.get(ok(stream.get("models", limit=1))["next"]))["items"][0]["version"] == 2
        close(stream.scores(F4)[:, 0], F4_SCORES, 1e-6)
        refused(client.get("/tools/pca/v2"), 404, "route_not_found")
        refused(stream.get("chunks"), 405, "method_not_allowed")
        assert "/tools/pca/openapi.json" in client.get("/tools/pca/docs").text
        assert ok(client.get("/tools/pca/openapi.json"))["servers"] == [{"url": "/tools/pca"}]
        assert "eigenstream_rows_accepted_total 4.0" in client.get("/tools/pca/metrics").text


def test_the_client_reaches_a_mounted_app_with_a_token(tmp_path):
    app = create_app(Settings(data_dir=tmp_path, token="all"))
    with listening(host_of(app)) as url, Client(f"{url}/tools/pca", "all") as client:
        client.add("s", F4[:2], part="a"), client.add("s", F4[2:], part="b"), client.fit("s")
        assert [part.name for part in client.parts("s", limit=1)] == ["a", "b"]
        close(client.project("s", F4)[:, 0], F4_SCORES, 1e-6)
        assert client.project("s", F4, dtype=np.float32).dtype == np.float32
        with pytest.raises(Invalid, match="not a path"):
            client.project("s", "rows.csv")


def test_tokens_come_from_the_settings_and_not_from_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENSTREAM_TOKEN", "ignored")
    with TestClient(host_of(create_app(Settings(data_dir=tmp_path, read_token="r")))) as client:
        assert ok(client.get("/tools/pca/healthz"))
        for token, status in (("r", 200), ("ignored", 401)):
            headers = {"Authorization": f"Bearer {token}"}
            assert client.get("/tools/pca/v1/streams", headers=headers).status_code == status


def test_without_a_token_a_host_that_listens_to_others_does_not_expose_it(tmp_path):
    app = create_app(Settings(data_dir=tmp_path))
    with TestClient(host_of(app), base_url="http://192.0.2.1") as client:  # no socket is opened
        reply = client.get("/tools/pca/v1/streams", headers={"Host": "localhost"})
        refused(reply, 403, "host_not_allowed")


def test_a_stop_hands_a_bulk_job_back_and_leaves_none_of_its_file(tmp_path):
    (folder := tmp_path / "files").mkdir()
    rows = np.tile(correlated(1000, 4), (1000, 1))
    zarr.create_array(source := folder / "rows.zarr", data=rows, chunks=(10_000, 4))
    settings = {"data_dir": tmp_path / "data", "allow_source": [folder], "allow_target": [folder]}
    with embedded(**settings) as server:
        (stream := server.stream("s")).add(rows[:1000]), stream.fit(n_components=2)
        job = {"source": str(source), "target": str(folder / "a.csv"), "operation": "diagnose"}
        job_id = ok(stream.post("projections", job | {"contributions": True}), 202)["id"]
        eventually(lambda: list(folder.glob(".eigenstream-*/draft")))
    assert list(folder.iterdir()) == [source]
    with embedded(**settings) as server:
        assert server.stream("s").job(job_id)["result"]["rows"] == len(rows)


def test_it_leaves_the_program_as_it_found_it(tmp_path):
    def state():
        return dict(os.environ), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)

    def children():
        return {child.pid for child in psutil.Process().children()}

    np.save(tmp_path / "rows.npy", F4)
    (
        neighbour := multiprocessing.get_context("spawn").Process(target=time.sleep, args=[600])
    ).start()
    try:
        before, others = state(), children()
        with embedded(data_dir=tmp_path / "data", allow_source=[str(tmp_path)]) as server:
            assert server.stream("s").imported(tmp_path / "rows.npy")["state"] == "done"
            server.stream("wide").add(np.eye(3, LARGE_MATRIX)), server.stream("wide").fit()
            assert len(children() - others) >= 2
            assert state() == before
        assert children() <= others
        assert neighbour.is_alive()
    finally:
        neighbour.kill()
        neighbour.join()
