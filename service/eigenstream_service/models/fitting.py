"""A stream → its next model, fitted here or published from elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sqlalchemy import Connection

from eigenstream.analyses.pca import model_of
from eigenstream.analyses.signs import follow_signs
from eigenstream.data.reading import remembering
from eigenstream.errors import Invalid, NotPossible, TooLarge, listing
from eigenstream.model.fitted import FittedModel
from eigenstream.model.records import summary_of
from eigenstream.options import FitOptions
from eigenstream.options.parsing import non_default_values, only
from eigenstream_service import schemas
from eigenstream_service.options import DEFAULT_TAG, StreamFitOptions, Window, settings_of
from eigenstream_service.problems import no_stream
from eigenstream_service.settings import Settings
from eigenstream_service.store import models, streams, tags
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.idempotency import Reply, Retry, earlier_reply, remember
from eigenstream_service.streams.lookup import find_stream, open_stream
from eigenstream_service.streams.parts import Weighed, parts_in, window_moments
from eigenstream_service.streams.payloads import MOST_BYTES, pack, parse_schema, unpack
from eigenstream_service.streams.retention import prune_models

#: Signs follow this many of the newest models, so that a trial fit does not break the chain.
_PREDECESSORS = 3


class Draft:
    """A model that is ready to be stored."""

    def __init__(self, model: FittedModel, weighed: Weighed, window: Window) -> None:
        self.weighed = weighed
        self._payload = pack(model)
        if len(self._payload) > MOST_BYTES:
            raise TooLarge("model_too_large", "a stored model may take 1 GB; keep fewer components")
        self._summary = summary_of(model)
        self._summary["parts"] = [part.name for part, _ in weighed]
        self._summary["options"] |= non_default_values(window)

    def store(self, connection: Connection, stream: Stream, tag: str | None = None) -> str:
        """Add it as the stream's next version, and return its summary."""
        if (version := models.next_version(connection, stream.id)) is None:
            raise no_stream(stream.name)
        text = schemas.Model(version=version, **self._summary).model_dump_json()
        model_id = models.add(connection, stream.id, version, text, self._payload)
        if tag is not None:
            tags.put(connection, stream.id, tag, model_id)
        prune_models(connection, find_stream(connection, stream.name))
        return text


def lock_name(stream_id: int) -> str:
    """A stream's fits run one at a time, so a higher version never has older rows."""
    return f"fit-{stream_id}"


def fit_now(database: Database, name: str, options: StreamFitOptions, retry: Retry | None) -> Reply:
    with database.read() as connection:
        stream = find_stream(connection, name)
        if reply := earlier_reply(connection, stream.id, retry):
            return reply
    with database.exclusive(lock_name(stream.id)):
        draft = fit(database, stream, options)
        with database.write(name) as connection:
            return _once(connection, stream, retry, lambda: draft.store(connection, stream))


def publish(
    database: Database, settings: Settings, name: str, model: FittedModel, retry: Retry | None
) -> Reply:
    draft = Draft(model, [], Window())
    with database.write(name) as connection:
        stream = open_stream(connection, settings, name)
        schema = parse_schema(stream.schema)
        if schema and (foreign := sorted(set(model.columns).difference(schema.columns))):
            message = f"the model has columns that the stream lacks: {listing(foreign)}"
            raise Invalid("columns_differ", message)
        return _once(connection, stream, retry, lambda: draft.store(connection, stream))


def fit(database: Database, stream: Stream, options: StreamFitOptions) -> Draft:
    """Call with the stream's fit lock held."""
    window = only(Window, options)
    with database.read() as connection:
        if (current := streams.find_by_id(connection, stream.id)) is None:
            raise no_stream(stream.name)
        weighed = parts_in(connection, current, window)
        if not weighed and window != Window():
            raise NotPossible("too_few_rows", "no part lies in this window; GET parts lists them")
        moments = window_moments(connection, current, weighed)
    settings, reading = settings_of(current.settings), moments.schema.reading
    reading = remembering(reading, settings.missing_values)
    model = model_of(
        replace(moments, schema=replace(moments.schema, reading=reading)), only(FitOptions, options)
    )
    return Draft(follow_signs(model, _predecessors(database, stream)), weighed, window)


def _predecessors(database: Database, stream: Stream) -> Iterator[FittedModel]:
    """The newest models, then the one that readers use. Each is loaded only if it is wanted."""
    with database.read() as connection:
        keys = models.newest(connection, stream.id, _PREDECESSORS)
        keys.extend(filter(None, [tags.find(connection, stream.id, DEFAULT_TAG)]))
    for key in dict.fromkeys(keys):
        with database.read() as connection:
            payload = models.payload(connection, key.id)
        if payload is not None:
            yield unpack(payload)


def _once(
    connection: Connection, stream: Stream, retry: Retry | None, store: Callable[[], str]
) -> Reply:
    """Another request with the same key may have finished first."""
    return earlier_reply(connection, stream.id, retry) or remember(
        connection, stream.id, retry, Reply(201, store())
    )
