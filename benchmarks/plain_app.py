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
