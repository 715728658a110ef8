"""How the pipeline is doing, as its workers have recorded it. Every function blocks."""

from datetime import UTC, datetime, timedelta
from time import time
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, delete, func, select

from podwake.model.roster import SILENT_AFTER, Roster
from podwake.store import tables
from podwake.store.bulk import Row
from podwake.store.database import Database
from podwake.store.ownership import plain_rows

_RECENT = timedelta(days=1)
_MOST = 20
_W = tables.workers
_ROSTER = """json_build_array(
    date_part('epoch', now()),
    ARRAY(
        SELECT json_build_array(partition, worker, token, date_part('epoch', seen_at), log_id,
            {offsets}, date_part('epoch', fresh_at), mode, note)
        FROM partitions WHERE service = {service} ORDER BY partition
    ),
    ARRAY(
        SELECT json_build_array(worker, told_to_enforce, date_part('epoch', started_at),
            date_part('epoch', seen_at), date_part('epoch', clock), stopped, problem)
        FROM {workers} WHERE service = {service} ORDER BY worker
    )
)::text"""
_ROSTERS = f"""
SELECT service, {_ROSTER.format(service="known.service", workers="workers", offsets="offsets")}
FROM (SELECT service FROM partitions UNION SELECT service FROM workers) known ORDER BY service
"""
_BEAT = f"""
WITH own AS (
    INSERT INTO workers
        (service, worker, told_to_enforce, started_at, seen_at, clock, stopped, problem)
    VALUES (%(service)s, %(worker)s, %(told_to_enforce)s, %(started_at)s, now(), %(clock)s,
        %(stopped)s, %(problem)s)
    ON CONFLICT (service, worker) DO UPDATE SET
        (told_to_enforce, started_at, seen_at, clock, stopped, problem) = (excluded.told_to_enforce,
        excluded.started_at, now(), excluded.clock, excluded.stopped, excluded.problem)
    RETURNING *
), everyone AS (SELECT * FROM workers WHERE worker <> %(worker)s UNION ALL TABLE own)
SELECT {_ROSTER.format(service="%(service)s", workers="everyone", offsets="NULL")}
"""
"""Stores a heartbeat and reads a `Roster`, in one round trip because it runs so often."""


class Recorded(NamedTuple):
    """Each service that has ever started, and the last day's gaps and unreadable records."""

    rosters: dict[str, Roster]
    gaps: list[Row]
    rejects: list[Row]
    clock_offset: float
    """How far this host's clock is ahead of Postgres's."""
    cut_short: bool = False
    """Whether there are older gaps or unreadable records than those here."""


def recorded(database: Database) -> Recorded:
    gaps, rejects = tables.gaps.c, tables.rejects.c
    span = func.min(gaps.since).label("since"), func.max(gaps.until).label("until")
    queries = (
        select(gaps.kind, gaps.reason, *span)
        .where(gaps.until > func.now() - _RECENT)
        .group_by(gaps.kind, gaps.reason, func.date_trunc("minute", gaps.until))
        .order_by(span[1].desc())
        .limit(_MOST + 1),
        select(rejects.topic, rejects.partition, rejects.offset, rejects.at, rejects.problem)
        .where(rejects.at > func.now() - _RECENT)
        .order_by(rejects.at.desc())
        .limit(_MOST + 1),
    )
    with database.transaction() as connection:
        offset = time() - _now(connection)
        found = rosters(connection)
        found_gaps, found_rejects = (plain_rows(connection, query) for query in queries)
    cut_short = max(len(found_gaps), len(found_rejects)) > _MOST
    return Recorded(found, found_gaps[:_MOST], found_rejects[:_MOST], offset, cut_short)


def rosters(connection: Connection) -> dict[str, Roster]:
    rows = connection.exec_driver_sql(_ROSTERS)
    return {service: msgspec.json.decode(roster, type=Roster) for service, roster in rows}


class Heartbeat:
    """One worker's row of `workers`."""

    def __init__(self, database: Database, service: str, worker: str, enforce: bool) -> None:
        self._database = database
        self._service = service
        self._row: Row = {"service": service, "worker": worker, "told_to_enforce": enforce}

    def register(self) -> None:
        """Also forget the service's dead workers, and with them whether they enforced."""
        silent = _W.c.seen_at < func.now() - timedelta(seconds=SILENT_AFTER)
        with self._database.transaction() as connection:
            connection.execute(
                delete(_W).where(_W.c.service == self._service, _W.c.stopped | silent)
            )
            self._row["started_at"] = connection.scalar(select(func.now()))

    def beat(self, problem: str = "", stopped: bool = False) -> Roster:
        """The roster that it returns lacks the partitions' offsets."""
        row = {**self._row, "problem": problem, "stopped": stopped, "clock": datetime.now(UTC)}
        with self._database.statement() as connection:
            found: str = connection.exec_driver_sql(_BEAT, row).scalar_one()
        return msgspec.json.decode(found, type=Roster)


def _now(connection: Connection) -> float:
    now: datetime = connection.execute(select(func.now())).scalar_one()
    return now.timestamp()
