"""Projection and durable ingest over HTTP, beside a plain FastAPI app. One worker each."""

import io
import json
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks import data, load, report

JSON, NPY = "application/json", "application/x-npy"
PEER = (sys.executable, "-m", "uvicorn", "benchmarks.plain_app:app", "--no-access-log")
STREAM = "/v1/streams/bench"
# rows in a batch, columns, components
SHAPES = [(1000, 128, 16)]
NEIGHBOURS = [(700, 100, 10), (1500, 160, 24)]
SECONDS = 3
ROUNDS = 2


def run(folder, neighbours):
    report.heading(
        "HTTP, in requests a second",
        *("Work", "Eigenstream", "Error", "Peer", "Error", "Ratio", "Floor"),
    )
    for shape in NEIGHBOURS if neighbours else SHAPES:
        with ExitStack() as stack:
            database = folder / f"data-{shape[1]}"
            ours = stack.enter_context(
                load.serving(load.EIGENSTREAM, "serve", "--data-dir", database)
            )
            peers = [
                stack.enter_context(load.serving(*PEER, **threads))
                for threads in ({"OPENBLAS_NUM_THREADS": "1"}, {})
            ]
            _compare(ours, peers, folder, *shape)


def _compare(ours, peers, folder, count, width, kept):
    training, batch = data.rows(5000, width), data.rows(count, width, seed=1)
    ours.post(f"{STREAM}/chunks", content=load.npy(training)).raise_for_status()
    ours.post(f"{STREAM}/models", json={"n_components": kept}).raise_for_status()
    for peer in peers:
        peer.post(f"/fit?n_components={kept}", json={"rows": training.tolist()}).raise_for_status()
    mean = training.mean(axis=0)
    axes = np.linalg.svd(training - mean, full_matrices=False)[2][:kept]
    rate = partial(load.rate, folder=folder, seconds=SECONDS)

    def race(path, rows, floors, keyed=False):
        """Each contender's best rate, taking turns."""
        bodies = {JSON: _json(rows), NPY: load.npy(rows)}
        rates = {media_type: [] for media_type in floors}
        peer_rates = []
        for _ in range(ROUNDS):
            for media_type, found in rates.items():
                found.append(rate(ours, path, bodies[media_type], media_type, keyed=keyed))
            action = "/" + path.rpartition("/")[2]
            peer_rates += [rate(peer, action, bodies[JSON], JSON) for peer in peers]
        return [(kind, bodies[kind], max(rates[kind]), max(peer_rates)) for kind in floors]

    for rows, floors in ((batch[:1], {JSON: 3}), (batch, {JSON: 6, NPY: 40})):
        truth = np.abs((rows - mean) @ axes.T)  # an axis's sign is arbitrary
        peer_scores = _scores(peers[0], "/project", _json(rows), JSON)
        for kind, body, our_rate, peer_rate in race(f"{STREAM}/project", rows, floors):
            scores = _scores(ours, f"{STREAM}/project", body, kind)
            errors = [data.error(np.abs(found), truth) for found in (scores, peer_scores)]
            work = f"Project {len(rows):,} × {width} → {kept}"
            _print(work, kind, our_rate, peer_rate, errors, floors[kind])

    floors = {JSON: 5, NPY: 20}
    results = race("/v1/streams/ingest/chunks", batch, floors, keyed=True)
    model = ours.post("/v1/streams/ingest/models", json={"n_components": kept}).json()
    scatter = data.true_eigenvalues(batch) * (count - 1) / count
    errors = [
        data.error(variances, scatter * seen / (seen - 1))
        for seen, variances in (
            (model["rows"], model["explained_variance"]),
            peers[0].get("/variance").json(),
        )
    ]
    for kind, _, our_rate, peer_rate in results:
        work = f"Ingest {count:,} × {width}, keyed and durable"
        _print(work, kind, our_rate, peer_rate, errors, floors[kind])


def _json(rows):
    return json.dumps({"rows": rows.tolist()}).encode()


def _scores(client, path, body, kind):
    reply = client.post(path, content=body, headers={"Content-Type": kind, "Accept": kind})
    return np.load(io.BytesIO(reply.content)) if kind == NPY else np.array(reply.json()["scores"])


def _print(work, kind, our_rate, peer_rate, errors, floor):
    report.row(
        f"{work}, {'npy' if kind == NPY else 'JSON'}",
        *(f"{our_rate:,.0f}", errors[0], f"{peer_rate:,.0f}", errors[1]),
        *(report.ratio(our_rate / peer_rate, floor), f"{floor}×"),
    )
