"""Parts of the queries that read history."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    DateTime,
    FromClause,
    Numeric,
    Select,
    Text,
    and_,
    cast,
    func,
    select,
)

from podwake.kinds.base import Requirement
from podwake.model.selectors import Selector

Query = Select[*tuple[Any, ...]]


def required(selector: Selector) -> dict[str, str]:
    return {r.key: r.values[0] for r in selector if r.operator == "In" and len(r.values) == 1}


def matching(labels: ColumnElement[Any], selector: Selector) -> ColumnElement[bool]:
    def meets(r: Requirement) -> ColumnElement[bool]:
        value = func.jsonb_extract_path_text(labels, r.key)
        if r.operator in ("Gt", "Lt"):
            number = cast(func.substring(value, "^[0-9]+$"), Numeric)
            bound = int(r.values[0])
            return (number > bound if r.operator == "Gt" else number < bound).is_(True)
        holds = (value.in_(r.values) if r.values else value.is_not(None)).is_(True)
        return holds if r.operator in ("In", "Exists") else ~holds

    return and_(*map(meets, selector))


def fields(table: FromClause, names: Sequence[str]) -> Query:
    return select(*columns(table, names))


def columns(table: FromClause, names: Sequence[str]) -> list[ColumnElement[Any]]:
    """Times as seconds, and states as text, which msgspec decodes straight into records."""
    named = (table.c[name] for name in names)
    return [
        seconds(c) if isinstance(c.type, DateTime) else cast(c, Text) if c.name == "state" else c
        for c in named
    ]


def seconds(at: ColumnElement[Any]) -> ColumnElement[float]:
    return func.date_part("epoch", at)


def time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)
