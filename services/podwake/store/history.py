"""The upkeep of history's tables. Every function blocks."""

from collections.abc import Callable
from datetime import UTC, datetime

import msgspec
from sqlalchemy import case, delete, exists, func, select, true, tuple_
from sqlalchemy.dialects.postgresql import insert

from podwake.kinds.base import Object
from podwake.kinds.declaration import Scope
from podwake.kinds.registry import KINDS, TYPES
from podwake.store import tables
from podwake.store.database import Database


def live_objects(database: Database, wanted: Callable[[str], bool]) -> list[Object]:
    """The latest state of each object that history believes to exist, in the wanted namespaces."""
    objects, versions = tables.objects, tables.versions
    latest = (
        select(versions.c.state)
        .where(versions.c.uid == objects.c.uid)
        .order_by(versions.c.at.desc(), versions.c.revision.desc())
        .limit(1)
        .lateral()
    )
    live = objects.c.deleted_at.is_(None) & objects.c.kind.in_(KINDS)
    by_name = [name for name, kind in KINDS.items() if kind.scope is Scope.NAMESPACE]
    namespace = case((objects.c.kind.in_(by_name), objects.c.name), else_=objects.c.namespace)
    query = select(objects.c.kind, latest.c.state).join_from(objects, latest, true()).where(live)
    with database.statement() as connection:
        known = connection.scalars(select(namespace).where(live).distinct())
        rows = connection.execute(query.where(namespace.in_([*filter(wanted, known)])))
        return [msgspec.convert(state, TYPES[kind]) for kind, state in rows]


def ran_since(database: Database, since: float) -> bool:
    """Whether the history service has committed since then."""
    c = tables.partitions.c
    seen = exists().where(c.service == "history", c.seen_at > datetime.fromtimestamp(since, UTC))
    with database.statement() as connection:
        return bool(connection.scalar(select(seen)))


def prune(database: Database, before: float) -> None:
    """Delete what no question about the time since `before` needs."""
    cutoff = datetime.fromtimestamp(before, UTC)
    versions, later = tables.versions, tables.versions.alias()
    superseded = exists().where(
        later.c.uid == versions.c.uid,
        later.c.at < cutoff,
        tuple_(later.c.at, later.c.revision, later.c.deleted)
        > tuple_(versions.c.at, versions.c.revision, versions.c.deleted),
    )
    horizon = tables.horizon
    with database.transaction() as connection:  # first, so that no query reads half-pruned rows
        connection.execute(
            insert(horizon)
            .values(one=True, at=cutoff)
            .on_conflict_do_update(
                index_elements=["one"], set_={"at": func.greatest(horizon.c.at, cutoff)}
            )
        )
    for table, outdated in (
        (versions, (versions.c.at < cutoff) & (versions.c.deleted | superseded)),
        (tables.objects, tables.objects.c.deleted_at < cutoff),
        (tables.owners, ~exists().where(tables.objects.c.uid == tables.owners.c.uid)),
        (tables.decisions, tables.decisions.c.at < cutoff),
        (tables.findings, tables.findings.c.closed_at < cutoff),
        (tables.workflow_attempts, tables.workflow_attempts.c.deleted_at < cutoff),
        (tables.causes, tables.causes.c.at < cutoff),
        (tables.cause_reviews, tables.cause_reviews.c.until < cutoff),
        (tables.gaps, tables.gaps.c.until < cutoff),
        (tables.audit_calls, tables.audit_calls.c.at < cutoff),
        (tables.audit_minutes, tables.audit_minutes.c.last_at < cutoff),
        (tables.rejects, tables.rejects.c.at < cutoff),
    ):
        with database.transaction() as connection:
            connection.execute(delete(table).where(outdated))
