"""The SQLite database: snapshots, durable transactions, and locks between processes."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event

_LOG_BYTES = 32 * 2**20
_PRAGMAS = (
    "synchronous = FULL",  # a commit is on disk when it returns
    "fullfsync = ON",  # on macOS, a plain fsync leaves it in the drive's cache
    "foreign_keys = ON",
    "secure_delete = ON",  # raw rows must not outlive their compaction
    f"journal_size_limit = {_LOG_BYTES}",
)


class UnknownSchema(Exception):
    """The database was written by a later release."""


class Database:
    def __init__(self, folder: Path) -> None:
        self._path = folder.absolute() / "eigenstream.db"
        self._locks = folder.absolute() / "locks"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._locks.mkdir(exist_ok=True)
        self._engine = create_engine(
            URL.create("sqlite", database=str(self._path)),
            # The driver starts no transaction for a SELECT, so each BEGIN is written out below.
            connect_args={"isolation_level": None, "timeout": 30},
            pool_size=16,
            max_overflow=-1,
            hide_parameters=True,  # rows stay out of the log
        )
        event.listen(self._engine, "connect", _configure)

    def migrate(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        with self.exclusive("write"), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA page_size = 8192")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", f"{__package__}:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                message = f"{self._path} is from a later release; upgrade Eigenstream ({error})"
                raise UnknownSchema(message) from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, durable on exit.

        Before 3.51.3, SQLite can corrupt its log when two connections write or checkpoint at the
        same instant. The lock rules that out, and queues writers without polling.
        """
        with self.exclusive("write"), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def exclusive(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """A lock across threads and processes, which dies with its holder. Yields if it is held."""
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

    def trim_log(self) -> None:
        """Overlapping readers can keep the log from ever restarting; wait briefly for them."""
        log = Path(f"{self._path}-wal")
        if not log.exists() or log.stat().st_size <= _LOG_BYTES:
            return
        with self.exclusive("write"), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 50")
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            finally:
                connection.exec_driver_sql("PRAGMA busy_timeout = 30000")

    def close(self) -> None:
        with self.exclusive("write"):  # the last connection to close checkpoints
            self._engine.dispose()


def is_disk_full(error: BaseException) -> bool:
    code = getattr(getattr(error, "orig", None), "sqlite_errorcode", None)
    return code == sqlite3.SQLITE_FULL or getattr(error, "errno", None) == errno.ENOSPC


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
