"""Tags, schedules of refits, and the progress of imports."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _owner(name: str, table: str, **options: Any) -> sa.Column[Any]:
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, _ID, key, nullable=False, autoincrement=False, **options)


def upgrade() -> None:
    op.create_table(
        "tags",
        _owner("stream_id", "streams", primary_key=True),
        sa.Column("name", _NAME, primary_key=True),
        _owner("model_id", "models", index=True),
    )
    op.create_table(
        "schedules",
        _owner("stream_id", "streams", primary_key=True),
        sa.Column("due", sa.Double, nullable=False, index=True),
        sa.Column("mark", sa.Text),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "extents",
        sa.Column("id", _ID, primary_key=True),
        _owner("stream_id", "streams", index=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("part", sa.Text, nullable=False),
        sa.Column("extent", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "savepoints",
        _owner("job_id", "jobs", primary_key=True),
        sa.Column("part", sa.Text, primary_key=True),
        sa.Column("state", sa.Text),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # it would try, slowly, to compress the numbers
        for table in ("parts", "pieces", "models", "savepoints"):
            column = "checkpoint" if table == "parts" else "payload"
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")
