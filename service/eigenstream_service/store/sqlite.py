"""The store in SQLite, for the processes of one machine."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import OperationalError

from eigenstream_service.store.database import Database

FILE_NAME = "eigenstream.db"

_LOG_BYTES = 32 * 2**20
_ERASE_SECONDS = 3.0
_PRAGMAS = (
    "synchronous = FULL",  # a commit is on disk when it returns
    "fullfsync = ON",  # on macOS, a plain fsync leaves it in the drive's cache
    "foreign_keys = ON",
    "secure_delete = ON",  # raw rows must not outlive their compaction
    f"journal_size_limit = {_LOG_BYTES}",
)


class SQLite(Database):
    is_remote = False
    # The driver starts no transaction for a SELECT, so each BEGIN is written out.
    _begin_snapshot = "BEGIN"

    def __init__(self, folder: Path) -> None:
        self._path = folder.absolute() / FILE_NAME
        self._locks = folder.absolute() / "locks"
        #: It exists while the log may hold rows that were deleted.
        self._unerased = self._locks / "unerased"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._locks.mkdir(exist_ok=True)
        self._engine = create_engine(
            URL.create("sqlite", database=str(self._path)),
            connect_args={"isolation_level": None, "timeout": 30},
            pool_size=16,
            max_overflow=-1,
            hide_parameters=True,  # rows stay out of the log
        )
        event.listen(self._engine, "connect", _configure)

    def migrate(self) -> None:
        with self.exclusive("write"), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA page_size = 8192")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        super().migrate()

    @contextmanager
    def write(self, *streams: str) -> Iterator[Connection]:
        """Before 3.51.3, SQLite can corrupt its log when two connections write or checkpoint at
        the same instant. One lock for all streams rules that out, and queues without polling."""
        with self.exclusive("write"), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def exclusive(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        descriptor = os.open(f"{self._locks}/{name}", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = True
            except BlockingIOError:
                held = False
            yield held
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child being started may share it
            os.close(descriptor)

    def forget_lock(self, name: str) -> None:
        (self._locks / name).unlink(missing_ok=True)

    def erase_deleted(self) -> None:
        """A long reader can keep the log in use. Then `tidy` finishes this when it is gone."""
        deadline = time.monotonic() + _ERASE_SECONDS
        with suppress(OSError, OperationalError):  # the delete stands, even on a full disk
            self._unerased.touch()
            while not self._empty_log() and time.monotonic() < deadline:
                time.sleep(0.05)

    def tidy(self, compacted: bool) -> None:
        """Overlapping readers can keep the log from ever restarting."""
        log = Path(f"{self._path}-wal")
        if self._unerased.exists() or (log.exists() and log.stat().st_size > _LOG_BYTES):
            self._empty_log()

    def last_ids(self, connection: Connection) -> dict[str, int]:
        rows = connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")
        return {row.name: row.seq for row in rows}

    def set_last_ids(self, connection: Connection, ids: Mapping[str, int]) -> None:
        connection.exec_driver_sql("DELETE FROM sqlite_sequence")
        for entry in ids.items():
            connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", entry)

    def save_copy(self, path: Path) -> None:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        with self.exclusive("write"):  # the last connection to close checkpoints
            super().close()

    def _empty_log(self) -> bool:
        """Writers wait meanwhile, so this waits only briefly for readers."""
        with self.exclusive("write"), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 50")
            try:
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql("PRAGMA busy_timeout = 30000")
            if not is_busy:
                self._unerased.unlink(missing_ok=True)
        return not is_busy


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
