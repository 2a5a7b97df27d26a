"""Limits, metrics, the log, stopping, and what a delete leaves behind."""

import json
import socket
import subprocess
import time

import numpy as np
import pytest
import zarr
from prometheus_client.parser import text_string_to_metric_families

from tests.answers import F4, correlated, npy
from tests.postgres import PASSWORD
from tests.servers import EIGENSTREAM, Server, clean_environment, eventually, free_port, ok, refused


def half_sent(server, body):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    head = "POST /v1/streams/s/chunks HTTP/1.1\r\nHost: localhost\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:-1])
    return connection


def test_limits(own_server, tmp_path):
    flags = ("--max-streams", 2, "--max-parts", 3, "--max-jobs", 1, "--max-in-flight", "3MB")
    with own_server(*flags) as server:
        stream, third = server.stream("s"), server.stream("third")
        for part in "abc":
            stream.add(F4, part=part)
        refused(stream.post("chunks", F4, part="d"), 422, "too_many_parts")
        other = server.stream("t")
        refused(other.post("chunks", correlated(9, 2), part_by="x0"), 413, "too_many_parts")
        other.add(F4)
        for response in (third.post("chunks", F4), third.put()):
            refused(response, 422, "too_many_streams")
        refused(server.stream("n" * 129).put(), 422, "invalid_name")
        refused(stream.post("chunks", F4, part="n" * 256), 422, "invalid_option")

        zarr.create_array(tmp_path / "a.zarr", data=F4)
        job_id = other.start_import(tmp_path / "a.zarr")  # its runner takes a while to start
        busy = other.post("imports", {"source": str(tmp_path / "a.zarr")})
        assert (refused(busy, 503, "too_many_jobs")["status"], busy.headers["retry-after"]) == (
            503,
            "1",
        )
        assert other.job(job_id)["state"] == "done"

        large = npy(correlated(125_000, 2))
        with half_sent(server, large):
            time.sleep(0.5)
            refused(other.post("chunks", large), 503, "too_much_in_flight")
            other.add(F4)
        eventually(lambda: other.post("chunks", large).is_success)
        assert stream.parts() == {"a": 4, "b": 4, "c": 4}


def test_metrics_sum_over_workers_and_outlive_them(own_server):
    def scrape():
        families = text_string_to_metric_families(server.client.get("/metrics").text)
        return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}

    with own_server("--workers", 2) as server:
        stream = server.stream("s")
        for round_ in (1, 2):
            for _ in range(20):
                stream.add(F4)
            refused(stream.post("chunks", [[1]]), 422, "wrong_width")
            for _ in range(5):
                found = scrape()
                assert found["eigenstream_rows_accepted_total",] == 80 * round_
                assert found["eigenstream_request_seconds_count", "200", "add_chunk"] == 20 * round_
                assert found["eigenstream_request_seconds_count", "422", "add_chunk"] == round_
            for worker in server.children("spawn_main") if round_ == 1 else ():
                worker.kill()
        assert (found["eigenstream_streams",], found["eigenstream_database_up",]) == (1, 1)


def test_the_log_is_json_without_tokens_rows_or_passwords(postgres, tmp_path):
    with (tmp_path / "log").open("w") as log:
        flags = ("--log-level", "debug", "--allow-source", tmp_path)
        with Server(
            tmp_path,
            *flags,
            database_url=postgres.new_database(),
            log=log,
            EIGENSTREAM_TOKEN="t0ken",
        ) as server:
            stream = server.stream("s")
            refused(
                stream.post("chunks", F4, {"Authorization": "Bearer t0ken-typo"}),
                401,
                "invalid_token",
            )
            server.client.headers["Authorization"] = "Bearer t0ken"
            stream.add([[31337.5, 1], [2, 3]])
            stream.fit()
            ok(stream.get("project", x="31337.5,1"))
            refused(stream.post("chunks", [["31337.5x", 1]]), 422, "not_a_number")
            refused(
                stream.post("imports", {"source": "s3://key:t0ken@bucket/a"}),
                403,
                "source_not_allowed",
            )
            (tmp_path / "a.csv").write_text("1,2\n3,4\n5,31337.5x\n")
            assert "31337" in stream.imported(tmp_path / "a.csv")["error"]["detail"]

            postgres.kill()
            try:
                time.sleep(0.1)
                for response in (
                    server.client.get("/readyz"),
                    stream.post("chunks", [[31337.5, 1]]),
                ):
                    refused(response, 503, "database_unavailable")
                assert "eigenstream_database_up 0" in server.client.get("/metrics").text
                ok(server.client.get("/healthz"))
            finally:
                postgres.start()
            eventually(lambda: stream.post("chunks", F4).is_success)
    text = (tmp_path / "log").read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    assert {"invalid_token", "not_a_number", "database_unavailable"} <= {
        e.get("code") for e in entries
    }
    assert any(entry.get("route") == "project_one_row" for entry in entries)
    assert not [secret for secret in ("t0ken", "31337.5", PASSWORD) if secret in text]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:s3cret@127.0.0.1:{}/d",
        "postgresql://u:s3cret@127.0.0.1:x{}",
        "mysql://u:s3cret@127.0.0.1:{}",
    ],
)
def test_an_unusable_url_is_not_repeated(url):
    command = [EIGENSTREAM, "serve", "--database-url", url.format(free_port())]
    run = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert run.returncode
    assert "database" in run.stderr.splitlines()[-1]
    assert "s3cret" not in run.stderr


def test_sigterm_finishes_a_request_under_way(own_server):
    body = npy(F4)
    with own_server() as server:
        with half_sent(server, body) as connection:
            time.sleep(0.3)
            server.process.terminate()
            server.wait_for_port()
            connection.sendall(body[-1:])
            assert b" 200 " in connection.recv(1000)
        assert server.process.wait(30) == 0
        server.start()
        assert server.stream("s").describe()["rows"] == 4


@pytest.mark.parametrize("what", ["", "parts/p"])
def test_a_delete_leaves_no_rows_in_sqlites_files(tmp_path, what):
    def traces():
        held = b"".join(path.read_bytes() for path in tmp_path.glob("eigenstream.db*"))
        return sum(value.tobytes() in held for value in rows.ravel())

    rows = correlated(3, 2000)  # stored as they came, across several pages
    with Server(tmp_path, "--workers", 2) as server:
        stream = server.stream("s")
        stream.add(np.zeros((1, 2000)))
        for row in rows:
            stream.add(row, part="p")
        assert traces() > 0.9 * rows.size
        assert stream.delete(what).status_code == 204
        assert traces() == 0


def test_wide_streams_are_fitted_and_compacted_in_another_process(own_server):
    rows = np.random.default_rng(0).standard_normal((20, 2000))
    with own_server() as server:
        stream = server.stream("s")
        stream.add(rows)
        refused(stream.post("models", {"n_components": 20}), 422, "too_many_components")
        for helper in server.children("runtime.offloading"):
            helper.kill()
        eventually(lambda: stream.post("models", {}).is_success)
        truth = np.linalg.svdvals(rows - rows.mean(axis=0))[:19] ** 2 / 19
        np.testing.assert_allclose(
            ok(stream.get("models/1"))["explained_variance"], truth, rtol=1e-12
        )
        eventually(lambda: ok(stream.get("parts"))["items"][0]["bytes"] > 4 * 2000**2)
        helpers = server.children("runtime.offloading")
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert helpers
        assert not any(helper.is_running() for helper in helpers)
