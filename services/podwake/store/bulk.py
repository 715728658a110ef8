"""Statements that write many rows, which are sent as one JSON document.

A row is a dict by column name, in which a time is Unix seconds and a missing column is null.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any

import msgspec
from sqlalchemy import (
    Column,
    DateTime,
    Delete,
    Double,
    Insert,
    Select,
    SmallInteger,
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

__all__ = ["Row", "Table"]

Row = dict[str, Any]
Rows = Select[*tuple[Any, ...]]
Source = Callable[[Sequence[Column[Any]]], Rows]
Write = Callable[[Table, Source], Insert | Delete]

DOCUMENT_BYTES = 8 * 1024 * 1024
"""Postgres refuses a jsonb value of 256 MB, and needs many times its size to parse one."""

_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


def document(rows: Sequence[Row]) -> str:
    return storable(msgspec.json.encode(rows))


def storable(encoded: bytes) -> str:
    """The JSON, as text that Postgres can parse."""
    if b"\\u0000" in encoded:  # the one character that Postgres cannot store
        encoded = _NUL.sub(rb"\1\\ufffd", encoded)
    return encoded.decode()


def size(row: Row) -> int:
    return len(msgspec.json.encode(row))


def parts(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Split the rows into documents of about `DOCUMENT_BYTES`."""
    start = total = 0
    for end, row in enumerate(rows, 1):
        total += size(row)
        if total >= DOCUMENT_BYTES or end == len(rows):
            yield rows[start:end]
            start, total = end, 0


def source(parameter: str, columns: Sequence[Column[Any]], partitions: Any = None) -> Rows:
    """A SELECT of `columns` from the JSON document that is bound to `parameter`.

    If `partitions` is given, only the rows of those partitions are selected.
    """
    forms = [_sent_form(c) for c in columns]
    types = {"partition": SmallInteger()} | {name: kind for name, kind, _ in forms}
    rows = func.jsonb_to_recordset(cast(bindparam(parameter, type_=Text), JSONB))
    sent = rows.table_valued(*starmap(column, types.items())).render_derived(with_types=True).c
    query = select(
        *(
            convert(sent[name]).label(c.name) if convert else sent[name]
            for c, (name, _, convert) in zip(columns, forms, strict=True)
        )
    )
    return query if partitions is None else query.where(sent.partition.in_(partitions))


def _sent_form(c: Column[Any]) -> tuple[str, Any, Callable[[Any], Any] | None]:
    """The name and type of what a row has for this column, and the SQL that converts it."""
    if sent_as := c.info.get("sent_as"):
        return sent_as[0], Text(), sent_as[1]
    if isinstance(c.type, DateTime):
        return c.name, Double(), func.to_timestamp
    return c.name, c.type, None


def appending(table: Table, rows: Source) -> Insert:
    """Inserts the rows, skipping any whose key exists."""
    columns = [c for c in table.c if c.identity is None]
    return insert(table).from_select(columns, rows(columns)).on_conflict_do_nothing()


def putting(table: Table, rows: Source) -> Insert:
    """Inserts the rows, replacing any whose key exists."""
    adding = insert(table).from_select(list(table.c), rows(list(table.c)))
    updated = {c.name: adding.excluded[c.name] for c in table.c if not c.primary_key}
    return adding.on_conflict_do_update(index_elements=list(table.primary_key), set_=updated)


def deleting(table: Table, rows: Source) -> Delete:
    """Deletes the rows, matching on partition as well as key.

    After the number of partitions changes, another partition may have taken a row over.
    """
    key = [*table.primary_key, table.c.partition]
    return delete(table).where(tuple_(*key).in_(rows(key)))
