"""Replacing a stream's settings."""

import json
import time

import msgspec
from sqlalchemy import Connection

from eigenstream.data.times import seconds_in, start_of
from eigenstream.errors import Invalid, NotPossible
from eigenstream.options.parsing import parse_options
from eigenstream_service.options import StreamFitOptions, StreamSettings, settings_of
from eigenstream_service.settings import Settings
from eigenstream_service.store import parts, schedules, streams
from eigenstream_service.streams.lookup import open_stream
from eigenstream_service.streams.retention import expire_parts, prune_models
from eigenstream_service.streams.tags import check_new_tag, checked_tag


def configure(connection: Connection, settings: Settings, name: str, new: StreamSettings) -> None:
    if new.period is not None and (new.part is not None or new.part_by is not None):
        message = "period names parts by their time, so part and part_by cannot be settings too"
        raise Invalid("invalid_option", message)
    if new.transpose:  # `push` and the client cut rows into chunks, which must not be turned
        raise Invalid("invalid_option", "transpose cannot be a setting; give it with each request")
    stream = open_stream(connection, settings, name)
    old = settings_of(stream.settings)
    if new.refit is not None:
        parse_options(StreamFitOptions, new.refit.options)
        if new.refit.tag is not None:
            check_new_tag(connection, stream, checked_tag(new.refit.tag))
    # Parts of two lengths would make windows and `retain` mean something else.
    changes_period = old.period and seconds_in(old.period) != seconds_in(new.period or "0s")
    if changes_period and any(
        start_of(part.name) is not None for part in parts.of_stream(connection, stream.id)
    ):
        message = f"the stream has parts of {old.period}, and PUT replaces all settings"
        raise NotPossible("period_in_use", f"{message}; repeat that period, or delete the parts")
    stream = streams.change(connection, stream, settings=json.dumps(msgspec.to_builtins(vars(new))))
    if new.refit != old.refit:  # a schedule that is as it was keeps its time
        schedules.delete(connection, stream.id)
        if new.refit is not None:
            schedules.add(connection, stream.id, time.time() + seconds_in(new.refit.every))
    expire_parts(connection, stream)
    prune_models(connection, stream)
