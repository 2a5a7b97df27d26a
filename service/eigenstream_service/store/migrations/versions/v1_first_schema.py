"""Streams, parts, pieces, receipts, models and jobs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _create(name: str, *items: Any) -> None:
    key = sa.Column("id", _ID, primary_key=True)
    op.create_table(name, key, *items, sqlite_autoincrement=True)


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _owned_by(column: str, table: str, action: str = "CASCADE") -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{table}.id"], ondelete=action)


def upgrade() -> None:
    integer, double, text, binary = sa.Integer, sa.Double, sa.Text, sa.LargeBinary
    _create(
        "streams",
        *_required(name=_NAME, last_version=integer, settings=text),
        sa.Column("schema", text),
        sa.UniqueConstraint("name"),
    )
    _create(
        "parts",
        *_required(stream_id=_ID, name=_NAME),
        sa.Column("source", text),
        *_required(width=integer, revision=_ID, rows=double),
        sa.Column("checkpoint", binary),
        _owned_by("stream_id", "streams"),
        sa.UniqueConstraint("stream_id", "name"),
    )
    _create(
        "pieces",
        *_required(part_id=_ID, created=double, work=double, rows=double, payload=binary),
        _owned_by("part_id", "parts"),
    )
    op.create_index("pieces_by_part", "pieces", ["part_id", "id", "created", "work"])
    op.create_table(
        "receipts",
        *_required(stream_id=_ID, key=binary, created=double),
        *_required(fingerprint=binary, status=integer, body=text),
        sa.PrimaryKeyConstraint("stream_id", "key"),
        _owned_by("stream_id", "streams"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_receipts_created", "receipts", ["created"])
    _create(
        "models",
        *_required(stream_id=_ID, version=integer, summary=text, payload=binary),
        _owned_by("stream_id", "streams"),
        sa.UniqueConstraint("stream_id", "version"),
    )
    _create(
        "jobs",
        sa.Column("stream_id", _ID),
        *_required(kind=text, state=text, progress=double, claims=integer, crashes=integer),
        *_required(updated=double, request=text),
        sa.Column("outcome", text),
        _owned_by("stream_id", "streams", "SET NULL"),
    )
    op.create_index("ix_jobs_stream_id", "jobs", ["stream_id"])
    op.create_index("ix_jobs_state", "jobs", ["state"])
