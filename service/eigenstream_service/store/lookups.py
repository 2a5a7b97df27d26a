"""Looking up many rows of several streams in few queries."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection

_PER_QUERY = 256


def among(connection: Connection, query: Any, wanted: Collection[tuple[int, Any]]) -> Iterator[Any]:
    """The rows for pairs of a stream's id and a value, and perhaps for other pairings of them.

    `query` takes the lists `streams` and `values`. SQLite would use no index for a list of pairs.
    """
    pairs = sorted(wanted)
    for start in range(0, len(pairs), _PER_QUERY):
        stream_ids, values = (
            list(set(side)) for side in zip(*pairs[start : start + _PER_QUERY], strict=True)
        )
        yield from connection.execute(query, {"streams": stream_ids, "values": values})
