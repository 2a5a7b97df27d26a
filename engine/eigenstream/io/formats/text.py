"""Bytes → text."""

from typing import Any


def decode(data: bytes) -> str:
    """By its byte-order mark, or as UTF-8, or as Windows-1252."""
    from bs4.dammit import UnicodeDammit

    decoded: Any = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return str(decoded.unicode_markup) if data else ""
