"""What all figures share. Their colours read on a light page and on a dark one."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenstream.model.fitted import FittedModel

#: After Okabe and Ito, whose first colours are told apart with any kind of colour vision.
PALETTE = (
    "#3b8bd4",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#8e6bd8",
    "#a89b00",
    "#a0623b",
    "#e0507a",
)
BLUE, ORANGE, _, RED = PALETTE[:4]
GREY = "#85898f"

_GRID = "rgba(133,137,143,0.22)"
_LONGEST_NAME = 22

Json = dict[str, Any]


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    #: Plain text: how to read it.
    caption: str
    data: list[Json]
    layout: Json
    #: Plain text: what it leaves out, if anything.
    omission: str = ""


def text(value: object, longest: int = _LONGEST_NAME) -> str:
    """Plotly reads tags in any text, and draws links."""
    whole = " ".join(str(value).split())
    return html.escape(whole if len(whole) <= longest else f"{whole[: longest - 1]}…", quote=False)


def numbers(values: np.ndarray) -> list[Any]:
    """Enough digits for a screen, and null for what has no value."""
    if values.ndim > 1:
        return [numbers(row) for row in values]
    return [float(f"{v:.6g}") if v - v == 0 else None for v in values.tolist()]


def axis(title: str = "", /, **more: Any) -> Json:
    lines = {"gridcolor": _GRID, "zerolinecolor": _GRID, "zerolinewidth": 2}
    return (
        {"title": {"text": title, "standoff": 8}, "automargin": True, "ticklabelstandoff": 4}
        | lines
        | more
    )


def layout(height: int = 340, /, **more: Any) -> Json:
    return {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 28, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "itemsizing": "constant",
        },
        "hovermode": "closest",
    } | more


def component_title(model: FittedModel, index: int) -> str:
    return f"PC{index + 1} ({model.explained_variance_ratio[index]:.1%})"


def strongest(vectors: np.ndarray, most: int) -> np.ndarray:
    """The places of the longest columns, in their own order."""
    lengths = np.linalg.norm(vectors / np.abs(vectors).max(initial=1e-300), axis=0)
    return np.sort(np.argsort(-lengths, kind="stable")[:most])


def arrows(tips: np.ndarray, names: list[str], colour: str) -> list[Json]:
    """Two traces: lines from the origin to (2 or 3, n) `tips`, and the names that have room."""
    is_flat = len(tips) == 2
    paths = np.stack([np.zeros(tips.shape), tips, np.full(tips.shape, np.nan)], axis=2)
    shared = {
        "type": "scatter" if is_flat else "scatter3d",
        "legendgroup": "arrows",
        "meta": "arrows",
    }
    lines = shared | dict(zip("xyz", numbers(paths.reshape(len(tips), -1)), strict=False))
    lines |= {"name": "Columns", "mode": "lines", "hoverinfo": "skip"}
    lines["line"] = {"color": colour, "width": 1.5 if is_flat else 4}
    if is_flat:
        heads = {"symbol": "arrow", "angleref": "previous", "size": [0, 10, 0] * len(names)}
        lines |= {
            "mode": "lines+markers",
            "marker": heads | {"color": colour, "opacity": 1, "line": {"width": 0}},
        }
    places = _places_for_names(tips[:2], names)
    labels = shared | dict(zip("xyz", numbers(tips), strict=False))
    labels |= {
        "mode": "markers+text",
        "marker": {"size": 6, "opacity": 0},  # it holds the name off the arrow
        "text": [text(name) if place else "" for name, place in zip(names, places, strict=True)],
        "textposition": [place or "top center" for place in places],
        "hovertext": [text(name, 200) for name in names],
        "hoverinfo": "text",
        "showlegend": False,
    }
    return [lines, labels | ({"cliponaxis": False} if is_flat else {})]


def _places_for_names(tips: np.ndarray, names: list[str]) -> list[str | None]:
    """Above or below each tip, longest arrow first. A name with no room is left to hovering."""
    points = tips / np.abs(tips).max(initial=1e-300)
    taken: list[tuple[float, float, float]] = []
    places: list[str | None] = [None] * len(names)
    for index in np.argsort(-np.hypot(*points)):
        (x, y), half = points[:, index], 0.03 + 0.033 * min(len(names[index]), _LONGEST_NAME)
        across = "center"
        if abs(x) + half > 1.35:  # it would run off a narrow screen
            across, x = ("left", x - half) if x > 0 else ("right", x + half)
        # Away from a close neighbour, or else from the origin.
        distances = np.hypot(*(points - points[:, [index]]))
        distances[index] = np.inf
        from_y = points[1, distances.argmin()] if distances.min() < 0.3 else 0
        for side in (1, -1) if y >= from_y else (-1, 1):
            at = y + 0.1 * side
            if all(abs(x - a) > half + h or abs(at - b) > 0.15 for a, b, h in taken):
                places[index] = f"{'top' if side > 0 else 'bottom'} {across}"
                taken.append((x, at, half))
                break
    return places
