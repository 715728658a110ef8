"""Fills the table of causes from its queue. Every function blocks.

History queues a pod in the transaction that stores a version which may show an ending or a restart.
A row stays in the queue, and its pod is examined again, until history is complete for as long after
that version as the rules look. The audit log's calls, and an upgrade, put pods back in the queue.
"""

import time
from collections.abc import Callable

import msgspec
import structlog
from psycopg.errors import DeadlockDetected
from sqlalchemy import (
    Connection,
    case,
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
from podwake.model.past import SKEW, Past
from podwake.store import bulk, sql, tables
from podwake.store.database import Database
from podwake.store.past import StoredPast, isolate
from podwake.store.tables import cause_backfill, cause_queue, cause_reviews, causes, objects

log = structlog.get_logger()

Examine = Callable[[Past, str, float], list[StoredCause]]
"""The causes of the pod with that UID: its ending, and its restarts since that time."""

_PODS, _SECONDS = 50, 1.0
"""The bounds of a batch."""
_REVIEWS, _BACKFILL = 100, 5000
_EVENTS_WITHIN = 5.0
_RETRY_AFTER = 60.0
LOCK = 0x63617573
_PUT = bulk.putting(causes, lambda columns: bulk.source("rows", columns))
_QUEUED = ("uid", "since", "at", "examined")
_Q = cause_queue.c


def work(database: Database, examine: Examine) -> bool:
    """Do one batch, and return whether there was anything to do. One caller works at a time."""
    with database.transaction() as connection:
        isolate(connection, "READ WRITE")
        if not connection.scalar(select(func.pg_try_advisory_xact_lock(LOCK))):
            return False
        queued = _backfill(connection) + _review(connection)
        return _examine_due(connection, examine) + queued > 0


def _examine_due(connection: Connection, examine: Examine) -> int:
    past = StoredPast(connection)
    fresh_at, started = past.extent().fresh_at, time.monotonic()
    due = select(_Q.uid).where(or_(_Q.due_at.is_(None), _Q.due_at <= sql.time(fresh_at)))
    latest = due.order_by(_Q.at.desc()).limit(_PODS)
    pods = select(_Q.uid, sql.seconds(func.min(_Q.since))).where(_Q.uid.in_(latest))
    done: list[str] = []
    failed: list[str] = []
    for uid, since in connection.execute(pods.group_by(_Q.uid)).all():
        connection.execute(text("SAVEPOINT pod"))
        try:
            _store(connection, uid, examine(past, uid, since))
            connection.execute(text("RELEASE pod"))
        except Exception as error:
            if isinstance(error, exc.DBAPIError) and error.connection_invalidated:
                raise
            if isinstance(getattr(error, "orig", error), DeadlockDetected):
                raise  # with a migration, say; it is no fault of this pod's
            connection.execute(text("ROLLBACK TO pod; RELEASE pod"))
            log.error("cannot examine a pod; will try again", uid=uid, error=type(error).__name__)
            failed.append(uid)
        else:
            done.append(uid)
        if time.monotonic() - started > _SECONDS:
            break
    if done:
        _dequeue(connection, done, fresh_at)
    if failed:
        retry_at = sql.time(fresh_at + _RETRY_AFTER)
        connection.execute(update(cause_queue).where(_Q.uid.in_(failed)).values(due_at=retry_at))
    return len(done) + len(failed)


def _store(connection: Connection, uid: str, rows: list[StoredCause]) -> None:
    """One pod at a time, so that a row that Postgres refuses holds up no other pod."""
    if all(row.id != uid for row in rows):  # a restored etcd can undo an ending
        connection.execute(delete(causes).where(causes.c.id == uid))
    for part in bulk.parts(msgspec.to_builtins(rows)):
        connection.execute(_PUT, {"rows": bulk.document(part)})


def _dequeue(connection: Connection, uids: list[str], fresh_at: float) -> None:
    """A row that later evidence may still bear on stays, with the time of its next turn."""
    own, at = _Q.uid.in_(uids), sql.seconds(_Q.at)
    connection.execute(delete(cause_queue).where(own, at + SKEW < fresh_at))
    wait = case((at + _EVENTS_WITHIN > fresh_at + 1, _EVENTS_WITHIN), else_=SKEW + 1)
    again = {"examined": True, "due_at": func.to_timestamp(at + wait)}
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
