"""JSON: rows, records, or {"columns", "rows"}."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import msgspec
import numpy as np
import orjson
import simdjson

from eigenstream.data.frames import table_from_rows
from eigenstream.data.read_context import ReadContext
from eigenstream.data.schema import check_distinct
from eigenstream.data.tables import ResultTable, Table, check_width
from eigenstream.errors import EigenstreamError, Invalid, TooLarge, Unreadable
from eigenstream.io.formats.json.records import read_uniform
from eigenstream.io.formats.text import decode
from eigenstream.options import Names

_SLICE_NUMBERS = 2**16
_MAX_NESTING = 64
_REUSED_PARSER_BYTES = 2**23
_per_thread = threading.local()
# Python writes NaN and Infinity, which JSON lacks. Strings are matched so as to pass over them,
# and "]" so that the callback lets other threads run once a row.
_NON_FINITE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|NaN|-?Infinity|\]')
_FIRST_OF_LINES = re.compile(rb"\s*+([^\r\n]*+)[\r\n]\s*+\S")
_RECORDS = re.compile(rb"\s*+\[\s*+\{")
_STAND_INS = {b"NaN": b"null", b"Infinity": b"1e308", b"-Infinity": b"-1e308"}
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode = msgspec.json.Decoder().decode


def read(data: bytes, context: ReadContext) -> Table:
    """One JSON value, or one on each line."""
    if (table := read_plain_numbers(data, context)) is not None:
        return table
    data = _as_utf8(data)
    if is_lines(data):
        return read_lines(data, context)
    return _read_rows(lambda: _split_rows(_without_nan(data).strip()), context)


def read_lines(data: bytes, context: ReadContext) -> Table:
    lines = [line for line in _without_nan(_as_utf8(data)).splitlines() if line.strip()]
    if all(line.startswith(b"[") and line.count(b"]") == 1 for line in lines):
        table = read_plain_numbers(b"[%b]" % b",".join(lines), context)
        if table is not None:
            return table
    return _read_rows(lambda: (lines, None), context)


def is_lines(start: bytes) -> bool:
    """Whether the first line is a whole value, and more follows."""
    has_break = b"\n" in start or b"\r" in start  # far quicker than the pattern
    if not (found := has_break and _FIRST_OF_LINES.match(start)):
        return False
    try:
        msgspec.json.decode(_without_nan(found[1]), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _as_utf8(data: bytes) -> bytes:
    return decode(data).encode(errors="replace")


def _without_nan(data: bytes) -> bytes:
    # One byte is found many times as fast as a word.
    if (b"N" in data and b"NaN" in data) or (b"I" in data and b"Infinity" in data):
        return _NON_FINITE.sub(lambda token: _STAND_INS.get(token[0], token[0]), data)
    return data


def _read_rows(split: Callable[[], tuple[list[Any], Names | None]], context: ReadContext) -> Table:
    try:
        rows, names = split()
        slowly = partial(table_from_rows, lambda: _decoded(rows), names, context)
        return (None if names else read_uniform(rows, context.max_columns, slowly)) or slowly()
    except msgspec.DecodeError as error:
        raise _not_json(error) from None
    except RecursionError:
        raise Unreadable("unreadable_json", "the JSON is nested too deeply") from None


def _not_json(error: Exception, row: int | None = None) -> Unreadable:
    return Unreadable("unreadable_json", f"this is not valid JSON: {error}", row)


def read_plain_numbers(data: bytes, context: ReadContext) -> Table | None:
    """A matrix of numbers, with no Python object per number. None for anything else."""
    if _RECORDS.match(data):
        return None
    names = None
    rows: Any
    try:
        rows = document = cast(Any, _parser_for(data).parse(data))
        if isinstance(document, simdjson.Object):
            if len(rows) == 2 and "rows" in rows:
                check_width(len(rows["columns"]), context.max_columns)
                names = msgspec.json.decode(rows["columns"].mini, type=Names)
            elif len(rows) != 1:
                return None
            rows = rows["rows"]
        if type(rows) is not simdjson.Array or isinstance(first := rows[0], simdjson.Object):
            return None
        nested = isinstance(first, simdjson.Array)
        width = len(first if isinstance(first, simdjson.Array) else rows)
        check_width(width, context.max_columns)
        values = np.frombuffer(rows.as_buffer(of_type="d")).reshape(-1, width)
        # as_buffer flattens ragged and nested rows, so check each length and count the brackets.
        if nested and any(len(row) != width for row in rows):  # type: ignore[arg-type]
            return None
    except EigenstreamError:
        vars(_per_thread).clear()  # the traceback keeps that parser in use
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError, msgspec.DecodeError):
        return None
    lists = 1 + (len(values) if nested else 0) + (names is not None)
    if _count_brackets(data) != lists or (names is not None and len(names) != width):
        return None
    return Table(values, names)


def _parser_for(data: bytes) -> simdjson.Parser:
    """A parser's buffers are many times its text, and fresh ones cost page faults."""
    if len(data) > _REUSED_PARSER_BYTES:
        return simdjson.Parser()
    if not hasattr(_per_thread, "parser"):
        _per_thread.parser = simdjson.Parser()
    return cast(simdjson.Parser, _per_thread.parser)


def _count_brackets(data: bytes) -> int:
    if len(data) < 2**13:
        return data.count(b"[")
    characters = np.frombuffer(data, np.uint8)  # five times as fast, in slices that stay in cache
    slices = (characters[start : start + 2**18] for start in range(0, len(data), 2**18))
    return sum(int(np.count_nonzero(part == ord("["))) for part in slices)


def _split_rows(data: bytes) -> tuple[list[Any], Names | None]:
    """Each row's bytes. Decoding them one by one bounds memory and lets other threads run."""
    names = None
    if data.startswith(b"{"):
        members = _split_object(data)
        if not bytes(members.get("rows", b"")).startswith(b"["):
            return [data], None
        if not members.keys() <= {"columns", "rows"}:
            advice = 'beside "rows" there may be only "columns"; options go in the query'
            raise Invalid("unexpected_key", advice)
        try:
            names = msgspec.json.decode(members.get("columns", b"null"), type=Names | None)
        except msgspec.ValidationError:
            raise Invalid("unexpected_key", '"columns" must be a list of names') from None
        data = bytes(members["rows"])
    rows = _split_list(data)
    return (rows if not rows or bytes(rows[0])[0] in b"[{" else [data]), names


def _decoded(rows: list[Any]) -> Iterator[Any]:
    for number, raw in enumerate(rows, 1):
        text = bytes(raw)
        if text.count(b"[") + text.count(b"{") > _MAX_NESTING and _nesting(text) > _MAX_NESTING:
            raise TooLarge("too_deep", f"the row is nested over {_MAX_NESTING} deep", number)
        try:
            row = _decode(text)
        except msgspec.ValidationError:
            raise Invalid("value_out_of_range", "a number is beyond ±1e100", number) from None
        except msgspec.DecodeError as error:
            raise _not_json(error, number) from None
        if isinstance(row, dict) and text.count(b'":') > len(row):
            # A repeated key would silently replace its first value.
            check_distinct(tuple(key for key, _ in json.loads(text, object_pairs_hook=list)))
        yield row


def _nesting(text: bytes) -> int:
    brackets = np.frombuffer(re.sub(rb'"(?:[^"\\]|\\.)*+"|[^"[\]{}]+', b"", text), np.uint8)
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))


def number_lists(values: np.ndarray) -> Iterator[bytes]:
    """`[1,2],[3,4]` with every digit, in slices so that other threads can run between them."""
    step = max(1, _SLICE_NUMBERS // values.shape[1])
    for start in range(0, len(values), step):
        block = np.ascontiguousarray(values[start : start + step])
        yield orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def matrix(values: np.ndarray) -> bytes:
    """A list of rows, in which one that was dropped is null."""
    numbers = b",".join(number_lists(values))
    if b"n" in numbers:
        numbers = numbers.replace(b"[%b]" % b",".join([b"null"] * values.shape[1]), b"null")
    return b"[%b]" % numbers


def write(result: ResultTable, members: dict[str, Any], key: str) -> bytes:
    """An object of `members`, then the numbers under `key`, then any labels."""
    return with_labels(members | {key: orjson.Fragment(matrix(result.values))}, result)


def with_labels(members: dict[str, Any], result: ResultTable) -> bytes:
    if result.labels:
        labels = msgspec.json.encode(result.labels, enc_hook=str)
        members = members | {"labels": orjson.Fragment(labels)}
    return orjson.dumps(members, option=orjson.OPT_SERIALIZE_NUMPY)
