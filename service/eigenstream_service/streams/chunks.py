"""A request's rows or Moments → pieces. It is all done before the write lock is taken."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from eigenstream.data.findings import Findings, joined
from eigenstream.data.preparation import Preparation
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.schema import Schema, numbered, respell, with_only
from eigenstream.data.tables import Table
from eigenstream.errors import Invalid, listing
from eigenstream.moments.moments import Moments, on_grid_of
from eigenstream_service.options import StreamSettings, with_request
from eigenstream_service.store.parts import Piece
from eigenstream_service.streams.parts import make_piece, piece_of
from eigenstream_service.streams.placement import MAIN, is_expired, part_for, routing_of
from eigenstream_service.streams.uploads import Upload

# Work up to about a millisecond runs on the event loop: a thread hop would cost more than it saves.
_INLINE_PRODUCTS = 2**26
_INLINE_NUMBERS = 2**18
_INLINE_SPLIT_ROWS = 16


@dataclass
class Reduced:
    schema: Schema | None = None
    labels: list[str] = field(default_factory=list)
    #: By the name of their part.
    pieces: dict[str, Piece] = field(default_factory=dict)
    accepted: int = 0
    dropped: int = 0

    def add(self, part: str, made: tuple[Piece, int, int], settings: StreamSettings) -> None:
        piece, accepted, dropped = made
        if is_expired(part, settings):
            accepted, dropped = 0, accepted + dropped
        # An empty piece only tells later models of the dropped rows; it makes no part but main.
        if accepted or part == MAIN:
            self.pieces[part] = piece
        self.accepted += accepted
        self.dropped += dropped


async def reduce_rows(
    upload: Upload,
    given: Mapping[str, Any],
    most_parts: int,
    settings: StreamSettings,
    schema: Schema | None,
) -> Reduced:
    options = with_request(settings, given)
    routing, part = routing_of(settings, options, most_parts), part_for(options, time.time())
    table = await upload.read(options, given, schema)
    count, width = table.values.shape
    if not count:
        return Reduced()
    preparation = Preparation(options, schema, drops_empty_columns=schema is None, routing=routing)
    arguments = (table, preparation, options, part)
    if (
        count * width <= _INLINE_NUMBERS
        and count * width**2 <= _INLINE_PRODUCTS
        and (count <= _INLINE_SPLIT_ROWS or (routing.field is None and not table.non_numeric))
    ):
        return _reduce(*arguments)
    return await asyncio.to_thread(_reduce, *arguments)


def _reduce(table: Table, preparation: Preparation, options: StreamSettings, part: str) -> Reduced:
    _, selection, split, present = preparation.prepare(table)
    # One chunk cannot tell whether a column is always empty, or holds labels.
    if present is not None and table.grid and len(table.grid.dims) > 1 and present.any():
        selection = selection._replace(schema=with_only(selection.schema, present))  # such as land
    elif present is not None:
        advice = "the first chunk has no value for it; send one, or leave it out with exclude"
        raise Invalid("missing_value", advice, 1, selection.schema.columns[present.argmin()])
    beside = (*table.left_out, *(table.row_labels.names if table.row_labels else ()))
    reduced = Reduced(selection.schema, [*(selection.names[i] for i in selection.labels), *beside])
    for name, rows in split.items():
        if name == UNSPLIT and preparation.routing.field is not None:
            reduced.dropped += rows.dropped
        else:
            reduced.add(name or part, make_piece(selection.schema, rows), options)
    return reduced


async def reduce_moments(
    moments: Moments, given: Mapping[str, Any], settings: StreamSettings, schema: Schema | None
) -> Reduced:
    options = with_request(settings, given)
    if options.part_by is not None or options.time_column is not None:
        message = "this stream sorts rows by a column, which Moments lack; give part or time"
        raise Invalid("invalid_option", message)
    if not moments.rows:
        return Reduced()

    def reduce() -> Reduced:
        matched = moments if schema is None else _matched(moments, schema)
        reduced = Reduced(matched.schema)
        made = piece_of(matched), matched.rows, matched.dropped
        reduced.add(part_for(options, time.time()), made, options)
        return reduced

    return await asyncio.to_thread(reduce)


def _matched(moments: Moments, schema: Schema) -> Moments:
    """As with rows, named columns match by name, and unnamed ones by position."""
    moments = on_grid_of(schema, moments)
    names = respell(moments.columns, schema.columns)
    if names == numbered("x", len(schema.columns)) and set(names).isdisjoint(schema.columns):
        names = schema.columns
    if odd := sorted(set(names).symmetric_difference(schema.columns)):
        message = f"the Moments and the stream must have the same columns; one lacks {listing(odd)}"
        raise Invalid("columns_differ", message)
    markers = Findings(missing_values=moments.schema.reading.missing_values)
    findings = joined(moments.findings, markers)
    renamed = replace(moments, schema=replace(schema, columns=names), findings=findings)
    return renamed.select(schema.columns)
