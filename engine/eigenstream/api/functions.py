"""The verbs that start from a source: accumulate, fit and load."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from eigenstream.analyses.pca import model_of
from eigenstream.compute.accumulating import Progress, accumulate_batches, schema_of
from eigenstream.compute.memory_plan import parse_memory
from eigenstream.compute.wide.choice import NARROW_COLUMNS, choose
from eigenstream.data.routing import UNROUTED, UNSPLIT
from eigenstream.data.rows import checked_counts, checked_weights
from eigenstream.data.tables import MAX_FIELDS, Table
from eigenstream.errors import Unreadable, error_location, quote
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.model.fitted import Model
from eigenstream.moments.moments import Moments
from eigenstream.options import FitOptions, SourceOptions, option_fields, parse_options
from eigenstream.storage.archive import read_record


def accumulate(
    source: Any,
    *,
    memory: int | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Moments:
    """The Moments of a source's rows, in one pass.

    A source is a NumPy, Dask, Zarr or xarray array, a data frame, a list of rows or records, a
    path, glob or s3:// URL, or an iterable of these. Every reading option applies, and `weights`
    and `counts` may each be a column's name or an (n,) vector.

    >>> import eigenstream as es
    >>> es.accumulate([[0, 0], [1, 2], [4, 1]], counts=[2, 1, 3]).rows
    6
    """
    reading, vectors = _reading(options)
    return accumulate_batches(Opener(reading), source, progress, parse_memory(memory), vectors)[
        UNSPLIT
    ]


def fit(
    source: Any,
    *,
    memory: int | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """`accumulate`, then `decompose`, with the options of both.

    Rows too wide for Moments get another method, which `model.method` names.

    >>> import eigenstream as es
    >>> es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], variance=0.95).components.round(4)
    array([[0.8137, 0.5812]])
    """
    only_decomposing = option_fields(FitOptions).keys() - option_fields(SourceOptions).keys()
    decomposing = {name: options.pop(name) for name in only_decomposing if name in options}
    parsed = parse_options(FitOptions, decomposing)  # before the pass, which may be long
    (reading, vectors), budget = _reading(options), parse_memory(memory)
    with ExitStack() as stack:
        opener = Opener(reading, None, MAX_FIELDS, stack)
        batches, rows, width = _sized(opener, source, budget)
        if width > 0 and choose(rows, width, parsed, budget) != "moments":
            from eigenstream.compute.wide.plans import fit_wide
            from eigenstream.compute.wide.stacking import stacked

            report = progress or (lambda done, size: None)
            return fit_wide(
                stacked(batches, reading, vectors, report, stack), parsed, budget, report
            )
        if reading.missing == "mean" and not isinstance(source, Iterator):
            batches = source  # it is read twice
        elif not isinstance(batches, list):
            batches = _closing_each(batches, stack)
        opener = replace(opener, keeper=None)
        moments = accumulate_batches(opener, batches, progress, budget, vectors)[UNSPLIT]
    return model_of(moments, parsed)


def _closing_each(batches: Iterable[Any], stack: ExitStack) -> Iterator[Any]:
    """One pass need not keep a thousand zip files open."""
    for batch in batches:
        yield batch
        stack.close()


def _reading(options: dict[str, Any]) -> tuple[SourceOptions, dict[str, np.ndarray]]:
    """The options, and any weights and counts that are vectors rather than names."""
    vectors = {
        name: check(options.pop(name))
        for name, check in (("weights", checked_weights), ("counts", checked_counts))
        if not isinstance(options.get(name), str | None)
    }
    return parse_options(SourceOptions, options), vectors


def _sized(
    opener: Opener, source: Any, memory: int | None
) -> tuple[Iterable[Any], int | None, int]:
    """The batches; their rows if those can be known beforehand; and how many columns."""
    batches = opener.batches(source)
    seen = []
    for batch in batches:
        seen.append(batch)
        if isinstance(batch, Table):
            head = batch if len(batch.values) else None
        else:
            with error_location(0, batch.file):
                head = batch.head()
        if head is not None:
            break
    else:
        return seen, 0, 0
    if (width := head.values.shape[1]) > NARROW_COLUMNS or memory is not None:
        with error_location(0, getattr(seen[-1], "file", None)):
            width = len(schema_of(head, opener, UNROUTED).columns)
    is_finite = isinstance(source, list | tuple | str | os.PathLike) or hasattr(source, "shape")
    if not (is_finite or hasattr(source, "dims")) or (width <= NARROW_COLUMNS and memory is None):
        return chain(seen, batches), None, width
    seen += batches
    if not all(isinstance(batch, Table | Matrix) for batch in seen):
        return seen, None, width
    return seen, sum(len(b.values) if isinstance(b, Table) else b.size for b in seen), width


def load(path: str | os.PathLike[str]) -> Any:
    """The Model or Moments that `save` wrote."""
    record = read_record(path)
    if record.kind not in ("model", "moments"):
        raise Unreadable("not_eigenstream", f"{quote(path)} holds no Model or Moments")
    return (Model if record.kind == "model" else Moments).from_record(record)
