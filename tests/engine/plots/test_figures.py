from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eigenstream as es
from eigenstream.data.tables import Table
from eigenstream.options import FigureOptions
from eigenstream.plots.samples import EXTREME_ROWS, RANDOM_ROWS, Sample
from tests.answers import F4, ROOT, close, correlated

ROWS = correlated(90, 4) * [1, 5, 10, 20]
FRAME = pd.DataFrame(ROWS, columns=list("abcd")).assign(row_id=range(90), kind=["p", "q", "r"] * 30)
MODEL = es.fit(FRAME, n_components=3)


def test_the_figures_hold_the_models_numbers():
    figures, variances = MODEL.plot(FRAME), np.linalg.eigvalsh(np.cov(ROWS.T))[::-1]
    kept, left_out, cumulative = figures["scree"].data
    close(kept.y + left_out.y, variances / variances.sum(), 1e-6)
    close(cumulative.y, np.cumsum(variances) / variances.sum(), 1e-6)
    close(figures["loadings"].data[0].z, MODEL.loadings.T, 1e-4)
    scores, tips = MODEL.project(FRAME), figures["circle"].data[1]
    close([tips.x, tips.y], np.corrcoef(scores[:, :2].T, ROWS.T)[:2, 2:], 1e-6)
    assert [trace.name for trace in figures["scores"].data[:3]] == ["p", "q", "r"]
    np.testing.assert_allclose(figures["scores_3d"].data[1].z, scores[1::3, 2], rtol=1e-5)
    found = MODEL.diagnose(FRAME)
    np.testing.assert_allclose(
        [trace.y for trace in figures["outliers"].data], [found.t2, found.spe], rtol=1e-5
    )
    assert [line.y0 for line in figures["outliers"].layout.shapes] == [
        found.t2_limit,
        found.spe_limit,
    ]


def test_colours():
    def scores(rows, color):
        return MODEL.plot(rows, color=color)["scores"].data[:-2]

    assert scores(FRAME, "ROW_ID")[0].marker.color == tuple(range(90))
    np.testing.assert_allclose(scores(FRAME, "b")[0].marker.color, ROWS[:, 1], rtol=1e-5)
    assert [trace.name for trace in scores(ROWS, np.arange(90) % 2)] == ["0", "1"]
    assert scores(ROWS, [f"n{n % 30}" for n in range(90)])[0].name == "20 others"
    assert len(scores(FRAME, "")) == 1
    with pytest.raises(es.EigenstreamError, match="not found"):
        scores(FRAME, "absent")


def test_small_and_old_models_are_drawn_too():
    assert list(es.fit(F4, n_components=1).plot(F4)) == ["scree", "loadings", "scores", "outliers"]
    assert len(es.fit(F4).plot(F4[:1])["outliers"].data) == 1
    old = es.load(ROOT / "tests/stored/model-v1.zarr.zip")
    assert old.plot()["circle"].layout.title.text == "Loadings of two components"


def test_a_sample_is_bounded_keeps_the_outliers_and_does_not_depend_on_the_blocks():
    rows = np.resize(ROWS, (30_000, 4)) + correlated(30_000, 4, seed=1)
    rows[12_345] *= 1000
    samples = [Sample(MODEL, FigureOptions()) for _ in range(2)]
    samples[0].add(Table(rows))
    for block in np.array_split(rows, 11):
        samples[1].add(Table(block))
    assert samples[0].row_numbers.tolist() == samples[1].row_numbers.tolist()
    assert 12_346 in samples[0].row_numbers
    assert RANDOM_ROWS < len(samples[0].row_numbers) <= RANDOM_ROWS + 2 * EXTREME_ROWS
    assert samples[1].outliers == MODEL.diagnose(rows).outlier.sum()
    assert "of 30,000 rows" in MODEL.plot(rows)["scores"].layout.title.subtitle.text


def test_a_notebook_shows_the_variance_table():
    shown = replace(es.fit(F4), notes=("<b>",))._repr_html_()
    assert "<td>PC1</td><td>6.3333</td><td>97.44%</td>" in shown
    assert "&lt;b&gt;" in shown
