"""What the service asks of a database: snapshots, durable transactions, and locks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine


class UnusableDatabase(Exception):
    """Its message is for the operator."""


class Database(ABC):
    #: Whether even a small read may wait on a network.
    is_remote: bool
    _engine: Engine
    _begin_snapshot: str

    def migrate(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        with self.write("/schema") as connection:  # no stream can have that name
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", f"{__package__}:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                message = f"the database is from a later release; upgrade Eigenstream ({error})"
                raise UnusableDatabase(message) from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql(self._begin_snapshot)
            yield connection

    @abstractmethod
    def write(self, *streams: str) -> AbstractContextManager[Connection]:
        """One transaction, durable on exit. No other that names one of `streams` overlaps it."""

    @abstractmethod
    def exclusive(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        """A lock across threads and processes, which dies with its holder. Yields if it is held."""

    @abstractmethod
    def forget_lock(self, name: str) -> None:
        """It will never be taken again."""

    @abstractmethod
    def erase_deleted(self) -> None:
        """Call after deleting rows that must leave the disk too, where that can be arranged."""

    @abstractmethod
    def tidy(self, compacted: bool) -> None:
        """Keep the files from growing. It is called often."""

    @abstractmethod
    def last_ids(self, connection: Connection) -> dict[str, int]:
        """The highest id that each table has ever given out."""

    @abstractmethod
    def set_last_ids(self, connection: Connection, ids: Mapping[str, int]) -> None: ...

    @abstractmethod
    def save_copy(self, path: Path) -> None:
        """Write one snapshot as a SQLite file."""

    def close(self) -> None:
        self._engine.dispose()
