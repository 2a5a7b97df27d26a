"""The store in PostgreSQL, for any number of replicas."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psycopg
import xxhash
from sqlalchemy import Connection, create_engine, event, func, make_url, select, text
from sqlalchemy.exc import DBAPIError

from eigenstream_service.store.copies import copy_database
from eigenstream_service.store.database import Database
from eigenstream_service.store.sqlite import SQLite
from eigenstream_service.store.tables import metadata

_VACUUM_SECONDS = 5.0
#: A server that has gone silent is given up after about 20 seconds. The URL may say otherwise.
_CONNECTION_DEFAULTS = {
    "application_name": "eigenstream",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
}
_SESSION = {
    "synchronous_commit": "on",
    "default_transaction_isolation": "'read committed'",
    # PostgreSQL would keep a plan to scan a table that was almost empty when it was planned.
    "enable_seqscan": "off",
    "jit": "off",  # or a query that must scan would now seem worth compiling
    # So that the locks of a replica whose machine has gone are let go.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
}


class _BinaryCursor(psycopg.Cursor[Any]):
    """In text, a payload would come back as hexadecimal."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        # Only the text protocol takes several statements at once.
        return super().execute(query, params, binary=not query.startswith("BEGIN"), **options)


class Postgres(Database):
    is_remote = True
    _begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        self._engine = create_engine(
            parsed.set("postgresql+psycopg", query=_CONNECTION_DEFAULTS | dict(parsed.query)),
            connect_args={"cursor_factory": _BinaryCursor},
            isolation_level="AUTOCOMMIT",  # each BEGIN is written out
            use_native_hstore=False,
            pool_size=8,
            max_overflow=-1,
            hide_parameters=True,  # rows stay out of the log
        )
        event.listen(self._engine, "connect", _configure)
        self._vacuumed = time.monotonic()

    @contextmanager
    def write(self, *streams: str) -> Iterator[Connection]:
        """Each statement sees what was committed before it, so all that the locks waited for."""
        keys = sorted(_key("write", name) for name in streams)  # or writers could deadlock
        locks = "".join(f"; SELECT pg_advisory_xact_lock({key})" for key in keys)
        with self._engine.begin() as connection:
            connection.exec_driver_sql(f"BEGIN{locks}")
            yield connection

    @contextmanager
    def exclusive(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        key = _key("lock", name)
        with self._engine.connect() as connection:
            lock = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
            held = connection.scalar(select(lock(key))) is not False
            try:
                yield held
            finally:
                if held:
                    with suppress(DBAPIError):  # a lost connection has lost its lock too
                        connection.execute(select(func.pg_advisory_unlock(key)))

    def forget_lock(self, name: str) -> None:
        """An advisory lock leaves nothing behind."""

    def erase_deleted(self) -> None:
        """PostgreSQL reuses the space in its own time, and cannot be asked to wipe it."""

    def tidy(self, compacted: bool) -> None:
        """Autovacuum comes once a minute, and by then gigabytes of pieces may be dead."""
        if compacted and time.monotonic() - self._vacuumed >= _VACUUM_SECONDS:
            with self._engine.connect() as connection:
                connection.exec_driver_sql("VACUUM (SKIP_LOCKED, TRUNCATE false) pieces, parts")
            self._vacuumed = time.monotonic()

    def last_ids(self, connection: Connection) -> dict[str, int]:
        tables = (name for name, table in metadata.tables.items() if "id" in table.columns)
        query = "SELECT CASE WHEN is_called THEN last_value END FROM {}_id_seq"
        found = {name: connection.exec_driver_sql(query.format(name)).scalar() for name in tables}
        return {name: last for name, last in found.items() if last}

    def set_last_ids(self, connection: Connection, ids: Mapping[str, int]) -> None:
        statement = text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)")
        for name, last in ids.items():
            if last:
                connection.execute(statement, {"table": name, "last": last})

    def save_copy(self, path: Path) -> None:
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
            closing(SQLite(Path(folder))) as staged,
        ):
            staged.migrate()
            copy_database(self, staged)
            staged.save_copy(path)


def _key(kind: str, name: str) -> int:
    return xxhash.xxh3_64_intdigest(f"eigenstream {kind} {name}".encode()) >> 1


def _configure(connection: psycopg.Connection[Any], _: Any) -> None:
    for name, value in _SESSION.items():
        connection.execute(f"SET {name} = {value}")
