"""gzip, decoded within a limit."""

import gzip
import io
import zlib

from eigenstream.errors import Unreadable
from eigenstream.io.formats.context import ReadContext

MAGIC = b"\x1f\x8b"
ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)

_STEP = 2**20
_KEPT_UNMEASURED = 2**24


def decompress(data: bytes, context: ReadContext) -> bytes:
    """A large result is measured first, so that a bomb is refused without being held."""
    blocks, size = [], 0
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while block := file.read(_STEP):
                size += len(block)
                context.check_decoded_size(size)
                if size <= _KEPT_UNMEASURED:
                    blocks.append(block)
            if size <= _KEPT_UNMEASURED:
                return b"".join(blocks)
            file.seek(0)
            return file.read(size)
    except ERRORS as error:
        raise unreadable(error) from None


def unreadable(error: Exception) -> Unreadable:
    return Unreadable("unreadable_gzip", f"the gzip data is damaged or cut short: {error}")
