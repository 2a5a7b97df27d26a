"""gzip, bzip2, xz and zstd: known by their first bytes, and decoded within a limit."""

import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import IO

from eigenstream.data.read_context import ReadContext
from eigenstream.errors import Unreadable

#: Each group is named for its format. A zstd file may start with a frame to be skipped.
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
#: Each format's module, and that module's own error.
_MODULES = {
    "gzip": ("gzip", "BadGzipFile"),
    "bzip2": ("bz2", ""),
    "xz": ("lzma", "LZMAError"),
    "zstd": (ZSTD_MODULE, "ZstdError"),
}
_STEP = 2**20
_KEPT_UNMEASURED = 2**24


def compression_of(head: bytes) -> str | None:
    return found.lastgroup if (found := _MAGIC.match(head)) else None


@contextmanager
def decoding(file: IO[bytes], compression: str | None) -> Iterator[IO[bytes]]:
    """The decoded file. Damage that is met while reading it is refused."""
    if compression is None:
        yield file
        return
    module = import_module(_MODULES[compression][0])
    own_error = getattr(module, _MODULES[compression][1], OSError)
    try:
        with module.open(file, "rb") as decoded:
            yield decoded
    except (own_error, EOFError, zlib.error) as error:
        message = f"the {compression} data is damaged or cut short: {error}"
        raise Unreadable(f"unreadable_{compression}", message) from None


def decompress(data: bytes, context: ReadContext) -> bytes:
    """A large result is measured first, so that a bomb is refused without being held."""
    if (compression := compression_of(data)) is None:
        return data
    blocks, size = [], 0
    with decoding(io.BytesIO(data), compression) as file:
        while block := file.read(_STEP):
            size += len(block)
            context.check_decoded_size(size)
            if size <= _KEPT_UNMEASURED:
                blocks.append(block)
        if size <= _KEPT_UNMEASURED:
            return b"".join(blocks)
        file.seek(0)
        return file.read(size)
