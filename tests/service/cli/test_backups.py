import gzip
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import zarr
from click.testing import CliRunner

from eigenstream_service.cli import main
from tests.answers import F4, F4_SCORES, ROOT, assert_exact, close, correlated, two_pass
from tests.servers import Server, eventually, ok

ROWS = correlated(5000, 30)


def run(action, file, folder, url=None, status=0):
    flags = ["--data-dir", str(folder), *(["--database-url", url] if url else [])]
    result = CliRunner().invoke(main, [action, str(file), *flags], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("into", ["file", "server"])
def test_a_running_service_is_restored_into_either_database(own_server, request, tmp_path, into):
    sent, stop = [], threading.Event()

    def keep_sending():
        for row in ROWS:
            sent.append(busy.add(row))
            if stop.is_set():
                return

    array = zarr.create_array(tmp_path / "a.zarr", data=F4)
    with own_server() as server, ThreadPoolExecutor(1) as thread:
        stream, busy = server.stream("s"), server.stream("busy")
        ok(stream.put(refit={"every": "7d"}))
        ok(stream.post("chunks", F4, {"Idempotency-Key": "k"}))
        job_id = stream.imported(tmp_path / "a.zarr")["id"]
        stream.fit(), stream.fit()
        ok(stream.put("tags/default", model=1))
        stream.delete("models/2")
        sending = thread.submit(keep_sending)
        acknowledged = eventually(lambda: len(sent) > 30 and len(sent))
        run("backup", tmp_path / "backup.db", server.folder, server.database_url)
        stop.set()
        sending.result()
        before = stream.describe()
        assert "has been used" in run(
            "restore", tmp_path / "backup.db", server.folder, server.database_url, 1
        )
        assert "exists" in run(
            "backup", tmp_path / "backup.db", server.folder, server.database_url, 1
        )
    assert (tmp_path / "backup.db").stat().st_mode & 0o077 == 0

    url = request.getfixturevalue("postgres").new_database() if into == "server" else None
    run("restore", tmp_path / "backup.db", tmp_path / "new", url)
    with Server(tmp_path / "new", "--allow-source", tmp_path, database_url=url) as server:
        stream, moments = server.stream("s"), server.stream("busy").moments()
        assert stream.describe() | {"bytes": 0} == before | {"bytes": 0}
        assert moments.rows >= acknowledged
        assert_exact(moments.covariance(), two_pass(ROWS[: moments.rows]))
        close(stream.scores(F4)[:, 0], F4_SCORES, 1e-6)
        assert "idempotent-replayed" in stream.post("chunks", F4, {"Idempotency-Key": "k"}).headers
        array.append(F4[:1])
        job = stream.imported(tmp_path / "a.zarr", mode="append")
        assert (job["id"], job["result"]["accepted"], stream.fit()["version"]) == (job_id + 1, 1, 3)


def test_a_database_of_schema_1_is_restored(new_database_url, tmp_path):
    (old := tmp_path / "old").mkdir()
    stored = gzip.decompress((ROOT / "tests/stored/database-v1.db.gz").read_bytes())
    (old / "eigenstream.db").write_bytes(stored)
    run("backup", tmp_path / "backup.db", old)
    run("restore", tmp_path / "backup.db", tmp_path / "new", url := new_database_url())
    with Server(tmp_path / "new", database_url=url) as server:
        assert server.stream("f4").describe()["rows"] == 8
        close(server.stream("f4").scores(F4)[:, 0], F4_SCORES, 1e-6)

    whole = (tmp_path / "backup.db").read_bytes()
    for damaged in (b"", b"not a database" * 99, whole[: len(whole) // 2]):
        (tmp_path / "bad.db").write_bytes(damaged)
        assert "not a backup" in run("restore", tmp_path / "bad.db", tmp_path / "unused", status=1)
    with closing(sqlite3.connect(tmp_path / "backup.db", isolation_level=None)) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    assert "later release" in run("restore", tmp_path / "backup.db", tmp_path / "unused", status=1)
    assert "no database" in run("backup", tmp_path / "none.db", tmp_path / "absent", status=1)
