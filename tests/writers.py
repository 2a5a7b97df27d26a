"""One table, written in every format by libraries other than Eigenstream."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import parquet

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def arrow_bytes(table, new=pa.ipc.new_stream, compression=None):
    file = io.BytesIO()
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=1000)
    return file.getvalue()


def parquet_bytes(table, **options):
    file = io.BytesIO()
    parquet.write_table(table, file, **options)
    return file.getvalue()


def _arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def _polars(frame):
    return pl.DataFrame(frame.to_dict("list"))


def _csv(encoding="utf-8", **options):
    return lambda frame: frame.to_csv(index=False, **options).encode(encoding)


def _workbook(frame):
    frame.to_excel(file := io.BytesIO(), index=False, engine="openpyxl")
    return file.getvalue()


def _lines(frame):
    return "\n".join(map(json.dumps, frame.to_dict("records"))).encode()


#: Each takes a pandas frame, and keeps its names and labels.
WRITERS = {
    "csv": _csv(),
    "excel csv": _csv("cp1252", sep=";", decimal=",", lineterminator="\r\n"),
    "unicode text": _csv("utf-16", sep="\t", lineterminator="\r\n"),
    "old mac csv": _csv(lineterminator="\r", quoting=csv.QUOTE_NONNUMERIC),
    "csv.gz": lambda frame: gzip.compress(_csv()(frame), 1),
    "jsonl.zst": lambda frame: zstd.compress(_lines(frame)),
    "json": lambda frame: json.dumps(frame.to_dict("records"), indent=1).encode(),
    "json rows": lambda frame: json.dumps(
        {"columns": list(frame), "rows": frame.astype(object).values.tolist()}
    ).encode(),
    "jsonl": _lines,
    "jsonl.gz": lambda frame: gzip.compress(_lines(frame), 1),
    "arrow": lambda frame: arrow_bytes(_arrow(frame)),
    "feather": lambda frame: arrow_bytes(_arrow(frame), pa.ipc.new_file, "lz4"),
    "polars arrow": lambda frame: _polars(frame).write_ipc(None, compression="zstd").getvalue(),
    "parquet": lambda frame: parquet_bytes(_arrow(frame), row_group_size=3000),
}


#: With those that are too slow for many rows.
ALL_WRITERS = WRITERS | {
    "csv.bz2": lambda frame: bz2.compress(_csv()(frame)),
    "csv.xz": lambda frame: lzma.compress(_csv()(frame)),
    "xlsx": _workbook,
}


def labelled(values, names="abcdefgh"):
    frame = pd.DataFrame(values, columns=list(names[: values.shape[1]]))
    return frame.assign(name=[f"é{row}" for row in np.arange(len(values))])
