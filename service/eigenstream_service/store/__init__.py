"""All state, in one SQL database. SQL and bytes; no linear algebra."""

from pathlib import Path

from eigenstream_service.store.database import Database, UnusableDatabase
from eigenstream_service.store.sqlite import SQLite


def open_database(url: str | None, folder: Path) -> Database:
    """PostgreSQL if there is a URL, or else SQLite in the folder."""
    if url is None:
        return SQLite(folder)
    try:
        from eigenstream_service.store.postgres import Postgres
    except ImportError:
        raise UnusableDatabase("PostgreSQL needs Eigenstream's extra [postgres]") from None
    return Postgres(url)
