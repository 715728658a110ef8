"""What the metrics about the cluster count in Postgres. Every function blocks."""

from typing import NamedTuple

from sqlalchemy import func, select

from podwake.store import sql, tables
from podwake.store.database import Database


class Causes(NamedTuple):
    namespace: str
    cause: str
    pods: int
    restarts: int


def causes_since(database: Database, since: float) -> list[Causes]:
    c = tables.causes.c
    restarts = func.coalesce(func.sum(c.times).filter(c.restart), 0)
    query = select(c.namespace, c.cause, func.count().filter(~c.restart), restarts)
    query = query.where(c.at >= sql.time(since)).group_by(c.namespace, c.cause)
    with database.statement() as connection:
        return [Causes(*row) for row in connection.execute(query)]


def open_findings(database: Database) -> list[tuple[str, str, int]]:
    """Each namespace and rule, with how many there are."""
    c = tables.findings.c
    query = select(c.namespace, c.rule, func.count()).where(c.closed_at.is_(None))
    with database.statement() as connection:
        return list(connection.execute(query.group_by(c.namespace, c.rule)).tuples())


def nodes_with_finding(database: Database, rule: str) -> int:
    """How many nodes have a pod with an open finding of that rule."""
    f, o = tables.findings.c, tables.objects.c
    query = select(func.count(o.node.distinct())).where(
        f.uid == o.uid, f.rule == rule, f.closed_at.is_(None)
    )
    with database.statement() as connection:
        return connection.execute(query).scalar_one()
