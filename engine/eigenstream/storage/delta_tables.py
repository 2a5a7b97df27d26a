"""The files that a Delta table's log says are current, through delta-rs."""

from urllib.parse import unquote

import numpy as np

from eigenstream.errors import Unreadable, Unsupported, needs_extra, quote
from eigenstream.storage.locations import S3, DeltaFile, Entry


def current_files(location: str) -> list[Entry]:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise needs_extra(f"the Delta table {quote(location)}", "delta") from None
    import pyarrow as pa

    try:
        table = DeltaTable(
            location, storage_options={"allow_http": "true"} if S3 in location else {}
        )
        metadata, names = table.metadata(), [field.name for field in table.schema().fields]
        actions = pa.table(table.get_add_actions(flatten=False))
        wanted = ("path", "size_bytes", "modification_time", "partition")
        files = actions.select(
            [name for name in wanted if name in actions.column_names]
        ).to_pylist()
        for file in files:
            file["path"] = _inside(unquote(file["path"]), location)
        has_deletions = "deletionVectors" in (table.protocol().reader_features or ())
        deletions = pa.table(table.deletion_vectors()) if has_deletions else None
    except Unsupported:
        raise
    except Exception as error:  # it has errors of its own
        message = f"the Delta table {quote(location)} cannot be read: {str(error)[:200]}"
        raise Unreadable("unreadable_source", message) from None
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        message = f"the Delta table {quote(location)} uses column mapping, which is not read"
        raise Unsupported("unsupported_source", f"{message}; give it as a Polars or DuckDB scan")
    deleted = {}
    for row in range(0 if deletions is None else len(deletions)):
        assert deletions is not None
        kept = np.asarray(deletions["selection_vector"][row].values, bool)
        name = unquote(deletions["filepath"][row].as_py()).rpartition("/")[2]
        deleted[name] = np.packbits(~kept).tobytes()
    fields = tuple(name for name in names if name not in metadata.partition_columns)
    return [
        Entry(
            f"{location}/{file['path']}",
            file["size_bytes"],
            labels=tuple((file.get("partition") or {}).items()),
            delta=DeltaFile(
                location,
                file["modification_time"],
                fields,
                deleted.get(file["path"].rpartition("/")[2], b""),
            ),
        )
        for file in files
    ]


def _inside(path: str, location: str) -> str:
    """A log must not lead the service outside the roots that it was allowed."""
    if path.startswith("/") or "://" in path or ".." in path.split("/"):
        message = f"the Delta table {quote(location)} has files outside its folder, as a shallow"
        raise Unsupported("unsupported_source", f"{message} clone does; those are not followed")
    return path
