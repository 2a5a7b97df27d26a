"""Every format, through the library, the command line and HTTP."""

import gzip
import io
import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import eigenstream as es
from eigenstream.data.read_context import ReadContext
from eigenstream.io.formats import compression, npy_tables
from eigenstream.io.sources.bodies import read_body
from eigenstream.options import ReadOptions
from eigenstream_service.cli import main
from tests.answers import F4, assert_eigenvalues, close, correlated, two_pass
from tests.servers import ok, refused
from tests.writers import ALL_WRITERS, WRITERS, arrow_bytes, labelled, parquet_bytes

ROWS = correlated(40, 3)
FRAME = labelled(ROWS)
HINTS = ReadContext(ReadOptions(), max_bytes=8_000_000)


def read(data):
    data = compression.decompress(data, HINTS)
    return read_body(data, None, HINTS)


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_each_format_through_each_interface(server, stream, name):
    data, path = ALL_WRITERS[name](FRAME), server.sources / stream.name
    path.write_bytes(data)
    truth, model = two_pass(ROWS), es.fit(path)
    assert_eigenvalues(model.explained_variance, truth)
    printed = CliRunner().invoke(main, ["fit", str(path), "--json"]).stdout
    assert_eigenvalues(json.loads(printed)["explained_variance"], truth)
    assert stream.add(data)["labels"] == ["name"]
    assert stream.imported(path)["result"]["accepted"] == 40
    assert_eigenvalues(stream.fit()["explained_variance"], two_pass(np.r_[ROWS, ROWS]))
    reply = ok(stream.post("project", data))
    close(reply["scores"], model.project(ROWS))
    assert reply["labels"] == {"name": list(FRAME["name"])}


@settings(max_examples=40)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2),
        elements=st.floats(-1e100, 1e100) | st.just(np.nan),
    ),
    st.text(alphabet="ab ,;\"'\n\té#|", max_size=6),
)
def test_any_table_in_any_format_reads_back_the_same(values, text):
    values = np.vstack([values, np.full(values.shape[1], 0.5)])
    frame = labelled(values).assign(name=f"x{text}x")
    for name, write in WRITERS.items():
        table = read(write(frame))
        assert table.names == tuple(frame), name
        np.testing.assert_array_equal(table.values[:, :-1], values, name)
        assert table.cells([values.shape[1]]) == [list(frame["name"])], name


@settings(max_examples=600)
@given(
    st.sampled_from([name for name in ALL_WRITERS if name != "xlsx"]),
    st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 255)), max_size=3),
    st.integers(1, 2000),
)
def test_damaged_bytes_give_rows_or_a_clean_error(name, changes, length):
    data = bytearray(ALL_WRITERS[name](FRAME[:3])[:length])
    for place, byte in changes:
        data[place % len(data)] = byte
    try:
        table = read(bytes(data))
        cells = table.cells(range(table.values.shape[1]))
    except es.EigenstreamError:
        return
    assert all(len(column) == len(table.values) for column in cells)


def test_an_arrow_file_whose_footer_points_at_nothing():
    data = WRITERS["feather"](FRAME)
    first = 16 + int.from_bytes(data[12:16], "little")  # past the schema
    with pytest.raises(es.EigenstreamError, match="damaged"):
        read(data[:first] + bytes(8) + data[first + 8 :])


@pytest.mark.parametrize(
    "options",
    [
        {"data_page_version": "2.0", "write_page_checksum": True},
        {"data_page_size": 50, "write_batch_size": 4},
    ],
)
def test_parquet_pages_of_every_kind_are_walked(options):
    polars_file = io.BytesIO()
    pl.DataFrame(FRAME.to_dict("list")).write_parquet(polars_file)
    for data in (parquet_bytes(pa.table(FRAME.to_dict("list")), **options), polars_file.getvalue()):
        close(read(data).values[:, :3], ROWS, 0)


VECTORS = ROWS.astype(np.float32)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32(), 3), pa.list_(pa.float64()), pa.large_list(pa.float32())]
)
@pytest.mark.parametrize("write", [arrow_bytes, parquet_bytes])
def test_a_vector_column_is_the_data(stream, kind, write):
    body = write(pa.table({"year": range(41), "v": pa.array([*VECTORS.tolist(), None], kind)}))
    assert refused(stream.post("chunks", body), 422, "missing_value")["row"] == 41
    reply = stream.add(body, missing="drop")
    assert (reply["accepted"], reply["dropped"], reply["labels"]) == (40, 1, ["year"])
    assert_eigenvalues(stream.fit()["explained_variance"], two_pass(VECTORS))
    reply = ok(stream.post("project", body, missing="drop"))
    close(reply["scores"][:-1], stream.scores(VECTORS))
    assert (reply["scores"][-1], reply["labels"]["year"]) == (None, list(range(41)))


def test_two_vector_columns_need_variable_and_ragged_ones_are_refused(stream):
    body = parquet_bytes(pa.table({"u": [[1.0], [2.0, 3.0]], "v": [[1.0, 2.0], [3.0, 5.0]]}))
    refused(stream.post("chunks", body), 422, "variable_not_found")
    assert refused(stream.post("chunks", body, variable="u"), 422, "ragged_rows")["row"] == 2
    assert stream.add(body, variable="v")["accepted"] == 2


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(FRAME.to_dict("list")),
        pa.table(FRAME.to_dict("list")),
        FRAME.convert_dtypes(),
        pd.DataFrame({"n": range(40), "v": list(ROWS)}),
        pl.DataFrame({"n": range(40), "v": ROWS}),
        pl.DataFrame({"n": range(40), "v": ROWS.tolist()}),
    ],
)
def test_frames(frame):
    close(es.fit(frame).project(frame), es.fit(ROWS).project(ROWS))


def test_an_arrow_reply_has_labels_and_nulls(stream):
    stream.add(F4)
    stream.fit()
    rows = [{"x0": 1, "x1": 1, "id": 7}, {"x0": 1, "id": 8}]
    table = pa.ipc.open_stream(
        stream.post("project", rows, format="arrow", missing="drop").content
    ).read_all()
    assert table.to_pydict()["id"] == [7, 8]
    assert table["PC1"].to_pylist() == [pytest.approx(-2.4412), None]
    text = stream.post("project", rows, format="csv", missing="drop").text
    assert text.endswith("\n8,,\n")
    assert np.isnan(
        np.load(io.BytesIO(stream.post("project", rows, format="npy", missing="drop").content))[1]
    ).all()


def zeros(count):
    return pa.table({"a": np.zeros(count)})


def one_long_text():
    return pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int8), ["x" * 10**6])


def with_a_modest_footer(data):
    """Sizes near 1e8 are four-byte varints. In the footer, make each of them small."""
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    return data[:start] + re.sub(rb"[\x80-\xff]{2}\xaf\x5f", b"\x80\x80\x80\x00", data[start:])


BOMBS = {
    "parquet footer": lambda: with_a_modest_footer(BOMBS["parquet page"]()),
    "gzip": lambda: gzip.compress(b"0\n" * 10**7, 1) * 50,
    "npy": lambda: npy_tables.header((10**11, 1), np.dtype("f8")),
    "arrow": lambda: arrow_bytes(pa.table({"a": ["0" * 10**8]}), compression="zstd"),
    "feather": lambda: arrow_bytes(pa.table({"a": ["0" * 10**8]}), pa.ipc.new_file, "zstd"),
    "arrow nulls": lambda: (
        pa.record_batch({"a": pa.nulls(10**8)}).schema.serialize().to_pybytes()
        + pa.record_batch({"a": pa.nulls(10**8)}).serialize().to_pybytes()
    ),
    "parquet": lambda: parquet_bytes(zeros(2 * 10**7)),
    "parquet page": lambda: parquet_bytes(pa.table({"a": ["0" * 10**8]}), compression="zstd"),
    "parquet dictionary": lambda: parquet_bytes(
        pa.table({"a": one_long_text()}), store_schema=False
    ),
    "sparse records": lambda: json.dumps(
        [{f"k{i}": 1 for i in range(2000)}] + [{}] * 10**5
    ).encode(),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_body_that_stands_for_a_huge_one_is_refused_unallocated(stream, name):
    body = BOMBS[name]()
    assert len(body) < 8_000_000
    read(parquet_bytes(pa.table({"a": ["warm"]}))).cells([0])
    pool, default = pa.proxy_memory_pool(pa.default_memory_pool()), pa.default_memory_pool()
    POOLS.append(pool)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        with pytest.raises(es.EigenstreamError, match=r"limit|claims|lack most"):
            read(body).cells([0])
        assert tracemalloc.get_traced_memory()[1] + pool.max_memory() < 30_000_000
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(default)
    assert stream.post("chunks", body).status_code in (400, 413, 422)


POOLS = []  # a pool must outlive every buffer taken from it


def test_a_parquet_page_longer_than_its_file_is_refused_before_arrow_makes_room_for_it():
    plain = {"compression": "none", "use_dictionary": False, "data_page_version": "2.0"}
    data = parquet_bytes(pa.table({"a": [1.0, 2.0]}), **plain)
    assert data[4:10] == b"\x15\x06\x15\x24\x15\x24"  # its kind, and both of its sizes
    with pytest.raises(es.EigenstreamError, match="runs past the end"):
        read(data[:9] + b"\xfe\xff\xff\xff\x07" + data[10:])


def test_a_parquet_footer_that_contradicts_itself_does_not_abort_the_process(tmp_path):
    data = parquet_bytes(pa.table({"v": [[1.0, 2.0], [3.0, 4.0]]}), store_schema=False)
    # A required element has one definition level fewer than the footer's statistics count.
    damaged = data.replace(b"\x25\x02\x18\x07element", b"\x25\x00\x18\x07element")
    assert damaged != data
    (tmp_path / "rows").write_bytes(damaged)
    for attempt in (lambda: read(damaged), lambda: es.accumulate(tmp_path / "rows")):
        with pytest.raises(es.EigenstreamError, match="damaged"):
            attempt()
