"""Logs as lines of JSON on stderr."""

import logging
import re

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter(
            "%(levelname)s %(name)s %(message)s",
            rename_fields={"levelname": "level", "name": "logger"},
            # Kopf attaches all its settings to a record, and they have no JSON form.
            reserved_attrs=[*RESERVED_ATTRS, "settings"],
            timestamp=True,
        )
    )
    handler.addFilter(_redact)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("gputracker").setLevel(level.upper())
    logging.getLogger("kopf").setLevel(logging.INFO if level == "debug" else logging.ERROR)


def _redact(record: logging.LogRecord) -> bool:
    """Removes proxy passwords and the tracebacks of refused requests, both of which Kopf logs."""
    record.msg, record.args = re.sub(r"://[^/@\s]*@", "://", record.getMessage()), None
    error = record.exc_info[1] if record.exc_info else None
    if error is not None and hasattr(error, "status"):
        record.exc_info, record.error = None, f"HTTP {error.status}"
    return True
