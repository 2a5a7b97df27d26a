"""What a reader is told besides the bytes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from eigenstream.data.reading import UNREMARKABLE, Reading
from eigenstream.data.schema import Schema, choose_variable, numbered
from eigenstream.data.tables import MAX_FIELDS
from eigenstream.errors import Invalid, TooLarge
from eigenstream.options import ApplyOptions, Names, TableOptions


class ReadContext(NamedTuple):
    options: TableOptions = TableOptions()
    #: What earlier rows fixed. Its names settle whether a line of numbers is a header.
    schema: Schema = Schema()
    max_columns: int = MAX_FIELDS
    #: The most that compressed input may decode to.
    max_bytes: float = float("inf")

    @property
    def remembered(self) -> Reading:
        """How the rows of the model that is being applied were read."""
        return self.schema.reading if isinstance(self.options, ApplyOptions) else UNREMARKABLE

    @property
    def variables(self) -> Names:
        """Those that the options name."""
        variable = self.options.variable
        return (variable,) if isinstance(variable, str) else variable or ()

    @property
    def wanted_variables(self) -> Names:
        """Those that the options name, or else the arrays that a model was told to read."""
        remembered = self.remembered
        return self.variables or (remembered.variable if remembered.feature_dims else ())

    def forgetting(self) -> "ReadContext":
        return self._replace(schema=replace(self.schema, reading=UNREMARKABLE))

    def chosen_variables(
        self,
        has: Callable[[str], bool],
        candidates: Callable[[], list[str]],
        default: str | None = None,
    ) -> list[str]:
        """Those of a group to read. It may hold only some of several, and the next the others."""
        wanted = self.wanted_variables or ((default,) if default else ())
        if found := [name for name in wanted if has(name)]:
            return found
        return [choose_variable(candidates(), next(iter(wanted), None), "group")]

    @property
    def has_names(self) -> bool:
        """Whether earlier rows named their columns."""
        columns = self.schema.columns
        return bool(columns) and not set(columns) <= set(numbered("x", len(self.schema.fields)))

    def check_decoded_size(self, size: int) -> None:
        if size > self.max_bytes:
            message = f"the body decodes to more than the limit of {self.max_bytes:,.0f} bytes"
            raise TooLarge("body_too_large", f"{message}; send fewer rows at a time")

    def vector_field(self, names: Names, candidates: Sequence[int]) -> int | None:
        """Which of a table's fields that hold lists is the data. None if the others are."""
        if not candidates:
            return None
        wanted = self.variables
        if not wanted:
            folded = [name.casefold() for name in names]
            chosen = getattr(self.options, "columns", None) or ()
            known = {str(name).casefold() for name in (*chosen, *self.schema.columns[:1])}
            excluded = {str(name).casefold() for name in getattr(self.options, "exclude", ())}
            candidates = [index for index in candidates if folded[index] not in excluded]
            if not (candidates and known.isdisjoint(folded)):
                return None
        lists = [names[index] for index in candidates]
        wanted = wanted or tuple(name for name in self.remembered.variable if name in lists)
        if len(wanted) > 1:
            raise Invalid("invalid_option", "variable may name only one column of a table")
        return candidates[lists.index(choose_variable(lists, next(iter(wanted), None), "table"))]
