"""What an operator chooses. Each setting is a flag of `serve` and an EIGENSTREAM_ variable."""

import ipaddress
import os
import re
from enum import IntEnum
from hashlib import sha256
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from eigenstream.data.times import DURATION, seconds_in
from eigenstream.storage.locations import S3

#: How `serve` hands its settings to the processes it starts.
HANDOVER_VARIABLE = "EIGENSTREAM_SERVE_SETTINGS"


class Access(IntEnum):
    """Each kind of token allows all that the kinds before it do."""

    NONE = 0
    READ = 1
    INGEST = 2
    ALL = 3


TOKEN_VARIABLES = {
    Access.READ: "EIGENSTREAM_READ_TOKEN",
    Access.INGEST: "EIGENSTREAM_INGEST_TOKEN",
    Access.ALL: "EIGENSTREAM_TOKEN",
}


def _tokens() -> tuple[tuple[bytes, Access], ...]:
    """Only digests are kept: they have one length to compare, and cannot leak."""
    return tuple(
        (sha256(os.fsencode(token.strip())).digest(), access)
        for access, variable in TOKEN_VARIABLES.items()
        for token in os.environ.get(variable, "").split(",")
        if token.strip()
    )


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=1, le=65_535, description="The port to listen on.")
    workers: int = Field(1, ge=1, description="How many processes answer requests.")
    data_dir: Path = Field(Path("eigenstream-data"), description="The folder of the database.")
    database_url: str | None = Field(
        None, repr=False, description="A postgresql:// URL, to use instead of SQLite."
    )
    scheduler: str | None = Field(
        None, description="The address of a Dask scheduler, on which jobs then read their sources."
    )
    allow_source: tuple[str, ...] = Field(
        (), description="A folder or s3:// prefix that jobs may read. Repeat for several."
    )
    allow_target: tuple[str, ...] = Field(
        (), description="A folder that projections may write in. Repeat for several."
    )
    max_body: ByteSize = Field("256MB", gt=0, description="The largest request body.")  # type: ignore[assignment]
    # A full model of 11,000 columns just fits the database's 1 GB limit on one value.
    max_columns: int = Field(8192, ge=1, le=11_000, description="The most values in one row.")
    max_in_flight: ByteSize = Field(
        "1GB", gt=0, description="The bytes of bodies that one worker holds at once."
    )  # type: ignore[assignment]
    max_streams: int = Field(10_000, ge=1, description="The most streams.")
    max_parts: int = Field(50_000, ge=1, description="The most parts in one stream.")
    max_jobs: int = Field(1000, ge=1, description="The most jobs that wait or run.")
    key_lifetime: str = Field(
        "7d", pattern=DURATION, description="How long an idempotency key lasts."
    )
    log_level: Literal["debug", "info", "warning"] = Field(
        "info",
        description="debug logs every request; info, refusals and changes other than chunks.",
    )
    tokens: tuple[tuple[bytes, Access], ...] = Field(
        default_factory=_tokens, exclude=True, repr=False
    )

    @field_validator("database_url")
    @classmethod
    def _require_postgres(cls, url: str | None) -> str | None:
        if url and not re.match(r"postgres(ql)?(\+psycopg)?://", url):
            raise ValueError("it must start with postgresql://; for SQLite, use --data-dir")
        return url or None

    @field_validator("allow_source", "allow_target")
    @classmethod
    def _resolve_roots(cls, roots: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for root in roots:
            if re.match(r"\w+://[^/]*@", root):
                raise ValueError("a URL must not hold keys; put them in the AWS_ variables")
            if not (
                os.path.isdir(root) or (root.startswith(S3) and info.field_name == "allow_source")
            ):
                raise ValueError(f"{root} is not a folder")
        return tuple(root if root.startswith(S3) else os.path.realpath(root) for root in roots)

    @model_validator(mode="after")
    def _require_token_beyond_loopback(self) -> Self:
        if not self.tokens and not is_loopback(self.host):
            raise ValueError(f"others could reach {self.host!r}, so set EIGENSTREAM_TOKEN")
        return self

    @property
    def key_seconds(self) -> int:
        return seconds_in(self.key_lifetime)

    @classmethod
    def handed_over(cls) -> "Settings":
        return cls.model_validate_json(os.environ[HANDOVER_VARIABLE])


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
