"""Which method is chosen, and the memory that it takes."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import zarr

import eigenstream as es
from eigenstream.compute.wide.choice import choose
from eigenstream.options import FitOptions
from tests.engine.compute.wide.rows import sparse_rows


@pytest.mark.parametrize(
    ("rows", "width", "wanted", "memory", "expected"),
    [
        (10, 500, None, None, "moments"),
        (10**9, 4000, 5, None, "moments"),
        (2000, 250_000, 20, None, "gram"),
        (2000, 250_000, 20, 10**8, "krylov"),
        (200_000, 20_000, 50, None, "krylov"),
        (10**6, 9000, 50, None, "krylov"),
        (10**6, 9000, 50, 10**10, "moments"),
        (10**6, 9000, None, None, "moments"),
        (None, 9000, 50, None, None),
    ],
)
def test_the_choice(rows, width, wanted, memory, expected):
    assert choose(rows, width, FitOptions(n_components=wanted), memory) == expected


@pytest.mark.parametrize(
    ("shape", "chunks", "method"),
    [
        ((300, 60_000), (300, 2000), "gram"),
        ((300, 60_000), (10, 60_000), "gram"),
        ((5000, 4000), (500, 1000), "krylov"),
    ],
)
def test_a_wide_fit_stays_within_its_memory(tmp_path, shape, chunks, method):
    random = np.random.default_rng(0)
    rows = random.normal(size=(shape[0], 12)) @ random.normal(size=(12, shape[1]))
    array = zarr.create_array(tmp_path, data=rows, chunks=chunks, compressors=None)
    es.fit(array, n_components=5, memory="80MB")  # imports are not the fit's memory
    tracemalloc.start()
    try:
        model = es.fit(array, n_components=5, memory="80MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.method == method
    assert peak < 80e6 < rows.nbytes


def test_sparse_rows_are_never_dense_as_a_whole(tmp_path):
    rows = sparse_rows(30_000, 30_000, 0.0005)  # 7 GB if dense
    rows = scipy.sparse.hstack([rows, sparse_rows(30_000, 5, 0.5)], format="csr")
    group = zarr.create_group(
        tmp_path, attributes={"encoding-type": "csr_matrix", "shape": rows.shape}
    )
    for name in ("data", "indices", "indptr"):
        group.create_array(name, data=getattr(rows, name), chunks=(50_000,))
    tracemalloc.start()
    try:
        models = [es.fit(source, n_components=3) for source in (rows, tmp_path)]
        scores = models[0].project(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4e8
    for model in models:
        np.testing.assert_allclose(model.explained_variance, scores.var(axis=0, ddof=1), rtol=1e-10)
