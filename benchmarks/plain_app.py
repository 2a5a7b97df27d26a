"""The peer: what one would write with FastAPI, Pydantic and scikit-learn.

Its handlers are async and typed, which is FastAPI's fastest way to run and to serialize them.
"""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.decomposition import PCA, IncrementalPCA

app = FastAPI()
state = {}


class Rows(BaseModel):
    rows: list[list[float]]


class Scores(BaseModel):
    scores: list[list[float]]


@app.post("/empty")
async def empty() -> None:
    """The first route, so that the router finds it at once."""


@app.get("/healthz")
async def health() -> bool:
    return True


@app.post("/fit")
async def fit(body: Rows, n_components: int) -> None:
    state["model"] = PCA(n_components, svd_solver="full").fit(np.array(body.rows))
    state["stream"] = IncrementalPCA(n_components)


@app.post("/project")
async def project(body: Rows) -> Scores:
    return Scores(scores=state["model"].transform(np.array(body.rows)).tolist())


@app.post("/chunks")
async def add_chunk(body: Rows) -> int:
    state["stream"].partial_fit(np.array(body.rows))
    return len(body.rows)


@app.get("/variance")
async def variance() -> tuple[int, list[float]]:
    return int(state["stream"].n_samples_seen_), state["stream"].explained_variance_.tolist()


@app.post("/records")
async def project_records(records: list[dict[str, float]]) -> Scores:
    names = [f"x{place}" for place in range(state["model"].n_features_in_)]
    rows = np.array([[record[name] for name in names] for record in records])
    return Scores(scores=state["model"].transform(rows).tolist())


@app.post("/denoise")
async def denoise(body: Rows) -> Rows:
    model = state["model"]
    return Rows(rows=model.inverse_transform(model.transform(np.array(body.rows))).tolist())


@app.post("/diagnose")
async def diagnose(body: Rows) -> dict[str, list[float]]:
    model, rows = state["model"], np.array(body.rows)
    scores = model.transform(rows)
    spe = ((rows - scores @ model.components_ - model.mean_) ** 2).sum(axis=1)
    return {"t2": (scores**2 @ (1 / model.explained_variance_)).tolist(), "spe": spe.tolist()}


async def bare(scope, receive, send):
    """No framework: it takes the body, and says nothing."""
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})
