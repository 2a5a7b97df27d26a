import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import zarr

from eigenstream_service.store import jobs, open_database
from tests.answers import F4, assert_eigenvalues, assert_exact, correlated, two_pass
from tests.servers import eventually, ok, refused

ROWS = correlated(400, 3) + 1e9


def write(path, rows):
    zarr.create_array(path, data=rows, chunks=(100, rows.shape[1]), overwrite=True)
    return path


class StalledSource:
    """An array whose third chunk is a pipe, so that an import waits there until it is released."""

    def __init__(self, path):
        self.path = write(path, ROWS)
        self._pipe = path / "c/2/0"
        self._pipe.unlink()
        os.mkfifo(self._pipe)

    def release(self):
        os.close(os.open(self._pipe, os.O_RDWR))


def halfway(stream, job_id):
    eventually(lambda: stream.job(job_id, wait=0)["progress"] == 0.5)
    assert stream.job(job_id, wait=0)["state"] == "running"


def test_imports_and_chunks_make_one_model(stream, folder):
    stream.add({"columns": ["a", "b", "c"], "rows": ROWS[:50].tolist()})
    job = stream.imported(write(folder / "day.zarr", ROWS[50:]))
    assert (job["state"], job["progress"], job["error"]) == ("done", 1, None)
    assert (job["result"]["part"], job["result"]["accepted"]) == ("day.zarr", 350)
    model = stream.fit()
    assert (model["parts"], model["columns"]) == (["day.zarr", "main"], ["a", "b", "c"])
    assert_eigenvalues(model["explained_variance"], two_pass(ROWS))


def test_importing_again_replaces_and_never_doubles(stream, folder):
    stream.imported(write(folder / "a.zarr", ROWS))
    stream.imported(f"file://{write(folder / 'a.zarr', ROWS[:70])}")
    assert stream.describe()["rows"] == 70


def test_an_import_never_replaces_other_rows_unasked(stream, folder):
    first, second = (write(folder / name / "a.zarr", ROWS) for name in ("one", "two"))
    stream.add(ROWS[:5])
    stream.imported(first)
    refused(stream.post("imports", {"source": str(second)}), 409, "part_in_use")
    refused(stream.post("imports", {"source": str(second), "part": "main"}), 409, "part_in_use")
    stream.imported(second, part="two")
    assert stream.describe()["rows"] == 805


def test_a_failed_import_leaves_the_stream_as_it_was(stream, folder):
    path = write(folder / "a.zarr", ROWS)
    stream.imported(path)
    before = stream.describe()
    (path / "c/3/0").write_bytes(b"damaged")
    job = stream.imported(path)
    assert (job["state"], job["error"]["code"]) == ("failed", "corrupt_chunk")
    assert "c/3/0" in job["error"]["detail"]
    assert stream.imported(write(folder / "b.zarr", F4))["error"]["code"] == "wrong_width"
    assert stream.describe() == before


def test_the_limit_on_columns_holds_for_imports(stream, folder):
    job = stream.imported(write(folder / "a.zarr", np.ones((2, 3001))))
    assert job["error"]["code"] == "too_many_columns"


def test_a_keyed_import_is_one_job(stream, folder):
    body, key = {"source": str(write(folder / "a.zarr", ROWS))}, {"Idempotency-Key": "k"}
    first, again = stream.post("imports", body, key), stream.post("imports", body, key)
    assert ok(first, 202) == ok(again, 202)
    assert ok(stream.client.get(f"{again.headers['location']}?wait=50"))["state"] == "done"


def test_sources_outside_the_roots_are_refused(server, stream, folder, tmp_path):
    outside = write(tmp_path / "a.zarr", ROWS)
    (folder / "link.zarr").symlink_to(outside)
    look_alike = write(server.sources.with_name(f"{server.sources.name}-more"), ROWS)
    climbing = folder / os.path.relpath(outside, folder)
    for source in (
        outside,
        tmp_path / "absent",
        folder / "link.zarr",
        look_alike,
        climbing,
        "s3://b",
    ):
        refused(stream.post("imports", {"source": str(source)}), 403, "source_not_allowed")
    refused(stream.post("imports", {"source": str(folder / "absent")}), 422, "source_not_found")
    refused(stream.post("imports", {}), 422, "invalid_option")
    refused(stream.get(), 404, "stream_not_found")

    inside = write(folder / "a.zarr", ROWS)
    (inside / "c/0/0").unlink()
    (inside / "c/0/0").symlink_to(outside / "c/0/0")
    assert stream.imported(inside)["error"]["code"] == "source_not_allowed"


@pytest.mark.parametrize("delete", ["job", "stream"])
def test_a_cancelled_import_adds_nothing(stream, folder, delete):
    source = StalledSource(folder / "a.zarr")
    job_id = stream.start_import(source.path)
    halfway(stream, job_id)
    stream.client.delete(f"/v1/jobs/{job_id}" if delete == "job" else stream.path)
    source.release()
    assert stream.imported(write(folder / "b.zarr", F4))["state"] == "done"
    assert stream.job(job_id)["state"] == "cancelled"
    assert stream.describe()["rows"] == 4


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_an_import_resumes_where_it_was_interrupted(own_server, tmp_path, ending):
    rows = correlated(640_000, 4)
    zarr.create_array(path := tmp_path / "a.zarr", data=rows, chunks=(10_000, 4), compressors=None)
    held = (last := path / "c/63/0").rename(tmp_path / "held")
    os.mkfifo(last)
    with (
        own_server() as server,
        closing(open_database(server.database_url, server.folder)) as database,
    ):

        def savepoint():
            with database.read() as connection:
                return jobs.savepoint(connection, job_id)[0]

        stream = server.stream("s")
        job_id = stream.start_import(path)
        eventually(savepoint)
        if ending == "terminate":
            with ThreadPoolExecutor(1) as thread:
                waiting = thread.submit(stream.job, job_id, wait=50)
                time.sleep(0.5)
                os.killpg(server.process.pid, signal.SIGTERM)
                assert waiting.result(10)["state"] in ("running", "queued")
            assert server.process.wait(30) == 0
            with database.read() as connection:
                assert jobs.find(connection, job_id).state == "queued"
        server.kill()
        held.replace(last)
        (path / "c/0/0").write_bytes(b"it would fail if it were read again")
        server.start()
        assert stream.job(job_id)["result"]["accepted"] == len(rows)
        assert_exact(stream.moments().covariance(), np.cov(rows.T))
        assert savepoint() is None


def test_a_corrupt_chunk_is_named_and_leaves_the_stream_as_it_was(stream, folder):
    rows = correlated(400_000, 4)
    zarr.create_array(path := folder / "a.zarr", data=rows, chunks=(10_000, 4))
    stream.imported(path)
    before = stream.describe()
    (path / "c/37/0").write_bytes((path / "c/37/0").read_bytes()[:-99])
    job = stream.imported(path)
    assert (job["state"], job["error"]["code"]) == ("failed", "corrupt_chunk")
    assert "c/37/0" in job["error"]["detail"]
    assert stream.describe() == before
    listed = ok(stream.client.get("/v1/jobs", params={"stream": stream.name, "limit": 1}))
    assert listed["items"] == [job]
    assert ok(stream.client.get(listed["next"]))["items"][0]["state"] == "done"
