"""Taking a partition, and committing to it for as long as the token holds."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, NotRequired, TypedDict

from sqlalchemy import Connection, Executable, Select, Table, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from podwake.store import bulk, tables
from podwake.store.bulk import Row
from podwake.store.database import Database

_P = tables.partitions
_INHERITED = (tables.intents, tables.tombstones, tables.findings)


class Offsets(TypedDict):
    """How far a partition has been read in one topic."""

    next: int
    restore: int
    blind_until: NotRequired[float]


@dataclass
class StoredPartition:
    """What a partition's last owner left."""

    partition: int
    token: str
    log_id: str | None = None
    offsets: dict[str, Offsets] = field(default_factory=dict)
    fresh_at: float = 0
    rows: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Batch:
    """One partition's share of a transaction."""

    head: Row = field(default_factory=dict)
    """Its row of `partitions`, which names the token."""
    puts: dict[Table, dict[Any, Row]] = field(default_factory=lambda: defaultdict(dict))
    deletes: dict[Table, dict[Any, Row]] = field(default_factory=lambda: defaultdict(dict))
    appends: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))


class Ownership:
    """One worker's access to one service's partitions. Every method blocks."""

    def __init__(self, database: Database, service: str, worker: str) -> None:
        self._database = database
        self._service = service
        self._worker = worker

    def take(
        self, partitions: Sequence[int], count: int, derived: Sequence[Table] = ()
    ) -> list[StoredPartition]:
        """Write a fresh token, so that no earlier owner can commit again."""
        claim = {
            "token": uuid.uuid4().hex,
            "worker": self._worker,
            "commits": 0,
            "mode": "catching up",
            "seen_at": func.now(),
        }
        rows = [{"service": self._service, "partition": p, **claim} for p in sorted(partitions)]
        taking = insert(_P).values(rows).on_conflict_do_update(_P.primary_key, set_=claim)
        with self._database.transaction() as connection:
            self._extend(connection, count)
            taken = {
                row["partition"]: StoredPartition(
                    row["partition"],
                    row["token"],
                    row["log_id"],
                    row["offsets"] or {},
                    row["fresh_at"] or 0,
                )
                for row in plain_rows(connection, taking.returning(_P))
            }
            for table in (_P, *_INHERITED, *derived):
                ours = [table.c.service == self._service] if "service" in table.c else []
                if table is tables.findings:
                    ours.append(table.c.closed_at.is_(None))
                if 0 in partitions:  # the topics may have been recreated with fewer partitions
                    connection.execute(delete(table).where(*ours, table.c.partition >= count))
                query = select(table).where(*ours, table.c.partition.in_(partitions))
                for row in plain_rows(connection, query):
                    taken[row["partition"]].rows[table].append(row)
        return list(taken.values())

    def commit(self, batches: Sequence[Batch]) -> set[int]:
        """Store the batches whose token still holds, and return their partitions.

        It is safe to repeat: a batch that was stored after all is not stored again.
        """
        work: dict[tuple[bulk.Write, Table], list[Row]] = defaultdict(list)
        for batch in batches:
            for table, keyed in batch.deletes.items():
                work[bulk.deleting, table] += keyed.values()
            for table, keyed in batch.puts.items():
                work[bulk.putting, table] += keyed.values()
            for table, rows in batch.appends.items():
                work[bulk.appending, table] += rows
        writes = sorted(filter(work.get, work), key=lambda w: (w[1].name, w[0].__name__))
        documents = {f"rows{n}": bulk.document(work[write]) for n, write in enumerate(writes)}
        documents["heads"] = bulk.document([batch.head for batch in batches])
        with self._database.statement() as connection:
            return set(connection.scalars(_committing(tuple(writes)), documents))

    def _extend(self, connection: Connection, count: int) -> None:
        """Partitions that the topics have gained start from what the earlier ones had seen."""
        known = select(func.count(), func.min(_P.c.fresh_at)).where(_P.c.service == self._service)
        had, fresh_at = connection.execute(known).one()
        if fresh_at and had < count:
            row = {"service": self._service, "worker": "", "commits": 0, "seen_at": fresh_at}
            rows = [{**row, "partition": p, "fresh_at": fresh_at} for p in range(count)]
            connection.execute(insert(_P).values(rows).on_conflict_do_nothing())

    def release(self, tokens: Sequence[str]) -> None:
        """Mark partitions as given up in good order."""
        ours = (_P.c.service == self._service, _P.c.token.in_(tokens))
        with self._database.transaction() as connection:
            connection.execute(update(_P).where(*ours).values(token=None))


def served(service: str, within: float) -> Select[int]:
    """Selects the partitions that some worker is keeping up to date."""
    recently = func.now() - timedelta(seconds=within)
    return select(_P.c.partition).where(
        _P.c.service == service, _P.c.token.is_not(None), _P.c.fresh_at > recently
    )


def freshness(database: Database, service: str) -> dict[int, float]:
    """By partition, up to when its latest owner had seen every change."""
    query = select(_P.c.partition, _P.c.fresh_at).where(_P.c.service == service)
    with database.transaction() as connection:
        return {row["partition"]: row["fresh_at"] or 0 for row in plain_rows(connection, query)}


def plain_rows(connection: Connection, query: Executable) -> list[Row]:
    """Rows as `bulk` takes them."""
    return [
        {k: v.timestamp() if isinstance(v, datetime) else v for k, v in row.items()}
        for row in connection.execute(query).mappings()
    ]


@cache
def _committing(writes: tuple[tuple[bulk.Write, Table], ...]) -> Executable:
    """One statement, so one round trip, and no lock that a frozen worker could sit on."""
    columns = [c for c in _P.c if c.name not in ("worker", "seen_at")]
    sent = bulk.source("heads", columns).cte("sent")
    identity = ("service", "partition", "token")
    ours = [_P.c[name] == sent.c[name] for name in identity]
    advanced = (
        update(_P)
        .where(*ours, _P.c.commits < sent.c.commits)
        .values({"seen_at": func.now(), **{c.name: c for c in sent.c if c.name not in identity}})
        .returning(_P.c.partition)
        .cte("advanced")
    )
    held = select(advanced.c.partition)
    stored_before = select(_P.c.partition).where(*ours, _P.c.commits == sent.c.commits)
    parts = (
        write(table, partial(bulk.source, f"rows{n}", partitions=held)).cte()
        for n, (write, table) in enumerate(writes)
    )
    return held.union_all(stored_before).add_cte(*parts)
