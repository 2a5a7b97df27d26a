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
    same_body: bool | None = Field(
        default=None, description="With key_reused: whether only the path or the query differed."
    )


class ChunkReply(BaseModel):
    model_config = _example(stream="flowers", accepted=150, dropped=0, labels=["species"])
    stream: str
    accepted: int = Field(description="Rows added, with repeats if they have counts.")
    dropped: int = Field(
        description="Rows left out: a gap, zero weight, a skipped Zarr chunk or retain."
    )
    labels: list[str] = Field(description="The fields that were not taken as columns.")


class ImportResult(ChunkReply):
    model_config = _example(
        stream="s", accepted=1000, dropped=0, labels=[], part="day1.zarr", dropped_columns=[]
    )
    part: str | None = Field(description="Null if the rows were split into parts.")
    dropped_columns: list[str] = Field(description="Columns left out for having no value.")


class Inspection(BaseModel):
    model_config = _example(
        format="csv",
        layout={"separator": ",", "skip_rows": 0, "header_rows": 1},
        columns=["length", "width"],
        labels={"species": "it holds only text or times"},
        rows_seen=2,
        is_whole=True,
        gaps={"width": 1},
        first_rows=[[5.1, 3.5], [4.9, None]],
        notes=[],
    )
    format: str
    layout: dict[str, Any] = Field(description="The reading options, as they came out.")
    columns: list[str]
    labels: dict[str, str] = Field(description="The other fields, each with the reason.")
    rows_seen: int
    is_whole: bool = Field(description="Whether those are all the rows.")
    gaps: dict[str, int] = Field(description="Among the rows seen, by column.")
    first_rows: list[list[float | None]] = Field(description="Five, up to 1,000 columns wide.")
    notes: list[str]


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


class Schedule(BaseModel):
    next: str = Field(description="When the next refit is due.")
    error: Problem | None = Field(description="Why the last one failed, or null.")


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
        tags={},
        refit=None,
    )
    mean: list[float] | None = Field(description="Null without rows.")
    std: list[float] | None = Field(description="Null under two rows.")
    tags: dict[str, int]
    refit: Schedule | None = Field(description="Null without the setting refit.")


class Part(BaseModel):
    model_config = _example(name="main", rows=4, start=None, bytes=176, source=None)
    name: str
    rows: int
    start: str | None = Field(description="Null for a part that is not timed.")
    bytes: int
    source: str | None = Field(description="Null for a part that chunks feed.")


class Tag(BaseModel):
    model_config = _example(tag="default", model=3)
    tag: str
    model: int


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
    rank: int | None = Field(description="Null if the model was iterated.")
    options: dict[str, Any]
    mean: list[float]
    scale: list[float]
    explained_variance: list[float]
    explained_variance_ratio: list[float]
    cumulative_ratio: list[float]
    total_variance: float
    notes: list[str]
    method: Literal["moments", "gram", "krylov"] = "moments"
    passes: int = 1
    residual: float | None = None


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


class Diagnosis(BaseModel):
    model_config = _example(
        model=1, t2=[0.94], spe=[0.17], t2_limit=42.6, spe_limit=1.1, outlier=[False], notes=[]
    )
    model: int
    t2: list[float | None] = Field(description="Hotelling's T². Null for a row that was dropped.")
    spe: list[float | None] | None = Field(description="Null if every component is kept.")
    t2_limit: float | None
    spe_limit: float | None
    outlier: list[bool | None] = Field(description="Whether a row is over either limit.")
    notes: list[str] = Field(description="Why a statistic or a limit is null.")
    columns: list[str] = Field(default=[], description="With contributions: their columns.")
    t2_contributions: list[list[float] | None] = []
    spe_contributions: list[list[float] | None] | None = None
    labels: dict[str, list[Any]] = Field(default={}, description="Absent if there are none.")


class PartDrift(BaseModel):
    part: str
    rows: int
    start: str | None
    t2: float = Field(description="The mean over the part's rows.")
    spe: float | None
    expected_t2: float = Field(description="The mean over rows like the model's own.")
    expected_spe: float | None


class Comparison(BaseModel):
    model: int
    other: int
    columns: list[str]
    principal_angles: list[float] = Field(description="In degrees, smallest first.")
    axis_cosines: list[float] = Field(description="Between axes of the same number.")
    mean_shift: list[float] = Field(description="The other's mean less this one's.")
    variance_change: list[float] = Field(description="Of each eigenvalue, as a share of it.")
    total_variance_change: float
    notes: list[str]


class Figure(BaseModel):
    name: str
    title: str
    caption: str
    omission: str = Field(description="What it leaves out, if anything.")
    data: list[dict[str, Any]] = Field(description="Plotly's traces.")
    layout: dict[str, Any] = Field(description="Plotly's layout.")


class Figures(BaseModel):
    model: int
    figures: list[Figure]
    labels: list[str] = Field(description="Those that the rows could be coloured by.")
    color: str | None = Field(description="The one that they are.")


class Job(BaseModel):
    model_config = _example(
        id=1, kind="import", state="running", progress=0.25, result=None, error=None
    )
    id: int
    kind: Literal["import", "projection", "fit"]
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float = Field(ge=0, le=1)
    result: ImportResult | ProjectionResult | Model | None
    error: Problem | None


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The path of the next page, or null.")


class Drift(Page[PartDrift]):
    model: int
    notes: list[str] = Field(description="Why SPE is null, if it is.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
