"""Coverage-guided fuzzing of Eigenstream's own parsers: `make fuzz`.

    python -m tests.faults.fuzzing PARSER [libFuzzer's flags]

Any input must give rows or an EigenstreamError, quickly and in bounded memory.
"""

import json
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import msgspec
import numcodecs
import numpy as np
import pyarrow as pa

with atheris.instrument_imports(include=["eigenstream"]):
    from eigenstream.compute.inspecting import inspect_table
    from eigenstream.data.grids import Auxiliary, Grid
    from eigenstream.data.read_context import ReadContext
    from eigenstream.errors import EigenstreamError
    from eigenstream.io import formats
    from eigenstream.io.formats.arrow import origins
    from eigenstream.io.formats.json import records
    from eigenstream.io.sources.bodies import read_body
    from eigenstream.io.sources.zarr.codecs import decoder
    from eigenstream.options import ReadOptions

from tests.answers import correlated, npy
from tests.writers import WRITERS, arrow_bytes, labelled, parquet_bytes

FRAME = labelled(correlated(18, 2).round(1))
TABLE = pa.Table.from_pandas(FRAME.assign(kind=FRAME["name"].astype("category")).set_index("name"))
VECTORS = pa.table({"v": [[1.0, 2], None, [3, 5]], "k": pa.array(list("pqr"), pa.string_view())})
GRID = Grid(("y", "x"), (1, 2), ((5.5,), ("p", "q")), (Auxiliary("lat", ("x",), (1, None)),), "v")
ORIGIN = {"reading": {"variable": ["v"], "feature_dims": ["y", "x"], "skip_rows": 1}, "grid": GRID}
PUSHED = pa.table(FRAME.to_dict("list"), metadata={origins.KEY: msgspec.json.encode(ORIGIN)})
DELTAS = {"use_dictionary": False, "column_encoding": {"name": "DELTA_BYTE_ARRAY"}}
TEXTS = [
    "Title\n\nk;1960;1961;1962\nunit;m;m;m\np;1,5;2;#DIV/0!\nq;3;4;5\nTotal;4,5;6;5\n",
    '# note\nid,v,ok\n1,"[1, 2]",true\n2,"[3 4]",false\n\na,b\n1,2\n3,4\n```\n',
    '"a" "b"\n"1" 1.5 2\n"2" 3 4\n',
]
#: Each parser's format, and the inputs to start from.
PARSERS = {
    "csv": (formats.CSV, [WRITERS["csv"](FRAME), *(text.encode() for text in TEXTS)]),
    "json": (
        formats.JSON,
        [
            *(WRITERS[n](FRAME) for n in ("jsonl", "json rows")),
            json.dumps(VECTORS.to_pylist()).encode(),
            b"[[1,NaN],[2,3]]",
            b'{"a":[1,2],"b":[true,false]}',
        ],
    ),
    "parquet": (
        formats.PARQUET,
        [
            parquet_bytes(TABLE),
            parquet_bytes(VECTORS),
            parquet_bytes(TABLE, data_page_version="2.0", store_schema=False, **DELTAS),
        ],
    ),
    "arrow": (
        formats.ARROW,
        [arrow_bytes(TABLE), arrow_bytes(VECTORS, pa.ipc.new_file, "lz4"), arrow_bytes(PUSHED)],
    ),
    "npy": (formats.NPY, [npy(np.eye(2)), npy(np.ones((2, 2, 2), ">i2", "F"))]),
    "zarr": (
        None,
        [c.encode(np.arange(20_000.0) % 3) for c in (numcodecs.Blosc(), numcodecs.Zstd())],
    ),
}
#: An input's last byte picks its options.
OPTIONS = [{}, {"missing": "drop"}, {"transpose": True}, {"feature_dims": (1, 2)}, {"header": True}]
OPTIONS += [{"header_rows": 2}, {"skip_rows": 1, "max_rows": 2}, {"decimal": "comma"}]


def read(known, data):
    options = ReadOptions(**OPTIONS[data[-1] % len(OPTIONS)] if data else {})
    context = ReadContext(options, max_columns=500, max_bytes=8_000_000)
    with suppress(EigenstreamError):
        table = read_body(data[:-1], known, context)
        assert all(len(c) == len(table.values) for c in table.cells(range(table.values.shape[1])))
        inspect_table(table, options, known.name)


def decode_chunk(data):
    """The reader refuses a chunk whose decoder raises anything, so only a crash is a fault."""
    codec = numcodecs.Zstd() if data.startswith(b"\x28") else numcodecs.Blosc()
    with suppress(Exception):
        decoder([codec], np.dtype("f8"), [20_000], [0])(np.frombuffer(data[:-1], np.uint8))


def main(parser, *flags):
    known, seeds = PARSERS[parser]
    records._FEWEST_RECORDS = 2
    warnings.simplefilter("error", RuntimeWarning)
    warnings.filterwarnings("ignore", "invalid value encountered in cast")  # a signalling NaN
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            for choice in range(len(OPTIONS)):
                Path(corpus, f"{number}-{choice}").write_bytes(bytes(seed) + bytes([choice]))
        arguments = [parser, "-timeout=10", "-rss_limit_mb=1500", "-seed=1", *flags, corpus]
        atheris.Setup(arguments, (lambda data: read(known, data)) if known else decode_chunk)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
