"""What a reader is told besides the bytes."""

from dataclasses import dataclass

from eigenstream.options import Names
from eigenstream.tables import MAX_COLUMNS


@dataclass(frozen=True)
class Hints:
    header: bool | None = None
    #: The names that earlier rows had. They settle whether a line of numbers is a header.
    fields: Names = ()
    max_columns: int = MAX_COLUMNS
