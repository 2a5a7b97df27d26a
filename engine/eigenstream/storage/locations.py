"""Paths and s3:// URLs: what is there, and opening it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from eigenstream.errors import EigenstreamError, Invalid, Unreadable, Unsupported, quote

S3 = "s3://"

_ZARR_MARKS = {"zarr.json", ".zarray", ".zgroup"}
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Entry:
    """A file, or a folder that is a Zarr store."""

    location: str
    size: int = 0
    is_store: bool = False

    def open(self) -> IO[bytes]:
        if not self.location.startswith(S3):
            return open(self.location, "rb")
        file: IO[bytes] = filesystem(self.location).open(self.location, "rb", block_size=2**23)
        return file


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
        raise Unsupported("unsupported_source", "s3:// needs Eigenstream's extra [s3]") from None


def before_wildcards(pattern: str) -> str:
    """The folder under which all that a glob matches must lie."""
    found = _WILDCARD.search(pattern)
    return (
        pattern
        if found is None or os.path.lexists(pattern)
        else os.path.dirname(pattern[: found.start()])
    )


def entries(source: str) -> list[Entry]:
    """What a path, a folder or a glob holds, with part-2 before part-10.

    As in Spark and Arrow, a folder's names that start with "." or "_" are not data.
    """
    if os.path.isfile(source):
        return [Entry(source, os.path.getsize(source))]
    system = filesystem(source)
    try:
        paths = [source] if system.exists(source) else system.glob(source)
        found = [entry for path in paths for entry in _under(system, system.info(path))]
    except EigenstreamError:
        raise
    except Exception as error:  # S3's client has errors of its own
        raise Unreadable("unreadable_source", f"cannot list {quote(source)}: {error}") from error
    if not found:
        raise Invalid("source_not_found", f"{quote(source)} does not exist, or holds no files")
    return sorted(dict.fromkeys(found), key=_natural_order)


def _under(system: Any, info: dict[str, Any]) -> Iterator[Entry]:
    path = info["name"].rstrip("/")
    location = path if "file" in system.protocol else S3 + path
    if info["type"] != "directory":
        yield Entry(location, info["size"])
        return
    members = {os.path.basename(member["name"]): member for member in system.ls(path, detail=True)}
    if not _ZARR_MARKS.isdisjoint(members):
        yield Entry(location, is_store=True)
        return
    for name, member in members.items():
        if name and not name.startswith((".", "_")):
            yield from _under(
                system, system.info(member["name"]) if member.get("islink") else member
            )


def _natural_order(entry: Entry) -> list[Any]:
    parts = re.split(r"([0-9]+)", entry.location)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
