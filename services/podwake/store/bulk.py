"""Writes many rows in one statement, by sending them as one JSON document.

A row is a dict by column name, in which a time is Unix seconds and a missing column is null.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import (
    Column,
    Connection,
    DateTime,
    Double,
    Executable,
    Select,
    Table,
    Text,
    bindparam,
    cast,
    column,
    delete,
    func,
    select,
    tuple_,
)
from sqlalchemy.dialects.postgresql import JSONB, insert

__all__ = ["Row", "Table", "appending", "deleting", "putting", "run", "source"]

Row = dict[str, Any]

_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


def source(columns: Sequence[Column[Any]]) -> Select[*tuple[Any, ...]]:
    """Selects these columns from the rows that `run` is given."""
    times = {c.name for c in columns if isinstance(c.type, DateTime)}
    sent = [column(c.name, Double if c.name in times else c.type) for c in columns]
    rows = func.jsonb_to_recordset(cast(bindparam("rows", type_=Text), JSONB))
    typed = rows.table_valued(*sent).render_derived(with_types=True)
    return select(*(func.to_timestamp(c).label(c.name) if c.name in times else c for c in typed.c))


def run(connection: Connection, statement: Executable, rows: Sequence[Row]) -> Any:
    document = msgspec.json.encode(rows)
    if b"\\u0000" in document:  # the one character that Postgres cannot store
        document = _NUL.sub(rb"\1\\ufffd", document)
    return connection.execute(statement, {"rows": document.decode()})


@cache
def appending(table: Table) -> Executable:
    """Adds the rows whose key is new."""
    columns = [c for c in table.c if c.identity is None]
    return insert(table).from_select(columns, source(columns)).on_conflict_do_nothing()


@cache
def putting(table: Table) -> Executable:
    adding = insert(table).from_select(list(table.c), source(list(table.c)))
    updated = {c.name: adding.excluded[c.name] for c in table.c if not c.primary_key}
    return adding.on_conflict_do_update(index_elements=list(table.primary_key), set_=updated)


@cache
def deleting(table: Table) -> Executable:
    key = list(table.primary_key)
    return delete(table).where(tuple_(*key).in_(source(key)))
