"""Refusals. Each says what is wrong, where, and what to do."""

from collections.abc import Sequence


class EigenstreamError(ValueError):
    """Input that is refused. `code` is stable, and `row` counts from 1."""

    def __init__(
        self, code: str, message: str, row: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(code, message, row, column)
        self.code = code
        self.message = message
        self.row = row
        self.column = column

    def __str__(self) -> str:
        place = [] if self.row is None else [f"row {self.row}"]
        if self.column is not None:
            place.append(f"column {quote(self.column)}")
        return f"{', '.join(place)}: {self.message}" if place else self.message


class Unreadable(EigenstreamError):
    """The bytes are not what their format requires."""


class Unsupported(EigenstreamError):
    """A format that Eigenstream does not read or write."""


class Invalid(EigenstreamError):
    """Readable, but wrong."""


class NotPossible(EigenstreamError):
    """A sound request that cannot be met as things stand."""


class TooLarge(EigenstreamError):
    """Past a stated limit."""


def quote(value: object) -> str:
    """A user's value, short and printable enough for a message."""
    text = str(value)
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:200])
    return f'"{shown}…"' if len(text) > 200 else f'"{shown}"'


def listing(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(quote, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
