"""Figures as Plotly's JSON, for the web page, the report and notebooks alike."""

from typing import Any

from eigenstream.data.frames import as_table
from eigenstream.model.fitted import Model
from eigenstream.options import FigureOptions
from eigenstream.plots.model_figures import model_figures
from eigenstream.plots.row_figures import row_figures
from eigenstream.plots.samples import Sample


class Figures(dict[str, Any]):
    """Plotly figures by name. A notebook shows them all."""

    def _ipython_display_(self) -> None:
        for figure in self.values():
            figure.show()


def notebook_figures(
    model: Model, rows: Any, options: FigureOptions, colors: Any = None
) -> Figures:
    """`colors` is a value for each row, if the rows have no label to colour them by."""
    from plotly.graph_objects import Figure

    figures = model_figures(model)
    if rows is not None:
        sample = Sample(model, options)
        sample.add(as_table(rows, options.variable), None if colors is None else list(colors))
        figures += row_figures(model, sample)
    found = Figures()
    for figure in figures:
        title = {"text": figure.title, "subtitle": {"text": figure.omission}}
        layout = figure.layout | {"title": title, "template": "plotly_white"}
        found[figure.name] = Figure(figure.data, layout).update_layout(margin_t=110)
    return found
