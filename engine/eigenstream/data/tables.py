"""Rows on their way in (Table) and on their way out (ResultTable)."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from eigenstream.data.grids import Grid
from eigenstream.data.reading import UNREMARKABLE, Reading
from eigenstream.data.row_labels import RowLabels
from eigenstream.data.schema import numbered
from eigenstream.errors import Invalid, TooLarge
from eigenstream.options import Names

#: Moments of this many columns take 2 GB.
MAX_COLUMNS = 16_384
#: The widest rows that are read at all.
MAX_FIELDS = 50_000_000
#: Squares of values up to this, weighted and summed, still fit in float64.
MAX_VALUE = 1e100
#: Text that stands for no value, in lower case. A spreadsheet's errors are among it.
MISSING_TEXT = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "nat", "-1.#ind", "1.#qnan"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
_NUMBER_LIKE = re.compile(
    r"[\s'(=\"]*[-+−]?[$€£¥]?\s?[-+−]?(\d{1,3}([,.'’\s]\d{3})+([.,]\d+)?|\d+([.,]\d*)?|[.,]\d+)"
    r"([eEdD][-+−]?\d+)?\s?[%$€£¥]?[\s,;)\"-]*"
)

_LABEL_KINDS = ("index", "category", "partition", "header", "list")
_SCORE_NAME = re.compile(r"PC[0-9]+", re.IGNORECASE)

Cells = list[Any]


@dataclass(frozen=True)
class Table:
    """Rows as they were read, before anything is known to be a column or a label."""

    #: rows × fields, of any real dtype; NaN wherever a cell is not a number. It may be CSR.
    values: np.ndarray
    names: Names | None = None
    #: The fields that have a cell which is neither a number nor missing.
    non_numeric: frozenset[int] = frozenset()
    #: Gives some fields' cells as they were written, where `values` loses that.
    read_cells: Callable[[Sequence[int]], list[Cells]] | None = None
    #: The labels, if the source itself says which they are.
    labels: frozenset[int] | None = None
    grid: Grid | None = None
    #: What the source says that a field is: "boolean", "float32", or one of the kinds of label.
    kinds: Mapping[int, str] = field(default_factory=dict)
    reading: Reading = UNREMARKABLE
    #: Labels that are not among the fields, since an array holds only numbers.
    row_labels: RowLabels | None = None
    #: The fields that were there before the table was transposed, and that gave no row.
    left_out: Names = ()

    def cells(self, fields: Sequence[int]) -> list[Cells]:
        if self.read_cells is not None:
            return self.read_cells(fields)
        columns = (self.values[:, index] for index in fields)
        return [(c.astype(float) if c.dtype.kind == "f" else c).tolist() for c in columns]

    def is_declared_label(self, index: int) -> bool:
        return self.kinds.get(index) in _LABEL_KINDS

    def with_labels(self, labels: Mapping[str, Cells], kind: str) -> "Table":
        """With these as its last fields. One that it has already is only marked as of that kind."""
        count, width = self.values.shape
        names = self.names or numbered("x", width)
        kinds = {names.index(name): kind for name in labels if name in names}
        new = {name: cells for name, cells in labels.items() if name not in names}
        added, places = list(new.values()), range(width, width + len(new))
        order: Any = "F" if self.values.flags.f_contiguous else "C"
        values = np.empty((count, places.stop), np.result_type(self.values, np.float32), order)
        values[:, :width], wordy = self.values, set()
        for place, cells in zip(places, added, strict=True):
            values[:, place] = [cell if isinstance(cell, Real) else np.nan for cell in cells]
            if not all(isinstance(cell, Real | None) for cell in cells):
                wordy.add(place)

        def read_cells(fields: Sequence[int]) -> list[Cells]:
            own = iter(self.cells([index for index in fields if index < width]))
            return [next(own) if index < width else added[index - width] for index in fields]

        return replace(
            self,
            values=values,
            names=(*names, *new),
            non_numeric=self.non_numeric | wordy,
            read_cells=read_cells,
            labels=None if self.labels is None else self.labels.union(places),
            kinds={**self.kinds, **kinds, **dict.fromkeys(places, kind)},
        )

    def slicer(self) -> Callable[[slice], "Table"]:
        """Gives some of its rows. The slices share one reading of its cells."""
        cells, labels = cache(self.cells), self.row_labels

        def some(rows: slice) -> Table:
            return replace(
                self,
                values=self.values[rows],
                read_cells=lambda fields: [column[rows] for column in cells(tuple(fields))],
                row_labels=labels and labels._replace(rows=labels.rows[rows]),
            )

        return some


@dataclass(frozen=True)
class ResultTable:
    """A result: named columns of numbers, and the labels that travel with its rows."""

    columns: Names
    values: np.ndarray
    labels: Mapping[str, Cells] = field(default_factory=dict)
    #: The name of the one column of vectors that the numbers are to be written as.
    vector: str | None = None

    def flat_names(self) -> list[str]:
        """The labels and then the columns. A label that would be read as a result is renamed."""
        columns = self.columns if self.vector is None else (self.vector,)
        taken, names = {name.casefold() for name in (*columns, *self.labels)}, []
        results = {name.casefold() for name in columns}
        for name in self.labels:
            if name.casefold() in results or ("pc1" in results and _SCORE_NAME.fullmatch(name)):
                while (name := f"label_{name}").casefold() in taken:
                    pass
            names.append(name)
        return [*names, *columns]


def join_results(tables: Sequence[ResultTable]) -> ResultTable:
    if len(tables) == 1:
        return tables[0]
    labels = {n: [cell for table in tables for cell in table.labels[n]] for n in tables[0].labels}
    return replace(tables[0], values=np.concatenate([t.values for t in tables]), labels=labels)


def is_gap(cell: Any) -> bool:
    return str(cell).strip().lower() in MISSING_TEXT


def looks_like_number(text: str) -> bool:
    """Whether a person would read it as one, like 1,234.5 or $5. Such text is not a label."""
    return len(text) < 64 and _NUMBER_LIKE.fullmatch(text) is not None


def check_width(width: int, max_columns: int) -> None:
    if width > max_columns:
        message = f"rows have {width:,} values; the limit is {max_columns:,} columns"
        if width <= MAX_FIELDS:
            message += (
                ". Fit wider data with `eigenstream fit` or es.fit, which need no Moments; "
                "a service takes the model's .zip at POST models"
            )
        raise TooLarge("too_many_columns", message)


def check_real(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise Invalid("not_real_numbers", f"the array holds {dtype}; it must hold real numbers")


def check_real_matrix(dtype: np.dtype, shape: Sequence[int]) -> None:
    check_real(dtype)
    if len(shape) != 2:
        raise Invalid(
            "not_a_matrix", f"the array has {len(shape)} dimensions; reshape it to rows × columns"
        )


def ragged(row: int, found: int, expected: int) -> Invalid:
    return Invalid("ragged_rows", f"{found} values where {expected} were expected", row)


def check_values(values: np.ndarray, columns: Names, first_row: int = 0) -> None:
    """Refuse the first value that is not finite or is too large to square."""
    with np.errstate(invalid="ignore", over="ignore"):
        usable = np.abs(values) <= np.float64(MAX_VALUE)
    if usable.all():
        return
    row, column = map(int, np.unravel_index(np.argmin(usable), usable.shape))
    place = first_row + row + 1, columns[column]
    if np.isnan(values[row, column]):
        raise Invalid(
            "missing_value",
            "the value is missing or NaN; to leave such rows out, say missing=drop",
            *place,
        )
    raise Invalid("value_out_of_range", "the value is infinite or beyond ±1e100", *place)
