"""The options that only a service has: where rows go, which parts count, settings and jobs."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from eigenstream.data.routing import MAX_PART_NAME, fault_in_name
from eigenstream.data.times import parse_time
from eigenstream.errors import Invalid, listing
from eigenstream.model.operations import OPERATIONS
from eigenstream.options import Count, FitOptions, Names, ReadOptions, SourceOptions, about
from eigenstream.options.parsing import (
    DURATION,
    Options,
    check_known,
    compose,
    non_default_values,
    option_fields,
    parse_options,
)

TAG_NAME = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"
#: The tag that a request means when it names no model.
DEFAULT_TAG = "default"
LATEST = "latest"
#: Each says which part rows go to, so only one can hold.
PLACING = ("part", "part_by", "time", "time_column")

Duration = Annotated[str, Meta(pattern=DURATION)]
_WHICH_MODEL = about("A version, a tag or latest. Default: the tag default, or else latest.")


class ModelChoice(Options):
    model: Annotated[str | None, _WHICH_MODEL] = None


class PartOptions(Options):
    """Where Moments go."""

    part: Annotated[
        Annotated[str, Meta(min_length=1, max_length=MAX_PART_NAME)] | None,
        about("The part that receives the rows. Default: main, or a source's own name."),
    ] = None
    time: Annotated[
        str | float | None,
        about("With a period, the rows' time: ISO 8601 or Unix seconds. Default: now."),
    ] = None


class PlaceOptions(PartOptions):
    """Where rows go."""

    part_by: Annotated[str | None, about("The column that names each row's part.")] = None
    time_column: Annotated[str | None, about("With a period, the column of the times.")] = None


class ChunkOptions(PlaceOptions, ReadOptions):
    pass


class PlacedSourceOptions(PlaceOptions, SourceOptions):
    pass


class PartChoice(Options):
    parts: Annotated[Names | None, about("The parts that count. Default: all.")] = None
    exclude_parts: Annotated[Names, about("Parts to leave out.")] = ()
    since: Annotated[str | float | None, about("Parts that start at or after this time.")] = None
    until: Annotated[str | float | None, about("Parts that start before this time.")] = None
    last: Annotated[Duration | None, about("Parts within this long of the newest.")] = None

    def _check(self) -> None:
        super()._check()
        for time in (self.since, self.until):
            if time is not None:
                parse_time(time)


class Window(PartChoice):
    """Which parts count, and how much."""

    half_life: Annotated[
        Duration | None, about("A part this much older than the newest weighs half.")
    ] = None


class StreamFitOptions(Window, FitOptions):
    pass


class Refit(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    every: Duration
    options: Annotated[dict[str, Any], about("Those of a fit.")] = {}
    tag: Annotated[str, Meta(pattern=TAG_NAME)] | None = None


class StreamSettings(PlacedSourceOptions):
    """A stream's default reading options, and how it keeps itself."""

    period: Annotated[
        Duration | None, about("Put rows in parts this long, named by their start.")
    ] = None
    retain: Annotated[Duration | None, about("Delete timed parts that ended this long ago.")] = None
    keep_models: Annotated[
        Count | None, about("Keep only this many newest models, and tagged ones.")
    ] = None
    refit: Annotated[Refit | None, about("Fit on a schedule, and move a tag.")] = None

    def _check(self) -> None:
        super()._check()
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


class JobSource(Options):
    source: Annotated[
        str, Meta(max_length=4096), about("A path, glob or s3:// URL under an allowed root.")
    ]


class ImportOptions(PlacedSourceOptions, JobSource):
    mode: Annotated[
        Literal["replace", "append"],
        about("Read the source anew, or only what it has gained since its last import."),
    ] = "replace"


class BulkJob(JobSource):
    target: Annotated[
        str,
        Meta(max_length=4096),
        about("A new .zarr, .nc, .parquet, .csv or .npy under an allowed root."),
    ]
    model: Annotated[str | int | None, _WHICH_MODEL] = None
    operation: Annotated[
        Literal[*OPERATIONS], about("What to do to the rows. It decides which options apply.")  # type: ignore[valid-type]
    ] = "project"

    def _check(self) -> None:
        super()._check()
        known = option_fields(compose(OPERATIONS[self.operation].bulk_options, BulkJob))
        check_known(non_default_values(self), known)


#: A bulk job's body may hold the options of any operation.
ProjectionOptions = compose(*{op.bulk_options: op for op in OPERATIONS.values()}, BulkJob)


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
    return StreamSettings(**vars(settings) | overruled | dict(given))
