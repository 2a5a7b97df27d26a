"""Which part a stream's settings and a request's options send rows to."""

import time

from eigenstream.data.routing import Routing, period_start
from eigenstream.data.times import format_time, parse_time, seconds_in, start_of
from eigenstream_service.options import StreamSettings

#: The part that chunks feed unless they are told otherwise.
MAIN = "main"


def routing_of(settings: StreamSettings, options: StreamSettings, most_parts: int) -> Routing:
    """`options` are a request's over `settings`, whose routing fields stay labels regardless."""
    labels = (options.part_by, options.time_column, settings.part_by, settings.time_column)
    return Routing(
        options.part_by if options.time_column is None else options.time_column,
        seconds_in(options.period) if options.period and options.time_column is not None else None,
        tuple(name for name in labels if name is not None),
        most_parts,
    )


def part_for(options: StreamSettings, now: float) -> str:
    """The part of rows that are not split."""
    if options.part is not None or options.period is None:
        return options.part or MAIN
    seconds = now if options.time is None else parse_time(options.time)
    return format_time(period_start(seconds, seconds_in(options.period)))


def last_expired_start(settings: StreamSettings) -> float | None:
    """A part expires once even its last moment is older than `retain`."""
    if settings.retain is None or settings.period is None:
        return None
    return time.time() - seconds_in(settings.retain) - seconds_in(settings.period)


def is_expired(part: str, settings: StreamSettings) -> bool:
    if (edge := last_expired_start(settings)) is None or (start := start_of(part)) is None:
        return False
    return start <= edge
