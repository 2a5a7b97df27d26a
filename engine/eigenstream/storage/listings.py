"""The files that a path, a folder or a glob stands for."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any
from urllib.parse import unquote

from eigenstream.errors import EigenstreamError, Invalid, Unreadable, Unsupported, quote
from eigenstream.storage.delta_tables import current_files
from eigenstream.storage.locations import S3, Entry, before_wildcards, filesystem
from eigenstream.storage.zarr_nodes import ZARR_MARKS

#: "~$" starts the lock file of a workbook that is open.
_HIDDEN = (".", "_", "~$")
_DELTA_LOG = "_delta_log"
#: Table formats whose folders keep superseded files, by what those folders hold.
_OTHER_TABLES = {
    ".hoodie": "Hudi",
    "_versions": "Lance",
    "metadata/version-hint.text": "Iceberg",
    "snapshot/LATEST": "Paimon",
}
_PARTITION = re.compile(r"([^=/]+)=([^/]*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def entries(source: str) -> list[Entry]:
    """With part-2 before part-10. As in Spark and Arrow, hidden names are not data."""
    if os.path.isfile(source):
        # A cluster's workers have working folders of their own.
        return [Entry(os.path.abspath(source), os.path.getsize(source))]
    listing = _Listing(source)
    try:
        found = listing.entries()
    except EigenstreamError:
        raise
    except Exception as error:  # S3's client has errors of its own
        raise Unreadable("unreadable_source", f"cannot list {quote(source)}: {error}") from error
    if not found:
        raise Invalid("source_not_found", f"{quote(source)} does not exist, or holds no files")
    return found


class _Listing:
    def __init__(self, source: str) -> None:
        self._source, self._system = source, filesystem(source)
        self._scheme = S3 if source.startswith(S3) else ""
        self._table_above = cache(self._find_table_above)
        self._current = cache(self._current_files)

    def entries(self) -> list[Entry]:
        system, source = self._system, self._source
        is_glob = not system.exists(source)
        base = system._strip_protocol(before_wildcards(source) or "." if is_glob else source)
        paths = system.glob(source) if is_glob else [source]
        patterns = [part for part in source.split("/") if part.startswith(_HIDDEN)]
        found: dict[str, Entry] = {}
        for info in map(system.info, paths):
            below = info["name"].removeprefix(base).split("/")
            if not any(_is_hidden(name, patterns) for name in below):
                found |= {entry.location: entry for entry in self._named(info, is_glob)}
        if is_glob and before_wildcards(source).startswith(S3):
            found |= {entry.location: entry for entry in self._matching_behind_double_slash(base)}
        stores = tuple(f"{entry.location}/" for entry in found.values() if entry.is_store)
        outside = [entry for entry in found.values() if not entry.location.startswith(stores)]
        return _with_partitions(sorted(outside, key=_order), self._scheme + base)

    def _named(self, info: dict[str, Any], is_glob: bool) -> Iterator[Entry]:
        """What the source itself names may lie inside a table, whose log then decides."""
        path = info["name"].rstrip("/")
        is_one_file = not is_glob and info["type"] != "directory"
        if is_one_file or (table := self._table_above(os.path.dirname(path))) is None:
            return self._under(info)
        own = self._scheme + path
        return (e for e in self._current(table) if f"{e.location}/".startswith(f"{own}/"))

    def _find_table_above(self, folder: str) -> str | None:
        if not folder.strip("/"):
            return None
        if self._has(f"{folder}/{_DELTA_LOG}"):
            return folder
        self._refuse_other_tables(folder, None)
        return self._table_above(os.path.dirname(folder))

    def _has(self, path: str) -> bool:
        try:
            return bool(self._system.exists(path))
        except PermissionError:
            return False

    def _refuse_other_tables(self, folder: str, members: dict[str, Any] | None) -> None:
        for mark, name in _OTHER_TABLES.items():
            top = mark.partition("/")[0]
            if not (self._has(f"{folder}/{top}") if members is None else top in members):
                continue
            if name == "Iceberg":
                is_table = self._system.glob(f"{folder}/metadata/*.metadata.json")
            elif name == "Lance":
                is_table = self._system.glob(f"{folder}/_versions/*.manifest")
            else:
                is_table = self._has(f"{folder}/{mark}")
            if is_table:
                message = f"{quote(folder)} is a table in the {name} format, which is not read"
                advice = "open it with its own library, and give that Arrow stream or frame"
                raise Unsupported("unsupported_source", f"{message}; {advice}")

    def _current_files(self, table: str) -> list[Entry]:
        return current_files(self._scheme + table)

    def _under(self, info: dict[str, Any]) -> Iterator[Entry]:
        system, path = self._system, info["name"].rstrip("/")
        if info["type"] != "directory":
            yield Entry(self._scheme + path, info["size"])
            return
        members = {m["name"][len(path) + 1 :]: m for m in system.ls(path, detail=True)}
        if not ZARR_MARKS.isdisjoint(members):
            yield Entry(self._scheme + path, is_store=True)
            return
        if _DELTA_LOG in members:
            yield from self._current(path)
            return
        self._refuse_other_tables(path, members)
        for name, member in members.items():
            if name.strip("/") and not _is_hidden(name):
                yield from self._under(
                    system.info(member["name"]) if member.get("islink") else member
                )
            elif not name.strip("/") and member["type"] == "directory":
                yield from self._behind_double_slash(path)

    def _behind_double_slash(self, folder: str) -> Iterator[Entry]:
        """S3 allows a folder of no name, which cannot be listed by its path."""
        for key, info in self._system.find(folder, prefix="/", detail=True).items():
            names = key[len(folder) :].split("/")
            if names[-1] in ZARR_MARKS:
                message = f"the Zarr store at {quote(key)} has // in its keys; copy it to others"
                raise Unsupported("unsupported_source", message)
            if names[-1] and not any(map(_is_hidden, names)):
                yield Entry(self._scheme + key, info["size"])

    def _matching_behind_double_slash(self, base: str) -> Iterator[Entry]:
        from fsspec.utils import glob_translate

        pattern = re.sub("/+", "/", self._source.removeprefix(S3))
        matches = re.compile(f"{glob_translate(pattern)}|{glob_translate(f'{pattern}/**')}").match
        for entry in self._behind_double_slash(base):
            if matches(re.sub("/+", "/", entry.location.removeprefix(S3))):
                yield entry


def _is_hidden(name: str, patterns: tuple[str, ...] | list[str] = ()) -> bool:
    """A glob may ask for such names; and a partition's may start with an underscore."""
    is_asked_for = any(fnmatchcase(name, pattern) for pattern in patterns)
    is_partition = name.startswith("_") and "=" in name
    return name.startswith(_HIDDEN) and not (is_asked_for or is_partition)


def _order(entry: Entry) -> list[Any]:
    parts = re.split(r"([0-9]+)", entry.location)
    natural = [int(part) if place % 2 else part for place, part in enumerate(parts)]
    return [entry.delta.committed if entry.delta else 0, *natural]


def _with_partitions(found: list[Entry], base: str) -> list[Entry]:
    """Hive's folders, such as dose=0/site=n. A label is numbers only if it is so in every one."""
    folders = [os.path.dirname(entry.location.removeprefix(base)).split("/") for entry in found]
    pairs = [
        [match.groups() for match in map(_PARTITION.fullmatch, own) if match] for own in folders
    ]
    if not any(pairs):
        return found
    written = {(key, value) for own in pairs for key, value in own if value != _NO_VALUE}
    text = {key for key, value in written if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value)}

    def label(key: str, value: str) -> tuple[str, Any]:
        cell = None if value == _NO_VALUE else unquote(value) if key in text else int(value)
        return unquote(key), cell

    return [
        entry if entry.delta else replace(entry, labels=tuple(label(*pair) for pair in own))
        for entry, own in zip(found, pairs, strict=True)
    ]
