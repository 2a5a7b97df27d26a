"""JSON records that all have the first one's keys and kinds of value, without a dictionary each."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from eigenstream.data.tables import Cells, Table, is_gap
from eigenstream.options import Names

_BATCH_CELLS = 2**16
#: For fewer, making a decoder costs more than it saves.
_FEWEST_RECORDS = 16


def read_uniform(
    rows: list[Any], max_columns: int, read_slowly: Callable[[], Table]
) -> Table | None:
    """`rows` are each record's bytes. None unless all are numbers and text, as the first is."""
    try:
        first = (
            msgspec.json.decode(rows[0], type=dict[str, float | str])
            if len(rows) >= _FEWEST_RECORDS
            else {}
        )
        texts = [place for place, value in enumerate(first.values()) if isinstance(value, str)]
        if not len(texts) < len(first) <= max_columns:
            return None
        return _read(rows, tuple(first), texts, read_slowly)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def _read(
    rows: list[Any], names: Names, texts: list[int], read_slowly: Callable[[], Table]
) -> Table | None:
    decode, width = _decoder(names, tuple(texts)), len(names)
    numbers = sorted(set(range(width)).difference(texts))
    # With one field, attrgetter would give no tuple.
    pick = (
        attrgetter(*(f"f{place}" for place in numbers), f"f{numbers[0]}")
        if texts
        else msgspec.structs.astuple
    )
    if sum(map(len, rows)) < 4 * len(rows) * width:  # too short to have every key
        return None
    values, step = np.full((len(rows), width), np.nan), max(1, _BATCH_CELLS // width)
    cells: dict[int, Cells] = {place: [] for place in texts}
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        text = b"[%b]" % b",".join(some)
        records = decode(text)
        if len(records) != len(some) or text.count(b":") != len(some) * width + _colons(
            records, names, texts
        ):
            return None  # a key is repeated, and its first value was passed over
        found = np.fromiter(chain.from_iterable(map(pick, records)), np.float64).reshape(
            len(some), -1
        )
        values[start : start + step, numbers if texts else slice(None)] = found[:, : len(numbers)]
        for place, column in cells.items():
            column += map(attrgetter(f"f{place}"), records)

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        """Only the slow reader keeps a number as it was written."""
        return (
            [cells[f] for f in fields]
            if cells.keys() >= set(fields)
            else read_slowly().cells(fields)
        )

    non_numeric = frozenset(
        place for place, column in cells.items() if not all(map(is_gap, column))
    )
    return Table(values, names, non_numeric, read_cells)


def _colons(records: list[Any], names: Names, texts: list[int]) -> int:
    """How many lie inside keys and text."""
    within = ("".join(map(attrgetter(f"f{place}"), records)) for place in texts)
    return len(records) * "".join(names).count(":") + sum(text.count(":") for text in within)


@lru_cache(maxsize=32)
def _decoder(names: Names, texts: tuple[int, ...]) -> Callable[[bytes], list[Any]]:
    is_text = set(texts)
    fields = [(f"f{place}", str if place in is_text else float) for place in range(len(names))]
    keys = {field: name for (field, _), name in zip(fields, names, strict=True)}
    record: Any = msgspec.defstruct(
        "Record", fields, rename=keys, forbid_unknown_fields=True, gc=False
    )
    return msgspec.json.Decoder(list[record]).decode
