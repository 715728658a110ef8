"""The audit tables. Every function blocks."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import delete, exists, func, select
from sqlalchemy.dialects.postgresql import insert

from podwake.kinds.pod import POD
from podwake.model.audit import Batch, Call, Feed
from podwake.store import bulk
from podwake.store.database import Database
from podwake.store.tables import audit_calls, audit_minutes, objects, versions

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


def add(database: Database, batch: Batch) -> int:
    """Store a batch, and return how many of its calls were new."""
    calls, minutes = (
        {"rows": bulk.document(msgspec.to_builtins(rows))} for rows in (batch.calls, batch.minutes)
    )
    with database.transaction() as connection:
        # Two writers of overlapping logs would deadlock on each other's rows.
        connection.execute(select(func.pg_advisory_xact_lock(_WRITER_LOCK)))
        connection.execute(_ADD_MINUTES, minutes)
        counting = {"preserve_rowcount": True}
        return connection.execute(_ADD_CALLS, calls, execution_options=counting).rowcount


def forget(database: Database, clusters: Sequence[str]) -> None:
    with database.transaction() as connection:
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
        exists().where(versions.c.at < func.to_timestamp(min(times)))
        & exists().where(versions.c.at > func.to_timestamp(max(times)))
        & ~exists().where(objects.c.kind == POD, objects.c.name.in_([c.name for c in deletions]))
    )
    with database.transaction() as connection:
        return bool(connection.scalar(query))
