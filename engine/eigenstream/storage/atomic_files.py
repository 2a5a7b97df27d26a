"""Files and folders that appear whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from eigenstream.errors import Invalid, NotPossible, quote


@contextmanager
def whole_or_absent(
    target: Path,
    *,
    replace: bool = False,
    publishing: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Iterator[Path]:
    """Yield a hidden path to write; then sync it, and rename it inside `publishing`."""
    check_writable(target, replace)
    with tempfile.TemporaryDirectory(prefix=".eigenstream-", dir=target.parent) as scratch:
        draft = Path(scratch, "draft")
        yield draft
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        with publishing():
            check_writable(target, replace)
            if target.is_dir():  # a rename cannot replace a folder
                target.rename(Path(scratch, "previous"))
            draft.replace(target)
            _sync(target.parent)


def check_writable(target: Path, replace: bool) -> None:
    if not target.parent.is_dir():
        raise Invalid("no_such_folder", f"the folder {quote(target.parent)} does not exist")
    if not replace and os.path.lexists(target):
        raise NotPossible("target_exists", f"{quote(target)} exists; remove it or choose another")


def _sync(path: Path) -> None:
    is_windows = sys.platform == "win32"  # it opens no folder, and syncs only what may be written
    if is_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
