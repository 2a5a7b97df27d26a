"""Model and Moments files as the bytes of a zip, which may come from anyone."""

import io
import posixpath
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eigenstream.errors import EigenstreamError, Unreadable
from eigenstream.io.formats import ZIP_MAGIC
from eigenstream.model.fitted import FittedModel
from eigenstream.model.records import record_of
from eigenstream.moments.moments import Moments
from eigenstream.storage.archive import Record, record_in, write_record

MAGIC = ZIP_MAGIC
MEDIA_TYPE = "application/zip"

_MOST_MEMBERS = 10_000


def to_zip(value: FittedModel | Moments) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "value.zip")
        write_record(record_of(value), path)
        return path.read_bytes()


def from_zip(data: bytes, check_size: Callable[[int], None] = lambda size: None) -> Record:
    """`check_size` is told what the file will decode to, before it is decoded."""
    import zarr

    try:
        members = _members(data, check_size)
        buffer = zarr.core.buffer.default_buffer_prototype().buffer
        store = zarr.storage.MemoryStore({key: buffer.from_bytes(v) for key, v in members.items()})
        group = zarr.open_group(store, mode="r", zarr_format=2, use_consolidated=False)
    except EigenstreamError:
        raise
    except Exception as error:  # zips and metadata fail in many ways
        advice = "send what save() wrote to a .zip; with curl, use --data-binary"
        message = f"this is not a zipped Model or Moments file ({str(error)[:200]}); {advice}"
        raise Unreadable("damaged_file", message) from None
    total = 0

    def check_array(array: Any) -> None:
        nonlocal total
        # Zarr sizes its buffers from the metadata, and Blosc from each chunk's own header.
        prefix = f"{array.path}/"
        chunks = [v for key, v in members.items() if key.removeprefix(prefix)[:1].isdigit()]
        if array.filters or [codec.codec_id for codec in array.compressors] != ["blosc"]:
            raise ValueError(f"{array.path} is not compressed as Eigenstream writes it")
        if array.dtype != "<f8" or len(chunks) < array.nchunks:
            raise ValueError(f"{array.path} lacks chunks, or is not float64")
        if any(len(chunk) < max(16, int.from_bytes(chunk[12:16], "little")) for chunk in chunks):
            raise ValueError(f"a chunk of {array.path} is cut short")
        total += array.nbytes
        check_size(total)
        # Edge chunks are padded, which at most doubles them.
        check_size(sum(int.from_bytes(chunk[4:8], "little") for chunk in chunks) // 2)

    return record_in(group, "the file", check_array)


def _members(data: bytes, check_size: Callable[[int], None]) -> dict[str, bytes]:
    if data.count(b"PK\x01\x02") > _MOST_MEMBERS:  # listing them would take an object for each
        raise ValueError("it has too many members")
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        listed = zipped.infolist()
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in listed):
            raise ValueError("its members are neither stored nor deflated")
        check_size(sum(member.file_size for member in listed))
        # `zip -r` puts the folder's own name before each member.
        groups = (name for name in zipped.namelist() if posixpath.basename(name) == ".zgroup")
        root = min(groups, key=len, default="").removesuffix(".zgroup")
        return {
            member.filename.removeprefix(root): zipped.open(member).read(member.file_size)
            for member in listed
        }
