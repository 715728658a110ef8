"""The audit tables. Every function blocks."""

from collections.abc import Sequence
from datetime import timedelta

import msgspec
from sqlalchemy import FromClause, Insert, delete, exists, func, select, text
from sqlalchemy.dialects.postgresql import insert

from podwake.kinds.pod import POD
from podwake.model.audit import Batch, Call, Feed
from podwake.store import bulk
from podwake.store.database import Database
from podwake.store.tables import audit_calls, audit_minutes, cause_reviews, changes, objects

_ADD_CALLS = bulk.appending(audit_calls, lambda columns: bulk.source("rows", columns))
_minutes = insert(audit_minutes).from_select(
    list(audit_minutes.c), bulk.source("rows", list(audit_minutes.c))
)
_ADD_MINUTES = _minutes.on_conflict_do_update(
    index_elements=list(audit_minutes.primary_key),
    set_={
        "first_at": func.least(audit_minutes.c.first_at, _minutes.excluded.first_at),
        "last_at": func.greatest(audit_minutes.c.last_at, _minutes.excluded.last_at),
    },
)
_WRITER_LOCK = 0x61756469
_EXPLAINS = timedelta(seconds=-10), timedelta(minutes=5)
"""From and until how long after a call a pod's ending may be explained by it."""


def _reviewing(calls: FromClause) -> Insert:
    """Has the stored causes revised that these calls bear on."""
    c = calls.c
    since, until = func.min(c.at) + _EXPLAINS[0], func.max(c.at) + _EXPLAINS[1]
    periods = select(c.namespace, since, until).where(c.namespace != "")
    periods = periods.group_by(c.namespace, func.date_trunc(text("'hour'"), c.at))
    return insert(cause_reviews).from_select(["namespace", "since", "until"], periods)


_added = _ADD_CALLS.returning(audit_calls.c.namespace, audit_calls.c.at).cte("added")
_ADD_AND_COUNT = select(func.count()).select_from(_added).add_cte(_reviewing(_added).cte("review"))


def add(database: Database, batch: Batch) -> int:
    """Store a batch, and return how many of its calls were new."""
    calls, minutes = (
        {"rows": bulk.document(msgspec.to_builtins(rows))} for rows in (batch.calls, batch.minutes)
    )
    with database.transaction() as connection:
        # Two writers of overlapping logs would deadlock on each other's rows.
        connection.execute(select(func.pg_advisory_xact_lock(_WRITER_LOCK)))
        connection.execute(_ADD_MINUTES, minutes)
        return connection.execute(_ADD_AND_COUNT, calls).scalar_one()


def forget(database: Database, clusters: Sequence[str]) -> None:
    with database.transaction() as connection:
        calls = select(audit_calls).where(audit_calls.c.cluster.in_(clusters))
        connection.execute(_reviewing(calls.subquery()))
        for table in audit_calls, audit_minutes:
            connection.execute(delete(table).where(table.c.cluster.in_(clusters)))


def feed(database: Database) -> Feed | None:
    c = audit_minutes.c
    query = select(
        func.date_part("epoch", func.min(c.first_at)),
        func.date_part("epoch", func.max(c.last_at)),
        func.count(c.minute.distinct()),
        func.array_agg(c.cluster.distinct()),
    )
    with database.transaction() as connection:
        first_at, last_at, minutes, clusters = connection.execute(query).one()
    if not minutes:
        return None
    silent = max(0, int(last_at // 60 - first_at // 60) + 1 - minutes)
    return Feed(first_at, last_at, silent, sorted(filter(None, clusters)))


def all_unknown(database: Database, deletions: Sequence[Call]) -> bool:
    """Whether history was recording throughout these pod deletions, and knows none of the pods."""
    times = [call.at for call in deletions]
    query = select(
        exists().where(changes.c.at < func.to_timestamp(min(times)))
        & exists().where(changes.c.at > func.to_timestamp(max(times)))
        & ~exists().where(objects.c.kind == POD, objects.c.name.in_([c.name for c in deletions]))
    )
    with database.transaction() as connection:
        return bool(connection.scalar(query))
