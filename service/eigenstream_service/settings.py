"""What an operator chooses. `serve` reads each from a flag or an EIGENSTREAM_ variable."""

import ipaddress
import os
import re
from collections.abc import Sequence
from enum import IntEnum
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from eigenstream.options.parsing import DURATION
from eigenstream.storage.locations import S3


class Access(IntEnum):
    """Each kind of token allows all that the kinds before it do."""

    NONE = 0
    READ = 1
    INGEST = 2
    ALL = 3


#: The setting that holds each kind of token. Its variable is EIGENSTREAM_ and that, in capitals.
TOKEN_SETTINGS = {Access.READ: "read_token", Access.INGEST: "ingest_token", Access.ALL: "token"}


_Root = Annotated[str, BeforeValidator(lambda root: str(root) if isinstance(root, Path) else root)]


class Settings(BaseModel):
    """What `create_app` takes: the flags of `eigenstream serve`, and its tokens.

    `token`, `ingest_token` and `read_token` may each hold several, separated by commas.

    Examples
    --------
    >>> Settings(data_dir="pca-data", max_body="64MB", token="s3cret").max_body
    64000000
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, hide_input_in_errors=True
    )

    data_dir: Path = Field(Path("eigenstream-data"), description="The folder of the database.")
    database_url: str | None = Field(
        None, repr=False, description="A postgresql:// URL, to use instead of SQLite."
    )
    scheduler: str | None = Field(
        None, description="The address of a Dask scheduler, on which jobs then read their sources."
    )
    allow_source: tuple[_Root, ...] = Field(
        (), description="A folder or s3:// prefix that jobs may read. Repeat for several."
    )
    allow_target: tuple[_Root, ...] = Field(
        (), description="A folder that bulk jobs may write in. Repeat for several."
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

    token: str = Field("", description="Allows everything.", exclude=True, repr=False)
    ingest_token: str = Field(
        "", description="Allows reading, and adding rows.", exclude=True, repr=False
    )
    read_token: str = Field(
        "", description="Allows reading, and applying models.", exclude=True, repr=False
    )

    if TYPE_CHECKING:  # what is accepted, which is more than the fields' types

        def __init__(
            self,
            *,
            data_dir: str | os.PathLike[str] = ...,
            database_url: str | None = ...,
            scheduler: str | None = ...,
            allow_source: Sequence[str | os.PathLike[str]] = ...,
            allow_target: Sequence[str | os.PathLike[str]] = ...,
            max_body: int | str = ...,
            max_columns: int = ...,
            max_in_flight: int | str = ...,
            max_streams: int = ...,
            max_parts: int = ...,
            max_jobs: int = ...,
            key_lifetime: str = ...,
            log_level: Literal["debug", "info", "warning"] = ...,
            token: str = ...,
            ingest_token: str = ...,
            read_token: str = ...,
        ) -> None: ...

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.absolute()  # a subprocess may start in another working folder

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


class ServerSettings(Settings):
    """Those of `serve`, which also listens."""

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=1, le=65_535, description="The port to listen on.")
    workers: int = Field(1, ge=1, description="How many processes answer requests.")

    @model_validator(mode="after")
    def _require_token_beyond_loopback(self) -> Self:
        if not token_digests(self) and not is_loopback(self.host):
            raise ValueError(f"others could reach {self.host!r}, so set EIGENSTREAM_TOKEN")
        return self


def token_digests(settings: Settings) -> tuple[tuple[bytes, Access], ...]:
    """Digests all have one length, so comparing them takes one time."""
    return tuple(
        (sha256(os.fsencode(token.strip())).digest(), access)
        for access, name in TOKEN_SETTINGS.items()
        for token in getattr(settings, name).split(",")
        if token.strip()
    )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
