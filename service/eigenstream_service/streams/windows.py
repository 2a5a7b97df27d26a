"""Which of a stream's parts a fit counts, and how much each weighs."""

import math
from collections.abc import Sequence

from eigenstream.data.times import parse_time, seconds_in, start_of
from eigenstream.errors import Invalid, listing
from eigenstream_service.options import Window
from eigenstream_service.store.parts import Part

_TIME_OPTIONS = ("since", "until", "last", "half_life")


def weigh(parts: Sequence[Part], window: Window) -> list[tuple[Part, float]]:
    known = {part.name for part in parts}
    # A mistyped exclusion would let the bad rows back in, so both lists are checked.
    for option in ("parts", "exclude_parts"):
        if unknown := [name for name in getattr(window, option) or () if name not in known]:
            if option == "exclude_parts" and all(start_of(name) is not None for name in unknown):
                continue  # it may have expired since a schedule named it
            message = f"{option} names {listing(unknown)}, which the stream does not have"
            raise Invalid("unknown_part", f"{message}; GET its parts to list them")
    wanted = (known if window.parts is None else set(window.parts)) - set(window.exclude_parts)
    chosen = [part for part in parts if part.name in wanted]
    if not (timing := [name for name in _TIME_OPTIONS if getattr(window, name) is not None]):
        return [(part, 1.0) for part in chosen]

    starts = {part: start_of(part.name) for part in chosen if part.rows}
    if untimed := [part.name for part, start in starts.items() if start is None]:
        message = f"{timing[0]} needs timed parts, and {listing(untimed)} has no time"
        raise Invalid("untimed_part", f"{message}; name it in exclude_parts, or set a period")
    since = -math.inf if window.since is None else parse_time(window.since)
    until = math.inf if window.until is None else parse_time(window.until)
    inside = {
        p: start for p, start in starts.items() if start is not None and since <= start < until
    }
    newest = max(inside.values(), default=0.0)
    last, half_life = (seconds_in(d) if d else math.inf for d in (window.last, window.half_life))
    ages = ((part, newest - start) for part, start in inside.items())
    return [(part, 0.5 ** (age / half_life)) for part, age in ages if age < last]
