"""A request, parsed at the edge."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, TypeVar, cast
from urllib.parse import parse_qsl, urlencode

import msgspec
from starlette.types import Receive, Scope

from eigenstream.errors import Invalid, TooLarge, Unreadable, Unsupported, listing, quote
from eigenstream.io.formats import FORMATS, Format
from eigenstream.io.zipped import from_zip
from eigenstream.options.parsing import Options, Parsed, option_fields, parse_options
from eigenstream.storage.archive import Record
from eigenstream_service.problems import Busy
from eigenstream_service.runtime.context import Context
from eigenstream_service.streams.idempotency import Retry
from eigenstream_service.streams.uploads import Upload

STREAM_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"

_SMALL_BYTES = 2**16
_STALL_SECONDS = 60
_OPTIONS_BYTES = 2**20
_BY_MEDIA_TYPE = {name.encode(): known for known in FORMATS for name in known.media_types}
#: Types that clients send by default, and that so say nothing.
_UNSTATED = {
    b"",
    b"application/x-www-form-urlencoded",
    b"application/octet-stream",
    b"text/plain",
    b"application/gzip",
    b"application/x-gzip",
    b"application/x-bzip2",
    b"application/x-xz",
    b"application/zstd",
    b"application/vnd.ms-excel",  # which Windows also calls a CSV
}
_ENCODINGS = (b"", b"identity", b"gzip", b"x-gzip", b"zstd")
_is_stream_name = re.compile(STREAM_NAME).fullmatch

Item = TypeVar("Item")
Query = TypeVar("Query", bound=Options, covariant=True)


@dataclass
class Call(Generic[Query]):
    scope: Scope
    receive: Receive
    context: Context
    headers: dict[bytes, bytes]
    query: Query
    _blocks: list[bytes] = field(default_factory=list)
    _size: int = 0
    _has_ended: bool = False

    @property
    def stream(self) -> str:
        name: str = self.scope["path_params"]["stream"]
        if not _is_stream_name(name):
            rule = "up to 128 letters, digits, _ . and -, not starting with . or -"
            raise Invalid("invalid_name", f"{quote(name)} cannot name a stream; use {rule}")
        return name

    @property
    def prefix(self) -> str:
        """Where the app is mounted."""
        return str(self.scope.get("root_path", ""))

    def path_value(self, name: str) -> str:
        return str(self.scope["path_params"][name])

    def page(self, found: Sequence[Item], key: Callable[[Item], object]) -> dict[str, Any]:
        """The `items` and `next` of a list, from more items than the query's limit if there are."""
        items = found[: (limit := cast(Any, self.query).limit)]
        if len(items) == len(found):
            return {"items": items, "next": None}
        query = parse_qsl(self.scope["query_string"].decode(errors="replace"))
        kept = [(name, value) for name, value in query if name not in ("after", "limit")]
        paging = [("after", key(items[-1])), ("limit", limit)]
        return {"items": items, "next": f"{self.scope['path']}?{urlencode(paging + kept)}"}

    async def starts_with(self, magic: bytes) -> bool:
        while self._size < len(magic) and not self._has_ended:
            await self._receive_more()
        return b"".join(self._blocks).startswith(magic)

    async def body(self, limit: int, hint: str) -> bytes:
        declared = int(self.headers.get(b"content-length", 0))
        while max(declared, self._size) <= limit:
            self._check_room(declared - self._size)
            if self._has_ended:
                blocks, self._blocks = self._blocks, []
                return b"".join(blocks)
            await self._receive_more()
        raise TooLarge("body_too_large", f"the body is over the limit of {limit:,} bytes; {hint}")

    async def _receive_more(self) -> None:
        try:
            # A sender that has stalled must not keep its share of the bytes in flight.
            receiving = self.receive()
            message = await (
                asyncio.wait_for(receiving, _STALL_SECONDS)
                if self._size > _SMALL_BYTES
                else receiving
            )
        except TimeoutError:
            raise Unreadable("cut_short", f"nothing arrived for {_STALL_SECONDS} seconds") from None
        if message["type"] != "http.request":
            raise Unreadable("cut_short", "the connection closed before the body ended")
        self._blocks.append(message["body"])
        self._size += len(message["body"])
        self.context.bytes_in_flight += len(message["body"])
        self._has_ended = not message.get("more_body")

    def _check_room(self, coming: int) -> None:
        """A body that is small, or alone, is always let in."""
        held, coming = self.context.bytes_in_flight, max(0, coming)
        is_crowded = held > self._size and held + coming > self.context.settings.max_in_flight
        if is_crowded and self._size + coming > _SMALL_BYTES:
            raise Busy("too_much_in_flight", "other large requests fill the memory; retry shortly")

    def release(self) -> None:
        self.context.bytes_in_flight -= self._size

    async def file(self) -> tuple[Record, Retry | None]:
        """What a zipped Model or Moments file holds, not yet found sound.

        A retry is known by those contents, since zipping them again gives other bytes.
        """
        limit = self.context.settings.max_body
        data = await self.body(limit, "raise --max-body")

        def check_size(size: int) -> None:
            if size > limit:
                message = f"the file decodes to more than the limit of {limit:,} bytes"
                raise TooLarge("body_too_large", f"{message}; raise --max-body")

        record = await asyncio.to_thread(from_zip, data, check_size)
        return record, self.retry((await asyncio.to_thread(record.checksum)).encode())

    async def upload(self, model_width: int = 0) -> Upload:
        """A model from elsewhere may be wider than the rows that a stream can accumulate."""
        settings = self.context.settings
        # Compression is known by its leading bytes, whether or not this header is sent.
        if self.headers.get(b"content-encoding", b"").lower() not in _ENCODINGS:
            raise Unsupported(
                "unsupported_encoding", "Content-Encoding must be gzip, zstd or absent"
            )
        stated = _stated_format(self.headers.get(b"content-type", b""))
        data = await self.body(settings.max_body, "send fewer rows at a time, or raise --max-body")
        most = settings.max_columns + (model_width if model_width > settings.max_columns else 0)
        return Upload(data, stated, most, settings.max_body)

    async def options(self, group: type[Parsed]) -> tuple[Parsed, Retry | None]:
        """Those of a JSON body, which may be empty."""
        data = await self.body(_OPTIONS_BYTES, "it holds only options; rows go to chunks")
        try:
            given = msgspec.json.decode(data.strip() or b"{}", type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            refusal = Invalid if isinstance(error, msgspec.ValidationError) else Unreadable
            message = f"the body must be a JSON object of options: {error}"
            raise refusal("unreadable_options", message) from None
        return parse_options(group, given), self.retry(data)

    def retry(self, body: bytes) -> Retry | None:
        if (key := self.headers.get(b"idempotency-key")) is None:
            return None
        scope, path = self.scope, self.scope["path"].removeprefix(self.prefix)
        return Retry.of(key, scope["method"].encode(), path.encode(), scope["query_string"], body)


@lru_cache(maxsize=256)
def parse_query(kind: Any, query_string: bytes) -> Options:
    fields = option_fields(kind)
    given: dict[str, str] = {}
    for name, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
        if name in given and name in fields and not fields[name].is_list:
            raise Invalid("invalid_option", f"{name} is given twice")
        given[name] = f"{given[name]},{value}" if name in given else value
    return cast(Options, parse_options(kind, given, text=True))


@lru_cache(maxsize=64)
def _stated_format(content_type: bytes) -> Format | None:
    media_type = content_type.partition(b";")[0].strip().lower()
    if media_type in _UNSTATED:
        return None
    if media_type not in _BY_MEDIA_TYPE:
        known = listing([known.media_types[0] for known in FORMATS])
        stated = quote(media_type.decode(errors="replace"))
        message = f"Content-Type {stated} is not read; send the file itself as one of {known}"
        raise Unsupported("unsupported_format", message)
    return _BY_MEDIA_TYPE[media_type]
