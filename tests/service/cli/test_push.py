import gzip
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner

from eigenstream_service.cli import main
from tests.answers import assert_exact, correlated, npy
from tests.servers import EIGENSTREAM, clean_environment, eventually, ok

pytestmark = pytest.mark.real_server

ROWS = correlated(200_000, 4).round(9)
FRAME = pd.DataFrame(ROWS, columns=list("abcd")).assign(site=["007", "8"] * 100_000)
SMALL = FRAME[:50].assign(site="north")


@pytest.fixture(scope="module")
def large_csv():
    return FRAME.drop(columns="site").to_csv(index=False)


@pytest.fixture
def push(server, stream):
    def run(*arguments, status=0):
        flags = ["push", "--stream", stream.name, "--url", server.url]
        result = CliRunner().invoke(main, [*flags, *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def piped(server, stream):
    command = [EIGENSTREAM, "push", "-", "--stream", stream.name, "--url", server.url]
    started = []

    def start(*flags):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen([*command, *flags], bufsize=0, env=clean_environment(), **pipes)
        )
        return started[-1]

    ok(stream.put())
    yield start
    for process in started:
        process.kill()
        process.wait()


WRITERS = {
    "a.npy": lambda path: np.save(path, ROWS),
    "a.zarr": lambda path: zarr.create_array(path, data=ROWS, chunks=(30_000, 4)),
    "a.parquet": lambda path: FRAME.assign(site="x").to_parquet(path, row_group_size=70_000),
    "a.jsonl": lambda path: FRAME[list("abcd")].to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_second_run_counts_nothing_twice(push, stream, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert "Added 200,000 rows" in push(tmp_path / name)
    assert "200,000 were already there" in push(tmp_path / name)
    assert stream.describe()["rows"] == 200_000
    assert_exact(stream.moments().covariance(), np.cov(ROWS.T))


@pytest.mark.parametrize("remedy", ["mend", "drop"])
def test_a_failed_run_is_taken_up_where_it_stopped(push, stream, tmp_path, large_csv, remedy):
    lines = large_csv.splitlines(keepends=True)
    (path := tmp_path / "rows.csv").write_text(
        "".join([*lines[:190_000], "1,,3,4\n", *lines[190_000:]])
    )
    assert 'row 190000, column "b"' in push(path, status=1)
    sent = stream.describe()["rows"]
    assert 0 < sent < 190_000
    if remedy == "mend":
        path.write_text(large_csv)
    output = push(path, *(["--missing", "drop"] if remedy == "drop" else []))
    assert f"Added {200_000 - sent:,} rows" in output
    assert f"{sent:,} were already there" in output
    assert_exact(stream.moments().covariance(), np.cov(ROWS.T))


def test_an_array_goes_as_moments_except_where_it_has_a_gap(push, stream, tmp_path, monkeypatch):
    monkeypatch.setattr("eigenstream_service.client.push._RUN_BYTES", 10_000_000)
    rows = correlated(500_000, 8)
    damaged = rows.copy()
    damaged[300_000, 2] = np.nan
    np.save(path := tmp_path / "a.npy", damaged)
    assert 'row 300001, column "x2"' in push(path, status=1)
    sent = stream.describe()["rows"]
    assert 156_250 < sent < 300_000  # a stage of Moments, and some parcels of rows
    np.save(path, rows)
    assert f"{sent:,} were already there" in push(path)
    assert "500,000 were already there" in push(path, "--missing", "drop")
    assert_exact(stream.moments().covariance(), np.cov(rows.T))
    rows[5] += 1
    np.save(path, rows)
    assert "--again" in push(path, status=1)
    assert stream.describe()["rows"] == 500_000


def test_what_counts_as_the_same_file(push, stream, tmp_path):
    SMALL.to_csv(path := tmp_path / "export.csv", index=False)
    push(path)
    assert "Added 50" in push(path, "--again")
    assert "Added 50" in push(path, "--part", "other")
    (tmp_path / "moved").mkdir()
    assert "Added 0" in push(path.rename(tmp_path / "moved/export.csv"))
    pd.concat([SMALL, SMALL]).to_csv(path, index=False)  # it has grown
    assert "--again" in push(path, status=1)
    SMALL[1:].to_csv(path, index=False)  # a new file under the old name
    assert "Added 49" in push(path)
    assert stream.parts() == {"main": 149, "other": 50}


def test_a_streams_settings_apply(push, stream, tmp_path):
    ok(stream.put(part_by="site", decimal="comma", missing="drop", missing_values=["?"]))
    (tmp_path / "a.csv").write_text("a;b;site\n1,234;2;007\n3,5;?;007\n4;5;8\n")
    assert "Added 2 rows" in push(tmp_path / "a.csv")
    assert (stream.parts(), stream.describe()["mean"]) == ({"007": 1, "8": 1}, [2.617, 3.5])


@pytest.mark.parametrize(
    "lines",
    [
        [b"Plant 4\n\n", b"a,b,note\n", b'1,2,"two\n', b'lines"\n3,', b"4,x\n"],
        [b'{"a": 1, "b": 2}\n', b'{"a": 3, ', b'"b": 4}\n'],
        [b"3 2\n", b"1 4\n"],
    ],
    ids=["csv", "jsonl", "headless"],
)
def test_standard_input_is_flushed_by_time(piped, stream, lines):
    process = piped("--flush-every", "0.05")
    for line in lines[:-1]:
        process.stdin.write(line)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
    eventually(lambda: stream.describe()["rows"] == 1)
    assert b"Added 2 rows" in process.communicate(lines[-1])[0]
    assert stream.describe()["mean"] == [2, 3]


def test_standard_input_is_flushed_by_size_and_at_a_signal(piped, stream, large_csv):
    process = piped("--flush-every", "1000")
    process.stdin.write(large_csv.encode() + b"1,2,3,4")
    eventually(lambda: 0 < stream.describe()["rows"] < 200_000)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert stream.describe()["rows"] == 200_000  # without the unfinished line


@pytest.mark.parametrize(
    "data",
    [
        npy(ROWS[:50]),
        gzip.compress(SMALL.to_csv().encode()),
        SMALL.to_json(orient="records", indent=1).encode(),
    ],
    ids=["npy", "gzip", "json"],
)
def test_standard_input_in_other_formats(piped, stream, data):
    assert b"Added 50 rows" in piped().communicate(data)[0]
    assert_exact(stream.moments().covariance(), np.cov(ROWS[:50].T))
