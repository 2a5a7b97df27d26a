"""A walk that cannot be cut into tasks, run on a cluster and handed back an item at a time."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeVar

from eigenstream.compute.clusters import as_task, result_of

Item = TypeVar("Item")


def relayed(
    cluster: Any, produce: Callable[[], Iterator[Item]], meanwhile: Callable[[], None]
) -> Iterator[Item]:
    """`produce` must give the same items each time, since another worker may have to catch up."""
    cursor = cluster.submit(_Cursor, produce, pure=False)
    coming = cluster.submit(_Cursor.item, cursor, 0, pure=False)
    for number in count(1):
        if (item := result_of(coming, meanwhile)) is None:
            return
        coming = cluster.submit(_Cursor.item, cursor, number, pure=False)
        yield item


class _Cursor:
    """It stays on a worker as a task's result. A copy of it starts from the beginning."""

    def __init__(self, produce: Callable[[], Iterator[Any]]) -> None:
        self._produce = produce
        self._items: Iterator[tuple[int, Any]] = iter(())
        self._next: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cursor, (self._produce,)

    def item(self, number: int) -> Any:
        """None past the end."""
        if self._next is None or number < self._next:  # a task may run twice
            self._items = enumerate(self._produce())
        self._next = None
        with as_task():
            found = next((item for place, item in self._items if place == number), None)
        self._next = number + 1
        return found
