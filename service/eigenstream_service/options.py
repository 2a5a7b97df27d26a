"""The options that only a stream has: where rows go, which parts count, and its settings."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from eigenstream.data.routing import MAX_PART_NAME, fault_in_name
from eigenstream.data.times import parse_time
from eigenstream.errors import Invalid, listing
from eigenstream.options import (
    Count,
    Duration,
    FitOptions,
    Names,
    Options,
    ReadOptions,
    SourceOptions,
    parse_options,
)

TAG_NAME = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"
#: The tag that a request means when it names no model.
DEFAULT_TAG = "default"
LATEST = "latest"
#: Each says which part rows go to, so only one can hold.
PLACING = ("part", "part_by", "time", "time_column")

Reference = Annotated[
    str | None,
    Meta(description="A version, a tag or latest. Default: the tag default, or else latest."),
]
_Part = Annotated[
    Annotated[str, Meta(min_length=1, max_length=MAX_PART_NAME)] | None,
    Meta(description="The part that receives the rows. Default: main, or a source's own name."),
]
_PartBy = Annotated[str | None, Meta(description="The column that names each row's part.")]
_Time = Annotated[
    str | float | None,
    Meta(description="With a period, the rows' time: ISO 8601 or Unix seconds. Default: now."),
]
_TimeColumn = Annotated[
    str | None, Meta(description="With a period, the column of each row's time.")
]
_Parts = Annotated[Names | None, Meta(description="The parts that count. Default: all.")]
_ExcludeParts = Annotated[Names, Meta(description="Parts to leave out.")]
_Since = Annotated[str | float | None, Meta(description="Parts that start at or after this time.")]
_Until = Annotated[str | float | None, Meta(description="Parts that start before this time.")]
_Last = Annotated[
    Duration | None, Meta(description="Parts within this duration, ending with the newest.")
]
_HalfLife = Annotated[
    Duration | None, Meta(description="A part this much older than the newest weighs half.")
]


class ChunkOptions(ReadOptions, frozen=True):
    """How to read a chunk, and where its rows go."""

    part: _Part = None
    part_by: _PartBy = None
    time: _Time = None
    time_column: _TimeColumn = None


class PartOptions(Options, frozen=True):
    """Where posted Moments go."""

    part: _Part = None
    time: _Time = None


class PlacedSourceOptions(SourceOptions, frozen=True):
    """How to read a source, and where its rows go."""

    part: _Part = None
    part_by: _PartBy = None
    time: _Time = None
    time_column: _TimeColumn = None


class PartChoice(Options, frozen=True):
    """Which parts count."""

    parts: _Parts = None
    exclude_parts: _ExcludeParts = ()
    since: _Since = None
    until: _Until = None
    last: _Last = None


class Window(PartChoice, frozen=True):
    """Which parts count, and how much."""

    half_life: _HalfLife = None


class StreamFitOptions(FitOptions, frozen=True):
    """Which parts to decompose, and how."""

    parts: _Parts = None
    exclude_parts: _ExcludeParts = ()
    since: _Since = None
    until: _Until = None
    last: _Last = None
    half_life: _HalfLife = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for time in (self.since, self.until):
            if time is not None:
                parse_time(time)


class Refit(Options, frozen=True, omit_defaults=True):
    every: Duration
    options: Annotated[dict[str, Any], Meta(description="Those of a fit.")] = msgspec.field(
        default_factory=dict
    )
    tag: Annotated[str, Meta(pattern=TAG_NAME)] | None = None


class StreamSettings(PlacedSourceOptions, frozen=True):
    """A stream's default reading options, and how it keeps itself."""

    period: Annotated[
        Duration | None, Meta(description="Put rows in parts this long, named by their start.")
    ] = None
    retain: Annotated[
        Duration | None, Meta(description="Delete timed parts that ended this long ago.")
    ] = None
    keep_models: Annotated[
        Count | None, Meta(description="Keep only this many newest models, and tagged ones.")
    ] = None
    refit: Annotated[Refit | None, Meta(description="Fit on a schedule, and move a tag.")] = None

    def __post_init__(self) -> None:
        if len(placing := [name for name in PLACING if getattr(self, name) is not None]) > 1:
            raise Invalid("invalid_option", f"{listing(placing)} each choose the part; give one")
        for name in ("time", "time_column", "retain"):
            if getattr(self, name) is not None and self.period is None:
                advice = 'PUT the stream with a period, such as {"period": "1h"}'
                raise Invalid("no_period", f"{name} needs timed parts; {advice}")
        if self.part is not None and (fault := fault_in_name(self.part)):
            raise Invalid("invalid_name", fault)
        if self.time is not None:
            parse_time(self.time)


@lru_cache(maxsize=1024)
def settings_of(text: str) -> StreamSettings:
    return parse_options(StreamSettings, json.loads(text))


def with_request(settings: StreamSettings, given: Mapping[str, Any]) -> StreamSettings:
    """A request's checked options over its stream's settings."""
    if not given:
        return settings
    overruled: dict[str, Any] = (
        dict.fromkeys(PLACING) if any(given.get(n) is not None for n in PLACING) else {}
    )
    return StreamSettings(**msgspec.structs.asdict(settings) | overruled | dict(given))
