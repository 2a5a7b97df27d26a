"""Rows, Moments, Models and schemas as the database holds them.

A payload is a 4-byte length, that much JSON, and then the arrays that the JSON lists.
"""

import json
import math
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from eigenstream.data.findings import findings_from, stored_findings
from eigenstream.data.rows import Rows
from eigenstream.data.schema import Schema, schema_from
from eigenstream.model.fitted import FittedModel
from eigenstream.model.records import model_from, record_of
from eigenstream.moments.moments import Moments, moments_from
from eigenstream.storage.archive import Record

#: One value of either database holds 1 GB.
MOST_BYTES = 990_000_000

_SYMMETRIC = "cross_products"


def pack(value: Rows | Moments | FittedModel) -> bytes:
    if isinstance(value, Rows):
        present = {name: array for name, array in vars(value).items() if hasattr(array, "shape")}
        record = Record(
            "rows", {"dropped": value.dropped, **stored_findings(value.findings)}, present
        )
    else:
        record = record_of(value)
    arrays = {
        name: array[_triangle(len(array))] if name == _SYMMETRIC else np.ascontiguousarray(array)
        for name, array in record.arrays.items()
    }
    listed = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = json.dumps(record.header() | {"arrays": listed}).encode()
    header += b" " * (-(len(header) + 4) % 16)  # aligns the arrays
    buffers = (array.reshape(-1).view(np.uint8).data for array in arrays.values())
    return b"".join([len(header).to_bytes(4, "little"), header, *buffers])


def unpack(payload: bytes) -> Any:
    offset = 4 + int.from_bytes(payload[:4], "little")
    header = json.loads(payload[4:offset])
    arrays = {}
    for name, dtype, shape in header["arrays"]:
        arrays[name] = np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    record = Record.from_header(header, arrays)
    if record.kind == "rows":
        values, weights, counts = (arrays.get(name) for name in ("values", "weights", "counts"))
        assert values is not None
        attributes = record.attributes
        return Rows(values, weights, counts, attributes["dropped"], findings_from(attributes))
    if record.kind == "model":
        return model_from(record)
    lower = _triangle(len(arrays["mean"]))
    square = np.empty(lower.shape)
    square[lower] = square.T[lower] = arrays[_SYMMETRIC]
    arrays[_SYMMETRIC] = square
    return moments_from(record)


@lru_cache(maxsize=4)
def _triangle(width: int) -> np.ndarray:
    return np.tri(width, dtype=bool)


def schema_text(schema: Schema) -> str:
    return json.dumps(msgspec.to_builtins(schema))


@lru_cache(maxsize=1024)
def parse_schema(text: str | None) -> Schema | None:
    return None if text is None else schema_from(json.loads(text))
