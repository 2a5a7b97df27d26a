"""The verbs that start from a source: accumulate, fit and load."""

import os
from typing import Any

from eigenstream.archive import read_record
from eigenstream.decomposition import model_of
from eigenstream.errors import Unreadable, quote
from eigenstream.model import Model
from eigenstream.moments import Moments
from eigenstream.options import FitOptions, SourceOptions, option_fields, parse_options
from eigenstream.passes.batches import Progress, accumulate_batches
from eigenstream.passes.plan import parse_memory
from eigenstream.rows import checked_counts, checked_weights
from eigenstream.sources import Opener
from eigenstream.splitting import UNSPLIT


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
    vectors = {
        name: check(options.pop(name))
        for name, check in (("weights", checked_weights), ("counts", checked_counts))
        if not isinstance(options.get(name), str | None)
    }
    opener = Opener(parse_options(SourceOptions, options))
    return accumulate_batches(opener, source, progress, parse_memory(memory), vectors)[UNSPLIT]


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
