"""A source → Moments, by part."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from msgspec.structs import replace as changed

from eigenstream.compute.batches import BatchReduction
from eigenstream.compute.column_means import MeansWalk, merge_means
from eigenstream.compute.executor import Progress, ignore
from eigenstream.compute.passes import Save
from eigenstream.compute.walks import MomentsWalk, Parts, merge_parts
from eigenstream.data.preparation import Preparation
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.schema import Schema, with_only
from eigenstream.errors import Invalid
from eigenstream.io.sources.opener import Opener
from eigenstream.moments.moments import empty_moments


def accumulate_parts(
    opener: Opener,
    source: Any,
    preparation: Preparation,
    memory: int | None = None,
    progress: Progress = ignore,
    earlier: Parts | None = None,
    save: Save[Parts] = ignore,
) -> Parts:
    """`earlier` is what `save` was given by a pass that this one continues."""
    missing, fixed = preparation.options.missing, preparation.schema
    if missing == "mean":
        if isinstance(source, Iterator):
            message = "missing=mean reads twice, so it cannot take an iterator"
            raise Invalid("invalid_option", message)
        scan = changed(preparation, keeps_gaps=True)
        reduction = BatchReduction(scan, MeansWalk, merge_means, memory, progress)
        with closing(opener.batches(source)) as batches:
            means = reduction.run(batches)
        if means:
            schema, present = reduction.preparation.schema, means.masses > 0
            if schema and fixed is None and present.any():  # an empty column has no mean
                preparation = changed(preparation, schema=(fixed := with_only(schema, present)))
            else:
                present[:] = True
            preparation, save = changed(preparation, means=means.fill[present]), ignore
    elif missing == "drop" and fixed is None:  # a stream's columns stay as they are
        preparation = changed(preparation, drops_empty_columns=True)
    if earlier and fixed is None:
        preparation = changed(preparation, schema=_unmasked(earlier[UNSPLIT].schema))
    totals = [earlier] if earlier else []
    parts = BatchReduction(preparation, MomentsWalk, merge_parts, memory, progress, save, totals)
    with closing(opener.batches(source)) as batches:
        return parts.run(batches) or {UNSPLIT: empty_moments(fixed or Schema())}


def _unmasked(schema: Schema) -> Schema:
    """A column that has been empty so far may yet have values."""
    if not schema.masked:
        return schema
    used = {*schema.columns, *schema.masked}.difference(schema.labels)
    columns = tuple(name for name in schema.fields if name in used)
    return replace(schema, columns=columns, masked=tuple(n for n in schema.masked if n not in used))
