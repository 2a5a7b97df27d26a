"""Looking up many rows of several streams by their unique key, in few queries."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ARRAY, Column, Connection, bindparam, func, select, true

_PER_QUERY = 256


class Lookup:
    """Narrows `query` to pairs of a stream's id and a `value` of the same table."""

    def __init__(self, query: Any, value: Column[Any]) -> None:
        stream = value.table.c.stream_id
        # SQLite would use no index for a list of pairs.
        self._by_lists = query.where(
            stream.in_(bindparam("streams")), value.in_(bindparam("values"))
        )
        # Given those lists, PostgreSQL reads all of a stream that its statistics think small.
        lists = (
            bindparam("streams", type_=ARRAY(stream.type)),
            bindparam("values", type_=ARRAY(type(value.type)())),
        )
        pairs = func.unnest(*lists).table_valued("stream", "value").render_derived()
        one = query.where(stream == pairs.c.stream, value == pairs.c.value).limit(1).lateral()
        self._by_pairs = select(one).select_from(pairs.join(one, true()))

    def rows(self, connection: Connection, wanted: Collection[tuple[int, Any]]) -> Iterator[Any]:
        """Those of the pairs, and perhaps of other pairings of their halves."""
        query = self._by_lists if connection.dialect.name == "sqlite" else self._by_pairs
        pairs = sorted(wanted)
        for start in range(0, len(pairs), _PER_QUERY):
            sides = zip(*pairs[start : start + _PER_QUERY], strict=True)
            ids, values = (list(side if query is self._by_pairs else set(side)) for side in sides)
            yield from connection.execute(query, {"streams": ids, "values": values})
