"""Logging to standard error, as text or as JSON."""

import json
import logging

from ..settings import LogFormat


def configure_logging(log_format: LogFormat = "text", level: int = logging.INFO) -> None:
    """Log thawrec's records from `level` upward, and other libraries' from WARNING upward."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonFormatter() if log_format == "json" else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("thawrec").setLevel(level)
    # kafka-python logs every retry during an outage, which the service reports once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"at": record.created, "level": record.levelname, "logger": record.name, "message": record.getMessage()}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)
