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
        self.file: str | None = None
        #: Whether the row may be a footer. The advice waits until its number in the file is known.
        self.may_end_table = False

    def __str__(self) -> str:
        place = [] if self.file is None else [f"file {quote(self.file)}"]
        if self.row is not None:
            place.append(f"row {self.row}")
        if self.column is not None:
            place.append(f"column {quote(self.column)}")
        message = self.message
        if self.may_end_table and (self.row or 0) > 1:
            message += f"; if the table ends above it, say max_rows={(self.row or 0) - 1}"
        return f"{', '.join(place)}: {message}" if place else message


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


class error_location:  # a class, since a generator would cost a microsecond for each block
    """Gives errors in a block of rows their place: `first` rows come before it, in `file`."""

    def __init__(self, first: int, file: str | None = None) -> None:
        self._first = first
        self._file = file

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, EigenstreamError):
            error.row = None if error.row is None else error.row + self._first
            error.file = error.file or self._file


def needs_extra(what: str, extra: str) -> Unsupported:
    advice = f"install it with pip install 'eigenstream[{extra}]'"
    return Unsupported(
        "unsupported_source", f"{what} needs Eigenstream's extra [{extra}]; {advice}"
    )


def quote(value: object) -> str:
    """A user's value, short and printable enough for a message."""
    text = str(value)
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:200])
    return f'"{shown}…"' if len(text) > 200 else f'"{shown}"'


def listing(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(quote, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
