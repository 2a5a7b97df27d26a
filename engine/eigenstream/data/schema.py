"""Column names: which are labels, and how names and positions are matched."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from eigenstream.data.grids import Grid
from eigenstream.errors import Invalid, listing, quote
from eigenstream.options import Names

_LABEL_NAMES = frozenset({"", "unnamed: 0", "id", "index", "rownames", "timestamp"})


@dataclass(frozen=True)
class Schema:
    """The names that the first rows fixed.

    Attributes
    ----------
    columns, labels, fields : tuple of str
        The columns of numbers; the labels beside them; and every name, in the rows' own order.
    masked : tuple of str
        Columns that were left out for having no value.
    grid : Grid or None
        The `dims`, `shape` and `coords` of the fields, if they came from named dimensions.
    """

    columns: Names = ()
    labels: Names = ()
    fields: Names = ()
    masked: Names = ()
    grid: Grid | None = None


def plain_schema(columns: Names) -> Schema:
    return Schema(columns, (), columns)


def schema_from(stored: dict[str, Any]) -> Schema:
    if grid := stored["grid"]:
        coords = tuple(None if values is None else tuple(values) for values in grid["coords"])
        grid = Grid(tuple(grid["dims"]), tuple(grid["shape"]), coords)
    names: Any = (interned(stored[key]) for key in ("columns", "labels", "fields", "masked"))
    return replace(Schema(*names), grid=grid)


def interned(names: Iterable[str]) -> Names:
    """Each request compares tuples of names, and equal objects compare quickest."""
    return tuple(map(sys.intern, names))


@lru_cache(maxsize=64)
def numbered(prefix: str, count: int, start: int = 0) -> Names:
    return interned(f"{prefix}{number}" for number in range(start, start + count))


def is_label_name(name: str) -> bool:
    return name.casefold() in _LABEL_NAMES or name.casefold().endswith("_id")


def check_distinct(names: Names) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise Invalid("duplicate_column", "the name appears twice; rename one", column=name)


def respell(names: Names, known: Iterable[str]) -> Names:
    """`names` as `known` spells them, where only letter case differs and the match is unique."""
    exact = set(known)
    if exact.issuperset(names):
        return names
    unclaimed = exact.difference(names)
    candidates = Counter(name.casefold() for name in unclaimed)
    claimants = Counter(name.casefold() for name in names if name not in exact)
    spelling = {
        folded: name
        for name in unclaimed
        if candidates[folded := name.casefold()] == 1 == claimants[folded]
    }
    return tuple(name if name in exact else spelling.get(name.casefold(), name) for name in names)


def positions(wanted: Names, names: Names) -> tuple[int, ...]:
    index = {name: position for position, name in enumerate(names)}
    try:
        return tuple(index[name] for name in respell(wanted, names))
    except KeyError as error:
        advice = f"not found among the columns {listing(names)}"
        raise Invalid("column_not_found", advice, column=error.args[0]) from None


def choose(names: Names, columns: Names | None, exclude: Names) -> tuple[int, ...]:
    """The positions that the options `columns` and `exclude` leave."""
    chosen: Sequence[int] = range(len(names))
    if columns is not None:
        check_distinct(columns)
        chosen = positions(columns, names)
    excluded = set(positions(exclude, names))
    return tuple(position for position in chosen if position not in excluded)


def choose_variable(candidates: Sequence[str], variable: str | None, owner: str) -> str:
    """The one that `variable` names, or else the only one."""
    if variable in candidates or (variable is None and len(candidates) == 1):
        return variable or candidates[0]
    wanted = f"has no {quote(variable)}" if variable else "needs variable to say what to read"
    found = listing(candidates) or "nothing suitable"
    raise Invalid("variable_not_found", f"the {owner} {wanted}; it has {found}")


def names_by_position(width: int, schema: Schema, columns: Names) -> Names:
    """Name the values of unnamed rows, from the one known layout that has their width."""
    if width == len(schema.fields) and schema.fields == numbered("x", width):
        return schema.fields
    layouts = [names for names in (columns, schema.columns, schema.fields) if len(names) == width]
    if not layouts:
        advice = f"rows have {width} values; expected {len(columns)}: {listing(columns)}"
        raise Invalid("wrong_width", advice)
    if layouts[0] != layouts[-1]:
        orders = f"{listing(layouts[0])} or {listing(layouts[-1])}"
        raise Invalid("ambiguous_order", f"unnamed values could be {orders}; send their names")
    return layouts[0]


def with_only(schema: Schema, present: np.ndarray) -> Schema:
    """Its other columns are masked."""
    if present.all():
        return schema
    kept, masked = (tuple(compress(schema.columns, flags)) for flags in (present, ~present))
    return replace(schema, columns=kept, masked=masked)
