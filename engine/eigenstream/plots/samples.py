"""Any number of rows, cut down to as many as a figure can draw."""

from typing import Any

import numpy as np

from eigenstream.compute.executor import Progress
from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.data.rows import check_one_for_each_row
from eigenstream.data.schema import respell
from eigenstream.data.tables import MAX_FIELDS, Cells, Table
from eigenstream.errors import error_location
from eigenstream.io.sources.opener import Opener
from eigenstream.model.fitted import FittedModel
from eigenstream.model.operations import DIAGNOSE, PROJECT
from eigenstream.options import DiagnoseOptions, FigureOptions, ProjectOptions
from eigenstream.options.parsing import only

RANDOM_ROWS = 4000
#: For each of T² and SPE, so that an outlier is never sampled away.
EXTREME_ROWS = 250

_MOST_LABELS = 50


class Sample:
    def __init__(self, model: FittedModel, options: FigureOptions, colors: Cells | None = None):
        """`colors` is a value for each row, if the rows have no label to colour them by."""
        self._model, self.options, self._colors = model, options, colors
        self._random = np.random.default_rng(0)
        self.seen = self.dropped = self.outliers = 0
        #: A row for each that is kept: its number from 1, a random key, T², SPE and its scores.
        self._kept = np.empty((0, 4 + min(3, options.n_components or model.n_components)))
        self.labels: dict[str, Cells] = {}
        self.color = options.color

    @property
    def row_numbers(self) -> np.ndarray:
        return self._kept[:, 0].astype(np.int64)

    @property
    def statistics(self) -> np.ndarray:
        """(2, n): T² and SPE."""
        return self._kept[:, 2:4].T

    @property
    def scores(self) -> np.ndarray:
        """(up to 3, n)"""
        return self._kept[:, 4:].T

    def add(self, table: Table) -> None:
        model, count = self._model, table.values.shape[0]
        found = DIAGNOSE.apply(model, table, only(DiagnoseOptions, self.options, dtype="float64"))
        labels = dict(list(found.labels.items())[:_MOST_LABELS])
        if self._colors is not None:
            check_one_for_each_row("color", self._colors, max(len(self._colors), self.seen + count))
            self.color, labels["color"] = "color", self._colors[self.seen : self.seen + count]
        elif self.color and count:
            (self.color,) = respell((self.color,), labels)
        wanted = () if self.color in (None, "", *labels) or not count else (self.color,)
        changes: Any = {"n_components": self._kept.shape[1] - 4, "labels": wanted}
        scores = PROJECT.apply(model, table, only(ProjectOptions, self.options, **changes))
        labels |= scores.labels  # one of the model's own columns
        self.color = next(iter(scores.labels), self.color)

        numbers = np.arange(self.seen + 1, self.seen + count + 1)
        rows = np.column_stack(
            [numbers, self._random.random(count), found.values[:, :2], scores.values]
        )
        self.seen += count
        self.dropped += int(np.isnan(rows[:, 2]).sum())
        self.outliers += int((found.values[:, 4] == 1).sum())
        before, rows = len(self._kept), np.concatenate([self._kept, rows])
        chosen = np.flatnonzero(~np.isnan(rows[:, 2]))
        if len(chosen) > RANDOM_ROWS + 2 * EXTREME_ROWS or self.seen - self.dropped > len(chosen):
            quotas = ((1, RANDOM_ROWS), (2, EXTREME_ROWS), (3, EXTREME_ROWS))
            largest = (
                np.argsort(-rows[chosen, c], kind="stable")[:most]
                for c, most in quotas
                if not np.isnan(rows[chosen[0], c])
            )
            chosen = chosen[np.unique(np.concatenate(list(largest)))]
        self._kept = rows[chosen]
        for name in dict.fromkeys([*self.labels, *labels]):
            cells = self.labels.get(name, [None] * before) + labels.get(name, [None] * count)
            self.labels[name] = [cells[place] for place in chosen.tolist()]


def sample_of(
    model: FittedModel, source: Any, options: Any, progress: Progress, colors: Cells | None = None
) -> Sample:
    """`options` are FigureOptions and BulkOptions."""
    sample = Sample(model, options, colors)
    for batch in Opener(options, model.schema, MAX_FIELDS).batches(source):
        if isinstance(batch, Table):
            sample.add(batch)
            continue
        with error_location(0, batch.file):
            for block in batch.blocks(0, batch.size, block_bytes_for(None)):
                with error_location(block.first, block.file):
                    sample.add(block.table)
                progress(block.end, batch.size)
    if colors is not None:
        check_one_for_each_row("color", colors, sample.seen)
    return sample
