"""How the pipeline is doing, as its workers have recorded it."""

from datetime import timedelta

from sqlalchemy import func, select

from podwake.store import tables
from podwake.store.bulk import Row
from podwake.store.database import Database
from podwake.store.ownership import plain_rows

_RECENT = timedelta(days=1)
_MOST = 20


def recorded(database: Database) -> tuple[list[Row], list[Row], list[Row]]:
    """Every service's partitions, and the last day's gaps and unreadable records."""
    gaps, rejects = tables.gaps.c, tables.rejects.c
    span = func.min(gaps.since).label("since"), func.max(gaps.until).label("until")
    queries = (
        select(tables.partitions).order_by(*tables.partitions.primary_key),
        select(gaps.kind, gaps.reason, *span)
        .where(gaps.until > func.now() - _RECENT)
        .group_by(gaps.kind, gaps.reason, func.date_trunc("minute", gaps.until))
        .order_by(span[1].desc())
        .limit(_MOST),
        select(rejects.topic, rejects.partition, rejects.offset, rejects.at, rejects.problem)
        .where(rejects.at > func.now() - _RECENT)
        .order_by(rejects.at.desc())
        .limit(_MOST),
    )
    with database.transaction() as connection:
        partitions, found_gaps, found_rejects = (plain_rows(connection, q) for q in queries)
    return partitions, found_gaps, found_rejects
