"""Times and durations, as users write them and as parts are named."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

from eigenstream.errors import Invalid, quote

#: The years 1 to 9999, in Unix seconds.
EARLIEST, LATEST = -62_135_596_800, 253_402_300_799

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PART_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z")
_DATE_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])([012]\d[0-5]\d)?")
# In a query string, an offset's unescaped + arrives as a space.
_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d(:?\d\d)?$)")


def seconds_in(duration: str) -> int:
    """
    >>> seconds_in("15m")
    900
    """
    return int(duration[:-1]) * _SECONDS[duration[-1]]


def parse_time(value: Any) -> float:
    """ISO 8601, a datetime or Unix seconds → Unix seconds. UTC unless it says otherwise."""
    seconds = _seconds(value)
    if not EARLIEST <= seconds <= LATEST:
        advice = "give ISO 8601, such as 2027-01-02T08:00:00Z, or Unix seconds (not milliseconds)"
        raise Invalid("invalid_time", f"{quote(value)} is not a time; {advice}")
    if spells_date(seconds) and "-" not in str(value):
        advice = "write it in ISO 8601 with dashes, such as 2027-01-02 or 2027-01-02T08:00"
        raise Invalid("invalid_time", f"{seconds:.0f} could be a date or Unix seconds; {advice}")
    return seconds


def spells_date(number: float) -> bool:
    """
    >>> spells_date(20270102), spells_date(202701020830), spells_date(20270100)
    (True, True, False)
    """
    return number % 1 == 0 and _DATE_DIGITS.fullmatch(f"{number:.0f}") is not None


def format_time(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=math.floor(seconds))).isoformat().replace("+00:00", "Z")


def start_of(part: str) -> float | None:
    """A part is timed if its name is its start, as `format_time` writes it."""
    seconds = _seconds(part) if _PART_NAME.fullmatch(part) else math.nan
    return None if math.isnan(seconds) else seconds


def _seconds(value: Any) -> float:
    try:
        if isinstance(value, str):
            value = _from_text(value.strip())
        if isinstance(value, datetime):
            return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
        is_number = type(value) is not bool and isinstance(value, Real | Decimal)
        return float(value) if is_number else math.nan
    except (ValueError, OverflowError):
        return math.nan


def _from_text(text: str) -> float | datetime:
    try:
        return float(text)
    except ValueError:
        return datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", text) if " " in text else text.upper())
