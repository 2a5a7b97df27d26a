import json

import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from pyarrow import parquet

import eigenstream as es
from tests.answers import F4, close, correlated
from tests.engine.io.sources.test_grids import OPTIONS, cube, flat, stored
from tests.servers import eventually, ok, refused
from tests.service.http.routes.test_imports import StalledSource, halfway
from tests.writers import WRITERS, labelled


def start(stream, source, target, **options):
    return stream.post("projections", {"source": str(source), "target": str(target), **options})


def projected(stream, source, target, **options):
    job = stream.job(ok(start(stream, source, target, **options), 202)["id"])
    assert job["state"] == "done", job
    return job["result"]


def read_back(target):
    """The scores as a frame, and the record of their model."""
    if target.suffix == ".zarr":
        opened = xarray.open_zarr(target)
        scores = opened["scores"].to_pandas().rename_axis(columns=None)
        return scores.assign(**{n: opened[n].values for n in ("name", "id")}), opened.attrs[
            "eigenstream_model"
        ]
    if target.suffix == ".parquet":
        return pd.read_parquet(target), json.loads(
            parquet.read_schema(target).metadata[b"eigenstream_model"]
        )
    return pd.read_csv(target), json.loads(target.with_suffix(".csv.model.json").read_text())


@pytest.mark.parametrize("suffix", [".zarr", ".parquet", ".csv"])
def test_a_folder_keeps_its_order_and_ids_and_records_the_model(stream, folder, suffix):
    rows = correlated(110_000, 3)
    frame = labelled(rows).assign(id=np.arange(len(rows)) + 2**60)
    for number in range(11):  # part-10 comes last
        part = frame[number * 10_000 : (number + 1) * 10_000]
        (folder / f"part-{number}.parquet").write_bytes(WRITERS["parquet"](part))
    stream.imported(folder / "part-*.parquet")
    stream.fit(), stream.fit(n_components=1)
    result = projected(stream, folder / "part-*", folder / f"scores{suffix}", model=1)
    assert (result["model"], result["rows"]) == (1, 110_000)
    scores, record = read_back(folder / f"scores{suffix}")
    close(scores[["PC1", "PC2", "PC3"]], es.fit(rows).project(rows), 1e-11)
    assert scores[["name", "id"]].values.tolist() == frame[["name", "id"]].values.tolist()
    assert (record["stream"], record["version"], record["rows"]) == (stream.name, 1, 110_000)


def test_a_cube_keeps_its_dimensions_and_coordinates(stream, folder):
    source = stored(folder / "cube.zarr", cube(), chunks=(3, 7, 2, 1))
    assert stream.imported(source, **OPTIONS)["result"]["dropped_columns"] == ["lat=0.0 lon=25"]
    stream.fit(n_components=2, column_weights="coslat")
    expected = es.fit(cube(), n_components=2, column_weights="coslat", **OPTIONS).project(
        flat(cube())
    )
    projected(stream, source, folder / "scores.zarr")
    scores = xarray.open_zarr(folder / "scores.zarr")["scores"]
    assert scores.dims == ("time", "run", "component")
    assert (scores["time"].values == cube()["time"].values).all()
    close(scores.values.reshape(60, 2), expected, 1e-10)
    projected(stream, source, folder / "scores.csv")
    lines = (folder / "scores.csv").read_text().splitlines()
    assert (lines[0], lines[3][:24]) == ("time,run,PC1,PC2", "2026-01-02T00:00:00,'=a,")
    assert "labels" not in ok(stream.post("project", flat(cube())))
    refused(stream.post("chunks", np.ones((1, 12))), 422, "unexpected_column")


def test_a_job_runs_any_operation_with_only_its_own_options(stream, folder):
    rows = correlated(500, 3)
    (source := folder / "rows.parquet").write_bytes(WRITERS["parquet"](labelled(rows)))
    stream.imported(source), stream.fit(n_components=2)
    centred = rows - rows.mean(axis=0)
    last_axis = np.linalg.svd(centred)[2][-1]
    projected(stream, source, folder / "clean.npy", operation="denoise")
    close(np.load(folder / "clean.npy"), rows - np.outer(centred @ last_axis, last_axis))
    projected(stream, source, folder / "checked.csv", operation="diagnose", alpha=0.2)
    found = pd.read_csv(folder / "checked.csv")
    close(found["spe"], (centred @ last_axis) ** 2)
    assert 0.3 < found["outlier"].mean() < 0.45
    assert found["name"].tolist() == labelled(rows)["name"].tolist()
    refused(start(stream, source, folder / "a.csv", alpha=0.2), 422, "unknown_option")
    refused(start(stream, source, folder / "a.csv", operation="fit"), 422, "invalid_option")


def test_targets_are_new_and_under_a_root(stream, folder, tmp_path):
    stream.add(F4), stream.fit()
    np.save(folder / "rows.npy", F4)
    (folder / "link").symlink_to(tmp_path)
    for target in (tmp_path / "a.csv", folder / "link/a.csv", folder / "../../a.csv"):
        refused(start(stream, folder / "rows.npy", target), 403, "target_not_allowed")
    refused(start(stream, folder / "rows.npy", folder / "rows.npy"), 409, "target_exists")
    refused(start(stream, folder / "rows.npy", folder / "a.xlsx"), 415, "unsupported_format")
    refused(start(stream, folder / "*/../../../*", folder / "a.csv"), 403, "source_not_allowed")
    job = stream.job(ok(start(stream, folder / "*/*.csv", folder / "a.csv"), 202)["id"])
    assert job["error"]["code"] == "source_not_allowed"


def test_a_failed_or_cancelled_projection_leaves_nothing(stream, folder):
    stream.add(correlated(9, 3)), stream.fit()
    zarr.create_array(folder / "bad.zarr", data=np.r_[correlated(9, 3), [[np.nan] * 3]])
    source = StalledSource(folder / "slow.zarr")
    before = sorted(folder.iterdir())
    job = stream.job(ok(start(stream, folder / "bad.zarr", folder / "a.csv"), 202)["id"])
    assert (job["state"], job["error"]["row"]) == ("failed", 10)
    job_id = ok(start(stream, source.path, folder / "a.zarr"), 202)["id"]
    halfway(stream, job_id)
    stream.client.delete(f"/v1/jobs/{job_id}")
    source.release()
    eventually(lambda: sorted(folder.iterdir()) == before)
    assert stream.job(job_id)["state"] == "cancelled"
