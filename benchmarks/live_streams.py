"""Fits over parts, `push`, and fits after very many chunks."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from sklearn.decomposition import PCA, IncrementalPCA
from threadpoolctl import threadpool_limits

from benchmarks import data, limits, load, report
from benchmarks.report import Run
from benchmarks.timing import best
from eigenstream_service import Client

KEPT = 16


def run(folder, neighbours):
    width, hours, count = (100, 200, 12_000_000) if neighbours else (128, 168, 10_000_000)
    with load.serving(load.EIGENSTREAM, "serve", "--data-dir", folder / "data") as http:
        client = Client(str(http.base_url))
        _window(client, width, hours, count)
        _push(client, str(http.base_url), folder, width, count // 5)
        _many_chunks(client, http, width)


def _window(client, width, hours, count):
    rows = np.empty((count, width))
    client.configure("week", period="1h")
    for hour, some in enumerate(np.array_split(rows, hours)):
        some[:] = data.rows(len(some), width, seed=hour)
        client.add("week", some, time=hour * 3600)
    truth = data.true_eigenvalues(rows)
    ours, model = best(partial(client.fit, "week", last=f"{hours}h", n_components=KEPT), 5)
    for dtype in ("float64", "float32"):
        rows = rows.astype(dtype, copy=False)
        peer, fitted = best(
            partial(PCA(KEPT, svd_solver="covariance_eigh", copy=False).fit, rows), 2
        )
        report.result(
            f"Fit {hours} parts of {width} columns",
            "HTTP",
            Run(ours, data.error(model.explained_variance, truth)),
            (
                f"`PCA` on their {count:,} rows, {dtype}",
                Run(peer, data.error(fitted.explained_variance_, truth)),
            ),
            20,
        )


def _push(client, url, folder, width, count):
    np.save(path := folder / "rows.npy", rows := data.rows(count, width))
    truth = data.true_eigenvalues(rows)
    names = iter(range(99))

    def push():
        command = [load.EIGENSTREAM, "push", path, "--url", url, "--stream", f"p{next(names)}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def loop(count, batch, threads):
        fitted, mapped = IncrementalPCA(KEPT), np.load(path, mmap_mode="r")[:count]
        with threadpool_limits(threads):
            for start in range(0, count, batch):
                fitted.partial_fit(mapped[start : start + batch])
        return fitted

    ours, _ = best(push)
    trials = [(batch, threads) for batch in (1000, 5000, 20_000, 50_000) for threads in (1, None)]
    tuned = min(trials, key=lambda trial: best(partial(loop, 100_000, *trial), 1)[0])
    peer, fitted = best(partial(loop, count, *tuned), 1)
    report.result(
        f"Push npy, {count:,} × {width}",
        "command",
        Run(ours, data.error(client.fit("p0").explained_variance, truth)),
        ("`IncrementalPCA`, in process", Run(peer, data.error(fitted.explained_variance_, truth))),
        4,
        limits.syrk(count, width),
    )


def _many_chunks(client, http, width):
    report.heading("A fit after many one-row chunks", "Chunks", "At once", "Once compacted")
    body, sent = load.npy(data.rows(1, width)), 0
    client.add("many", data.rows(1000, width))
    with ThreadPoolExecutor(16) as threads:
        for chunks in (10_000, 100_000):
            replies = threads.map(
                lambda _: http.post("/v1/streams/many/chunks", content=body).status_code,
                range(chunks - sent),
            )
            assert set(replies) == {200}
            sent = chunks
            at_once, model = best(partial(client.fit, "many"), 1)
            assert model.rows == 1000 + chunks
            time.sleep(4)
            later, _ = best(partial(client.fit, "many"))
            report.row(f"{chunks:,}", f"{at_once * 1000:.0f} ms", f"{later * 1000:.0f} ms")
