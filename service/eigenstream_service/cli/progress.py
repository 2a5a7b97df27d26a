"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from eigenstream.compute.executor import Progress, ignore


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield ignore
        return
    from rich import console, progress

    with progress.Progress(
        console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
