import gzip
import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import OperationalError

from eigenstream_service.jobs.leases import Lease, LeaseLost
from eigenstream_service.problems import problem_of
from eigenstream_service.store import jobs, receipts, streams, tables
from eigenstream_service.store.database import UnusableDatabase
from eigenstream_service.store.postgres import Postgres
from eigenstream_service.store.sqlite import SQLite
from tests.answers import F4, F4_SCORES, ROOT, close
from tests.servers import Server, ok


def test_the_migrations_build_the_declared_schema(database):
    # Reflection cannot read the binary replies that the store asks PostgreSQL for.
    with create_engine(database._engine.url, poolclass=NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_later_schema_is_refused(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(UnusableDatabase, match="later release"):
        database.migrate()


def test_a_database_of_schema_1_opens_whole(tmp_path):
    """It holds F4 twice, in a checkpoint and both kinds of piece, a model and a receipt."""
    stored = (ROOT / "tests/stored/database-v1.db.gz").read_bytes()
    (tmp_path / "eigenstream.db").write_bytes(gzip.decompress(stored))
    with Server(tmp_path, "--key-lifetime", "99999d") as server:
        stream = server.stream("f4")
        close(stream.scores(F4)[:, 0], F4_SCORES, 1e-6)
        assert stream.post("chunks", "[5,4]", {"Idempotency-Key": "k"}).headers[
            "idempotent-replayed"
        ]
        close(stream.fit()["explained_variance"], [19 / 3 * 6 / 7, 1 / 6 * 6 / 7])
        assert ok(stream.put("tags/default", model=1)) == {"tag": "default", "model": 1}
        assert ok(stream.post("diagnose", F4))["t2_limit"] > 0


def test_a_database_of_schema_2_opens_whole(tmp_path):
    """It holds F4 in a timed part and in an imported one, a tagged model and a schedule."""
    stored = (ROOT / "tests/stored/database-v2.db.gz").read_bytes()
    (tmp_path / "eigenstream.db").write_bytes(gzip.decompress(stored))
    with Server(tmp_path) as server:
        stream = server.stream("f4")
        assert stream.parts() == {"1970-01-01T00:00:00Z": 4, "f4.csv": 4}
        assert (stream.describe()["tags"], stream.describe()["refit"]["error"]) == (
            {"default": 1},
            None,
        )
        close(stream.scores(F4)[:, 0], F4_SCORES, 1e-6)
        close(stream.fit()["explained_variance"], [19 / 3 * 6 / 7, 1 / 6 * 6 / 7])


def test_commits_are_synced(database):
    with database.write() as connection:
        if database.is_remote:
            assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
            return
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_read_is_one_snapshot(database):
    with database.read() as reader:
        assert streams.find(reader, "s") is None
        with database.write() as writer:
            streams.create(writer, "s")
        assert streams.find(reader, "s") is None


def test_finding_receipts_on_postgres_reads_no_others_though_its_statistics_are_stale(postgres):
    fetched = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = "
    with closing(Postgres(postgres.new_database())) as database:
        database.migrate()
        with database.write() as connection:
            connection.exec_driver_sql("ANALYZE")
            stream = streams.create(connection, "s")
            kept = [receipts.Receipt(stream.id, b"%d" % n, 0, b"", 200, "") for n in range(500)]
            wanted = {(stream.id, receipt.key): receipt for receipt in kept[:64]}
            for _ in range(20):  # until a plan is kept
                assert receipts.find_many(connection, wanted) == {}
            receipts.add(connection, kept)
            assert receipts.find_many(connection, wanted) == wanted
            assert connection.exec_driver_sql(f"{fetched}'receipts'").scalar() == len(wanted)


def test_a_full_database_is_507_and_changes_nothing(tmp_path):
    database = SQLite(tmp_path)
    database.migrate()

    def overfill():
        with database.write() as connection:
            stream = streams.create(connection, "s")
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
            streams.change(connection, stream, settings="x" * 10**6)

    with pytest.raises(OperationalError) as caught:
        overfill()
    assert problem_of(caught.value).status == 507
    with database.read() as connection:
        assert streams.find(connection, "s") is None


def test_only_the_current_lease_can_finish_a_job(database, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 0.2)
    with database.write() as connection:
        stream = streams.create(connection, "s")
        first, second = (jobs.add(connection, stream.id, "import", "{}") for _ in range(2))
        lapsed = Lease(jobs.claim(connection))
        time.sleep(0.25)
        current = Lease(jobs.claim(connection))
        assert (current.job.id, current.job.crashes) == (first.id, 1)
        monkeypatch.setattr(jobs, "LEASE_SECONDS", 60)
        assert jobs.claim(connection) is None  # a stream's jobs run in order
        with pytest.raises(LeaseLost):
            lapsed.finish(connection, "{}")
        current.finish(connection, "{}")
        assert jobs.claim(connection).id == second.id
        jobs.cancel(connection, second.id)
        with pytest.raises(LeaseLost):
            Lease(jobs.find(connection, second.id)).finish(connection, "{}")
