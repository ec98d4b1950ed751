"""Log lines on standard error: an event and its fields, as JSON or as text."""

import json
import logging
import sys
from datetime import UTC, datetime

_logger = logging.getLogger("nearwise")
# A server inside another program stays quiet unless that program sets up logging.
_logger.addHandler(logging.NullHandler())


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def log_bug(event: str, error: BaseException, **fields: object) -> None:
    _logger.error(event, exc_info=error, extra={"fields": fields})


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool):
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), record.getMessage()
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            line = {"time": time, "level": level, "event": event, "pid": record.process}
            return json.dumps(line | fields)
        # JSON's escapes keep users' text on its line and control codes out of the terminal.
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return " ".join((time, level, event, *pairs))


def set_up_logs(log_format: str) -> None:
    as_json = log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], force=True)
    _logger.setLevel(logging.INFO)
