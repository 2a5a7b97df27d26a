"""Column names, and how names and positions are matched."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from eigenstream.data.grids import Grid
from eigenstream.data.reading import UNREMARKABLE, Reading
from eigenstream.errors import Invalid, listing, quote
from eigenstream.options import Choice, Names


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
    reading : Reading
        How the rows were read, such as their `variable` and `missing_values`.
    """

    columns: Names = ()
    labels: Names = ()
    fields: Names = ()
    masked: Names = ()
    grid: Grid | None = None
    reading: Reading = field(default=UNREMARKABLE, compare=False)


def plain_schema(columns: Names) -> Schema:
    return Schema(columns, (), columns)


def schema_from(stored: dict[str, Any]) -> Schema:
    grid, reading = stored["grid"], stored.get("reading")
    names: Any = (interned(stored[key]) for key in ("columns", "labels", "fields", "masked"))
    return replace(
        Schema(*names),
        grid=grid and msgspec.convert(grid, Grid),
        reading=msgspec.convert(reading, Reading) if reading else UNREMARKABLE,
    )


def interned(names: Iterable[str]) -> Names:
    """Each request compares tuples of names, and equal objects compare quickest."""
    return tuple(map(sys.intern, names))


@lru_cache(maxsize=64)
def numbered(prefix: str, count: int, start: int = 0) -> Names:
    return interned(f"{prefix}{number}" for number in range(start, start + count))


def repeated_in(names: Iterable[str]) -> Names:
    return tuple(name for name, count in Counter(names).items() if count > 1)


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


def by_name(choice: Choice, names: Names) -> Names:
    """`columns` or `exclude` as names, if it is a mask over `names` or has positions in them."""
    if all(isinstance(item, str) for item in choice):
        return tuple(map(str, choice))
    if all(isinstance(item, bool) for item in choice):
        if len(choice) != len(names):
            message = f"the mask has {len(choice):,} values, for {len(names):,} fields"
            raise Invalid("invalid_option", f"{message}; give names instead")
        return tuple(compress(names, choice))
    known = set(names)
    return tuple(item if isinstance(item, str) else _name_at(item, names, known) for item in choice)


def _name_at(position: int, names: Names, known: set[str]) -> str:
    """A frame's columns may be numbers, such as years."""
    is_name = str(position) in known
    if not -len(names) <= position < len(names) or isinstance(position, bool):
        if is_name:
            return str(position)
        raise Invalid(
            "column_not_found", f"there is no position {position} in {len(names):,} fields"
        )
    if is_name and names[position] != str(position):
        message = f"{position} is both a name and a position; give names as text"
        raise Invalid("invalid_option", message)
    return names[position]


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
    advice = "; name one with variable" if variable and candidates else ""
    raise Invalid("variable_not_found", f"the {owner} {wanted}; it has {found}{advice}")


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
    return replace(schema, columns=kept, masked=schema.masked + masked)
