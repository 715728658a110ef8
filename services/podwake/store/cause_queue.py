"""Fills the table of causes from its queue. Every function blocks.

History queues a pod in the transaction that stores a version which may show an ending or a restart.
The pod is examined twice: a few seconds later, when its Events have come, and once history is
complete for as long after its last queued version as the rules look. The audit log's calls, and an
upgrade, put pods back in the queue.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
import structlog
from sqlalchemy import (
    Connection,
    delete,
    exc,
    exists,
    false,
    func,
    insert,
    or_,
    select,
    text,
    true,
    update,
)

from podwake.kinds.pod import POD
from podwake.model.causes import StoredCause
from podwake.model.past import SETTLED_AFTER, SKEW, Past
from podwake.store import bulk, sql, tables
from podwake.store.database import Database
from podwake.store.past import StoredPast, isolate
from podwake.store.tables import cause_backfill, cause_queue, cause_reviews, causes, objects

log = structlog.get_logger()

Examiner = Callable[[Past], Callable[[str, float], list[StoredCause]]]
"""Makes a function that gives a pod's ending, and its restarts since a time, from its UID."""

_PODS, _SECONDS = 200, 2.0
"""The bounds of a batch."""
_REVIEWS, _BACKFILL = 100, 5000
_EVENTS_WITHIN = 3.0
_RETRY_AFTER = 60.0
LOCK = 0x63617573
_PUT = bulk.putting(causes, lambda columns: bulk.source("rows", columns))
_QUEUED = ("uid", "since", "at", "examined")
_Q = cause_queue.c

_FRESH_AT = """(
    SELECT min(coalesce(fresh_at, 'epoch')) FROM partitions WHERE service = 'history')"""
# A row with no `due_at` is new. One with it waits for any later one of its pod's.
_DUE = f"""
    SELECT uid FROM cause_queue q WHERE CASE WHEN due_at IS NULL
        THEN at + interval '{_EVENTS_WITHIN}s' <= greatest(now(), {_FRESH_AT})
        ELSE due_at <= {_FRESH_AT} AND NOT EXISTS (
            SELECT FROM cause_queue WHERE uid = q.uid AND due_at > {_FRESH_AT} OFFSET 0)
    END"""
_NEXT_PODS = text(f"""
    SELECT uid, date_part('epoch', min(since)) FROM cause_queue
    WHERE uid IN ({_DUE} ORDER BY at DESC LIMIT {_PODS}) GROUP BY uid ORDER BY max(at) DESC""")
_HAS_WORK = text(
    f"SELECT EXISTS ({_DUE}) OR EXISTS (TABLE cause_reviews) OR EXISTS (TABLE cause_backfill)"
)


def has_work(database: Database) -> bool:
    """One cheap statement, for a worker that is idle."""
    with database.statement() as connection:
        return bool(connection.scalar(_HAS_WORK))


def work(database: Database, examiner: Examiner) -> bool:
    """Do one batch, and return whether there was anything to do. One caller works at a time."""
    with database.transaction() as connection:
        isolate(connection, "READ WRITE")
        if not connection.scalar(select(func.pg_try_advisory_xact_lock(LOCK))):
            return False
        queued = _backfill(connection) + _review(connection)
        return _examine_due(connection, examiner) + queued > 0


def _examine_due(connection: Connection, examiner: Examiner) -> int:
    past = StoredPast(connection)
    fresh_at, started = past.extent().fresh_at, time.monotonic()
    examine = examiner(past)
    found: dict[str, list[StoredCause]] = {}
    failed: list[str] = []
    connection.exec_driver_sql("SAVEPOINT pod")
    for uid, since in connection.execute(_NEXT_PODS).all():
        with _alone(connection, uid, failed):
            found[uid] = examine(uid, since)
        if time.monotonic() - started > _SECONDS:
            break
    _store_all(connection, {uid: rows for uid, rows in found.items() if uid not in failed}, failed)
    done = [uid for uid in found if uid not in failed]
    if done:
        _dequeue(connection, done, fresh_at)
    if failed:
        retry_at = sql.time(fresh_at + _RETRY_AFTER)
        connection.execute(update(cause_queue).where(_Q.uid.in_(failed)).values(due_at=retry_at))
    return len(done) + len(failed)


@contextmanager
def _alone(connection: Connection, uid: str, failed: list[str]) -> Iterator[None]:
    """Keep one pod's failure from holding up the others."""
    try:
        yield
        # This also fails if a read did, and the rules caught its error.
        connection.exec_driver_sql("RELEASE pod; SAVEPOINT pod")
    except Exception as error:
        if connection.invalidated:
            raise
        connection.exec_driver_sql("ROLLBACK TO pod")
        say = log.warning if isinstance(error, exc.DBAPIError) else log.error  # a deadlock, say
        say("cannot examine a pod; will try again", uid=uid, error=type(error).__name__)
        failed.append(uid)


def _store_all(
    connection: Connection, found: dict[str, list[StoredCause]], failed: list[str]
) -> None:
    """All at once or, if Postgres refuses a row, one pod at a time."""
    try:
        _store(connection, found)
    except exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        connection.exec_driver_sql("ROLLBACK TO pod")
        for uid, rows in found.items():
            with _alone(connection, uid, failed):
                _store(connection, {uid: rows})


def _store(connection: Connection, found: dict[str, list[StoredCause]]) -> None:
    rows = [row for some in found.values() for row in some]
    if unended := found.keys() - {row.id for row in rows}:  # a restored etcd can undo an ending
        connection.execute(delete(causes).where(causes.c.id.in_(unended)))
    for part in bulk.parts(msgspec.to_builtins(rows)):
        connection.execute(_PUT, {"rows": bulk.document(part)})


def _dequeue(connection: Connection, uids: list[str], fresh_at: float) -> None:
    """A row that later evidence may still bear on stays, with the time of its next turn."""
    own, at = _Q.uid.in_(uids), sql.seconds(_Q.at)
    connection.execute(delete(cause_queue).where(own, at + SKEW < fresh_at))
    again = {"examined": True, "due_at": func.to_timestamp(at + SETTLED_AFTER)}
    connection.execute(update(cause_queue).where(own).values(again))


def _review(connection: Connection) -> int:
    """Queue the endings that new calls from the audit log may explain."""
    r, c = cause_reviews.c, causes.c
    oldest = select(r.id).order_by(r.id).limit(_REVIEWS)
    taken = delete(cause_reviews).where(r.id.in_(oldest))
    reviews = connection.execute(taken.returning(r.namespace, r.since, r.until)).all()
    for namespace, since, until in reviews:
        endings = select(c.uid, c.at, c.at, true()).where(
            c.namespace == namespace,
            ~c.restart,
            or_(c.at.between(since, until), (c.since <= until) & (c.at >= since)),
            ~exists().where(_Q.uid == c.uid),
        )
        connection.execute(insert(cause_queue).from_select(_QUEUED, endings))
    return len(reviews)


def _backfill(connection: Connection) -> int:
    """Queue some of the pods that were stored by a release that queued none."""
    after = connection.scalar(select(cause_backfill.c.after_uid))
    if after is None or _earlier_release_runs(connection):
        return 0
    o = objects.c
    pods = select(o.uid, o.created_at, func.coalesce(o.deleted_at, func.now()), false())
    pods = pods.where(o.kind == POD, o.uid > after).order_by(o.uid).limit(_BACKFILL)
    adding = insert(cause_queue).from_select(_QUEUED, pods).returning(_Q.uid)
    uids = connection.scalars(adding).all()
    connection.execute(
        update(cause_backfill).values(after_uid=max(uids)) if uids else delete(cause_backfill)
    )
    return len(uids)


def _earlier_release_runs(connection: Connection) -> bool:
    """Whether a worker that writes no heartbeat holds a partition of history."""
    p, w = tables.partitions.c, tables.workers.c
    beats = exists().where(w.service == p.service, w.worker == p.worker)
    held = p.token.is_not(None) & (p.seen_at > func.now() - text("interval '1 minute'"))
    return bool(connection.scalar(select(exists().where(p.service == "history", held, ~beats))))
