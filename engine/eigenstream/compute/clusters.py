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


def has_chosen_scheduler() -> bool:
    """Whether Dask is configured to use one of its local schedulers."""
    config = sys.modules.get("dask.config")
    return config is not None and config.get("scheduler", None) not in (None, "dask.distributed")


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


def wait_for(future: Any, while_waiting: Callable[[], None]) -> Any:
    """The future, once it has a result. What `while_waiting` raises ends the wait."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    while True:
        try:
            error = future.exception(_POLL_SECONDS)
        except TimeoutError:
            while_waiting()
            continue
        except FutureCancelledError as cancelled:
            error = cancelled
        if isinstance(error, KilledWorker):
            message = "one task killed several Dask workers; check their memory"
            raise NotPossible("no_cluster", message)
        if future.cancelled():
            message = "the Dask scheduler went away; try again when it is back"
            raise NotPossible("no_cluster", message)
        if error is not None:
            raise error
        return future
