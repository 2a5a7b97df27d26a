"""Copying all of one database into another, of either kind."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Table, select, tuple_

from eigenstream_service.store.database import Database, UnusableDatabase
from eigenstream_service.store.tables import metadata

#: Rows in a query. One row of the other tables can take a gigabyte.
_BATCHES = {"receipts": 5000, "streams": 100, "tags": 5000, "schedules": 5000}
_VERSION = "SELECT version_num FROM alembic_version"


def copy_database(source: Database, target: Database) -> None:
    """One snapshot, in one transaction. `target` has been migrated, and never used."""
    with source.read() as reader, target.write("/schema") as writer:
        if reader.exec_driver_sql(_VERSION).scalar() != writer.exec_driver_sql(_VERSION).scalar():
            raise UnusableDatabase(
                "the database has another schema; use the release that serves it"
            )
        # A running service caches models by id, so even an emptied database is refused.
        if any(target.last_ids(writer).values()):
            raise UnusableDatabase("the database has been used; restore into a new one")
        for table in metadata.sorted_tables:
            for rows in _batches(reader, table):
                writer.execute(table.insert(), rows)
        target.set_last_ids(writer, source.last_ids(reader))


def _batches(connection: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    key = list(table.primary_key)
    query = first = select(table).order_by(*key).limit(_BATCHES.get(table.name, 1))
    while rows := [dict(row) for row in connection.execute(query).mappings()]:
        yield rows
        query = first.where(tuple_(*key) > tuple(rows[-1][column.name] for column in key))
