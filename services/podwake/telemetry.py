"""Structured logs, on standard error."""

import logging
import os
import socket
import sys
import traceback

import structlog

from podwake.errors import PodwakeError
from podwake.settings import Settings

PROCESS = f"{socket.gethostname()}:{os.getpid()}"


def configure(settings: Settings) -> None:
    render = structlog.processors
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            render.add_log_level,
            render.TimeStamper(fmt="iso", key="time"),
            render.JSONRenderer()
            if settings.log_format == "json"
            else render.LogfmtRenderer(key_order=["time", "level", "event"], bool_as_flag=False),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            logging.getLevelNamesMapping()[settings.log_level.upper()]
        ),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.lastResort = _FromLibraries(logging.WARNING)


class _FromLibraries(logging.Handler):
    """Makes one log line of what a library logs. Python would print its whole traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        about = {"library": record.name}
        if record.exc_info and (error := record.exc_info[1]):
            about["error"] = describe(error)
        structlog.get_logger().warning(record.getMessage().partition("\n")[0], **about)


def describe(error: BaseException) -> str:
    """Describe an error for the log.

    The text of an error that is not podwake's own can quote an object, and so a secret. For those,
    give only the type and where it was raised.
    """
    if isinstance(error, PodwakeError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    where = " < ".join(f"{os.path.basename(f.filename)}:{f.lineno}" for f in reversed(frames))
    return f"{type(error).__name__} at {where}"
