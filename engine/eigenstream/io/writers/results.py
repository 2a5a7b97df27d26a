"""Results on their way to a file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from eigenstream.data.grids import Axis
from eigenstream.data.maps import Map
from eigenstream.data.row_labels import RowLabels
from eigenstream.data.tables import Cells, ResultTable
from eigenstream.errors import Invalid, listing
from eigenstream.options.parsing import Options


@dataclass(frozen=True)
class Results:
    """One batch's results. If it was an array, `axes` are those that its rows run over."""

    tables: Iterator[ResultTable]
    axes: Sequence[Axis] = ()
    #: Whether it is the source's only batch.
    is_alone: bool = False
    #: Where the results' columns lie, if they are the cells of a grid.
    maps: Sequence[Map] = ()


def check_can_hold(format_name: str, options: Options) -> None:
    """Refuse an option that a reply or a file of this format would show no sign of."""
    if getattr(options, "vector_column", None) and format_name not in ("csv", "arrow", "parquet"):
        message = f"vector_column is for CSV, Arrow and Parquet, and not for {format_name}"
        raise Invalid("invalid_option", message)
    if getattr(options, "labels", None) and format_name == "npy":
        raise Invalid("invalid_option", "npy has no place for labels; choose another format")


def flat_tables(batches: Iterable[Results]) -> Iterator[ResultTable]:
    """As one table: coordinates become labels, and every table has the first one's labels."""
    names = None
    empty = None
    for batch in batches:
        first = 0
        for table in batch.tables:
            count = len(table.values)
            labels = {**_coordinates(batch.axes, range(first, first + count)), **table.labels}
            first += count
            if not count:
                empty = replace(table, labels=labels)
                continue
            names = list(labels) if names is None else names
            if new := [name for name in labels if name not in names]:
                advice = "name those to keep with labels"
                raise Invalid(
                    "labels_differ", f"the first rows lack the labels {listing(new)}; {advice}"
                )
            yield replace(table, labels={name: labels.get(name, [None] * count) for name in names})
    if names is None and empty is not None:
        yield empty


def _coordinates(axes: Sequence[Axis], rows: range) -> dict[str, Cells]:
    """Among several axes, one with no coordinate gives its steps."""
    names = (name for axis in axes for name in axis.coordinates or [axis.name] * (len(axes) > 1))
    return {name: RowLabels(axes, rows).cells(name) for name in names}
