"""The queries of `StoredPast` on the table of causes."""

from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    exists,
    func,
    or_,
    select,
    tuple_,
    union_all,
)

from podwake.kinds.pod import POD
from podwake.model.causes import CauseCount, CauseFilter, StoredCause, Unexamined
from podwake.store import bulk, sql
from podwake.store.tables import cause_backfill, cause_queue, causes, objects

_FIELDS = StoredCause.__struct_fields__


def latest(
    connection: Connection, which: CauseFilter, limit: int | None, before: tuple[float, str] | None
) -> list[StoredCause]:
    rows = _rows(which)
    query = sql.fields(rows, _FIELDS).where(*_conditions(rows, which))
    if before:
        query = query.where(tuple_(rows.c.at, rows.c.id) < (sql.time(before[0]), before[1]))
    query = query.order_by(rows.c.at.desc(), rows.c.id.desc()).limit(limit)
    found = connection.execute(query, _parameters(which))
    return [StoredCause(**dict(zip(_FIELDS, row, strict=True))) for row in found]


def counts(connection: Connection, which: CauseFilter) -> list[CauseCount]:
    rows = _rows(which)
    c = rows.c
    restarts = func.coalesce(func.sum(c.times).filter(c.restart), 0)
    query = select(c.cause, func.count().filter(~c.restart), restarts)
    query = query.where(*_conditions(rows, which)).group_by(c.cause)
    found = [CauseCount(*row) for row in connection.execute(query, _parameters(which))]
    return sorted(found, key=lambda one: (-one.pods - one.restarts, one.cause))


def unexamined(connection: Connection, which: CauseFilter, limit: int) -> Unexamined:
    q, o = cause_queue.c, objects.c
    waiting = union_all(
        select(q.uid, q.since, q.at).where(~q.examined),
        select(o.uid, o.created_at, func.coalesce(o.deleted_at, func.now())).where(
            exists(cause_backfill.select()),
            o.kind == POD,
            o.uid > select(cause_backfill.c.after_uid).scalar_subquery(),
        ),
    ).subquery()
    w = waiting.c
    query = (
        select(w.uid, sql.seconds(func.min(w.since)), func.count().over())
        .where(w.at >= sql.time(which.since), w.since <= sql.time(which.until))
        .where(~exists().where(causes.c.id == w.uid))  # a pod that has ended is done with
        .group_by(w.uid)
        .order_by(func.max(w.at).desc(), w.uid)
    )
    if same := _same_place(objects, which):
        query = query.where(w.uid.in_(select(o.uid).where(o.kind == POD, *same)))
    rows = connection.execute(query.limit(limit)).all()
    return Unexamined(rows[0][2] if rows else 0, {uid: since for uid, since, _ in rows})


def _rows(which: CauseFilter) -> FromClause:
    if not which.unstored:
        return causes
    stored = select(causes).where(causes.c.id.not_in([row.id for row in which.unstored]))
    return union_all(stored, bulk.source("unstored", list(causes.c))).subquery()


def _parameters(which: CauseFilter) -> dict[str, Any]:
    return {"unstored": bulk.document(msgspec.to_builtins(which.unstored))}


def _conditions(rows: FromClause, which: CauseFilter) -> list[ColumnElement[bool]]:
    c, until = rows.c, sql.time(which.until)
    found = [c.at >= sql.time(which.since), or_(c.at <= until, c.since <= until)]
    if which.owner:
        kind, name = which.owner
        found.append(
            (c.workload_kind == kind) & (c.workload_name == name)
            | (c.owner_kind == kind) & (c.owner_name == name)
        )
    if which.selector:
        found.append(sql.matching(c.labels, which.selector))
    if labels := sql.required(which.selector):
        found.append(sql.contains_any(c.labels, labels))  # for the index
    if which.cause:
        found.append(c.chain.contains([which.cause]))
    return [*found, *_same_place(rows, which)]


def _same_place(table: FromClause, which: CauseFilter) -> list[ColumnElement[bool]]:
    wanted = {"name": which.name, "node": which.node}
    found = [table.c[column] == value for column, value in wanted.items() if value]
    if which.namespaces is not None:
        found.append(table.c.namespace.in_(which.namespaces))
    return found
