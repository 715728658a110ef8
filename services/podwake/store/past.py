"""Answers the questions of `model.past.Past` from Postgres. Every method blocks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    DateTime,
    Executable,
    FromClause,
    Numeric,
    Select,
    Text,
    and_,
    any_,
    cast,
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

from podwake.kinds.base import Object, Requirement
from podwake.kinds.registry import TYPES
from podwake.model.audit import Call, Minute, RefusedEvictions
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
from podwake.store import health, tables
from podwake.store.database import Database
from podwake.store.tables import objects, versions

_NEIGHBOURS = 50
_DECODE = {kind: msgspec.json.Decoder(cls).decode for kind, cls in TYPES.items()}
_LABELS = versions.c.state.op("->", return_type=JSONB)(literal_column("'labels'"))
"""Must match the expression of the index versions_by_labels, or Postgres will not use that."""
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

_Query = Select[*tuple[Any, ...]]


@contextmanager
def snapshot(database: Database) -> Iterator["StoredPast"]:
    """History as of one instant: no read sees what is committed or pruned after the first."""
    with database.transaction() as connection:
        # A prepared statement may get one plan for all values, and here the best one varies.
        driver: Any = connection.connection.driver_connection
        driver.prepare_threshold = None
        # The usual idle timeout is for writers' locks. `replay` computes for longer between reads.
        connection.execute(
            text(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;"
                "SET LOCAL idle_in_transaction_session_timeout = '10min'"
            )
        )
        yield StoredPast(connection)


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
        query = _select(tables.partitions, ("partition", "log_id", "offsets", "fresh_at"))
        rows = self._rows(
            query.add_columns(_seconds(begins_at)).where(tables.partitions.c.service == "history")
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
            select(_seconds(c.since), _seconds(func.max(c.until)), c.reason, kinds)
            .where(c.until > _time(since), c.since <= _time(until))
            .group_by(c.since, c.reason)
            .order_by(c.since)
        )
        return [Gap(*row) for row in self._rows(query)]

    def recordings(self) -> list[Recording]:
        query = _select(tables.recordings, Recording._fields).order_by(tables.recordings.c.since)
        return [Recording(*row) for row in self._rows(query)]

    def known(self, where: Where[Object], limit: int | None = None) -> list[Known]:
        c = objects.c
        query = _known(where).order_by(c.name, c.created_at.desc(), c.deleted_at.desc())
        return [Known(*row) for row in self._rows(query.limit(limit))]

    def last_deleted(self, where: Where[Object], limit: int) -> list[Known]:
        deleted_at = objects.c.deleted_at
        query = _known(where).where(deleted_at.is_not(None)).order_by(deleted_at.desc())
        return [Known(*row) for row in self._rows(query.limit(limit))]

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
        if all(required := [_required(selector) for selector in selectors]):
            ever = select(versions.c.uid).where(or_(*map(_LABELS.contains, required)))
            found = found.where(objects.c.uid.in_(ever))
        known = found.subquery()
        latest = _latest(versions.c.uid == known.c.uid, versions.c.at <= _time(at)).lateral()
        query = (
            _select(latest, ("kind", "state"))
            .join_from(known, latest, true())
            .where(~latest.c.deleted)
            .order_by(known.c.namespace, known.c.name)
        )
        if all(selectors):
            query = query.where(or_(*(_matching(latest.c.state, one) for one in set(selectors))))
        states: list[Any] = [_DECODE[kind](state) for kind, state in self._rows(query.limit(limit))]
        return states

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        found = _existing(where, since, until).subquery()
        own, at = versions.c.uid == found.c.uid, versions.c.at
        parts = (
            _latest(own, at <= _time(since)),
            select(versions).where(own, at > _time(since), at <= _time(until)),
        )
        span = union_all(*(part.correlate(found) for part in parts)).lateral()
        query = _select(span, _VERSION).join_from(found, span, true())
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
            _latest(*_conditions(versions, where), c.at > _time(since), c.at <= _time(until))
            .where(c.reprojected.is_not(True))
            .limit(limit)
            .subquery()
        )
        old = _latest(c.uid == new.c.uid, tuple_(*_order(versions)) < tuple_(*_order(new)))
        previous = old.lateral()
        query = (
            select(*_columns(previous, _VERSION), *_columns(new, _VERSION))
            .join_from(new, previous, true(), isouter=True)
            .order_by(*_order(new))
        )
        half = len(_VERSION)
        return [
            Transition(_version(row[:half]) if row[0] else None, _version(row[half:]))
            for row in self._rows(query)
        ]

    def decisions(self, where: Where[Object], since: float, until: float) -> list[Decision]:
        table = tables.decisions
        query = _select(table, Decision._fields).where(
            *_conditions(table, where), table.c.at.between(_time(since), _time(until))
        )
        return [Decision(*row) for row in self._rows(query.order_by(table.c.id))]

    def calls(self, where: Where[Object], since: float, until: float) -> list[Call]:
        table, fields = tables.audit_calls, Call.__struct_fields__
        query = _select(table, fields).where(
            *_conditions(table, where),
            table.c.at.between(_time(since), _time(until)),
            ~table.c.code.between(400, 499),
        )
        rows = self._rows(query.order_by(table.c.at))
        return [Call(**dict(zip(fields, row, strict=True))) for row in rows]

    def refused_evictions(
        self, where: Where[Object], since: float, until: float, budget: str | None = None
    ) -> list[RefusedEvictions]:
        c = tables.audit_calls.c
        alike = c.namespace, c.name, c.username, c.impersonated, c.code, c.budget
        times = _seconds(func.min(c.at)), _seconds(func.max(c.at))
        query = (
            select(*alike, func.max(c.user_agent), func.count(), *times)
            .where(*_conditions(tables.audit_calls, where), c.verb == "evict", c.code >= 400)
            .where(c.at.between(_time(since), _time(until)))
            .where(true() if budget is None else c.budget == budget)
            .group_by(*alike)
            .order_by(func.max(c.at).desc())
        )
        return [RefusedEvictions(*row) for row in self._rows(query)]

    def audited(self, since: float, until: float) -> list[Minute]:
        minute = tables.audit_minutes.c.minute
        query = _select(tables.audit_minutes, Minute.__struct_fields__).where(
            minute > _time(since - 60), minute <= _time(until)
        )
        return [Minute(*row) for row in self._rows(query.order_by(minute))]

    def findings(
        self, where: Where[Object], open_since: float = FOREVER, limit: int | None = None
    ) -> list[StoredFinding]:
        table, c = tables.findings, tables.findings.c
        wanted: ColumnElement[bool] = c.closed_at.is_(None)
        if open_since < FOREVER:
            wanted |= c.closed_at > _time(open_since)
        query = (
            select(*(c[name] for name in StoredFinding.__struct_fields__))
            .where(*_conditions(table, where), wanted)
            .order_by(c.closed_at.is_not(None), c.opened_at.desc())
        )
        return [StoredFinding(*row) for row in self._rows(query.limit(limit))]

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
    found = [_among(table.c[name], some) for name, some in allowed.items() if some is not None]
    if where.owners is not None:
        owned = select(tables.owners.c.uid).where(_among(tables.owners.c.owner_uid, where.owners))
        found.append(table.c.uid.in_(owned))
    if where.after:
        found.append(table.c.name > where.after)
    if where.beyond:
        found.append(tuple_(table.c.namespace, table.c.name) > where.beyond)
    if where.containing:
        found.append(table.c.name.contains(where.containing, autoescape=True))
    return found


def _among(column: ColumnElement[Any], values: Collection[str]) -> ColumnElement[bool]:
    """Only a plain equality lets Postgres take the order of an index's later columns."""
    if len(values) == 1:
        return column == next(iter(values))
    return column == any_(literal(list(values), ARRAY(Text)))


def _required(selector: Selector) -> dict[str, str]:
    return {r.key: r.values[0] for r in selector if r.operator == "In" and len(r.values) == 1}


def _matching(state: ColumnElement[Any], selector: Selector) -> ColumnElement[bool]:
    def meets(r: Requirement) -> ColumnElement[bool]:
        value = func.jsonb_extract_path_text(state, "labels", r.key)
        if r.operator in ("Gt", "Lt"):
            number = cast(func.substring(value, "^[0-9]+$"), Numeric)
            bound = int(r.values[0])
            return (number > bound if r.operator == "Gt" else number < bound).is_(True)
        holds = (value.in_(r.values) if r.values else value.is_not(None)).is_(True)
        return holds if r.operator in ("In", "Exists") else ~holds

    return and_(*map(meets, selector))


def _known(where: Where[Object]) -> _Query:
    return _select(objects, Known._fields).where(*_conditions(objects, where))


def _existing(where: Where[Object], since: float, until: float) -> _Query:
    c = objects.c
    query = select(c.uid, c.namespace, c.name).where(*_conditions(objects, where))
    lasted: ColumnElement[bool] = c.deleted_at.is_(None)
    if since < FOREVER:
        lasted |= c.deleted_at > _time(since)
    return query.where(lasted, c.created_at <= _time(until + SKEW))


def _order(table: FromClause) -> tuple[ColumnElement[Any], ...]:
    return table.c.at, table.c.revision, table.c.deleted


def _latest(*conditions: ColumnElement[bool]) -> _Query:
    newest_first = (column.desc() for column in _order(versions))
    return select(versions).where(*conditions).order_by(*newest_first).limit(1)


def _select(table: FromClause, names: Sequence[str]) -> _Query:
    return select(*_columns(table, names))


def _columns(table: FromClause, names: Sequence[str]) -> list[ColumnElement[Any]]:
    """Times as seconds, and states as text, which msgspec decodes straight into records."""
    columns = (table.c[name] for name in names)
    return [
        _seconds(c) if isinstance(c.type, DateTime) else cast(c, Text) if c.name == "state" else c
        for c in columns
    ]


def _version(row: Sequence[Any]) -> Version[Any]:
    return Version(_DECODE[row[0]](row[1]), *row[2:])


def _seconds(time: ColumnElement[Any]) -> ColumnElement[float]:
    return func.date_part("epoch", time)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
