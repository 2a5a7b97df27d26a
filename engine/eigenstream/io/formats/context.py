"""What a reader is told besides the bytes."""

from typing import NamedTuple

from eigenstream.data.tables import MAX_FIELDS
from eigenstream.errors import TooLarge
from eigenstream.options import Names, TableOptions


class ReadContext(NamedTuple):
    options: TableOptions
    #: The names that earlier rows had. They settle whether a line of numbers is a header.
    fields: Names = ()
    max_columns: int = MAX_FIELDS
    #: The most that compressed input may decode to.
    max_bytes: float = float("inf")

    def check_decoded_size(self, size: int) -> None:
        if size > self.max_bytes:
            message = f"the body decodes to more than the limit of {self.max_bytes:,.0f} bytes"
            raise TooLarge("body_too_large", f"{message}; send fewer rows at a time")
