"""The log of a long-running command, as text or as one JSON object a line."""

import io
import json
import logging
import sys
import threading
from datetime import UTC, datetime

from lineage_sentinel.cli.options import LogStyle
from lineage_sentinel.cli.output import text
from lineage_sentinel.events.secrets import scrub


class _Formatter(logging.Formatter):
    """A caller adds fields with `extra={"fields": {...}}`."""

    def __init__(self, style: LogStyle) -> None:
        super().__init__()
        self._is_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = scrub(record.getMessage())
        trace = scrub(self.formatException(record.exc_info)) if record.exc_info else None
        if not self._is_json:
            # Indented, so that a name with a line break in it cannot pass for another entry.
            body = text("\n".join(filter(None, (message, trace)))).plain.replace("\n", "\n    ")
            return f"{at} {record.levelname} {body}"
        line = {"at": at, "level": record.levelname.lower(), "logger": record.name}
        line |= {"message": message, **getattr(record, "fields", {})}
        return json.dumps(line | ({"trace": trace} if trace else {}), default=str)


class _Printed(io.TextIOBase):
    """Stands for standard error, so that a console receiver or a last error is JSON too."""

    def write(self, printed: str) -> int:
        if printed.strip():
            logging.getLogger("stderr").warning("%s", printed.strip())
        return len(printed)


def start_logging(style: LogStyle) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # a log that cannot be written has nowhere to say so
    threading.excepthook = _log_death
    if style == "json":
        sys.stderr = _Printed()
    logging.getLogger("lineage_sentinel").setLevel(logging.INFO)


def _log_death(death: threading.ExceptHookArgs) -> None:
    """Python's own report is neither JSON nor free of secrets."""
    name = death.thread and death.thread.name
    logging.getLogger(__name__).error("the thread %s has died", name, exc_info=death.exc_value)
