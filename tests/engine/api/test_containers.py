"""A model's operations take any source that a fit does."""

import gzip

import numpy as np
import pandas as pd
import pytest
import zarr

import eigenstream as es
from tests.answers import close, correlated

ROWS = correlated(3000, 4) + 50
FRAME = pd.DataFrame(ROWS, columns=list("abcd")).assign(site="north")
MODEL = es.fit(FRAME, n_components=2)
SCORES = (ROWS - ROWS.mean(axis=0)) @ MODEL.components.T
DENOISED = SCORES @ MODEL.components + ROWS.mean(axis=0)


def written(path, write):
    write(path)
    return path


def in_files(folder):
    FRAME[:1000].to_csv(folder / "part-2.csv", index=False)
    FRAME[1000:][list("dcba")].to_parquet(folder / "part-10.parquet", index=False)
    return folder


SOURCES = {
    "a path": lambda folder: written(folder / "a.csv", lambda p: FRAME.to_csv(p, index=False)),
    "a string": lambda folder: str(written(folder / "a.npy", lambda p: np.save(p, ROWS))),
    "gzip": lambda folder: written(
        folder / "a.gz", lambda p: p.write_bytes(gzip.compress(FRAME.to_csv(index=False).encode()))
    ),
    "a folder": in_files,
    "a glob": lambda folder: f"{in_files(folder)}/part-*",
    "a Zarr array": lambda folder: zarr.create_array(folder, data=ROWS, chunks=(700, 3)),
    "a generator": lambda _: (FRAME[start : start + 700] for start in range(0, 3000, 700)),
    "a list of batches": lambda _: [ROWS[:5], FRAME[5:]],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_operation_takes_each_kind_of_source(kind, tmp_path_factory):
    def source():
        return SOURCES[kind](tmp_path_factory.mktemp("source"))

    close(MODEL.project(source()), SCORES, 1e-11)
    close(MODEL.denoise(source()), DENOISED, 1e-11)
    diagnosis = MODEL.diagnose(source())
    close(diagnosis.t2, (SCORES**2 / SCORES.var(axis=0, ddof=1)).sum(axis=1), 1e-10)
    close(diagnosis.spe, ((ROWS - DENOISED) ** 2).sum(axis=1), 1e-10)
    assert "scores" in MODEL.plot(source())


def test_scores_in_a_file_are_reconstructed(tmp_path):
    pd.DataFrame(SCORES, columns=["PC1", "PC2"]).assign(site="x").to_parquet(tmp_path / "a.parquet")
    close(MODEL.reconstruct(tmp_path / "a.parquet"), DENOISED, 1e-11)


def test_a_row_that_starts_with_its_label_is_not_taken_for_paths():
    model = es.fit(FRAME[["site", *"abcd"]], n_components=2)
    close(model.project(["north", *ROWS[0]]), SCORES[0], 1e-11)


def test_a_source_of_no_rows_gives_no_rows():
    assert MODEL.project(iter([])).shape == (0, 2)


def test_an_error_names_the_row_of_the_whole_source():
    with pytest.raises(es.Invalid, match='row 8, column "b"'):
        MODEL.project(iter([ROWS[:5], np.r_[ROWS[:2], [[1, np.nan, 1, 1]]]]))


def test_a_zarr_array_is_read_as_its_fit_read_it(tmp_path):
    packing = {"scale_factor": 0.01, "add_offset": 50, "_ARRAY_DIMENSIONS": ["row", "column"]}
    packed = ((ROWS - 50) * 100).round().astype(np.int16)
    array = zarr.create_array(
        tmp_path, data=packed, attributes=packing, zarr_format=2, fill_value=None
    )
    model = es.fit(array)
    close(model.project(array), model.project(packed * 0.01 + 50), 1e-11)
