"""The compose file's cluster profile, as processes: PostgreSQL, two replicas and Dask."""

import gzip
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import Mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray
import zarr

import eigenstream as es
from eigenstream.compute import applying, clusters
from eigenstream.model.operations import PROJECT
from tests.answers import assert_eigenvalues, assert_exact, close, correlated, two_pass
from tests.clusters import SERVICES, Cluster
from tests.servers import EIGENSTREAM, Server, eventually, free_port, ok

pytestmark = pytest.mark.xdist_group("cluster")

ROWS = correlated(800_000, 8) + 1e6


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    zarr.create_array(folder / "a.zarr", data=ROWS, chunks=(10_000, 8), compressors=None)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture(scope="module")
def replicas(postgres, cluster, sources, tmp_path_factory):
    command = cluster.on_loopback(SERVICES["replica"]["command"])
    flags = [sources if flag == "/sources" else flag for flag in command[2:]]
    url = postgres.new_database()
    servers = [
        Server(
            tmp_path_factory.mktemp("unused"), *flags, "--allow-target", sources, database_url=url
        )
        for _ in range(SERVICES["replica"]["deploy"]["replicas"])
    ]
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        yield list(threads.map(stack.enter_context, servers))  # they race to make the schema


def bytes_read_by_runners(replicas):
    runners = [
        child
        for replica in replicas
        for child in replica.children("eigenstream_service.runtime.job_process")
    ]
    return {runner.pid: runner.io_counters().read_chars for runner in runners}


def test_replicas_serve_one_stream(replicas):
    streams = [replica.stream("shared") for replica in replicas]

    def send(number):
        chunk = number // 2  # each goes to both replicas at once
        rows, key = ROWS[10 * chunk : 10 * chunk + 10], {"Idempotency-Key": str(chunk)}
        return ok(streams[number % 2].post("chunks", rows, key, part=f"p{chunk % 7}"))

    with ThreadPoolExecutor(8) as threads:
        assert len(list(threads.map(send, range(200)))) == 200
        versions = threads.map(lambda number: streams[number % 2].fit()["version"], range(6))
        assert sorted(versions) == [1, 2, 3, 4, 5, 6]
    assert_exact(streams[0].moments().covariance(), np.cov(ROWS[:1000].T - 1e6))
    for version in (2, 5):
        ok(streams[version % 2].put("tags/default", model=version))
        assert [ok(stream.post("project", ROWS[:1]))["model"] for stream in streams] == [
            version
        ] * 2
    assert not any(replica.folder.joinpath("eigenstream.db").exists() for replica in replicas)


def test_jobs_read_their_rows_on_the_cluster(replicas, cluster, sources):
    stream = replicas[0].stream("jobs")
    stream.imported(sources / "a.zarr")  # the runner reads its own code
    before, tasks = bytes_read_by_runners(replicas), cluster.tasks_run()
    assert stream.imported(sources / "a.zarr")["result"]["accepted"] == len(ROWS)
    after = bytes_read_by_runners(replicas)
    assert sum(after[pid] - read for pid, read in before.items()) < ROWS.nbytes
    assert cluster.tasks_run() > tasks + 16
    assert np.array_equal(
        stream.moments().cross_products, es.accumulate(sources / "a.zarr").cross_products
    )

    stream.fit(n_components=2)
    frame = pd.DataFrame(ROWS[:150_000]).add_prefix("x").assign(note="two\nlines")
    frame.to_csv(sources / "a.csv", index=False)
    for source, count in (("a.zarr", len(ROWS)), ("a.csv", len(frame))):
        tasks, target = cluster.tasks_run(), sources / f"{source}.npy"
        body = {"source": str(sources / source), "target": str(target)}
        assert stream.job(ok(stream.post("projections", body), 202)["id"])["error"] is None
        close(np.load(target), es.fit(ROWS, n_components=2).project(ROWS[:count]), 1e-9)
        assert cluster.tasks_run() > tasks + 2
    assert replicas[1].stream("text").imported(sources / "a.csv")["result"]["accepted"] == len(
        frame
    )


@pytest.mark.parametrize("name", ["chunk.zarr", "rows.csv.gz"])
def test_a_source_that_cannot_be_cut_is_projected_on_a_worker_that_may_die(
    cluster, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(applying, "_HELD_NUMBERS", 1000)
    monkeypatch.setattr(applying, "_HELD_FILE_BYTES", 1000)
    monkeypatch.setattr(applying, "split_block", None)  # here, but not in the workers
    path, rows = tmp_path / name, np.tile(ROWS.round(), (3, 1))
    if name.endswith(".zarr"):
        zarr.create_array(path, data=rows, chunks=rows.shape, compressors=None)
    else:
        lines = pd.DataFrame(rows[:1000]).to_csv(header=False, index=False)
        path.write_bytes(gzip.compress(300 * lines.encode(), 1))
        rows = np.tile(rows[:1000], (300, 1))
    model, scores = es.fit(ROWS, n_components=2), []
    with clusters.connected(cluster.address):
        for batch in applying.apply_to_source(PROJECT, model, path, PROJECT.bulk_options(), Mock()):
            for table in batch.tables:
                scores.append(table.values)
                if len(scores) == 2:
                    holders = [w for w, keys in cluster.client.has_what().items() if keys]
                    assert holders
                    cluster.client.restart_workers(holders)
    assert len(scores) > 3
    close(np.vstack(scores), model.project(rows), 1e-9)


def test_fit_takes_a_scheduler_and_a_relative_path(cluster, sources):
    command = [EIGENSTREAM, "fit", "a.zarr", "--json", "--scheduler", cluster.address]
    tasks, model = cluster.tasks_run(), json.loads(subprocess.check_output(command, cwd=sources))
    assert_eigenvalues(model["explained_variance"], np.cov(ROWS.T - 1e6))
    assert cluster.tasks_run() > tasks + 16


@pytest.mark.parametrize(
    ("count", "memory", "method"), [(100, None, "gram"), (1300, "20MB", "krylov")]
)
def test_wide_fits_run_on_the_cluster(cluster, tmp_path, count, memory, method):
    rows = correlated(count, 20) @ np.random.default_rng(0).normal(size=(20, 1200))
    rows[:, 5] = np.nan
    zarr.create_array(tmp_path, data=rows, chunks=(100, 300))
    tasks = cluster.tasks_run()
    with clusters.connected(cluster.address):
        model = es.fit(tmp_path, n_components=3, memory=memory, missing="drop")
    assert (model.method, cluster.tasks_run() > tasks + 2) == (method, True)
    assert_eigenvalues(model.explained_variance, np.cov(np.delete(rows, 5, axis=1).T))


def test_a_worker_killed_mid_import_changes_nothing(replicas, cluster, sources):
    zarr.create_array(path := sources / "stalled.zarr", data=ROWS, chunks=(10_000, 8))
    expected = es.accumulate(path)
    held = (chunk := path / "c/60/0").rename(sources / "held")
    os.mkfifo(chunk)
    stream = replicas[1].stream("killed")
    job_id = stream.start_import(path)

    def stalled_worker():
        """The one that is still busy when all the other tasks are done."""
        before = cluster.tasks_run()
        time.sleep(0.3)
        busy = cluster.client.run(
            lambda dask_worker: dask_worker.state.executing_count and os.getpid()
        )
        return (
            stream.job(job_id, wait=0)["progress"]
            and before == cluster.tasks_run()
            and max(busy.values())
        )

    reader = eventually(stalled_worker)
    held.replace(chunk)
    psutil.Process(reader).kill()
    assert stream.job(job_id)["state"] == "done"
    assert np.array_equal(stream.moments().cross_products, expected.cross_products)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 0.2)
    with (
        pytest.raises(es.EigenstreamError, match="cannot be reached"),
        clusters.connected(f"tcp://127.0.0.1:{free_port()}"),
    ):
        pass


def test_relative_paths_are_the_callers_and_a_frames_partitions_are_tasks(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(ROWS[:1000], columns=list("abcdefgh"))
    frame.to_csv("a.csv", index=False)
    xarray.DataArray(ROWS[:1000], name="v").to_netcdf("a.nc")
    array, truth = zarr.create_array("a.zarr", data=ROWS[:1000], chunks=(100, 8)), two_pass(frame)
    with clusters.connected(cluster.address):
        for source in ("a.csv", "a.nc", "a.zarr", array, dd.from_pandas(frame, 3)):
            before = cluster.tasks_run()
            assert_eigenvalues((model := es.fit(source)).explained_variance, truth)
            assert cluster.tasks_run() > before
            close(model.project(source), model.project(ROWS[:1000]))
