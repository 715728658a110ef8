"""Partition ownership in Postgres, enforced by a fencing token.

A worker that takes a partition writes a new random token to that partition's row of `partitions`.
Each commit names its token, and is stored only if the row still has it. So a worker that has lost a
partition, even without knowing it, can store nothing more.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, NamedTuple, NotRequired, TypedDict

from sqlalchemy import CTE, Connection, Executable, Select, Table, delete, exc, func, select, update
from sqlalchemy.dialects.postgresql import insert

from podwake.store import bulk, tables
from podwake.store.bulk import Row
from podwake.store.database import Database

_P = tables.partitions
_LOADED_ON_TAKE = (tables.intents, tables.tombstones, tables.findings)
_REFUSAL_CLASSES = ("21", "22", "23", "54")
"""SQLSTATE classes: cardinality, data exception, integrity constraint and program limit."""


class Offsets(TypedDict):
    """How far a partition has been read in one topic."""

    next: int
    """The offset of the next record to process."""
    restore: int
    """The offset of the snapshot from which the view can be rebuilt."""
    blind_until: NotRequired[float]
    """When the latest gap ended. Changes before this time may be missing from the log."""
    id: NotRequired[str]
    epoch: NotRequired[int]
    """The epoch of the last record processed."""
    seen: NotRequired[dict[str, tuple[int, float]]]
    """By kind, the revision reached and the time of the last snapshot."""


@dataclass
class StoredPartition:
    """The state that a partition's previous owner stored."""

    partition: int
    token: str
    log_id: str | None = None
    offsets: dict[str, Offsets] = field(default_factory=dict)
    fresh_at: float = 0
    rows: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))


class RefusedRow(NamedTuple):
    table: Table
    row: Row
    sqlstate: str


@dataclass
class Batch:
    """The rows that one partition contributes to a commit."""

    head: Row = field(default_factory=dict)
    """The partition's new row of `partitions`, with its token and commit number."""
    puts: dict[Table, dict[Any, Row]] = field(default_factory=lambda: defaultdict(dict))
    deletes: dict[Table, dict[Any, Row]] = field(default_factory=lambda: defaultdict(dict))
    appends: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0
    """At least as many bytes as the rows take in JSON."""
    refused: list[RefusedRow] = field(default_factory=list)
    """The rows that `Ownership.commit` had to leave out."""


class Ownership:
    """One worker's access to one service's partitions. Every method blocks."""

    def __init__(self, database: Database, service: str, worker: str) -> None:
        self._database = database
        self._service = service
        self._worker = worker

    def take(
        self, partitions: Sequence[int], count: int, derived: Sequence[Table] = ()
    ) -> list[StoredPartition]:
        """Write a new token, so that no earlier owner can commit again, and load the state."""
        ownership = {
            "token": uuid.uuid4().hex,
            "worker": self._worker,
            "commits": 0,
            "mode": "catching up",
            "seen_at": func.now(),
        }
        rows = [{"service": self._service, "partition": p, **ownership} for p in sorted(partitions)]
        taking = insert(_P).values(rows).on_conflict_do_update(_P.primary_key, set_=ownership)
        with self._database.transaction() as connection:
            self._add_new_partitions(connection, count)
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
            for table in (_P, *_LOADED_ON_TAKE, *derived):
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
        """Store the batches whose token is still current, and return their partitions.

        It is safe to retry after a lost answer: the commit number shows that a batch is already
        stored, and it is not stored twice.

        A commit that is large, or has a row that Postgres refuses, is sent in parts, within one
        transaction.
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
        heads = {"heads": bulk.document([batch.head for batch in batches])}
        if sum(batch.size for batch in batches) <= bulk.DOCUMENT_BYTES:
            documents = {f"rows{n}": bulk.document(work[write]) for n, write in enumerate(writes)}
            with self._database.statement() as connection, suppress(_Refused), _refusals():
                return set(connection.scalars(_commit_statement(tuple(writes)), documents | heads))
        by_partition = {batch.head["partition"]: batch for batch in batches}
        with self._database.transaction() as connection:
            advanced = set(connection.scalars(select(_advancing()[0]), heads))
            for write, table in writes:
                statement = write(table, partial(bulk.source, "rows"))
                rows = [row for row in work[write, table] if row["partition"] in advanced]
                for part in bulk.parts(rows):
                    for row, state in _write_accepted(connection, statement, part):
                        by_partition[row["partition"]].refused.append(RefusedRow(table, row, state))
            return set(connection.scalars(_advancing()[1], heads))

    def _add_new_partitions(self, connection: Connection, count: int) -> None:
        """If the topics have more partitions now, give the new ones the oldest `fresh_at`."""
        known = select(func.count(), func.min(_P.c.fresh_at)).where(_P.c.service == self._service)
        had, fresh_at = connection.execute(known).one()
        if fresh_at and had < count:
            row = {"service": self._service, "worker": "", "commits": 0, "seen_at": fresh_at}
            rows = [{**row, "partition": p, "fresh_at": fresh_at} for p in range(count)]
            connection.execute(insert(_P).values(rows).on_conflict_do_nothing())

    def release(self, tokens: Sequence[str]) -> None:
        """Clear these tokens, to record that their partitions were released cleanly."""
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
    """For each partition, the time up to which its latest owner had seen every change."""
    query = select(_P.c.partition, _P.c.fresh_at).where(_P.c.service == service)
    with database.transaction() as connection:
        return {row["partition"]: row["fresh_at"] or 0 for row in plain_rows(connection, query)}


def plain_rows(connection: Connection, query: Executable) -> list[Row]:
    """A query's rows in the form that `bulk` takes: dicts, with times in Unix seconds."""
    return [
        {k: v.timestamp() if isinstance(v, datetime) else v for k, v in row.items()}
        for row in connection.execute(query).mappings()
    ]


class _Refused(Exception):
    """Postgres works, and rejects a statement for its data. The argument is the SQLSTATE."""


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        state = getattr(error.orig, "sqlstate", None) or ""
        if state.startswith(_REFUSAL_CLASSES):
            raise _Refused(state) from None
        raise


def _write_accepted(
    connection: Connection, statement: Executable, rows: Sequence[Row]
) -> list[tuple[Row, str]]:
    """Write all but the rows that Postgres refuses. Return those, each with its SQLSTATE."""
    try:
        with _refusals(), connection.begin_nested():
            connection.execute(statement, {"rows": bulk.document(rows)})
    except _Refused as error:
        if len(rows) == 1:
            return [(rows[0], str(error))]
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return [found for half in halves for found in _write_accepted(connection, statement, half)]
    return []


@cache
def _advancing() -> tuple[CTE, Select[int]]:
    """The update of the heads that are new, and a query for those that are already stored."""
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
    return advanced, select(_P.c.partition).where(*ours, _P.c.commits == sent.c.commits)


@cache
def _commit_statement(writes: tuple[tuple[bulk.Write, Table], ...]) -> Executable:
    """The whole commit as one statement.

    That takes one round trip, and a worker that freezes cannot be left holding a lock.
    """
    advanced, stored_before = _advancing()
    held = select(advanced.c.partition)
    parts = (
        write(table, partial(bulk.source, f"rows{n}", partitions=held)).cte()
        for n, (write, table) in enumerate(writes)
    )
    return held.union_all(stored_before).add_cte(*parts)
