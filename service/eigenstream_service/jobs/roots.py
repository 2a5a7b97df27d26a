"""Sources and targets must lie under roots that the operator allowed."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from eigenstream.errors import Invalid, quote
from eigenstream.storage.locations import S3, before_wildcards
from eigenstream_service.problems import Forbidden


def resolve_source(source: str, roots: Sequence[str]) -> str:
    """Outside the roots, the answer is the same whether or not the path exists."""
    source = _without_file_scheme(source)
    if "\0" in source:
        raise _forbidden("source")
    base = before_wildcards(source)
    pattern = source[len(base) :].lstrip("/")
    is_remote = source.startswith(S3)
    # ".." is allowed only where it is resolved below: not in a glob's pattern, and not on S3.
    climbs = ".." in (source if is_remote else pattern).split("/")
    base = base.rstrip("/") if is_remote else os.path.realpath(base)
    if climbs or ("://" in source and not is_remote) or not _is_inside(base, roots):
        raise _forbidden("source")
    if not (is_remote or os.path.isdir(base) or os.path.isfile(base)):
        raise Invalid("source_not_found", f"{quote(source)} is not a file or a folder")
    return f"{base}/{pattern}" if pattern else base


def resolve_target(target: str, roots: Sequence[str]) -> Path:
    target = _without_file_scheme(target)
    if "\0" in target or "://" in target:
        raise _forbidden("target")
    path = Path(os.path.realpath(target))
    if not _is_inside(str(path.parent), roots):
        raise _forbidden("target")
    return path


def checked_source(source: str, roots: Sequence[str]) -> str:
    """For a job that starts: the roots may have changed while it waited. The links in a folder, or
    under a glob's fixed part, must not lead outside either."""
    source = resolve_source(source, roots)
    base = before_wildcards(source)
    folders, seen = [base] if os.path.isdir(base) else [], {base}
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not (entry.is_symlink() or entry.is_dir()):
                    continue
                if not _is_inside(path := os.path.realpath(entry.path), roots):
                    raise _forbidden("source")
                if path not in seen and os.path.isdir(path):
                    seen.add(path)
                    folders.append(path)
    return source


def _without_file_scheme(location: str) -> str:
    return (
        unquote(location.removeprefix("file://")) if location.startswith("file:///") else location
    )


def _is_inside(location: str, roots: Sequence[str]) -> bool:
    return any(f"{location}/".startswith(root.rstrip("/") + "/") for root in roots)


def _forbidden(what: str) -> Forbidden:
    message = f"the {what} is not under a root that the service was given with --allow-{what}"
    return Forbidden(f"{what}_not_allowed", message)
