"""One BLAS thread per task.

Several Python threads that each call a multithreaded OpenBLAS oversubscribe the cores, and have
given wrong products in some builds. The limit is process-wide, so its users are counted.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_PARALLEL_NUMBERS = 2**22

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


class single_threaded_blas:  # a class, since every request enters it
    def __enter__(self) -> None:
        global _users
        with _lock:
            if not _users:
                _add_limit()
            _users += 1

    def __exit__(self, *_: object) -> None:
        global _users
        with _lock:
            _users -= 1
            if not _users:
                with _from_any_thread():
                    _limit.close()


def on_all_cores(work: Callable[[slice], None], count: int, width: int) -> None:
    """Call `work` on shares of `count` rows, side by side if they are many and cores are free."""
    if count * width < _PARALLEL_NUMBERS or _users:
        return work(slice(0, count))
    from concurrent.futures import ThreadPoolExecutor

    step = max(1, _PARALLEL_NUMBERS // 2 // width)
    spans = (slice(start, min(start + step, count)) for start in range(0, count, step))
    with single_threaded_blas(), ThreadPoolExecutor(cores()) as threads:
        for _ in threads.map(work, spans):  # the first row's error is the one raised
            pass
    return None


def cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def notice_new_library() -> None:
    """SciPy brings a BLAS of its own, which a limit already in force must reach too."""
    with _lock:
        _controller.cache_clear()
        if _users:
            _add_limit()


def _add_limit() -> None:
    with _from_any_thread():
        _limit.enter_context(_controller().limit(limits=1))


@contextmanager
def _from_any_thread() -> Iterator[None]:
    """threadpoolctl silently ignores every thread but the one that last set a limit."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)
    try:
        yield
    finally:
        OpenBLASController.clear_controlling_thread(force=True)


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
