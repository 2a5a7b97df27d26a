"""Scheduled fits. Every worker looks for those that are due, and one of them makes each."""

import json
import logging
import time
from collections.abc import Callable
from itertools import takewhile

import xxhash

from eigenstream.data.times import seconds_in
from eigenstream.errors import EigenstreamError
from eigenstream.options.parsing import only, parse_options
from eigenstream_service.models import fitting
from eigenstream_service.options import StreamFitOptions, Window, settings_of
from eigenstream_service.problems import problem_of
from eigenstream_service.store import schedules, streams
from eigenstream_service.store.database import Database
from eigenstream_service.streams.parts import Weighed, parts_in, width_of

#: A refit that its worker did not live to finish is tried again after this long.
_RETRY_SECONDS = 60

_log = logging.getLogger(__name__)


def refit_due(
    database: Database, offload: Callable[..., object], is_stopping: Callable[[], bool]
) -> None:
    with database.read() as connection:
        due = [streams.find_by_id(connection, i) for i in schedules.due(connection, time.time())]
    for stream in takewhile(lambda _: not is_stopping(), filter(None, due)):
        offload(width_of(stream), _refit_unless_fitting, stream.id)


def _refit_unless_fitting(database: Database, stream_id: int) -> None:
    with database.exclusive(fitting.lock_name(stream_id), wait=False) as held:
        if held:
            _refit(database, stream_id)


def _refit(database: Database, stream_id: int) -> None:
    with database.read() as connection:
        stream = streams.find_by_id(connection, stream_id)
        schedule = schedules.find(connection, stream_id)
    now = time.time()
    if not (stream and schedule and (refit := settings_of(stream.settings).refit)):
        return
    every = seconds_in(refit.every)
    with database.write(stream.name) as connection:
        postponed = now + min(every, _RETRY_SECONDS)
        if schedule.due > now or not schedules.move(connection, schedule, due=postponed):
            return  # another worker has made it
    schedule = schedule._replace(due=postponed)
    draft, error, mark = None, None, schedule.mark
    try:
        options = parse_options(StreamFitOptions, refit.options)
        with database.read() as connection:
            weighed = parts_in(connection, stream, only(Window, options))
        if weighed and _mark(weighed) != mark:
            draft = fitting.fit(database, stream, options)
            mark = _mark(draft.weighed)
    except EigenstreamError as refusal:
        _log.warning("the refit of stream %s failed: %s", stream.name, refusal.code)
        error = problem_of(refusal).model_dump_json()
    with database.write(stream.name) as connection:
        # This fails if the schedule was changed meanwhile, and then the model is not wanted.
        if schedules.move(connection, schedule, due=now + every, mark=mark, error=error) and draft:
            draft.store(connection, stream, refit.tag)


def _mark(weighed: Weighed) -> str:
    """A part only ever gains rows, and one that is replaced gets a new id."""
    return xxhash.xxh3_128_hexdigest(json.dumps([(p.id, p.rows) for p, _ in weighed]).encode())
