"""Figures of a model by itself: its spectrum and its loadings."""

import numpy as np

from eigenstream.model.fitted import FittedModel
from eigenstream.plots.figures import (
    BLUE,
    GREY,
    ORANGE,
    Figure,
    Json,
    arrows,
    axis,
    component_title,
    layout,
    numbers,
    strongest,
    text,
)

_MOST_BARS = 50
_MAP_COLUMNS, _MAP_COMPONENTS = 30, 10
_CIRCLE_COLUMNS = 20
_DIVERGING = [[0, "#2f7fd0"], [0.5, "rgba(133,137,143,0.08)"], [1, "#dd5f1a"]]


def model_figures(model: FittedModel) -> list[Figure]:
    loadings = model.components[:_MAP_COMPONENTS] * np.sqrt(
        model.eigenvalues[: min(model.n_components, _MAP_COMPONENTS), np.newaxis]
    )
    figures = [_scree(model), _heat_map(model, loadings)]
    return figures + ([_circle(model, loadings[:2])] if model.n_components > 1 else [])


def _scree(model: FittedModel) -> Figure:
    known = model.rank or model.n_components
    shares = model.eigenvalues[: min(known, _MOST_BARS)] / model.total_variance
    places, kept = list(range(1, len(shares) + 1)), model.n_components
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": places[some],
            "y": numbers(shares[some]),
            "marker": {"color": colour},
            "hovertemplate": "PC%{x}: %{y:.2%}<extra></extra>",
        }
        for name, some, colour in (
            ("Kept", slice(kept), BLUE),
            ("Left out", slice(kept, None), GREY),
        )
        if places[some]
    ]
    line: Json = {"type": "scatter", "name": "Cumulative", "mode": "lines+markers", "x": places}
    line |= {
        "y": numbers(np.cumsum(shares)),
        "line": {"color": ORANGE},
        "hovertemplate": "First %{x}: %{y:.2%}<extra></extra>",
    }
    axes = {
        "xaxis": axis(
            "Component", showgrid=False, zeroline=False, dtick=1 if len(places) <= 15 else 10
        ),
        "yaxis": axis("Share of the variance", tickformat=".0%", rangemode="tozero"),
    }
    if shares.sum() > 3 * shares[0]:  # on one scale, the bars would be too low to read
        line |= {"yaxis": "y2", "mode": "lines"}
        beside = {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"}
        axes["yaxis2"] = axis("Cumulative", tickformat=".0%", range=[0, 1.02], **beside)
        axes["yaxis"]["tickformat"] = ".2~%"
    caption = "Components after the bend add little that is not noise."
    omission = f"The first {len(places)} of {known:,} components." if known > len(places) else ""
    return Figure(
        "scree", "Scree plot", caption, [*bars, line], layout(barmode="overlay", **axes), omission
    )


def _heat_map(model: FittedModel, loadings: np.ndarray) -> Figure:
    shown = strongest(loadings, _MAP_COLUMNS)
    values, names = loadings[:, shown].T, [model.columns[place] for place in shown]
    components = [f"PC{number}" for number in range(1, len(loadings) + 1)]
    cells = {
        "type": "heatmap",
        "x": components,
        "z": numbers(values),
        "zmid": 0,
        "colorscale": _DIVERGING,
        "xgap": 2,
        "ygap": 2,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "xpad": 6},
        "hovertext": [[text(name, 200)] * len(components) for name in names],
        "hovertemplate": "%{hovertext}<br>%{x}: %{z:.4g}<extra></extra>",
    }
    ticks = {"tickvals": list(range(len(names))), "ticktext": [text(name) for name in names]}
    plain = {"showgrid": False, "zeroline": False, "ticks": ""}
    axes = {
        "xaxis": axis(side="top", **plain),
        "yaxis": axis(autorange="reversed", **plain, **ticks),
    }
    omissions = [_some_columns(model, len(shown))]
    if model.n_components > len(components):
        omissions.append(f"The first {len(components)} of {model.n_components:,} components.")
    caption = "How far each column moves with one standard deviation of each component."
    height = max(340, 60 + 18 * len(names))
    return Figure(
        "loadings",
        "Loadings",
        caption,
        [cells],
        layout(height, **axes),
        " ".join(omissions).strip(),
    )


def _circle(model: FittedModel, loadings: np.ndarray) -> Figure:
    title, shapes = "Correlation circle", [{"type": "circle", "x0": -1, "y0": -1, "x1": 1, "y1": 1}]
    caption = "Each column's correlation with two components. A short arrow lies mostly in others."
    tips = loadings
    if model.variances is None:
        title, shapes = "Loadings of two components", []
        caption = "This model does not hold its columns' variances; fit it again for correlations."
    else:
        tips = np.divide(
            loadings, np.sqrt(model.variances), np.zeros(tips.shape), where=model.variances > 0
        )
    shown = strongest(tips, _CIRCLE_COLUMNS)
    reach = {"range": [-1.2, 1.2], "dtick": 0.5, "constrain": "domain"} if shapes else {}
    settings = layout(
        400,
        showlegend=False,
        shapes=[shape | {"line": {"color": GREY, "width": 1}} for shape in shapes],
        xaxis=axis(component_title(model, 0), **reach),
        yaxis=axis(component_title(model, 1), scaleanchor="x", **reach),
    )
    traces = arrows(tips[:, shown], [model.columns[place] for place in shown], BLUE)
    return Figure("circle", title, caption, traces, settings, _some_columns(model, len(shown)))


def _some_columns(model: FittedModel, shown: int) -> str:
    width = len(model.columns)
    return f"The {shown} strongest of {width:,} columns." if shown < width else ""
