"""The `dask.distributed` cluster that the user has chosen, if any."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from eigenstream.compute.allocator import keep_freed_memory
from eigenstream.errors import NotPossible, Unsupported, quote
from eigenstream.linalg.blas import single_threaded_blas

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Make the cluster at that address the one that passes run on."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise Unsupported("no_cluster", "a scheduler needs Eigenstream's extra [cluster]") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        message = f"the Dask scheduler at {quote(scheduler)} cannot be reached"
        raise NotPossible("no_cluster", message) from error
    with client:
        yield


def current_cluster() -> Any:
    """A `distributed.Client`, or None. It is not imported for this, which takes 0.3 seconds."""
    if (distributed := sys.modules.get("distributed")) is not None:
        from dask import config

        chosen = config.get("scheduler", None)
        with suppress(ValueError):
            return distributed.default_client() if chosen == "dask.distributed" else None
    return None


@contextmanager
def as_task() -> Iterator[None]:
    """What a task needs of the process that runs it, which may be a cluster's worker."""
    if (distributed := sys.modules.get("distributed")) is not None:
        with suppress(ValueError):
            distributed.get_worker()
            # Dask has its workers return every freed buffer at once, which made tasks 60% slower.
            keep_freed_memory()
    with single_threaded_blas():
        yield


def result_of(future: Any, meanwhile: Callable[[], None]) -> Any:
    """`meanwhile` is called as the task is waited for, so that what it raises can end the wait."""
    wait_for(future, meanwhile)
    return future.result()


def wait_for(future: Any, meanwhile: Callable[[], None]) -> None:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    while True:
        try:
            error = future.exception(_POLL_SECONDS)
        except TimeoutError:
            meanwhile()
            continue
        except FutureCancelledError as cancelled:
            error = cancelled
        if isinstance(error, KilledWorker):
            raise NotPossible(
                "no_cluster", "one task killed several Dask workers; check their memory"
            )
        if future.cancelled():
            raise NotPossible(
                "no_cluster", "the Dask scheduler went away; try again when it is back"
            )
        if error is not None:
            raise error
        return
