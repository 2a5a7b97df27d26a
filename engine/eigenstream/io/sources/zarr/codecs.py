"""A Zarr chunk's stored bytes → its values, with numcodecs."""

import math
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numcodecs
import numpy as np

from eigenstream.io.formats.compression import ZSTD_MODULE

#: Its result is valid until its next call.
Decoder = Callable[[Any], np.ndarray]

_BYTE_CODECS = ("zstd", "gzip", "blosc", "crc32c")


def format_3_decoder(
    codecs: Sequence[dict[str, Any]], dtype: np.dtype, shape: Sequence[int]
) -> Decoder | None:
    """None if a codec is one that Zarr must run."""
    order = list(range(len(shape)))
    byte_codecs = []
    for codec in codecs:
        name, configuration = codec["name"], codec.get("configuration", {})
        if name == "transpose":
            order = [order[axis] for axis in configuration["order"]]
        elif name == "bytes":
            dtype = dtype.newbyteorder(">" if configuration.get("endian") == "big" else "<")
        elif name in _BYTE_CODECS:
            byte_codecs.append(numcodecs.get_codec({"id": name}))
        else:
            return None
    return decoder(byte_codecs, dtype, shape, order)


def decoder(
    codecs: Sequence[Any], dtype: np.dtype, shape: Sequence[int], order: Sequence[int]
) -> Decoder:
    """`order` lists the axes as they are stored, slowest first."""
    stored_shape = [shape[axis] for axis in order]
    axes = np.argsort(order).tolist()
    out = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)

    def decode(data: Any) -> np.ndarray:
        for codec in reversed(codecs):
            # Codecs do not check that they filled `out`, so it is given only when it must fit.
            fits = _declared_size(codec.codec_id, data) == len(out) and codec is codecs[0]
            if codec.codec_id == "zstd" and not fits:
                # With no `out`, numcodecs can loop for ever on damaged frames.
                data = import_module(ZSTD_MODULE).decompress(data)
            else:
                data = codec.decode(data, out if fits else None)
        flat = _as_bytes(data).view(dtype)
        return flat.reshape(stored_shape).transpose(axes)

    return decode


def _as_bytes(data: Any) -> np.ndarray:
    is_array = isinstance(data, np.ndarray)
    return data.ravel("K").view(np.uint8) if is_array else np.frombuffer(data, np.uint8)


def _declared_size(codec: str, data: Any) -> int | None:
    """The decoded size that a Blosc or Zstandard (RFC 8878, 3.1.1.1) header states."""
    if codec not in ("blosc", "zstd"):
        return None
    head = bytes(_as_bytes(data)[:18])
    if codec == "blosc":
        # Blosc trusts its header, and would read past the end.
        if len(data) < max(16, int.from_bytes(head[12:16], "little")):
            raise ValueError("it is cut short")
        return int.from_bytes(head[4:8], "little")
    if len(head) < 18 or head[4] < 0x40:  # a size under 256 bytes, or none
        return None
    start = 5 + (not head[4] & 0x20) + (0, 1, 2, 4)[head[4] & 3]
    length = 1 << (head[4] >> 6)
    return int.from_bytes(head[start : start + length], "little") + 256 * (length == 2)
