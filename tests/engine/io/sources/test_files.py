"""Files, folders and globs. Blocks are shrunk, so that small files are cut in many places."""

import subprocess
import sys

import numpy as np
import pytest
import zarr

import eigenstream as es
from eigenstream.io.sources import table_files, text_files
from tests.answers import assert_exact, correlated, two_pass
from tests.writers import WRITERS, labelled

ROWS = correlated(25_000, 4)
FRAME = labelled(ROWS)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (text_files, table_files):
        monkeypatch.setattr(module, "TEXT_BLOCK", 30_001)


@pytest.mark.parametrize("name", WRITERS)
def test_a_large_file_counts_each_row_once(tmp_path, name):
    (tmp_path / "rows").write_bytes(WRITERS[name](FRAME))
    moments = es.accumulate(tmp_path / "rows")
    assert moments.rows == len(ROWS)
    assert_exact(moments.covariance(), two_pass(ROWS))


@pytest.mark.parametrize("name", ["csv", "jsonl", "parquet", "json", "csv.gz"])
def test_an_error_names_the_file_and_its_row(tmp_path, name):
    (tmp_path / "1").write_bytes(WRITERS[name](FRAME[:10]))
    (tmp_path / "2").write_bytes(
        WRITERS[name](FRAME.assign(b=FRAME["b"].mask(FRAME.index == 23_456)))
    )
    with pytest.raises(es.EigenstreamError, match=r'file ".*2", row 23457, column "b"'):
        es.accumulate(tmp_path)


@pytest.mark.parametrize("name", ["csv", "json"])
def test_cells_that_look_like_rows_are_not_cut_into_rows(tmp_path, name):
    frame = FRAME[:3000].assign(name='\\"],[\n' + "1,2,3,4,x\n" * 60)
    (tmp_path / "rows").write_bytes(WRITERS[name](frame))
    moments = es.accumulate(tmp_path / "rows")
    assert moments.rows == 3000
    assert_exact(moments.covariance(), two_pass(ROWS[:3000]))


def test_a_folder_of_mixed_formats_and_a_glob(tmp_path):
    (tmp_path / "year=2026").mkdir()
    (tmp_path / "a.csv").write_bytes(WRITERS["csv"](FRAME[:9000]))
    (tmp_path / "b.csv").write_bytes(WRITERS["excel csv"](FRAME[9000:9100].iloc[:, ::-1]))
    (tmp_path / "c.csv").write_bytes(WRITERS["csv"](FRAME[:0]))
    (tmp_path / "year=2026/d.parquet").write_bytes(WRITERS["parquet"](FRAME[9100:20_000]))
    np.save(tmp_path / "year=2026/e.npy", ROWS[20_000:21_000])
    zarr.create_array(tmp_path / "year=2026/f.zarr", data=ROWS[21_000:])
    for name in ("_SUCCESS", ".a.csv.crc"):
        (tmp_path / name).write_bytes(b"\xff")
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(ROWS))
    assert_exact(es.accumulate(f"{tmp_path}/*.csv").covariance(), two_pass(ROWS[:9100]))
    weights = np.arange(len(ROWS)) % 7
    assert_exact(es.accumulate(tmp_path, weights=weights).covariance(), two_pass(ROWS, weights))
    (tmp_path / "notes.md").write_text("About these files\n\nNothing much.\n")
    with pytest.raises(es.EigenstreamError, match=r"notes\.md"):
        es.accumulate(tmp_path)


def test_a_total_at_the_end_of_a_large_file(tmp_path):
    total = ",".join(map(str, np.abs(ROWS).sum(axis=0))) + ",Total\n"
    (tmp_path / "rows").write_bytes(WRITERS["csv"](labelled(np.abs(ROWS))) + total.encode())
    with pytest.raises(es.EigenstreamError, match="row 25001"):
        es.accumulate(tmp_path / "rows")


def test_a_cut_short_gzip_file_is_refused(tmp_path):
    (tmp_path / "rows").write_bytes(WRITERS["csv.gz"](FRAME)[:-1000])
    with pytest.raises(es.EigenstreamError, match="cut short"):
        es.accumulate(tmp_path / "rows")


def test_a_pipe_is_a_source():
    code = "import eigenstream as es; print(es.accumulate('/dev/stdin').rows)"
    assert subprocess.check_output([sys.executable, "-c", code], input=b"a\n1\n2\n") == b"2\n"
