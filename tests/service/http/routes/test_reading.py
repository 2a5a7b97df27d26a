"""Files of other fields through the service, the client and `push`."""

import bz2
import io
import json
import lzma
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import xarray
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake

import eigenstream as es
from eigenstream_service import Client
from eigenstream_service.cli import main
from tests.answers import F4, assert_exact, close, correlated, two_pass
from tests.servers import ok, refused
from tests.writers import ALL_WRITERS, zstd

ROWS = correlated(60, 3)
FRAME = pd.DataFrame(ROWS, columns=list("abc"))


def cells():
    obs = pd.DataFrame({"batch": pd.Categorical([1, 2, 3] * 20)}, map(str, range(60)))
    layers = {"other": ROWS * [1, 2, 3]}
    return anndata.AnnData(
        scipy.sparse.csc_matrix(ROWS), obs, pd.DataFrame(index=list("abc")), layers=layers
    )


def push(server, stream, *words):
    command = ["push", *map(str, words), "--stream", stream.name, "--url", server.url]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_inspect_says_the_same_everywhere_and_stores_nothing(server, folder):
    text = "Plant 4\nid;a;b;site\n1;1,5;;p\n2;?;3;q\n3;2,5;4;r\n"
    (path := folder / "a.csv").write_text(text)
    before = ok(server.client.get("/v1/streams"))
    found = ok(server.client.post("/v1/inspect", content=text))
    assert ok(server.client.get("/v1/streams")) == before
    assert found["layout"] == {
        "header_rows": 1,
        "separator": ";",
        "skip_rows": 1,
        "decimal": "comma",
    }
    assert (found["columns"], list(found["labels"])) == (["a", "b"], ["id", "site"])
    assert found["first_rows"] == [[1.5, None], [None, 3], [2.5, 4]]
    assert 'row 2, column "a": "?" is not a number' in found["notes"][0]
    assert (found["rows_seen"], found["is_whole"], found["gaps"]) == (3, True, {"a": 1, "b": 1})
    printed = CliRunner().invoke(main, ["inspect", str(path), "--json"]).stdout
    assert found == json.loads(printed)
    assert CliRunner().invoke(main, ["inspect", str(path)]).stdout.strip() == repr(es.inspect(path))


@pytest.mark.parametrize("way", ["setting", "first chunk", "later chunk"])
def test_a_streams_model_remembers_what_means_missing(stream, way):
    marked = {"missing_values": -999}
    stream.add(F4[:3], **(marked if way == "first chunk" else {}))
    stream.add(F4[3:], **(marked if way == "later chunk" else {}))
    ok(stream.put(**(marked if way == "setting" else {})))
    stream.fit()
    close(
        stream.scores([-999, 1], missing="estimate"), stream.scores([None, 1], missing="estimate")
    )


def test_a_streams_notes_and_errors_know_the_gaps_of_its_chunks(stream):
    stream.add("a,b,c\n1,,2\n3,4,\n", missing="drop")
    stream.add([[1, None, 3]], missing="drop")
    detail = refused(stream.post("models", {}), 409, "too_few_rows")["detail"]
    assert 'all 3 rows had gaps, most of all in "b", "c"' in detail


def test_true_is_a_number_only_in_a_column_that_began_so(stream):
    stream.add([{"a": 1, "ok": True}, {"a": 2, "ok": False}])
    stream.add("a,ok\n3,TRUE\n")
    close(stream.describe()["mean"], [2, 2 / 3])
    refused(stream.post("chunks", [{"a": True, "ok": True}]), 422, "not_a_number")


@pytest.mark.real_server
@pytest.mark.parametrize("way", ["body", "import", "push", "client"])
@pytest.mark.parametrize("kind", ["h5ad", "hive"])
def test_labels_of_any_kind_can_name_parts(server, stream, folder, way, kind):
    if kind == "h5ad":
        (rows := cells()).write_h5ad(path := folder / "a.h5ad")
    else:
        (rows := FRAME.assign(batch=pd.Categorical([1, 2, 3] * 20))).to_parquet(
            path := folder / "a", partition_cols=["batch"]
        )
    if way == "body":
        stream.add(path.read_bytes() if kind == "h5ad" else rows.to_parquet(), part_by="batch")
    elif way == "import":
        stream.imported(path, part_by="batch")
    elif way == "push":
        push(server, stream, path, "--part-by=batch")
    else:
        with Client(server.url) as client:
            client.add(stream.name, rows, part_by="batch")
    assert stream.parts() == {"1": 20, "2": 20, "3": 20}
    assert_exact(stream.moments(parts="2").covariance(), two_pass(ROWS[1::3]))


@pytest.mark.real_server
def test_the_client_reads_what_the_library_does(server, stream, folder):
    frame = FRAME.assign(dose=pd.Categorical([1, 2] * 30), ok=np.arange(60) % 3 == 0)
    with Client(server.url) as client:
        pieces = (frame[start : start + 25] for start in range(0, 60, 25))
        assert client.add(stream.name, pieces, exclude=frame.columns[:1]).labels == ["a", "dose"]
        assert client.add(stream.name, pa.table(frame).to_reader(7), exclude=[0]).accepted == 60
        assert client.describe(stream.name).columns == ["b", "c", "ok"]
        frame.to_csv(folder / "a.csv", index=False)
        assert client.inspect(folder / "a.csv", max_rows=9).rows_seen == 9

        cube = xarray.DataArray(ROWS.reshape(10, 2, 9), {"lat": [0.1, 0.2]}, ("time", "lat", "lon"))
        turned = cube.isel(lat=[1, 0]).T
        for name, model, rows in (
            ("cells", es.fit(cells(), variable="layers/other"), cells()),
            ("maps", es.fit(cube, feature_dims=["lat", "lon"]), turned),
        ):
            client.publish(f"{stream.name}-{name}", model)
            close(client.project(f"{stream.name}-{name}", rows), model.project(rows))


@pytest.mark.real_server
def test_push_reads_a_layout_here_and_sends_plain_rows(server, stream, folder):
    (folder / "a.csv").write_text("7,7\n" + FRAME.T.to_csv())
    push(server, stream, folder / "a.csv", "--skip-rows=1", "--transpose")
    assert_exact(stream.moments().covariance(), two_pass(ROWS))
    stream.fit()
    close(stream.scores((folder / "a.csv").read_bytes()), stream.scores(ROWS))
    refused(stream.put(transpose=True), 422, "invalid_option")


@pytest.mark.real_server
@pytest.mark.parametrize("way", ["client", "push"])
def test_a_stream_remembers_what_was_read_before_it_was_sent(server, stream, folder, way):
    degrees = {n: (("y", "x"), correlated(2, 3, seed) * 9) for seed, n in enumerate(("lat", "lon"))}
    cube = xarray.DataArray(ROWS.reshape(30, 2, 3).copy(), degrees, ("time", "y", "x"), "v")
    cube[:, 0, 0] = np.nan
    grid = {"feature_dims": "y,x", "missing": "drop"}
    with Client(server.url) as client:
        for name, pieces, reading, analysis in (
            ("cells", [cells()], {"variable": "layers/other"}, {}),
            ("maps", [cube[:9], cube[9:, :, ::-1]], grid, {"column_weights": "coslat"}),
        ):
            own = server.stream(f"{stream.name}-{name}")
            for number, piece in enumerate(pieces):
                path = folder / f"{name}{number}"
                piece.to_netcdf(path) if name == "maps" else piece.write_h5ad(path)
                if way == "push":
                    push(
                        server,
                        own,
                        path,
                        *(f"--{n.replace('_', '-')}={v}" for n, v in reading.items()),
                    )
                else:
                    client.add(own.name, piece, **reading)
            own.fit(**analysis)
            expected = es.fit(pieces, **reading, **analysis).project(piece)
            close(client.project(own.name, piece), expected, 1e-10)
            close(own.scores(path.read_bytes()), expected, 1e-10)


@pytest.mark.real_server
def test_a_delta_table_is_never_pushed_twice(server, stream, folder):
    write_deltalake(folder, FRAME[:40])
    push(server, stream, folder)
    write_deltalake(folder, FRAME[40:], mode="append")
    push(server, stream, folder)
    DeltaTable(folder).optimize.compact()
    with pytest.raises(AssertionError, match="differ from those that were pushed"):
        push(server, stream, folder)
    assert stream.describe()["rows"] == 60


def test_scores_as_one_vector_column(stream):
    stream.add(F4), stream.fit()
    rows, expected = [[1, 1], [None, 2]], stream.scores([[1, 1]])[0].tolist()
    options = {"vector_column": "embedding", "missing": "drop"}
    table = pa.ipc.open_stream(
        stream.post("project", rows, format="arrow", **options).content
    ).read_all()
    assert table.schema.types == [pa.list_(pa.float64(), 2)]
    close(table["embedding"][0].as_py(), expected)
    assert table["embedding"][1].as_py() is None
    text = stream.post("project", rows, format="csv", **options).text
    back = ok(stream.post("reconstruct", text, missing="drop"))["rows"]
    close(back[0], [1, 1])
    assert back[1] is None


def test_two_sheets_are_two_sources(stream, folder):
    with pd.ExcelWriter(folder / "a.xlsx") as book:
        FRAME[:20].to_excel(book, sheet_name="one", index=False)
        FRAME[20:].to_excel(book, sheet_name="two", index=False)
    for sheet in ("one", "two"):
        stream.imported(folder / "a.xlsx", sheet=sheet)
    assert stream.parts() == {"a.xlsx:one": 20, "a.xlsx:two": 40}


def padded_workbook():
    with zipfile.ZipFile(
        file := io.BytesIO(ALL_WRITERS["xlsx"](FRAME)), "a", zipfile.ZIP_DEFLATED
    ) as zipped:
        zipped.writestr("xl/worksheets/sheet2.xml", b" " * 30_000_000)
    return file.getvalue()


def empty_hdf5():
    with h5py.File(file := io.BytesIO(), "w") as opened:
        opened.create_dataset("rows", (10**9, 10), "f8", chunks=(1000, 10))
    return file.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bz2.compress(b"1,2\n" * 250_000) * 3000,
        lambda: lzma.compress(b"1,2\n" * 250_000, preset=0) * 3000,
        lambda: zstd.compress(b"1,2\n" * 250_000) * 3000,
        padded_workbook,
        empty_hdf5,
    ],
)
def test_a_body_that_decodes_past_the_limit_is_refused(stream, make):
    refused(stream.post("chunks", make()), 413, "body_too_large")
