"""The stored form of Models and Moments, and its Zarr files."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.errors import EigenstreamError, Unreadable, Unsupported, quote
from eigenstream.storage.atomic_files import check_writable, whole_or_absent
from eigenstream.storage.zarr_nodes import create_array, create_group, open_node, refuse_pickle

FORMAT_VERSION = 3

#: Any other array has a value for each column.
_DIMENSIONS = {
    "cross_products": ("column", "other_column"),
    "components": ("component", "column"),
    "eigenvalues": ("axis",),
}
_CHUNK_NUMBERS = 2**21


@dataclass(frozen=True)
class Record:
    """A value taken apart into JSON attributes and arrays."""

    kind: str
    attributes: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def header(self) -> dict[str, Any]:
        """The version is the oldest whose readers understand the record."""
        version = FORMAT_VERSION if self.kind == "model" or "findings" in self.attributes else 1
        return {"format_version": version, "kind": self.kind, "attributes": self.attributes}

    @classmethod
    def from_header(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Record":
        if header["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise Unsupported(
                "newer_format",
                f"format version {header['format_version']} is newer than this release reads "
                f"({FORMAT_VERSION}); upgrade Eigenstream",
            )
        return cls(header["kind"], header["attributes"], arrays)

    def checksum(self) -> str:
        digest = hashlib.sha256(json.dumps(self.attributes, sort_keys=True).encode())
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name], "<f8").data)
        return digest.hexdigest()


def write_record(record: Record, path: str | os.PathLike[str]) -> None:
    """Write a Zarr group, zipped if `path` ends in .zip. It replaces only its own kind of file."""
    target = Path(path)
    with whole_or_absent(target, replace=_kind_at(target) == record.kind) as draft:
        if target.suffix.lower() != ".zip":
            _write_group(record, draft)
            return
        folder = draft.with_name("unzipped")
        _write_group(record, folder)
        with zipfile.ZipFile(draft, "w") as zipped:
            for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                zipped.write(file, file.relative_to(folder))


def check_target(path: Path, kind: str) -> None:
    """Refuse now what `write_record` would refuse."""
    check_writable(path, _kind_at(path) == kind)


def read_record(path: str | os.PathLike[str]) -> Record:
    group = open_node(Path(path))
    with group.store:
        return record_in(group, quote(path), refuse_pickle)


def record_in(group: Any, name: str, check_array: Callable[[Any], None]) -> Record:
    """`name` is the file's in errors. `check_array` sees each array before it is read."""
    header = group.attrs.get("eigenstream")
    if not isinstance(header, dict) or "kind" not in header:
        raise Unreadable("not_eigenstream", f"{name} holds no Model or Moments")
    try:
        record = Record.from_header(header, {})
        for key in header["arrays"]:
            check_array(group[key])
            record.arrays[key] = group[key][...]
        # Zarr reads a lost chunk as zeros.
        if record.checksum() != header["sha256"]:
            raise ValueError("its checksum does not match")
    except EigenstreamError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise Unreadable("damaged_file", f"{name} is damaged: {error}") from error
    return record


def _kind_at(path: Path) -> str | None:
    try:
        group = open_node(path)
    except EigenstreamError:
        return None
    with group.store:
        header = group.attrs.get("eigenstream")
    return header.get("kind") if isinstance(header, dict) else None


def _write_group(record: Record, folder: Path) -> None:
    import zarr

    header = record.header() | {"arrays": list(record.arrays), "sha256": record.checksum()}
    group = create_group(folder, {"eigenstream": header})
    columns = record.attributes.get("columns") or record.attributes["schema"]["columns"]
    for name, values in (record.arrays | {"column": np.array(columns, object)}).items():
        chunk_rows = min(len(values), _CHUNK_NUMBERS // max(1, len(columns)) ** (values.ndim - 1))
        dimensions = _DIMENSIONS.get(name, ("column",))
        create_array(group, name, dimensions, values, [chunk_rows])[...] = values
    zarr.consolidate_metadata(folder)
