"""Parts of the queries that read history."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    DateTime,
    FromClause,
    Numeric,
    Select,
    Text,
    and_,
    any_,
    cast,
    func,
    literal,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from podwake.kinds.base import Requirement
from podwake.model.selectors import Selector

Query = Select[*tuple[Any, ...]]


def required(selector: Selector) -> list[dict[str, str]]:
    """Sets of labels, one of which all that match the selector have."""
    listing = [r for r in selector if r.operator == "In"]
    if single := {r.key: r.values[0] for r in listing if len(r.values) == 1}:
        return [single]
    return [{r.key: value} for r in listing[:1] for value in r.values]


def contains_any(labels: ColumnElement[Any], options: list[dict[str, str]]) -> ColumnElement[bool]:
    encoded = [msgspec.json.encode(one).decode() for one in options]
    return labels.bool_op("@>")(any_(cast(literal(encoded, ARRAY(Text)), ARRAY(JSONB))))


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
