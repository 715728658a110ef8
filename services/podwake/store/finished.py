"""The cluster-wide count of finished pods."""

from sqlalchemy import func, select

from podwake.store import ownership, tables
from podwake.store.database import Database


def excess(database: Database, threshold: int, fresh_within: float) -> set[str]:
    """The pods over the threshold: evicted ones first, then the earliest to finish.

    Partitions that nobody serves are left out, since their pods may be long gone.
    """
    pods = tables.finished_pods
    counted = pods.c.partition.in_(ownership.served("node-cleanup", fresh_within))
    kept_first = pods.c.evicted, pods.c.finished_at.desc(), pods.c.name.desc(), pods.c.uid
    with database.transaction() as connection:
        if connection.execute(select(func.count()).select_from(pods)).scalar_one() <= threshold:
            return set()
        query = select(pods.c.uid).where(counted).order_by(*kept_first).offset(threshold)
        return set(connection.scalars(query))
