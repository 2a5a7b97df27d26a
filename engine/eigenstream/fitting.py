"""The verbs that start from a source: accumulate, fit and load."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from eigenstream.archive import read_record
from eigenstream.columns import Schema
from eigenstream.decomposition import model_of
from eigenstream.errors import Invalid, Unreadable, quote
from eigenstream.frames import as_table
from eigenstream.kernel import Accumulator
from eigenstream.model import Model
from eigenstream.moments import Moments
from eigenstream.options import FitOptions, SourceOptions, option_fields, parse_options
from eigenstream.passes.plan import PARALLEL_NUMBERS, parse_memory
from eigenstream.passes.reduction import blas_for_one_walk, reduce_matrix
from eigenstream.selection import (
    Rows,
    Selection,
    checked_counts,
    checked_weights,
    select_to_accumulate,
)
from eigenstream.sources import Matrix, open_batches
from eigenstream.sources.matrices import SlicedMatrix
from eigenstream.tables import MAX_COLUMNS, Table, check_width

#: Gets the rows done, and the rows known so far to be there. What it raises stops the work.
Progress = Callable[[int, int], None]


def accumulate(
    source: Any,
    *,
    memory: int | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Moments:
    """The Moments of a source's rows, in one pass.

    A source is an (n, d) NumPy, Dask or Zarr array, a data frame, a list of rows or records, the
    path of a Zarr array or of a CSV, JSON or npy file, or an iterable of these.

    Options: `columns`, `exclude`, `header`, `variable`, `absent_chunks`, and `weights` and
    `counts`, each a column's name or an (n,) vector.

    >>> import eigenstream as es
    >>> es.accumulate([[0, 0], [1, 2], [4, 1]], counts=[2, 1, 3]).rows
    6
    """
    vectors = {
        name: check(options.pop(name))
        for name, check in (("weights", checked_weights), ("counts", checked_counts))
        if not isinstance(options.get(name), str | None)
    }
    reading = Reading(
        parse_options(SourceOptions, options), memory=parse_memory(memory), vectors=vectors
    )
    return reading.accumulate(source, progress)


def fit(source: Any, **options: Any) -> Model:
    """`accumulate`, then `decompose`, with the options of both.

    >>> import eigenstream as es
    >>> es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], variance=0.95).components.round(4)
    array([[0.8137, 0.5812]])
    """
    only_decomposing = option_fields(FitOptions).keys() - option_fields(SourceOptions).keys()
    decomposing = {name: options.pop(name) for name in only_decomposing if name in options}
    parsed = parse_options(FitOptions, decomposing)  # before the pass, which may be long
    return model_of(accumulate(source, **options), parsed)


def load(path: str | os.PathLike[str]) -> Any:
    """The Model or Moments that `save` wrote."""
    record = read_record(path)
    if record.kind not in ("model", "moments"):
        raise Unreadable("not_eigenstream", f"{quote(path)} holds no Model or Moments")
    return (Model if record.kind == "model" else Moments).from_record(record)


@dataclass(frozen=True)
class Reading:
    """How a source is to be accumulated. With a `schema`, its rows must match that."""

    options: SourceOptions
    schema: Schema | None = None
    max_columns: int = MAX_COLUMNS
    memory: int | None = None
    #: Weights and counts that were given beside the source.
    vectors: dict[str, np.ndarray] = field(default_factory=dict)

    def accumulate(self, source: Any, progress: Progress | None = None) -> Moments:
        fields = self.schema.fields if self.schema else ()
        batches = open_batches(source, self.options, fields, self.max_columns)
        with ExitStack() as stack:
            return self._fold(batches, progress or (lambda done, total: None), stack)

    def _fold(
        self, batches: Iterable[Matrix | Table], progress: Progress, stack: ExitStack
    ) -> Moments:
        """Large batches get a pass of their own; small ones share one walk."""
        schema = self.schema
        total = Moments.empty(schema or Schema())
        walk = selection = layout = None
        seen = 0
        for batch in batches:
            if isinstance(batch, Table):
                head, count = batch, len(batch.values)
            else:
                head, count = Table(np.empty((0, batch.width))), batch.rows
            if not count:
                continue
            check_width(head.values.shape[1], self.max_columns)
            # Batches of one layout are matched once.
            if selection is None or layout != _layout(head):
                layout = _layout(head)
                selection = select_to_accumulate(head, self.options, schema)
                schema = selection.schema
            take = partial(self._take, selection, seen)
            if isinstance(batch, Table) and (batch.non_numeric or not _is_large(batch)):
                if walk is None:
                    walk = Accumulator(selection.schema)
                    stack.enter_context(blas_for_one_walk(len(selection.schema.columns)))
                walk.add(take(0, batch))
            else:
                matrix = SlicedMatrix(batch.values) if isinstance(batch, Table) else batch
                report = partial(_report, progress, seen, count)
                total += reduce_matrix(matrix, selection.schema, take, self.memory, report)
            seen += count
            progress(seen, seen)
        for name, vector in self.vectors.items():
            if len(vector) != seen:
                raise _wrong_length(name, vector)
        if walk is not None:
            total += walk.finish()
        return total

    def _take(self, selection: Selection, before: int, first: int, block: Any) -> Rows:
        rows = selection.take(
            block if isinstance(block, Table) else as_table(block), before + first
        )
        for name, vector in self.vectors.items():
            part: Any = vector[rows.first : rows.first + len(rows.values)]
            if len(part) < len(rows.values):
                raise _wrong_length(name, vector)
            rows = replace(rows, **{name: part})
        return rows


def _layout(table: Table) -> tuple[Any, ...]:
    return table.names, table.values.shape[1], table.non_numeric


def _is_large(table: Table) -> bool:
    return table.values.size >= PARALLEL_NUMBERS


def _report(progress: Progress, before: int, count: int, done: int) -> None:
    progress(before + done, before + count)


def _wrong_length(name: str, vector: np.ndarray) -> Invalid:
    return Invalid("invalid_option", f"{name} has {len(vector):,} values; give one for each row")
