"""Files of results. Nothing is overwritten, or left half written."""

import json
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from eigenstream.errors import Unsupported, quote
from eigenstream.io.writers import table_files
from eigenstream.io.writers.netcdf_files import copy_to_netcdf, netcdf_library
from eigenstream.io.writers.results import Results, check_can_hold, flat_tables
from eigenstream.io.writers.zarr_groups import write_zarr
from eigenstream.model.operations import Operation
from eigenstream.options import FitOptions
from eigenstream.options.parsing import Options, all_values, parse_options
from eigenstream.storage.archive import Record
from eigenstream.storage.atomic_files import check_writable, whole_or_absent

SUFFIXES = (".zarr", ".nc", ".parquet", ".csv", ".npy")


def check_target(target: Path, options: Options) -> None:
    if str(target).startswith("s3:") or target.suffix.lower() not in SUFFIXES:
        message = f"{quote(target)} must be a local path that ends in one of {', '.join(SUFFIXES)}"
        raise Unsupported("unsupported_format", message)
    check_can_hold(target.suffix.lower()[1:], options)
    if target.suffix.lower() == ".nc":
        netcdf_library()
    for path in filter(None, (target, _record_beside(target))):
        check_writable(path, replace=False)


def provenance(record: Record, **names: Any) -> dict[str, Any]:
    """What a file says of its model. `sha256` is that of the model's own file."""
    stored = record.attributes
    options = all_values(parse_options(FitOptions, stored["options"]))
    described = {"created": stored["created"], "rows": stored["rows"], "options": options}
    return names | described | {"sha256": record.checksum()}


def save_results(
    operation: Operation,
    options: Options,
    batches: Iterable[Results],
    target: Path,
    model: dict[str, Any],
    publishing: Callable[[int], AbstractContextManager[Any]] = lambda rows: nullcontext(),
) -> None:
    """Write the format that the suffix names. The file appears inside `publishing(rows)`."""
    check_target(target, options)
    suffix, rows = target.suffix.lower(), 0
    with whole_or_absent(target, publishing=lambda: publishing(rows)) as draft:
        if suffix == ".zarr":
            rows = write_zarr(operation, batches, draft, model)
        elif suffix == ".nc":
            rows = write_zarr(operation, batches, folder := draft.with_name("zarr"), model)
            copy_to_netcdf(folder, draft)
        else:
            with draft.open("wb") as file:
                rows = table_files.WRITERS[suffix](flat_tables(batches), file, model)
    if beside := _record_beside(target):
        with whole_or_absent(beside) as draft:
            draft.write_text(json.dumps(model, indent=2))


def _record_beside(target: Path) -> Path | None:
    """CSV and npy have no place for the record of their model."""
    has_place = target.suffix.lower() in (".zarr", ".nc", ".parquet")
    return None if has_place else target.with_name(f"{target.name}.model.json")
