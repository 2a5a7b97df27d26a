"""Any number of rows, cut down to as many as a figure can draw."""

from typing import Any

import numpy as np

from eigenstream.compute.accumulating import Progress
from eigenstream.compute.applying import opener_for
from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.data.schema import respell
from eigenstream.data.tables import Cells, Table
from eigenstream.errors import Invalid, error_location
from eigenstream.model.fitted import Model
from eigenstream.options import DiagnoseOptions, FigureOptions, ProjectOptions, narrowed

RANDOM_ROWS = 4000
#: For each of T² and SPE, so that an outlier is never sampled away.
EXTREME_ROWS = 250

_MOST_LABELS = 50
_GIVEN_COLOURS = "color"


class Sample:
    def __init__(self, model: Model, options: FigureOptions) -> None:
        self._model, self.options = model, options
        self._random = np.random.default_rng(0)
        self.seen = self.dropped = self.outliers = 0
        #: A row for each that is kept: its number from 1, its lot, T², SPE and then its scores.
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

    def add(self, table: Table, colors: Cells | None = None) -> None:
        model, count = self._model, table.values.shape[0]
        found = model.diagnose_table(
            table, narrowed(DiagnoseOptions, self.options, dtype="float64")
        )
        labels = dict(list(found.labels.items())[:_MOST_LABELS])
        if colors is not None:
            if len(colors) != count:
                raise Invalid(
                    "invalid_option", f"color has {len(colors):,} values; give one for each row"
                )
            self.color, labels[_GIVEN_COLOURS] = _GIVEN_COLOURS, colors
        elif self.color and count:
            (self.color,) = respell((self.color,), labels)
        wanted = () if self.color in (None, "", *labels) or not count else (self.color,)
        changes: Any = {"n_components": self._kept.shape[1] - 4, "labels": wanted}
        scores = model.project_table(table, narrowed(ProjectOptions, self.options, **changes))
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


def sample_of(model: Model, source: str, options: FigureOptions, progress: Progress) -> Sample:
    sample = Sample(model, options)
    for batch in opener_for(model, options).batches(source):
        if isinstance(batch, Table):
            sample.add(batch)
            continue
        with error_location(0, batch.file):
            for block in batch.blocks(0, batch.size, block_bytes_for(None)):
                with error_location(block.first, block.file):
                    sample.add(block.table)
                progress(block.end, batch.size)
    return sample
