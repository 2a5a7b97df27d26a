"""The bodies of replies. They also describe themselves in the OpenAPI document."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Item = TypeVar("Item")


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [body]})


class Problem(BaseModel):
    """RFC 9457 problem details."""

    model_config = _example(
        type="about:blank",
        title="Unprocessable Content",
        status=422,
        code="ragged_rows",
        detail="row 2: 3 values where 2 were expected",
        row=2,
    )
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable; for programs.")
    detail: str = Field(description="What is wrong, and what to do.")
    row: int | None = Field(default=None, description="Counted from 1, after any header.")
    column: str | None = None


class ChunkReply(BaseModel):
    model_config = _example(stream="flowers", accepted=150, dropped=0, labels=["species"])
    stream: str
    accepted: int = Field(description="Rows added, with repeats if they have counts.")
    dropped: int = Field(description="Rows left out: a gap, zero weight or a skipped Zarr chunk.")
    labels: list[str] = Field(description="The fields that were not taken as columns.")


class ImportResult(ChunkReply):
    model_config = _example(
        stream="s", accepted=1000, dropped=0, labels=[], part="day1.zarr", dropped_columns=[]
    )
    part: str
    dropped_columns: list[str] = Field(description="Columns left out for having no value.")


class ProjectionResult(BaseModel):
    model_config = _example(model=1, target="/srv/out/scores.parquet", rows=1000)
    model: int
    target: str
    rows: int


class StreamSummary(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    columns: list[str]
    labels: list[str]
    rows: int
    bytes: int = Field(description="The size of its parts and models.")
    settings: dict[str, Any]
    latest_model: int | None


class Stream(StreamSummary):
    model_config = _example(
        name="demo",
        columns=["x0", "x1"],
        labels=[],
        rows=4,
        bytes=176,
        settings={},
        latest_model=None,
        mean=[2.75, 2.75],
        std=[2.0616, 1.5],
    )
    mean: list[float] | None = Field(description="Null without rows.")
    std: list[float] | None = Field(description="Null under two rows.")


class Model(BaseModel):
    model_config = _example(
        version=1,
        created="2027-01-02T08:00:00Z",
        rows=4,
        parts=["main"],
        columns=["x0", "x1"],
        n_components=1,
        rank=2,
        options={"n_components": 1},
        mean=[2.75, 2.75],
        scale=[1, 1],
        explained_variance=[6.3333],
        explained_variance_ratio=[0.9744],
        cumulative_ratio=[0.9744],
        total_variance=6.5,
        notes=[],
    )
    version: int
    created: str
    rows: int
    parts: list[str]
    columns: list[str]
    n_components: int
    rank: int
    options: dict[str, Any]
    mean: list[float]
    scale: list[float]
    explained_variance: list[float]
    explained_variance_ratio: list[float]
    cumulative_ratio: list[float]
    total_variance: float
    notes: list[str]


class Scores(BaseModel):
    model_config = _example(model=1, scores=[[-2.4412, -0.4069]])
    model: int
    scores: list[list[float] | None] = Field(description="Null for a row that was dropped.")
    labels: dict[str, list[Any]] = Field(default={}, description="Absent if there are none.")


class Rows(BaseModel):
    model_config = _example(model=1, columns=["a", "b"], rows=[[0.8137, 0.5812]])
    model: int
    columns: list[str]
    rows: list[list[float] | None] = Field(description="Null for a row that was dropped.")
    labels: dict[str, list[Any]] = Field(default={}, description="Absent if there are none.")


class Job(BaseModel):
    model_config = _example(id=1, state="running", progress=0.25, result=None, error=None)
    id: int
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float = Field(ge=0, le=1)
    result: ImportResult | ProjectionResult | Model | None
    error: Problem | None


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The path of the next page, or null.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
