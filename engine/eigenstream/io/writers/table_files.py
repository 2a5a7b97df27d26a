"""Results as CSV, npy or Parquet. Each writer returns how many rows it wrote."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any

from eigenstream.data.tables import ResultTable
from eigenstream.errors import Invalid
from eigenstream.io.formats import npy_tables
from eigenstream.io.formats.arrow import arrow_tables
from eigenstream.io.formats.csv import writing

_ROW_GROUP_BYTES = 2**25


def write_csv(tables: Iterable[ResultTable], file: IO[bytes], model: dict[str, Any]) -> int:
    rows = 0
    for number, result in enumerate(tables):
        file.write(writing.write(result, header=number == 0))
        rows += len(result.values)
    return rows


def _write_npy(tables: Iterable[ResultTable], file: IO[bytes], model: dict[str, Any]) -> int:
    rows = 0
    for result in tables:
        values = result.values
        if not file.tell():
            file.write(npy_tables.header(values.shape, values.dtype))
        file.write(values.tobytes())
        rows += len(values)
    file.seek(0)
    file.write(npy_tables.header((rows, values.shape[1]), values.dtype))
    return rows


def _write_parquet(tables: Iterable[ResultTable], file: IO[bytes], model: dict[str, Any]) -> int:
    import pyarrow as pa
    from pyarrow import parquet

    writer, held, rows, size = None, [], 0, 0
    with ExitStack() as stack:
        for result in tables:
            table = arrow_tables.from_result(result)
            if writer is None:
                schema = table.schema.with_metadata({"eigenstream_model": json.dumps(model)})
                # Results never repeat, so only labels gain from a dictionary.
                labels = table.column_names[: len(result.labels)]
                writer = stack.enter_context(
                    parquet.ParquetWriter(file, schema, use_dictionary=labels)
                )
            try:
                held.append(table.cast(writer.schema))
            except pa.ArrowException as error:
                raise label_changed(str(error)) from None
            rows, size = rows + len(table), size + table.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
        if writer is not None and held:
            writer.write_table(pa.concat_tables(held))
    return rows


def label_changed(cause: str) -> Invalid:
    advice = "leave it out with labels, or write CSV"
    return Invalid("labels_differ", f"a label changes its type part-way ({cause}); {advice}")


WRITERS = {".csv": write_csv, ".npy": _write_npy, ".parquet": _write_parquet}
