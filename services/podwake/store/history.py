"""The upkeep of history's tables. Every function blocks.

Outdated rows go in batches, each a short transaction, so no writer waits for long. A table that is
left mostly empty is compacted in place. Tables are not partitioned by time, since every search for
an object's latest state would then have to probe each partition.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, exists, func, select, text
from sqlalchemy.dialects.postgresql import insert

from podwake.kinds.base import Object
from podwake.kinds.declaration import Scope
from podwake.kinds.registry import KINDS
from podwake.model.past import Where
from podwake.store import compaction, tables
from podwake.store.database import Database
from podwake.store.past import snapshot

BATCH = 5000
_SWEEP_EVERY = 3600
"""How often to do the work whose cost follows the size of history, and not what has expired."""
_PARTS_KEPT = 86400
"""A part that nothing refers to stays this long, for rows that a worker has yet to commit."""

_NO_OBJECT = "NOT EXISTS (SELECT FROM objects WHERE uid = t.uid)"
_OUTDATED = {
    "changes": "t.at < :cutoff",
    "objects": "t.deleted_at < :cutoff",
    "owners": _NO_OBJECT,
    "unready_pods": _NO_OBJECT,
    "parts": "t.used_at < least(:cutoff, :parts_cutoff)",
    "decisions": "t.at < :cutoff",
    "findings": "t.closed_at < :cutoff",
    "workflow_attempts": "t.deleted_at < :cutoff",
    "causes": "t.at < :cutoff",
    "cause_reviews": "t.until < :cutoff",
    "gaps": "t.until < :cutoff",
    "audit_calls": "t.at < :cutoff",
    "audit_minutes": "t.last_at < :cutoff",
    "rejects": "t.at < :cutoff",
}
"""The rows to delete. Each is tested again as it is deleted, since a worker may have renewed it."""

_AND_UNNEEDED = {
    # In this order a deletion goes last, so an object never seems to have come back to life.
    "changes": """AND (t.deleted OR EXISTS (
            SELECT FROM changes later WHERE later.object = t.object AND later.at < :cutoff
            AND (later.at, later.revision, later.deleted) > (t.at, t.revision, t.deleted)
        )) ORDER BY t.at, t.revision, t.deleted""",
    "parts": """EXCEPT SELECT unnest(ARRAY[meta, spec, form] || nodes) FROM changes""",
}


def live_objects(database: Database, wanted: Callable[[str], bool]) -> list[Object]:
    """The latest state of each object that history believes to exist, in the wanted namespaces."""
    by_name = tuple(kind.record for kind in KINDS.values() if kind.scope is Scope.NAMESPACE)
    others = tuple(kind.record for kind in KINDS.values() if kind.record not in by_name)
    with snapshot(database) as past:
        namespaces = [*filter(wanted, past.namespaces(Where(Object)))]
        found = past.undeleted(Where(others, namespaces))
        return found + [one for one in past.undeleted(Where(by_name)) if wanted(one.name)]


def ran_since(database: Database, since: float) -> bool:
    """Whether the history service has committed since then."""
    c = tables.partitions.c
    seen = exists().where(c.service == "history", c.seen_at > datetime.fromtimestamp(since, UTC))
    with database.statement() as connection:
        return bool(connection.scalar(select(seen)))


def prune(database: Database, before: float) -> None:
    """Delete what no question about the time since `before` needs. It may be interrupted."""
    times = {
        "cutoff": datetime.fromtimestamp(before, UTC),
        "parts_cutoff": datetime.fromtimestamp(time.time() - _PARTS_KEPT, UTC),
    }
    with database.statement() as connection:
        # The horizon moves first, so that no query reads half-pruned rows.
        previous = _move_horizon(connection, times["cutoff"])
        sweep = previous // _SWEEP_EVERY != before // _SWEEP_EVERY
        deleted = {}
        for table in _OUTDATED:
            if table != "parts" or sweep:
                deleted[table] = _delete(connection, table, times)
        for table in compaction.TABLES:
            _give_back(connection, table, deleted.get(table, 0), sweep)


def _move_horizon(connection: Connection, cutoff: datetime) -> float:
    """Returns where it was."""
    horizon = tables.horizon
    previous = connection.scalar(select(horizon.c.at))
    later = {"at": func.greatest(horizon.c.at, cutoff)}
    connection.execute(
        insert(horizon)
        .values(one=True, at=cutoff)
        .on_conflict_do_update(horizon.primary_key, set_=later)
    )
    return previous.timestamp() if previous else 0


def _delete(connection: Connection, table: str, times: dict[str, Any]) -> int:
    """One read finds the keys, so no batch searches past the rows that must stay."""
    key = [column.name for column in tables.metadata.tables[table].primary_key]
    ours, theirs = (", ".join(f"{alias}.{name}" for name in key) for alias in "tk")
    found = f"SELECT {ours} FROM {table} t WHERE {_OUTDATED[table]} {_AND_UNNEEDED.get(table, '')}"
    deleting = text(
        f"DELETE FROM {table} t"
        f" USING jsonb_populate_recordset(NULL::{table}, CAST(:keys AS jsonb)) k"
        f" WHERE ({ours}) = ({theirs}) AND {_OUTDATED[table]}"
    )
    connection.execute(text("CLOSE ALL"))  # what a call that failed left on this connection
    declare = f"DECLARE outdated CURSOR WITH HOLD FOR SELECT to_jsonb(k)::text FROM ({found}) k"
    connection.execute(text(declare), times)
    count = 0
    while keys := connection.scalars(text(f"FETCH {BATCH} FROM outdated")).all():
        count += connection.execute(deleting, times | {"keys": f"[{','.join(keys)}]"}).rowcount
    connection.execute(text("CLOSE outdated"))
    return count


def _give_back(connection: Connection, table: str, deleted: int, sweep: bool) -> None:
    """In steady use, autovacuum frees the space for new rows, and the files keep their size."""
    size = compaction.size(connection, table)
    if not size or size.pages + size.index_pages < compaction.SMALL:
        return
    if deleted > size.rows / 4 or (sweep and (size.mostly_empty or size.indexes_bloated)):
        compaction.compact(connection, table)
