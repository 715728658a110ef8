"""Answers the questions of `model.past.Past` from Postgres. Every method blocks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Text,
    any_,
    func,
    literal,
    literal_column,
    or_,
    select,
    text,
    true,
    tuple_,
    union_all,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.kinds.registry import TYPES
from podwake.model.audit import Call, Minute, RefusedEvictions
from podwake.model.causes import CauseCount, CauseFilter, StoredCause, Unexamined
from podwake.model.past import (
    FOREVER,
    SKEW,
    Decision,
    Extent,
    Gap,
    Known,
    Recording,
    StoredFinding,
    T,
    Track,
    Transition,
    Version,
    Where,
)
from podwake.model.roster import Roster
from podwake.model.selectors import Selector
from podwake.store import causes, health, sql, tables
from podwake.store.database import Database
from podwake.store.tables import objects, versions

_NEIGHBOURS = 50
_DECODE = {kind: msgspec.json.Decoder(cls).decode for kind, cls in TYPES.items()}
_DECODE_POD = msgspec.json.Decoder(Pod).decode
_VERSION = (
    "kind",
    "state",
    "at",
    "deleted",
    "since",
    "log_id",
    "offset",
    "delayed_since",
    "happened_at",
)

_EVERY_NAMESPACE = text("""
    WITH RECURSIVE pairs AS (
        (SELECT kind, namespace FROM objects ORDER BY 1, 2 LIMIT 1)
        UNION ALL
        SELECT next.* FROM pairs p, LATERAL (
            SELECT kind, namespace FROM objects
            WHERE (kind, namespace) > (p.kind, p.namespace) ORDER BY 1, 2 LIMIT 1
        ) next
    ) SELECT DISTINCT namespace FROM pairs
""")
"""Skips through the index, where a plain DISTINCT would read a row for every object."""


@contextmanager
def snapshot(database: Database) -> Iterator["StoredPast"]:
    """History as of one instant: no read sees what is committed or pruned after the first."""
    with database.transaction() as connection:
        isolate(connection, "READ ONLY")
        yield StoredPast(connection)


def isolate(connection: Connection, access: Literal["READ ONLY", "READ WRITE"]) -> None:
    """Make a new transaction fit for `StoredPast`."""
    # A prepared statement may get one plan for all values, and here the best one varies.
    driver: Any = connection.connection.driver_connection
    driver.prepare_threshold = None
    # The usual idle timeout is for writers' locks. `replay` computes for longer between reads.
    connection.execute(
        text(
            f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, {access};"
            "SET LOCAL idle_in_transaction_session_timeout = '10min'"
        )
    )


class StoredPast:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def cluster(self) -> str:
        return self._connection.scalar(select(tables.installation.c.cluster)) or ""

    def cluster_name(self) -> str:
        return self._connection.scalar(select(tables.installation.c.name)) or ""

    def sees(self, kind: type[Object]) -> bool:
        return True

    def namespaces(self, where: Where[Object]) -> list[str]:
        query: Executable = _EVERY_NAMESPACE
        if where != Where(Object):
            query = select(objects.c.namespace).where(*_conditions(objects, where)).distinct()
        return [namespace for (namespace,) in self._rows(query)]

    def extent(self) -> Extent:
        first = select(func.min(versions.c.at)).scalar_subquery()
        begins_at = func.greatest(first, select(tables.horizon.c.at).scalar_subquery())
        query = sql.fields(tables.partitions, ("partition", "log_id", "offsets", "fresh_at"))
        rows = self._rows(
            query.add_columns(sql.seconds(begins_at)).where(
                tables.partitions.c.service == "history"
            )
        )
        return Extent(
            max((row[4] or 0 for row in rows), default=0),
            min((row[3] or 0 for row in rows), default=0),
            {
                (log_id, topic, partition): offset["next"]
                for partition, log_id, offsets, *_ in rows
                for topic, offset in (offsets or {}).items()
            },
        )

    def rosters(self) -> dict[str, Roster]:
        return health.rosters(self._connection)

    def gaps(self, since: float, until: float) -> list[Gap]:
        c = tables.gaps.c
        kinds = func.array_agg(c.kind.distinct())
        query = (
            select(sql.seconds(c.since), sql.seconds(func.max(c.until)), c.reason, kinds)
            .where(c.until > sql.time(since), c.since <= sql.time(until))
            .group_by(c.since, c.reason)
            .order_by(c.since)
        )
        return [Gap(*row) for row in self._rows(query)]

    def recordings(self) -> list[Recording]:
        query = sql.fields(tables.recordings, Recording._fields).order_by(tables.recordings.c.since)
        return [Recording(*row) for row in self._rows(query)]

    def known(self, where: Where[Object], limit: int | None = None) -> list[Known]:
        c = objects.c
        query = _known(where).order_by(c.name, c.created_at.desc(), c.deleted_at.desc())
        return [Known(*row) for row in self._rows(query.limit(limit))]

    def existing(
        self, where: Where[Object], since: float, until: float, skip: int, limit: int | None
    ) -> tuple[list[str], int]:
        c, at, end = objects.c, versions.c.at, sql.time(until)
        seen = select(versions.c.uid).where(versions.c.uid == c.uid, at <= end)
        found = _existing(where, since, until).where(seen.exists())
        changed = seen.where(at > sql.time(since)).exists()
        order = (c.deleted_at <= end).is_not(True), ~changed, c.namespace, c.name, c.uid
        rows = self._rows(found.order_by(*order).offset(skip).limit(limit))
        ((total,),) = self._rows(select(func.count()).select_from(found.subquery()))
        return [row.uid for row in rows], total

    def unready_pods(self, where: Where[Pod]) -> list[Pod]:
        live = _existing(where, FOREVER, FOREVER).subquery()
        latest = _latest(versions.c.uid == live.c.uid).lateral()
        state = latest.c.state  # A field that has its default value is not stored.
        finished = state["phase"].as_string().in_(("Succeeded", "Failed"))
        well = (state["ready"].as_boolean() | finished).is_(True)
        query = (
            sql.fields(latest, ("state",))
            .join_from(live, latest, true())
            .where(state["deletion_at"].as_string().is_not(None) | ~well)
        )
        return [_DECODE_POD(state) for (state,) in self._rows(query)]

    def neighbours(self, where: Where[Object], name: str) -> list[Known]:
        query, column = _known(where).limit(_NEIGHBOURS), objects.c.name
        after = query.where(column >= name).order_by(column)
        before = query.where(column < name).order_by(column.desc())
        return [Known(*row) for row in self._rows(union_all(after, before))]

    def states(
        self,
        where: Where[T],
        at: float = FOREVER,
        limit: int | None = None,
        selectors: Collection[Selector] = ((),),
    ) -> list[T]:
        found = _existing(where, at, at)
        if all(required := [sql.required(selector) for selector in selectors]):
            options = [one for some in required for one in some]
            ever = select(versions.c.uid).where(sql.contains_any(_labels(versions), options))
            found = found.where(objects.c.uid.in_(ever))
        known = found.subquery()
        latest = _latest(versions.c.uid == known.c.uid, versions.c.at <= sql.time(at)).lateral()
        query = (
            sql.fields(latest, ("kind", "state"))
            .join_from(known, latest, true())
            .where(~latest.c.deleted)
            .order_by(known.c.namespace, known.c.name)
        )
        if all(selectors):
            query = query.where(
                or_(*(sql.matching(latest.c.state["labels"], one) for one in set(selectors)))
            )
        states: list[Any] = [_DECODE[kind](state) for kind, state in self._rows(query.limit(limit))]
        return states

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        found = _existing(where, since, until).subquery()
        own, at = versions.c.uid == found.c.uid, versions.c.at
        parts = (
            _latest(own, at <= sql.time(since)),
            select(versions).where(own, at > sql.time(since), at <= sql.time(until)),
        )
        span = union_all(*(part.correlate(found) for part in parts)).lateral()
        query = sql.fields(span, _VERSION).join_from(found, span, true())
        ordered = sorted(
            map(_version, self._rows(query)),
            key=lambda v: (v.state.uid, v.at, v.state.revision, v.deleted),
        )
        return [Track(list(own)) for _, own in groupby(ordered, lambda v: v.state.uid)]

    def transitions(
        self, where: Where[Object], since: float, until: float, limit: int | None
    ) -> list[Transition]:
        c = versions.c
        new = (
            _latest(*_conditions(versions, where), c.at > sql.time(since), c.at <= sql.time(until))
            .where(c.reprojected.is_not(True))
            .order_by(c.uid.desc())  # pages need a total order
            .limit(limit)
            .subquery()
        )
        old = _latest(c.uid == new.c.uid, tuple_(*_order(versions)) < tuple_(*_order(new)))
        previous = old.lateral()
        query = (
            select(*sql.columns(previous, _VERSION), *sql.columns(new, _VERSION))
            .join_from(new, previous, true(), isouter=True)
            .order_by(*_order(new), new.c.uid)
        )
        half = len(_VERSION)
        return [
            Transition(_version(row[:half]) if row[0] else None, _version(row[half:]))
            for row in self._rows(query)
        ]

    def decisions(self, where: Where[Object], since: float, until: float) -> list[Decision]:
        table = tables.decisions
        query = sql.fields(table, Decision._fields).where(
            *_conditions(table, where), table.c.at.between(sql.time(since), sql.time(until))
        )
        return [Decision(*row) for row in self._rows(query.order_by(table.c.id))]

    def calls(self, where: Where[Object], since: float, until: float) -> list[Call]:
        table, fields = tables.audit_calls, Call.__struct_fields__
        query = sql.fields(table, fields).where(
            *_conditions(table, where),
            table.c.at.between(sql.time(since), sql.time(until)),
            ~table.c.code.between(400, 499),
        )
        rows = self._rows(query.order_by(table.c.at))
        return [Call(**dict(zip(fields, row, strict=True))) for row in rows]

    def refused_evictions(
        self, where: Where[Object], since: float, until: float, budget: str | None = None
    ) -> list[RefusedEvictions]:
        c = tables.audit_calls.c
        alike = c.namespace, c.name, c.username, c.impersonated, c.code, c.budget
        times = sql.seconds(func.min(c.at)), sql.seconds(func.max(c.at))
        query = (
            select(*alike, func.max(c.user_agent), func.count(), *times)
            .where(*_conditions(tables.audit_calls, where), c.verb == "evict", c.code >= 400)
            .where(c.at.between(sql.time(since), sql.time(until)))
            .where(true() if budget is None else c.budget == budget)
            .group_by(*alike)
            .order_by(func.max(c.at).desc())
        )
        return [RefusedEvictions(*row) for row in self._rows(query)]

    def audited(self, since: float, until: float) -> list[Minute]:
        minute = tables.audit_minutes.c.minute
        query = sql.fields(tables.audit_minutes, Minute.__struct_fields__).where(
            minute > sql.time(since - 60), minute <= sql.time(until)
        )
        return [Minute(*row) for row in self._rows(query.order_by(minute))]

    def findings(
        self, where: Where[Object], open_since: float = FOREVER, limit: int | None = None
    ) -> list[StoredFinding]:
        table, c = tables.findings, tables.findings.c
        wanted: ColumnElement[bool] = c.closed_at.is_(None)
        if open_since < FOREVER:
            wanted |= c.closed_at > sql.time(open_since)
        query = (
            select(*(c[name] for name in StoredFinding.__struct_fields__))
            .where(*_conditions(table, where), wanted)
            .order_by(c.closed_at.is_not(None), c.opened_at.desc())
        )
        return [StoredFinding(*row) for row in self._rows(query.limit(limit))]

    def causes(
        self, which: CauseFilter, limit: int | None, before: tuple[float, str] | None = None
    ) -> list[StoredCause]:
        return causes.latest(self._connection, which, limit, before)

    def cause_counts(self, which: CauseFilter) -> list[CauseCount]:
        return causes.counts(self._connection, which)

    def unexamined(self, which: CauseFilter, limit: int) -> Unexamined:
        return causes.unexamined(self._connection, which, limit)

    def _rows(self, query: Executable) -> Sequence[Any]:
        return self._connection.execute(query).all()


def _conditions(table: FromClause, where: Where[Object]) -> list[ColumnElement[bool]]:
    kinds = [kind for kind, cls in TYPES.items() if issubclass(cls, where.kind)]
    allowed = {
        "kind": kinds,
        "namespace": where.namespaces,
        "name": where.names,
        "uid": where.uids,
        "node": where.nodes,
    }
    found = []
    if table is versions and allowed.pop("name") is not None:
        named = _conditions(objects, Where(where.kind, where.namespaces, where.names))
        found.append(table.c.uid.in_(select(objects.c.uid).where(*named)))
    found += [_among(table.c[name], some) for name, some in allowed.items() if some is not None]
    if where.labelled:
        ever = versions.alias()
        labels = _labels(ever)
        matched = select(ever.c.uid).where(sql.matching(labels, where.labelled))
        if required := sql.required(where.labelled):
            matched = matched.where(sql.contains_any(labels, required))
        found.append(table.c.uid.in_(matched))
    if where.owners is not None:
        owned = select(tables.owners.c.uid).where(_among(tables.owners.c.owner_uid, where.owners))
        found.append(table.c.uid.in_(owned))
    if where.repelling:
        found.append(table.c.uid.in_(select(versions.c.uid).where(text(tables.REPELLING))))
    if where.after:
        found.append(table.c.name > where.after)
    if where.beyond:
        found.append(tuple_(table.c.namespace, table.c.name) > where.beyond)
    if where.containing:
        found.append(table.c.name.contains(where.containing, autoescape=True))
    return found


def _labels(table: FromClause) -> ColumnElement[Any]:
    """Must match the expression of the index versions_by_labels, or Postgres will not use that."""
    return table.c.state.op("->", return_type=JSONB)(literal_column("'labels'"))


def _among(column: ColumnElement[Any], values: Collection[str]) -> ColumnElement[bool]:
    """Only a plain equality lets Postgres take the order of an index's later columns."""
    if len(values) == 1:
        return column == next(iter(values))
    return column == any_(literal(list(values), ARRAY(Text)))


def _known(where: Where[Object]) -> sql.Query:
    return sql.fields(objects, Known._fields).where(*_conditions(objects, where))


def _existing(where: Where[Object], since: float, until: float) -> sql.Query:
    c = objects.c
    query = select(c.uid, c.namespace, c.name).where(*_conditions(objects, where))
    lasted: ColumnElement[bool] = c.deleted_at.is_(None)
    if since < FOREVER:
        lasted |= c.deleted_at > sql.time(since)
    return query.where(lasted, c.created_at <= sql.time(until + SKEW))


def _order(table: FromClause) -> tuple[ColumnElement[Any], ...]:
    return table.c.at, table.c.revision, table.c.deleted


def _latest(*conditions: ColumnElement[bool]) -> sql.Query:
    newest_first = (column.desc() for column in _order(versions))
    return select(versions).where(*conditions).order_by(*newest_first).limit(1)


def _version(row: Sequence[Any]) -> Version[Any]:
    return Version(_DECODE[row[0]](row[1]), *row[2:])
