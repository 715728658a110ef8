"""Times on their way to and from Postgres. Elsewhere they are Unix seconds."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, func


def seconds(at: ColumnElement[Any]) -> ColumnElement[float]:
    return func.date_part("epoch", at)


def time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)
