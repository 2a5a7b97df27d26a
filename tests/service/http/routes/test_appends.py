import numpy as np
import pandas as pd
import pytest
import zarr

from tests.answers import assert_exact, correlated
from tests.servers import ok, refused

ROWS = correlated(1000, 6) + 100
FRAME = pd.DataFrame(ROWS, columns=list("abcdef"))


def appended(stream, source, **options):
    job = stream.imported(source, mode="append", **options)
    assert job["error"] is None
    return job["result"]["accepted"]


def holds(stream, count):
    moments = stream.moments()
    assert moments.rows == count
    assert_exact(moments.covariance(), np.cov(ROWS[:count].T))


def is_refused(stream, source, words, **options):
    before, error = (
        stream.describe()["rows"],
        stream.imported(source, mode="append", **options)["error"],
    )
    assert (error["code"], stream.describe()["rows"]) == ("source_changed", before)
    assert words in error["detail"]


@pytest.mark.parametrize("layout", [{"chunks": (64, 6)}, {"chunks": (64, 4), "shards": (128, 8)}])
def test_a_growing_array_is_read_from_its_old_end(stream, folder, layout):
    array = zarr.create_array(path := folder / "a.zarr", shape=(0, 6), dtype="f8", **layout)
    for count in (0, 150, 150, 160, 192, 1000):  # inside a chunk, the same chunk, and at an edge
        before = array.shape[0]
        array.append(ROWS[before:count])
        assert appended(stream, path) == count - before
        if count == 150:
            (path / "c/0/0").write_bytes(b"it would fail if it were read again")
    holds(stream, 1000)
    array.append(np.full((1, 6), np.inf))
    assert stream.imported(path, mode="append")["error"]["row"] == 1001
    array.resize((999, 6))
    is_refused(stream, path, "shrunk")


def test_a_large_gain_is_read_in_parallel(stream, folder):
    rows = correlated(500_000, 6)
    array = zarr.create_array(folder / "a.zarr", data=rows[:10_001], chunks=(3000, 6))
    stream.imported(folder / "a.zarr")
    array.append(rows[10_001:])
    assert appended(stream, folder / "a.zarr") == 489_999
    assert_exact(stream.moments().covariance(), np.cov(rows.T))


def test_a_cube_may_grow_only_along_its_first_row_dimension(stream, folder):
    cube, options = ROWS.reshape(100, 10, 6), {"feature_dims": [2]}
    array = zarr.create_array(folder / "a.zarr", data=cube[:33], chunks=(8, 4, 6))
    stream.imported(folder / "a.zarr", **options)
    array.append(cube[33:])
    assert appended(stream, folder / "a.zarr", **options) == 670
    holds(stream, 1000)
    array.append(cube[:, :1], axis=1)
    is_refused(stream, folder / "a.zarr", "changed shape", **options)


def test_a_growing_folder(stream, folder):
    FRAME[:100].to_parquet(folder / "5.parquet")
    assert appended(stream, folder) == 100
    FRAME[100:200].to_csv(folder / "1.csv", index=False)  # a late file may sort first
    np.save(folder / "9.npy", ROWS[200:300])
    assert appended(stream, folder) == 200
    FRAME[300:400].to_csv(folder / "1.csv", index=False, header=False, mode="a")
    assert [appended(stream, folder), appended(stream, folder)] == [100, 0]
    holds(stream, 400)
    assert len(stream.parts()) == 1

    text = (folder / "1.csv").read_text()
    for changed, words in (
        (text[:-50], "shrunk"),
        (text.replace("1", "2") + "1,2,3,4,5,6\n", "rewritten"),
    ):
        (folder / "1.csv").write_text(changed)
        is_refused(stream, folder, words)
    (folder / "1.csv").unlink()
    is_refused(stream, folder, "is gone")
    assert stream.imported(folder)["result"]["accepted"] == stream.describe()["rows"] == 200


def test_a_half_written_line_is_not_built_upon(stream, folder):
    (path := folder / "log.csv").write_text("a,b\n1,2\n3,4")
    stream.imported(path)
    path.write_text("a,b\n1,2\n3,45\n6,7\n")
    is_refused(stream, path, "whole lines")


def test_a_deleted_part_is_read_anew_but_a_deleted_hour_stays_deleted(stream, folder):
    FRAME.to_csv(folder / "a.csv", index=False)
    appended(stream, folder / "a.csv")
    stream.delete("parts/a.csv")
    assert appended(stream, folder / "a.csv") == 1000
    refused(
        stream.post("imports", {"source": str(folder), "mode": "append", "missing": "mean"}),
        422,
        "invalid_option",
    )

    stream.delete()
    ok(stream.put(period="1h", time_column="t"))
    (timed := folder / "timed").mkdir()
    FRAME[:100].assign(t=np.arange(100) * 72).to_csv(timed / "1.csv", index=False)
    appended(stream, timed)
    stream.delete("parts/1970-01-01T00:00:00Z")
    FRAME[:10].assign(t=3600).to_csv(timed / "2.csv", index=False)
    assert appended(stream, timed) == 10
    assert stream.parts() == {"1970-01-01T01:00:00Z": 60}
