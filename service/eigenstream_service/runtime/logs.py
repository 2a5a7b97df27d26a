"""The log: a JSON object on each line of standard error, with no rows and no credentials."""

import json
import logging
import logging.config
import re
import traceback
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.exc import DBAPIError, OperationalError

_CREDENTIALS = re.compile(r"(?<=://)\S*(?=@)|(?<=password=)[^\s&]+", re.IGNORECASE)


def redacted(text: str) -> str:
    """
    >>> redacted("postgresql://ann:s3cret@db/x?password=s3cret")
    'postgresql://***@db/x?password=***'
    """
    return _CREDENTIALS.sub("***", text)


def cause_of(error: BaseException) -> str:
    """Only system and database errors keep their messages, since others may quote data."""
    if isinstance(error, OperationalError | OSError):
        cause = error.orig if isinstance(error, DBAPIError) else error
        return f"{type(cause).__name__}: {redacted(' '.join(str(cause).split()))}"
    return type(error).__name__


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": redacted(record.getMessage().strip()),
        }
        entry |= {k: v for k, v in getattr(record, "facts", {}).items() if v is not None}
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = cause_of(error)
            if not isinstance(error, OperationalError):
                frames = traceback.extract_tb(error.__traceback__)
                entry["trace"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        return json.dumps(entry)


def log_config(level: str) -> dict[str, Any]:
    """For `logging.config.dictConfig`. Libraries stay quiet, since their debugging shows data."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "eigenstream_service": {"level": level.upper()},
            "uvicorn.error": {"level": "WARNING" if level == "warning" else "INFO"},
        },
    }


def configure_logs(level: str) -> None:
    logging.config.dictConfig(log_config(level))
    logging.captureWarnings(True)
