"""A whole source → a file of scores, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote as percent_encode

import numpy as np

from eigenstream.errors import Unsupported, quote
from eigenstream.files import whole_or_absent
from eigenstream.formats import csv_tables, npy_tables
from eigenstream.model import Model
from eigenstream.options import BulkProjectOptions, SourceOptions
from eigenstream.passes.plan import band_bytes_for
from eigenstream.sources import open_batches
from eigenstream.tables import Sheet, Table
from eigenstream.zarr_nodes import create_array, create_group

_CHUNK_NUMBERS = 2**20


def project_source(
    model: Model, source: Any, options: BulkProjectOptions, progress: Callable[[int, int], None]
) -> Iterator[Sheet]:
    """Scores in row order. There is always a first Sheet, even for no rows."""
    reading = SourceOptions(
        header=options.header, variable=options.variable, absent_chunks=options.absent_chunks
    )
    for batch in open_batches(source, reading, model.schema.fields):
        if isinstance(batch, Table):
            yield model.project_table(batch, options, options.labels)
            continue
        yield model.project_table(Table(np.empty((0, batch.width))), options, options.labels)
        for first, values in batch.blocks(0, batch.rows, band_bytes_for(None)):
            yield model.project_table(Table(values), options, options.labels, first)
            progress(first + len(values), batch.rows)


def save_scores(sheets: Iterable[Sheet], target: Path) -> None:
    """Write the format that the suffix names. Nothing is overwritten, or left half written."""
    suffix = target.suffix.lower()
    if suffix not in (".zarr", ".csv", ".npy"):
        raise Unsupported("unsupported_format", f"{quote(target)} must end in .zarr, .csv or .npy")
    with whole_or_absent(target) as draft:
        if suffix == ".zarr":
            _write_zarr(sheets, draft)
        else:
            with draft.open("wb") as file:
                (write_csv if suffix == ".csv" else _write_npy)(sheets, file)


def write_csv(sheets: Iterable[Sheet], file: BinaryIO) -> None:
    for number, sheet in enumerate(sheets):
        file.write(csv_tables.write(sheet, header=number == 0))


def _write_npy(sheets: Iterable[Sheet], file: BinaryIO) -> None:
    rows = 0
    for sheet in sheets:
        values = sheet.values
        if not file.tell():
            file.write(npy_tables.header(values.shape, values.dtype))
        file.write(values.tobytes())
        rows += len(values)
    file.seek(0)
    file.write(npy_tables.header((rows, values.shape[1]), values.dtype))


def _write_zarr(sheets: Iterable[Sheet], folder: Path) -> None:
    import zarr

    group = create_group(folder, {})
    arrays: dict[str, Any] = {}
    for chunk_rows, fields in _whole_chunks(sheets):
        for name, values in fields.items():
            if name not in arrays:
                dimensions = ("row", "component")[: values.ndim]
                arrays[name] = create_array(group, name, dimensions, values[:0], chunk_rows)
            arrays[name].append(values)
    zarr.consolidate_metadata(folder)


def _whole_chunks(sheets: Iterable[Sheet]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """Regroup the rows so that no Zarr chunk is written twice."""
    held: list[dict[str, np.ndarray]] = []
    count = written = 0
    for sheet in sheets:
        chunk_rows = max(1, _CHUNK_NUMBERS // len(sheet.columns))
        if not held or len(sheet.values):
            held.append(_zarr_fields(sheet))
        count += len(sheet.values)
        if count >= chunk_rows:
            fields, cut = _joined(held), count - count % chunk_rows
            yield chunk_rows, {name: values[:cut] for name, values in fields.items()}
            held = [{name: values[cut:] for name, values in fields.items()}]
            count, written = count - cut, written + cut
    yield (chunk_rows if written else count), _joined(held)


def _joined(held: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    filled = [fields for fields in held if len(fields["scores"])] or held
    return {name: np.concatenate([fields[name] for fields in filled]) for name in filled[0]}


def _zarr_fields(sheet: Sheet) -> dict[str, np.ndarray]:
    fields = {"scores": sheet.values}
    for name, cells in sheet.labels.items():
        numeric = all(type(cell) is float for cell in cells)
        text = ("" if cell is None else str(cell) for cell in cells)
        # The prefix and the escapes keep a label's name from becoming a path, or "scores".
        key = "label_" + percent_encode(name, safe="")
        fields[key] = np.array(cells) if numeric else np.fromiter(text, object)
    return fields
