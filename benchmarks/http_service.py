"""Requests, beside a plain FastAPI app and MLServer. One worker each."""

import io
import json
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from benchmarks import data, limits, load, model_server, report
from benchmarks.report import Run
from benchmarks.timing import best

JSON, NPY = "application/json", "application/x-npy"
UVICORN = (sys.executable, "-m", "uvicorn", "--no-access-log")
PLAIN = "plain FastAPI"
STREAM = "/v1/streams/bench"
# rows in a batch, columns, components
SHAPE, NEIGHBOUR = (1000, 128, 16), (700, 100, 10)


def run(folder, neighbours):
    count, width, kept = NEIGHBOUR if neighbours else SHAPE
    training, batch = data.rows(5000, width), data.rows(count, width, seed=1)
    fitted = PCA(kept, svd_solver="full").fit(training)
    with ExitStack() as stack:
        ours = stack.enter_context(
            load.serving(load.EIGENSTREAM, "serve", "--data-dir", folder / "data")
        )
        plain = stack.enter_context(
            load.serving(*UVICORN, "benchmarks.plain_app:app", OPENBLAS_NUM_THREADS="1")
        )
        bare = stack.enter_context(
            load.serving(*UVICORN, "benchmarks.plain_app:bare", "--lifespan", "off")
        )
        mlserver = stack.enter_context(model_server.serving(folder, fitted))
        ours.post(f"{STREAM}/chunks", content=load.npy(training)).raise_for_status()
        ours.post(f"{STREAM}/models", json={"n_components": kept}).raise_for_status()
        plain.post(f"/fit?n_components={kept}", json={"rows": training.tolist()}).raise_for_status()
        race = Race(folder, ours, plain, bare)
        race.projections(mlserver, fitted, batch)
        race.other_uses(batch)
        race.chunks(batch)
        race.looking(training)


class Race:
    def __init__(self, folder, ours, plain, bare):
        self.folder, self.ours, self.plain, self.bare = folder, ours, plain, bare

    def seconds(self, client, path, body, kind=JSON, runs=2, **load_options):
        """For each request, at the best rate."""
        return 1 / max(
            load.rate(client, path, body, kind, self.folder, 2, **load_options) for _ in range(runs)
        )

    def empty_route(self, body, kind=JSON):
        return "empty ASGI route", self.seconds(self.bare, "/", body, kind, 1)

    def projections(self, mlserver, fitted, batch):
        for rows, floors in ((batch[:1], {JSON: (3, 4)}), (batch, {JSON: (6, 2), NPY: (40, 15)})):
            truth = ((rows - fitted.mean_.astype(np.longdouble)) @ fitted.components_.T).astype(
                float
            )
            tensor = model_server.body(rows)
            served = mlserver.post(
                model_server.PATH, content=tensor, headers={"Content-Type": JSON}
            ).json()["outputs"][0]["data"]
            peers = {
                PLAIN: Run(
                    self.seconds(self.plain, "/project", _json(rows)),
                    data.error(_scores(self.plain, "/project", _json(rows), JSON), truth),
                ),
                "MLServer": Run(
                    self.seconds(mlserver, model_server.PATH, tensor),
                    data.error(np.reshape(served, truth.shape), truth),
                ),
            }
            for kind, own_floors in floors.items():
                body, path = _body(rows, kind), f"{STREAM}/project"
                ours = Run(
                    self.seconds(self.ours, path, body, kind),
                    data.error(_scores(self.ours, path, body, kind), truth),
                )
                work, limit = f"Project {_shape(rows, kind)}", self.empty_route(body, kind)
                for peer, floor in zip(peers.items(), own_floors, strict=True):
                    report.result(work, "HTTP", ours, peer, floor, limit)
                    work, limit = "The same", None

    def other_uses(self, batch):
        records = json.dumps(
            [{f"x{i}": v for i, v in enumerate(row)} for row in batch.tolist()]
        ).encode()
        peer = PLAIN, Run(self.seconds(self.plain, "/records", records, runs=1))
        ours = Run(self.seconds(self.ours, f"{STREAM}/project", records))
        report.result(
            f"Project {_shape(batch, JSON)} records",
            "HTTP",
            ours,
            peer,
            None,
            self.empty_route(records),
        )
        for rows, kind in ((batch[:1], JSON), (batch, NPY)):
            body = _body(rows, kind)
            projecting = "project", self.seconds(self.ours, f"{STREAM}/project", body, kind)
            for action in ("diagnose", "denoise"):
                ours = Run(self.seconds(self.ours, f"{STREAM}/{action}", body, kind))
                peer = PLAIN, Run(self.seconds(self.plain, f"/{action}", _json(rows), runs=1))
                report.result(
                    f"{action.title()} {_shape(rows, kind)}",
                    "HTTP",
                    ours,
                    peer,
                    None,
                    projecting,
                    2 * (action == "diagnose"),
                )

    def chunks(self, batch):
        path, (count, width) = "/v1/streams/ingest", batch.shape
        peer = self.seconds(self.plain, "/chunks", _json(batch))
        seen, variances = self.plain.get("/variance").json()
        scatter = data.true_eigenvalues(batch) * (count - 1) / count
        peer = PLAIN, Run(peer, data.error(variances, scatter * seen / (seen - 1)))
        for kind, floor in ((JSON, 5), (NPY, 20)):
            seconds = self.seconds(
                self.ours, f"{path}/chunks", _body(batch, kind), kind, keyed=True
            )
            model = self.ours.post(f"{path}/models").json()
            error = data.error(
                model["explained_variance"], scatter * model["rows"] / (model["rows"] - 1)
            )
            report.result(
                f"Add {_shape(batch, kind)}",
                "HTTP",
                Run(seconds, error),
                peer,
                floor,
                limits.commit(self.folder, 4 * width**2),
            )
        body, senders = _json(batch[:1]), {"connections": 64, "keyed": True}
        empty = "empty FastAPI route", self.seconds(self.plain, "/empty", body, **senders)
        for streams in (1, 1000):
            ours = Run(
                self.seconds(
                    self.ours, "/v1/streams/one-%d/chunks", body, streams=streams, runs=3, **senders
                )
            )
            work = f"Add one row, 64 senders, {streams:,} stream{'s' * (streams > 1)}"
            report.result(work, "HTTP", ours, None, None, empty, 3 * (streams == 1))

    def looking(self, rows):
        """One request at a time."""
        for count in (150, 100_000):
            body = load.npy(np.resize(rows, (count, rows.shape[1])))
            for action in ("figures", "report"):
                seconds, reply = best(partial(self.ours.post, f"{STREAM}/{action}", content=body))
                reply.raise_for_status()
                report.result(
                    f"{action.title()} of {count:,} × {rows.shape[1]}, npy", "HTTP", Run(seconds)
                )
        seconds, reply = best(partial(self.ours.get, "/v1/streams?limit=1000"))
        assert len(reply.json()["items"]) == 1000
        report.result("List 1,000 streams", "HTTP", Run(seconds))


def _shape(rows, kind):
    return f"{len(rows):,} × {rows.shape[1]}, {'npy' if kind == NPY else 'JSON'}"


def _json(rows):
    return json.dumps({"rows": rows.tolist()}).encode()


def _body(rows, kind):
    return load.npy(rows) if kind == NPY else _json(rows)


def _scores(client, path, body, kind):
    reply = client.post(path, content=body, headers={"Content-Type": kind, "Accept": kind})
    return np.load(io.BytesIO(reply.content)) if kind == NPY else np.array(reply.json()["scores"])
