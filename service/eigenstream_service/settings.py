"""What an operator chooses. Each setting is a flag of `serve` and an EIGENSTREAM_ variable."""

import ipaddress
import os
from pathlib import Path
from typing import Self

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from eigenstream.locations import S3

#: How `serve` hands its settings to the processes it starts.
HANDOVER_VARIABLE = "EIGENSTREAM_SERVE_SETTINGS"

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _tokens() -> tuple[str, ...]:
    listed = os.environ.get("EIGENSTREAM_TOKEN", "").split(",")
    return tuple(token.strip() for token in listed if token.strip())


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=1, le=65_535, description="The port to listen on.")
    workers: int = Field(1, ge=1, description="How many processes answer requests.")
    data_dir: Path = Field(Path("eigenstream-data"), description="The folder of the database.")
    allow_source: tuple[str, ...] = Field(
        (), description="A folder or s3:// prefix that jobs may read. Repeat for several."
    )
    allow_target: tuple[str, ...] = Field(
        (), description="A folder that projections may write in. Repeat for several."
    )
    max_body: ByteSize = Field("256MB", gt=0, description="The largest request body.")  # type: ignore[assignment]
    # A full model of 11,000 columns just fits the database's 1 GB limit on one value.
    max_columns: int = Field(8192, ge=1, le=11_000, description="The most values in one row.")
    key_lifetime: str = Field(
        "7d", pattern=r"^[1-9]\d{0,8}[smhd]$", description="How long an idempotency key lasts."
    )
    tokens: tuple[str, ...] = Field(default_factory=_tokens, exclude=True, repr=False)

    @field_validator("allow_source", "allow_target")
    @classmethod
    def _resolve_roots(cls, roots: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for root in roots:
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
        return int(self.key_lifetime[:-1]) * _SECONDS[self.key_lifetime[-1]]

    @classmethod
    def handed_over(cls) -> "Settings":
        return cls.model_validate_json(os.environ[HANDOVER_VARIABLE])


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
