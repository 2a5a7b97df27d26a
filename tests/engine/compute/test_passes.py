import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import eigenstream as es
from tests.answers import assert_exact, correlated, two_pass

ROWS = correlated(300_000, 6) + 1e9


@pytest.fixture(scope="module")
def array(tmp_path_factory):
    return zarr.create_array(tmp_path_factory.mktemp("zarr"), data=ROWS, chunks=(7000, 4))


def test_a_rerun_gives_the_same_bits(array):
    first, *reruns = (es.accumulate(array) for _ in range(4))
    assert_exact(first.covariance(), two_pass(ROWS))
    assert all(np.array_equal(rerun.cross_products, first.cross_products) for rerun in reruns)


def test_the_same_graph_runs_on_a_cluster(array, tmp_path):
    np.savetxt(tmp_path / "a.csv", ROWS[:150_000])
    local = es.accumulate(array)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        remote = es.accumulate(array)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 10
        assert es.accumulate(tmp_path / "a.csv").rows == 150_000
        persisted = es.accumulate(da.from_zarr(array).persist())
        with pytest.raises(es.EigenstreamError, match='row 1, column "x0"'):
            es.accumulate(da.full((9, 2), np.nan))
    assert np.array_equal(remote.cross_products, local.cross_products)
    assert_exact(persisted.covariance(), two_pass(ROWS))


def test_progress_rises_to_the_total(array):
    seen = []
    es.accumulate(array, progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen)
    assert len(set(seen)) > 5
    assert seen[-1] == (300_000, 300_000)


def test_progress_can_stop_a_pass(array):
    def stop(done, total):
        assert done < total
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        es.accumulate(array, progress=stop)


@pytest.mark.parametrize(
    ("shape", "chunks", "memory"),
    [
        ((400_000, 32), (10_000, 32), 10**7),
        ((400_000, 16), (400_000, 1), 15 * 10**6),  # one band is the whole array
        ((30_000, 400), (1000, 400), 25 * 10**6),
        ((30_000, 400), (1000, 400), 60 * 10**6),
    ],
)
def test_a_pass_stays_within_its_memory(tmp_path, shape, chunks, memory):
    rows = np.random.default_rng(0).standard_normal(shape)
    array = zarr.create_array(tmp_path, data=rows, chunks=chunks, compressors=None)
    es.accumulate(array)  # imports are not the pass's memory
    tracemalloc.start()
    try:
        moments = es.accumulate(array, memory=memory)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < memory < rows.nbytes
    assert_exact(moments.covariance(), np.cov(rows.T))


@pytest.mark.parametrize(("memory", "words"), [("100kB", "raise it"), ("lots", "500MB")])
def test_an_impossible_memory_is_refused(array, memory, words):
    with pytest.raises(es.EigenstreamError, match=words):
        es.accumulate(array, memory=memory)
