"""The server's log, as a line of JSON for each event."""

import json
import logging
import traceback
from datetime import UTC, datetime

from doorward.gateway.infra.telemetry.timeline import CURRENT
from doorward.redaction import mask

REQUESTS = "doorward.requests"


class JsonLines(logging.Formatter):
    """A formatter that never writes an exception's text, which may quote a row or a message."""

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.name.partition(".")[0] != "doorward":  # asyncio's second line quotes exceptions.
            message = mask(message.partition("\n")[0])
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
            **getattr(record, "fields", {}),
        }
        if timeline := CURRENT.get():
            line["request_id"] = timeline.id
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
            line["stack"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps(line)


def configure(*, requests: bool) -> None:
    """Sends the log to stderr. Libraries log only warnings and errors: their details hold data."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    handler.addFilter(lambda r: r.levelno >= logging.WARNING or r.name.startswith("doorward"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("doorward").setLevel(logging.INFO)
    logging.getLogger(REQUESTS).disabled = not requests
