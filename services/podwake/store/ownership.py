"""Taking a partition, and committing to it for as long as the token holds."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Select, Table, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from podwake.store import bulk, tables
from podwake.store.bulk import Row
from podwake.store.database import Database

_P = tables.partitions
_INHERITED = (tables.intents, tables.tombstones, tables.findings)


@dataclass
class Inheritance:
    """What a partition's last owner left."""

    partition: int
    token: str
    log_id: str | None = None
    offsets: dict[str, dict[str, int]] = field(default_factory=dict)
    fresh_at: float = 0
    rows: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Batch:
    """One partition's share of a transaction."""

    head: Row = field(default_factory=dict)
    """Its row of `partitions`, which names the token."""
    cleared: Sequence[Table] = ()
    """Tables from which all of the partition's rows go first."""
    puts: dict[Table, dict[Any, Row]] = field(default_factory=lambda: defaultdict(dict))
    deletes: dict[Table, dict[Any, Row]] = field(default_factory=lambda: defaultdict(dict))
    appends: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))


class Ownership:
    """One worker's access to one service's partitions. Every method blocks."""

    def __init__(self, database: Database, service: str, worker: str) -> None:
        self._database = database
        self._service = service
        self._worker = worker

    def take(self, partitions: Sequence[int], count: int) -> list[Inheritance]:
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
            taken = {
                row["partition"]: Inheritance(
                    row["partition"],
                    row["token"],
                    row["log_id"],
                    row["offsets"] or {},
                    row["fresh_at"] or 0,
                )
                for row in plain_rows(connection, taking.returning(_P))
            }
            # The topics may have been recreated with fewer partitions.
            connection.execute(
                delete(_P).where(_P.c.service == self._service, _P.c.partition >= count)
            )
            for table in _INHERITED:
                query = select(table).where(
                    table.c.service == self._service, table.c.partition.in_(partitions)
                )
                if table is tables.findings:
                    query = query.where(table.c.closed_at.is_(None))
                for row in plain_rows(connection, query):
                    taken[row["partition"]].rows[table].append(row)
        return list(taken.values())

    def commit(self, batches: Sequence[Batch], again: bool = False) -> set[int]:
        """Store the batches whose token still holds, and return their partitions.

        Pass `again` when repeating a call that failed: it may have been committed after all.
        """
        with self._database.transaction() as connection:
            done = self._stored(connection, batches) if again else set()
            heads = [batch.head for batch in batches]
            held = set(bulk.run(connection, _advancing(), heads).scalars())
            _write(connection, [b for b in batches if b.head["partition"] in held - done])
        return held

    def release(self, tokens: Sequence[str]) -> None:
        """Mark partitions as given up in good order."""
        ours = (_P.c.service == self._service, _P.c.token.in_(tokens))
        with self._database.transaction() as connection:
            connection.execute(update(_P).where(*ours).values(token=None))

    def _stored(self, connection: Connection, batches: Sequence[Batch]) -> set[int]:
        sent = {(b.head["partition"], b.head["token"], b.head["commits"]) for b in batches}
        query = select(_P.c.partition, _P.c.token, _P.c.commits).where(
            _P.c.service == self._service, _P.c.token.in_({token for _, token, _ in sent})
        )
        return {row[0] for row in connection.execute(query.with_for_update()) if tuple(row) in sent}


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
def _advancing() -> Executable:
    sent = bulk.source([c for c in _P.c if c.name not in ("worker", "seen_at")]).subquery()
    same = ("service", "partition", "token")
    return (
        update(_P)
        .where(*(_P.c[name] == sent.c[name] for name in same))
        .values({"seen_at": func.now(), **{c.name: c for c in sent.c if c.name not in same}})
        .returning(_P.c.partition)
    )


def _write(connection: Connection, batches: Sequence[Batch]) -> None:
    work: dict[tuple[Any, Table], list[Row]] = defaultdict(list)
    cleared: dict[Table, list[int]] = defaultdict(list)
    for batch in batches:
        for table in batch.cleared:
            cleared[table].append(batch.head["partition"])
        for table, keyed in batch.deletes.items():
            work[bulk.deleting, table] += keyed.values()
        for table, keyed in batch.puts.items():
            work[bulk.putting, table] += keyed.values()
        for table, rows in batch.appends.items():
            work[bulk.appending, table] += rows
    for table, partitions in cleared.items():
        connection.execute(delete(table).where(table.c.partition.in_(partitions)))
    for (statement, table), rows in work.items():
        if rows:
            bulk.run(connection, statement(table), rows)
