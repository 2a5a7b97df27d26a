"""Telling a full disk and an absent database from other failures."""

import errno
import sqlite3

from sqlalchemy.exc import DBAPIError, OperationalError

_POSTGRES_DISK_FULL = "53100"
#: SQLite reports no room for its shared memory as an I/O error.
_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def is_disk_full(error: BaseException) -> bool:
    cause = error.orig if isinstance(error, DBAPIError) else error
    return (
        getattr(cause, "sqlite_errorcode", None) in _SQLITE_FULL
        or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
        or getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    )


def is_unavailable(error: BaseException) -> bool:
    """The database is down, restarting or overloaded, so the same work may succeed later."""
    if not isinstance(error, DBAPIError) or is_disk_full(error):
        return False
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    return error.connection_invalidated or isinstance(error, OperationalError)
