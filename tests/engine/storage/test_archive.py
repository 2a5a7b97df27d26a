import json

import numpy as np
import pytest
import xarray
import zarr

import eigenstream as es
from eigenstream.storage.archive import FORMAT_VERSION
from tests.answers import F4, F4_EIGENVALUES, F4_SCORES, ROOT, close, correlated

ROWS = [{"size": a + 1e12, "größe/x": b, "name": "n"} for a, b in correlated(20, 2).tolist()]


@pytest.mark.parametrize("name", ["saved.zarr", "saved.zarr.zip"])
@pytest.mark.parametrize("make", [es.accumulate, lambda rows: es.fit(rows, whiten=True)])
def test_a_file_holds_every_bit(tmp_path, name, make):
    saved = make(ROWS)
    saved.save(tmp_path / name)
    loaded = es.load(tmp_path / name)
    assert type(loaded) is type(saved)
    np.testing.assert_equal(vars(loaded), vars(saved))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_empty_moments_can_be_saved(tmp_path):
    es.accumulate([]).save(tmp_path / "empty.zarr")
    assert (es.load(tmp_path / "empty.zarr") + es.accumulate(F4)).rows == 4


def test_files_of_format_version_1_open():
    stored = ROOT / "tests/stored"
    close(es.load(stored / "model-v1.zarr.zip").project(F4)[:, 0], F4_SCORES, 1e-6)
    close(es.decompose(es.load(stored / "moments-v1.zarr.zip")).explained_variance, F4_EIGENVALUES)


def test_xarray_reads_a_model(tmp_path):
    model = es.fit(ROWS, center=False, standardize=True)
    model.save(tmp_path / "model.zarr")
    opened = xarray.open_zarr(tmp_path / "model.zarr")
    close(opened["components"].sel(column="größe/x"), model.components[:, 1], 0)
    close(opened["mean"], [0, 0], 0)


def test_saving_replaces_a_model_and_nothing_else(tmp_path):
    es.fit(F4).save(tmp_path / "model.zarr")
    es.fit(F4, n_components=1).save(tmp_path / "model.zarr")
    assert es.load(tmp_path / "model.zarr").n_components == 1
    zarr.create_array(tmp_path / "data.zarr", data=F4)
    with pytest.raises(es.EigenstreamError, match="exists"):
        es.fit(F4).save(tmp_path / "data.zarr")
    close(zarr.open_array(tmp_path / "data.zarr")[:], F4, 0)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    es.fit(F4).save(tmp_path / "model.zarr")

    def fail(_):
        raise OSError("no space")

    monkeypatch.setattr(zarr, "consolidate_metadata", fail)
    for name in ("model.zarr", "new.zarr"):
        with pytest.raises(OSError, match="no space"):
            es.fit(F4, n_components=1).save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["model.zarr"]
    assert es.load(tmp_path / "model.zarr").n_components == 2


def test_a_lost_chunk_is_not_read_as_zeros(tmp_path):
    es.fit(F4).save(tmp_path / "model.zarr")
    (tmp_path / "model.zarr/components/0.0").unlink()
    with pytest.raises(es.EigenstreamError, match="damaged"):
        es.load(tmp_path / "model.zarr")


def test_an_iterated_model_of_format_2_opens_whole():
    """Its rows were those of diag(1, …, 60) and their negatives."""
    model = es.load(ROOT / "tests/stored/model-v2.zarr.zip")
    assert (model.method, model.rank) == ("krylov", None)
    close(model.explained_variance, 2 * np.array([60, 59]) ** 2 / 119, 1e-10)
    close(model.project(np.eye(60)[-2:]), [[0, 1], [1, 0]], 1e-6)


@pytest.mark.parametrize("name", ["model-v1-from-0.2", "model-v3"])
def test_a_model_with_its_columns_variances_opens_whole(name):
    model = es.load(ROOT / f"tests/stored/{name}.zarr.zip")
    assert (model.options.whiten, model.options.center, model.effective_rows) == (True, True, 4)
    close(model.variances, F4.var(axis=0, ddof=1))
    close(model.project(F4)[:, 0] * np.sqrt(F4_EIGENVALUES[0]), F4_SCORES, 1e-6)


def test_moments_with_their_reading_and_findings_open_whole(tmp_path):
    model = es.decompose(es.load(ROOT / "tests/stored/moments-v3.zarr.zip"))
    close(model.mean, [8 / 3, 10 / 3])
    assert any('"b"' in note for note in model.notes)  # where the row that was left out had its gap
    (path := tmp_path / "new.csv").write_text("Title\n\na;b\n1;2\n3;NIL\n")
    assert np.isnan(model.project(path, missing="drop")).all(axis=1).tolist() == [False, True]


def test_a_file_holds_only_the_options_that_are_not_defaults(tmp_path):
    es.fit(F4, whiten=True, center=True).save(tmp_path / "model.zarr")
    header = zarr.open_group(tmp_path / "model.zarr").attrs["eigenstream"]
    assert header["attributes"]["options"] == {"whiten": True}


def test_a_newer_format_is_refused(tmp_path):
    es.fit(F4).save(tmp_path / "model.zarr")
    file = tmp_path / "model.zarr/.zattrs"
    attributes = json.loads(file.read_text())
    attributes["eigenstream"]["format_version"] = FORMAT_VERSION + 1
    file.write_text(json.dumps(attributes))
    with pytest.raises(es.EigenstreamError, match="upgrade"):
        es.load(tmp_path / "model.zarr")


def test_other_files_are_refused(tmp_path):
    zarr.create_array(tmp_path / "data.zarr", data=F4)
    (tmp_path / "text").write_text("hello")
    for name, words in [("data.zarr", "no Model"), ("text", "not Zarr"), ("gone", "not exist")]:
        with pytest.raises(es.EigenstreamError, match=words):
            es.load(tmp_path / name)
