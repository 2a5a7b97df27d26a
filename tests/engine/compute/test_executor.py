"""One executor serves fits and projections, wherever it runs."""

import threading
import time

import dask
import numpy as np
import pytest
import zarr
from dask.local import get_sync

import eigenstream as es
from eigenstream.compute.executor import Executor, ignore
from eigenstream.io.sources.text_files import TEXT_BLOCK
from tests.answers import assert_exact, close, correlated

ROWS = correlated(300_000, 4).round(6)


@pytest.mark.parametrize("threads", [1, 4])
def test_results_come_in_order_and_only_a_few_run_ahead(threads):
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.002 * (number % 3 == 0))
        return number

    for expected, result in enumerate(Executor(threads).map_ordered(work, range(40), ignore)):
        assert result == expected
        assert len(started) <= expected + 2 * threads + 1
    assert sorted(started) == list(range(40))


def test_the_first_error_in_order_is_raised_and_no_thread_is_left():
    def work(number):
        time.sleep(0.05 * (number == 2))
        if number >= 2:
            raise ValueError(number)

    before = set(threading.enumerate())
    with pytest.raises(ValueError, match="2"):
        list(Executor(4).map_ordered(work, range(1000), ignore))
    assert set(threading.enumerate()) <= before


def test_every_kind_of_pass_runs_on_the_scheduler_that_dask_is_set_to(tmp_path):
    tall = zarr.create_array(tmp_path / "tall", data=ROWS, chunks=(10_000, 4))
    wide = zarr.create_array(tmp_path / "wide", data=correlated(1200, 60).T, chunks=(60, 300))
    model, graphs = es.fit(tall), []

    def scheduler(graph, keys, **_):
        graphs.append(graph)
        return get_sync(graph, keys)

    for run in (
        lambda: es.accumulate(tall).cross_products,
        lambda: model.project(tall),
        lambda: es.fit(wide, n_components=3).components,
    ):
        graphs.clear()
        with dask.config.set(scheduler=scheduler):
            found = run()
        assert graphs
        close(found, run(), 1e-13)


@pytest.fixture(scope="module")
def quoted(tmp_path_factory):
    """It is cut at a line break inside quotes, where what follows looks like a row."""
    note = '"' + f"9,9,9,9,{'x' * 100}\n" * 3 + '"'
    lines = (f"{','.join(map(str, row))},{note}\n" for row in ROWS[:40_000].tolist())
    text = "a,b,c,d,note\n" + "".join(lines)
    assert text[: text.index("\n", 2 * TEXT_BLOCK - 1)].count('"') % 2
    assert len(text) > 3 * TEXT_BLOCK
    (path := tmp_path_factory.mktemp("text") / "a.csv").write_text(text)
    return path


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_a_cut_inside_quotes_changes_no_fit_and_no_projection(quoted, scheduler):
    with dask.config.set(scheduler=scheduler):
        moments = es.accumulate(quoted)
        assert_exact(moments.covariance(), np.cov(ROWS[:40_000].T))
        model = es.decompose(moments)
        close(model.project(quoted), model.project(ROWS[:40_000]))


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_an_error_late_in_a_file_has_its_own_row_number(quoted, tmp_path, scheduler):
    plain = "a,b,c,d,note\n" + "1.000001,2.000002,3.000003,4.000004,north\n" * 400_000
    model = es.fit([dict(zip("abcd", row, strict=True)) for row in ROWS[:9].tolist()])
    for text, row in ((quoted.read_text(), 40_001), (plain, 400_001)):
        (tmp_path / "a.csv").write_text(text + "1,2..,3,4,x\n1,2,3,4,x\n")
        for read in (es.accumulate, model.project):
            with dask.config.set(scheduler=scheduler), pytest.raises(es.Invalid) as refusal:
                read(tmp_path / "a.csv")
            assert (refusal.value.row, refusal.value.column) == (row, "b")
