"""Paths and s3:// URLs, and opening the files there."""

import os
import re
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from eigenstream.errors import Unsupported, needs_extra

S3 = "s3://"

_WILDCARD = re.compile(r"[*?[]")


class DeltaFile(NamedTuple):
    """What a Delta table's log says of one of its files."""

    table: str
    committed: int
    #: The table's fields. A file lacks those that were added after it.
    fields: tuple[str, ...]
    #: A bit for each row that has been deleted, packed.
    deleted: bytes


@dataclass(frozen=True)
class Entry:
    """A file, or a folder that is a Zarr store."""

    location: str
    size: int = 0
    is_store: bool = False
    #: The name and value of each partition that it lies in.
    labels: tuple[tuple[str, Any], ...] = ()
    delta: DeltaFile | None = None

    def open(self) -> IO[bytes]:
        if not self.location.startswith(S3):
            return open(self.location, "rb")
        file: IO[bytes] = filesystem(self.location).open(self.location, "rb", block_size=2**23)
        return file


class TemporaryCopy:
    """A file on disk, for as long as this is referred to."""

    def __init__(self, file: IO[bytes]) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="eigenstream-")
        weakref.finalize(self, os.remove, self.path)
        with open(descriptor, "wb") as copy:
            shutil.copyfileobj(file, copy)

    def __fspath__(self) -> str:
        return self.path


def filesystem(location: str) -> Any:
    """S3's endpoint and keys come from the usual AWS_ variables and files."""
    import fsspec

    if "://" not in location:
        return fsspec.filesystem("file")
    if not location.startswith(S3):
        raise Unsupported("unsupported_source", "of URLs, only s3:// is read")
    try:
        return fsspec.filesystem("s3", use_listings_cache=False)
    except ImportError:
        raise needs_extra("s3://", "s3") from None


def is_pipe(path: str | os.PathLike[str]) -> bool:
    """Or anything else that cannot be read twice, or in pieces."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def before_wildcards(pattern: str) -> str:
    """The folder under which all that a glob matches must lie."""
    found = _WILDCARD.search(pattern)
    return (
        pattern
        if found is None or os.path.lexists(pattern)
        else os.path.dirname(pattern[: found.start()])
    )
