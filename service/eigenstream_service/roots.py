"""Sources must lie under a folder that the operator allowed."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from eigenstream.errors import Invalid, quote
from eigenstream_service.problems import Forbidden


def resolve_source(source: str, roots: Sequence[Path]) -> Path:
    """Outside the roots, the answer is the same whether or not the path exists."""
    if source.startswith("file:///"):
        source = unquote(source.removeprefix("file://"))
    if "://" in source or "\0" in source or not _is_inside(path := _real(source), roots):
        raise _forbidden()
    if not (os.path.isdir(path) or os.path.isfile(path)):
        raise Invalid("source_not_found", f"{quote(source)} is not a file or a folder")
    return path


def check_links(source: Path, roots: Sequence[Path]) -> None:
    """A folder's own links must not lead outside either."""
    folders, seen = [source] if source.is_dir() else [], {source}
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not (entry.is_symlink() or entry.is_dir()):
                    continue
                if not _is_inside(path := _real(entry.path), roots):
                    raise _forbidden()
                if path not in seen and path.is_dir():
                    seen.add(path)
                    folders.append(path)


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


def _is_inside(path: Path, roots: Sequence[Path]) -> bool:
    return any(path.is_relative_to(root) for root in roots)


def _forbidden() -> Forbidden:
    message = "the source is not under a folder that the service was given with --allow-source"
    return Forbidden("source_not_allowed", message)
