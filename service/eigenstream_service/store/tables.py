"""The schema. A change here needs a migration.

Ids are never reused, so a write can tell whether what it read earlier is still there. Large
values come last in their rows, so that SQLite need not step over them.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()

# Only INTEGER keys are row ids in SQLite, where they have 64 bits anyway.
_ID = BigInteger().with_variant(Integer, "sqlite")
# Names sort by their bytes in both databases.
_NAME = Text().with_variant(Text(collation="C"), "postgresql")


def _table(name: str, *items: Any) -> Table:
    key = Column("id", _ID, primary_key=True)
    return Table(name, metadata, key, *items, sqlite_autoincrement=True)


def _owner(name: str, target: str, **options: Any) -> Column[Any]:
    key = ForeignKey(target, ondelete="CASCADE")
    return Column(name, key, nullable=False, autoincrement=False, **options)


streams = _table(
    "streams",
    Column("name", _NAME, nullable=False, unique=True),
    Column("last_version", Integer, nullable=False),
    Column("settings", Text, nullable=False),
    Column("schema", Text),  # null until rows fix it
)

parts = _table(
    "parts",
    _owner("stream_id", "streams.id"),
    Column("name", _NAME, nullable=False),
    Column("source", Text),  # null if chunks feed it
    Column("width", Integer, nullable=False),
    Column("revision", _ID, nullable=False),
    Column("rows", Double, nullable=False),  # with repeat counts it can pass 2⁶³
    Column("checkpoint", LargeBinary),
    UniqueConstraint("stream_id", "name"),
)

pieces = _table(
    "pieces",
    _owner("part_id", "parts.id"),
    Column("created", Double, nullable=False),
    Column("work", Double, nullable=False),  # seconds that folding it is expected to take
    Column("rows", Double, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Index("pieces_by_part", "part_id", "id", "created", "work"),
)

receipts = Table(
    "receipts",
    metadata,
    _owner("stream_id", "streams.id", primary_key=True),
    Column("key", LargeBinary, primary_key=True),
    Column("created", Double, nullable=False, index=True),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("status", Integer, nullable=False),
    Column("body", Text, nullable=False),
    sqlite_with_rowid=False,
)

models = _table(
    "models",
    _owner("stream_id", "streams.id"),
    Column("version", Integer, nullable=False),
    Column("summary", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    UniqueConstraint("stream_id", "version"),
)

jobs = _table(
    "jobs",
    Column("stream_id", ForeignKey("streams.id", ondelete="SET NULL"), index=True),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False),
    Column("claims", Integer, nullable=False),  # its current value identifies the lease
    Column("crashes", Integer, nullable=False),
    Column("updated", Double, nullable=False),
    Column("request", Text, nullable=False),
    Column("outcome", Text),  # the result or the error
)

tags = Table(
    "tags",
    metadata,
    _owner("stream_id", "streams.id", primary_key=True),
    Column("name", _NAME, primary_key=True),
    _owner("model_id", "models.id", index=True),
)

schedules = Table(
    "schedules",
    metadata,
    _owner("stream_id", "streams.id", primary_key=True),
    Column("due", Double, nullable=False, index=True),
    Column("mark", Text),  # stands for the rows that the last refit saw
    Column("error", Text),
)

extents = _table(
    "extents",
    _owner("stream_id", "streams.id", index=True),
    Column("source", Text, nullable=False),
    Column("part", Text, nullable=False),  # empty if the source's rows were split into parts
    Column("extent", Text, nullable=False),
)

savepoints = Table(
    "savepoints",
    metadata,
    _owner("job_id", "jobs.id", primary_key=True),
    Column("part", Text, primary_key=True),
    Column("state", Text),  # on the row of the empty name, which is always there
    Column("payload", LargeBinary, nullable=False),
)
