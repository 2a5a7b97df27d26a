"""A model and its figures as one HTML file that needs nothing else."""

import html
import importlib.util
import json
from collections.abc import Sequence
from pathlib import Path

from eigenstream.model.fitted import FittedModel
from eigenstream.plots.figures import Figure
from eigenstream.plots.variance_tables import variance_html

#: The style sheet and the drawing script, which the web page uses too.
ASSETS = Path(__file__).with_name("assets")

_GENERATOR = '<meta name="generator" content="Eigenstream">'
# Plotly's 3-D needs eval. Nothing may be fetched.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:"
)


def plotly_script() -> Path:
    """Found without importing Plotly."""
    package = importlib.util.find_spec("plotly")
    return Path((package and package.origin) or "").with_name("package_data") / "plotly.min.js"


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _GENERATOR.encode() in file.read(200)


def report_html(title: str, model: FittedModel, figures: Sequence[Figure]) -> str:
    facts = (
        f"{model.n_components:,} components hold {model.cumulative_ratio[-1]:.1%} of the variance "
        f"in {model.rows:,} rows × {len(model.columns):,} columns"
        f"{', standardized' * model.options.standardize}. Fitted {model.created}."
    )
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in model.notes)
    # Inside a script, only a "<" can start what would end it.
    data = json.dumps([vars(figure) for figure in figures]).replace("<", "\\u003c")
    style, script, plotly = (
        path.read_text("utf-8")
        for path in (ASSETS / "style.css", ASSETS / "draw.js", plotly_script())
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
{_GENERATOR}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
<style>{style}</style>
<main class="report">
<h1>{html.escape(title)}</h1>
<p class="quiet">{html.escape(facts)}</p>
<ul class="notes">{notes}</ul>
<div class="cards" id="figures">
<section class="card"><h3>Variance</h3>
<div class="scroll" tabindex="0">{variance_html(model)}</div></section>
</div>
</main>
<script>{plotly}</script>
<script>{script}</script>
<script>
const [first, ...others] = {data}, cards = document.getElementById("figures");
cards.prepend(figureCard(first));
cards.append(...others.map(figureCard));
</script>
</html>
"""
