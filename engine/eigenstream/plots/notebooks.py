"""Figures as Plotly's own objects."""

from typing import TYPE_CHECKING, Any

from eigenstream.compute.executor import ignore
from eigenstream.data.tables import Cells
from eigenstream.model.fitted import FittedModel
from eigenstream.plots.model_figures import model_figures
from eigenstream.plots.row_figures import row_figures
from eigenstream.plots.samples import sample_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Figures(dict[str, "Figure"]):
    """Plotly figures by name, from `Model.plot`. A notebook shows them all."""

    def _ipython_display_(self) -> None:
        for figure in self.values():
            figure.show()


def notebook_figures(model: FittedModel, rows: Any, options: Any, colors: Cells | None) -> Figures:
    from plotly.graph_objects import Figure

    figures, found = model_figures(model), Figures()
    if rows is not None:
        figures += row_figures(model, sample_of(model, rows, options, ignore, colors))
    for figure in figures:
        title = {"text": figure.title, "subtitle": {"text": figure.omission}}
        layout = figure.layout | {"title": title, "template": "plotly_white"}
        found[figure.name] = Figure(figure.data, layout).update_layout(margin_t=110)
    return found
