"""A source → a model, by the method that its shape calls for."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from eigenstream.analyses.pca import model_of
from eigenstream.compute.accumulating import accumulate_parts
from eigenstream.compute.executor import Progress
from eigenstream.compute.wide.choice import NARROW_COLUMNS, choose
from eigenstream.data.preparation import Preparation
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.tables import MAX_FIELDS, Table
from eigenstream.errors import error_location
from eigenstream.io.sources.array_objects import is_array
from eigenstream.io.sources.blocks import Source
from eigenstream.io.sources.frames import is_frame
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.model.fitted import FittedModel
from eigenstream.options import AnalysisOptions, FitOptions, SourceFitOptions
from eigenstream.options.parsing import only


def fit_source(
    source: Any,
    options: SourceFitOptions,
    vectors: Mapping[str, np.ndarray],
    memory: int | None,
    progress: Progress,
) -> FittedModel:
    preparation = Preparation(options, vectors=vectors)
    analysis = FitOptions(**vars(only(AnalysisOptions, options)))
    with ExitStack() as stack:
        opener = Opener(options, None, MAX_FIELDS, stack)
        batches, rows, width = _sized(opener.batches(source), source, preparation, memory)
        if width > 0 and choose(rows, width, analysis, memory) != "moments":
            from eigenstream.compute.wide.plans import fit_wide
            from eigenstream.compute.wide.stacking import stacked

            tiles = stacked(batches, preparation, options.absent_chunks, progress, stack)
            return fit_wide(tiles, analysis, memory, progress)
        if options.missing == "mean":
            batches = source  # it is read twice, from its start
            stack.close()
        elif not isinstance(batches, list):
            batches = _closing_each(batches, stack)
        again = replace(opener, keeper=None, insisted=None if batches is source else frozenset())
        parts = accumulate_parts(again, batches, preparation, memory, progress)
    return model_of(parts[UNSPLIT], analysis)


def _closing_each(batches: Iterable[Any], stack: ExitStack) -> Iterator[Any]:
    """One pass need not keep a thousand zip files open."""
    for batch in batches:
        yield batch
        stack.close()


def _sized(
    batches: Iterator[Source | Table], source: Any, preparation: Preparation, memory: int | None
) -> tuple[Iterable[Any], int | None, int]:
    """The batches; their rows if those can be known beforehand; and how many columns."""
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
            width = len(preparation.schema_of(head).columns)
    is_finite = isinstance(source, list | tuple | Mapping | str | os.PathLike) or is_array(source)
    if not (is_finite or is_frame(source)) or (width <= NARROW_COLUMNS and memory is None):
        return chain(seen, batches), None, width
    seen += batches
    if not all(isinstance(batch, Table | Matrix) for batch in seen):
        return seen, None, width
    return seen, sum(len(b.values) if isinstance(b, Table) else b.size for b in seen), width
