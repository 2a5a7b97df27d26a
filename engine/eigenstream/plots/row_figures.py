"""Figures of rows under a model: their scores, and their outlier statistics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eigenstream.data.tables import Cells, is_gap
from eigenstream.data.times import start_of
from eigenstream.errors import Invalid
from eigenstream.model.diagnostics import Drift, monitor_of
from eigenstream.model.fitted import FittedModel
from eigenstream.plots.figures import (
    BLUE,
    GREY,
    PALETTE,
    RED,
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
from eigenstream.plots.samples import RANDOM_ROWS, Sample

_BIPLOT_COLUMNS = 8
_MANY_POINTS = 1000


def row_figures(model: FittedModel, sample: Sample) -> list[Figure]:
    if not len(sample.row_numbers):
        raise Invalid("no_rows", "there is no complete row to draw")
    omissions = [f"{sample.dropped:,} rows with gaps are left out."] if sample.dropped else []
    if len(sample.row_numbers) < (count := sample.seen - sample.dropped):
        omissions.append(
            f"A sample: {RANDOM_ROWS:,} of {count:,} rows at random, and the most extreme."
        )
    omission = " ".join(omissions)
    dimensions = (2, 3) if len(sample.scores) > 2 else (2,)
    scores = [_scores(model, sample, count, omission) for count in dimensions]
    return [*scores, _outliers(model, sample, omission)]


def colouring(sample: Sample) -> str | None:
    """The label that was asked for, or else the first that has a few values, each repeated."""
    if sample.color is not None:
        return sample.color or None
    kinds = {name: len(set(map(str, cells))) for name, cells in sample.labels.items()}
    most = min(len(PALETTE), len(sample.row_numbers) // 2)
    return next((name for name, count in kinds.items() if 1 < count <= most), None)


def _scores(model: FittedModel, sample: Sample, dimensions: int, omission: str) -> Figure:
    points, is_flat = sample.scores[:dimensions], dimensions == 2
    titles = [component_title(model, index) for index in range(len(points))]
    if len(points) == 1:
        points, titles = np.vstack([points, sample.row_numbers]), [*titles, "Row"]
    label = colouring(sample)
    named = [name for name in sample.labels if name != label][:2] + ([label] if label else [])
    hover = np.array(
        [
            "<br>".join(
                [f"Row {number:,}", *(f"{text(n)}: {text(sample.labels[n][i], 60)}" for n in named)]
            )
            for i, number in enumerate(sample.row_numbers.tolist())
        ],
        object,
    )
    size = (7 if len(hover) < _MANY_POINTS else 4) if is_flat else 3
    traces = [
        {"type": "scatter" if is_flat else "scatter3d", "mode": "markers", "hoverinfo": "text"}
        | dict(zip("xyz", numbers(points[:, members]), strict=False))
        | {"name": name, "showlegend": bool(name), "hovertext": hover[members].tolist()}
        | {"marker": {"size": size, "opacity": 0.8} | marker}
        for name, members, marker in _groups(
            sample.labels[label] if label else [None] * len(hover), label
        )
    ]
    caption = "Rows that lie close together are alike."
    if len(sample.scores) > 1:
        tips = model.components[:dimensions] * np.sqrt(model.eigenvalues[:dimensions, np.newaxis])
        shown = strongest(tips, _BIPLOT_COLUMNS)
        reach = np.quantile(np.abs(points), 0.99, axis=1, keepdims=True)
        lengths = np.abs(tips[:, shown]).max(axis=1, keepdims=True)
        stretch = 0.85 * np.linalg.norm(reach) / np.linalg.norm(lengths) or 1
        traces += arrows(tips[:, shown] * stretch, [model.columns[place] for place in shown], GREY)
        some = (
            f"one of the {len(shown)} strongest columns"
            if len(shown) < len(model.columns)
            else "a column"
        )
        caption += f" Each arrow points the way that {some} grows."
    if not is_flat:
        scene: Json = {
            f"{n}axis": {
                "title": {"text": t},
                "gridcolor": GREY,
                "zerolinecolor": GREY,
                "showbackground": False,
            }
            for n, t in zip("xyz", titles, strict=True)
        }
        scene |= {
            "aspectmode": "cube",
            "camera": {"eye": {"x": 1.5, "y": 1.5, "z": 0.9}, "center": {"z": -0.15}},
        }
        return Figure(
            "scores_3d", "Results in 3-D", caption, traces, layout(520, scene=scene), omission
        )
    # Equal units, or distances and angles would mislead.
    equal = {"scaleanchor": "x"} if len(sample.scores) > 1 else {}
    settings = layout(520, xaxis=axis(titles[0]), yaxis=axis(titles[1], **equal))
    return Figure("scores", "Results", caption, traces, settings, omission)


def _groups(cells: Cells, label: str | None) -> list[tuple[str, Any, Json]]:
    """Each trace's name, its rows and its colour."""
    if label is None:
        return [("", slice(None), {"color": BLUE})]
    names = np.array(
        ["(none)" if cell is None or cell == "" else str(cell) for cell in cells], object
    )
    counts = Counter(names.tolist())
    if len(counts) > len(PALETTE) and (values := _as_numbers(cells)) is not None:
        bar = {"title": {"text": text(label), "side": "right"}, "thickness": 10, "outlinewidth": 0}
        return [
            ("", slice(None), {"color": numbers(values), "colorscale": "Viridis", "colorbar": bar})
        ]
    common = sorted(
        (name for name, _ in counts.most_common(len(PALETTE))),
        key=lambda n: (len(n) * n.isdigit(), n),
    )
    groups: list[tuple[str, Any, Json]] = [
        (text(name) or "(blank)", names == name, {"color": c})
        for name, c in zip(common, PALETTE, strict=False)
    ]
    if others := len(counts) - len(common):
        groups.insert(0, (f"{others:,} others", ~np.isin(names, common), {"color": GREY}))
    return groups


def _as_numbers(cells: Cells) -> np.ndarray | None:
    try:
        return np.array([np.nan if is_gap(cell) else float(cell) for cell in cells])
    except (TypeError, ValueError, OverflowError):
        return None


def _outliers(model: FittedModel, sample: Sample, omission: str) -> Figure:
    monitor = monitor_of(model, sample.options.n_components)
    limits, rows = monitor.limits(sample.options.alpha), sample.row_numbers
    panels = [("T²", sample.statistics[0], limits.t2), ("SPE", sample.statistics[1], limits.spe)]
    data, settings = _panels(rows.tolist(), panels[: 1 + monitor.has_spe], "Limit", "Row %{x:,}")
    for trace in data:
        trace["marker"]["size"] = 5 if len(rows) < _MANY_POINTS else 3
    settings["xaxis"]["title"]["text"] = "Row"
    caption = (
        f"Over a limit: {sample.outliers:,} of {sample.seen - sample.dropped:,} rows. "
        f"Each limit flags {100 * sample.options.alpha:g}% of normal rows. "
        "T² is distance along the components, and SPE distance away from them. "
    )
    return Figure(
        "outliers", "Outliers", (caption + " ".join(limits.notes)).strip(), data, settings, omission
    )


def drift_figure(drifts: Mapping[str, Drift], notes: Sequence[str], parts: int) -> Figure:
    """`drifts` are by part, and may be only the last of so many `parts`."""
    names, found = list(drifts), list(drifts.values())
    panels = [("Mean T²", np.array([d.t2 for d in found]), found[0].expected_t2)]
    if (expected := found[0].expected_spe) is not None:
        panels.append(("Mean SPE", np.array([d.spe for d in found]), expected))
    is_timed = all(start_of(name) is not None for name in names)
    places: list[Any] = (
        [n.removesuffix("Z") for n in names] if is_timed else list(range(len(names)))
    )
    data, settings = _panels(places, panels, "Expected", "%{hovertext}")
    for trace in data:
        trace |= {
            "mode": "lines+markers" if is_timed else "markers",
            "line": {"color": BLUE, "width": 1.5},
        }
        trace |= {
            "marker": {"color": BLUE, "size": 5 if is_timed else 9},
            "hovertext": [text(n, 200) for n in names],
        }
    if is_timed:
        settings["xaxis"]["title"]["text"] = "Start of the part, UTC"
    else:
        ticks = places[:: -(-len(names) // 20)]
        settings["xaxis"] |= {
            "tickvals": ticks,
            "ticktext": [text(names[place]) for place in ticks],
        }
    caption = " ".join(
        ["Where a part leaves the dashed line, its rows are unlike the model's.", *notes]
    )
    omission = f"The last {len(names):,} of {parts:,} parts." if len(names) < parts else ""
    return Figure("drift", "Drift", caption, data, settings, omission)


def _panels(
    places: list[Any],
    panels: Sequence[tuple[str, np.ndarray, float | None]],
    level_name: str,
    hover: str,
) -> tuple[list[Json], Json]:
    """Statistics one above the other, each with a dashed line at its level."""
    settings = layout(120 + 140 * len(panels), showlegend=False, shapes=[], annotations=[])
    data = []
    for index, (title, values, level) in enumerate(panels):
        suffix = str(index + 1) if index else ""
        over = np.zeros(len(values), bool) if level is None else values > level
        data.append(
            {
                "type": "scatter",
                "mode": "markers",
                "x": places,
                "y": numbers(values),
                "yaxis": f"y{suffix}",
                "marker": {
                    "color": over.astype(int).tolist(),
                    "colorscale": [[0, BLUE], [1, RED]],
                    "cmin": 0,
                    "cmax": 1,
                },
                "hovertemplate": f"{hover}<br>{title}: %{{y:.4g}}<extra></extra>",
            }
        )
        domain = [0, 1] if len(panels) == 1 else [[0.54, 1], [0, 0.46]][index]
        # One wild row would otherwise flatten all the rest, and the line.
        scale = (
            {"type": "log", "dtick": 1}
            if level and values.max() > 30 * level
            else {"rangemode": "tozero"}
        )
        settings[f"yaxis{suffix}"] = axis(title, domain=domain, **scale)
        if level is not None:
            line = {"color": RED if level_name == "Limit" else GREY, "dash": "dash", "width": 1.5}
            label = {
                "text": level_name,
                "textposition": "end",
                "yanchor": "bottom",
                "font": {"size": 11},
            }
            across = {
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "yref": f"y{suffix}",
                "y0": level,
                "y1": level,
            }
            settings["shapes"].append({"type": "line", "line": line, "label": label} | across)
    settings["xaxis"] = axis(anchor=f"y{suffix}", zeroline=False, showgrid=False)
    return data, settings
