"""Decisions in the order in which they were stored."""

from sqlalchemy import RowMapping, select

from podwake.store.database import Database
from podwake.store.tables import decisions


def all_decisions(database: Database) -> list[RowMapping]:
    with database.transaction() as connection:
        return list(connection.execute(select(decisions).order_by(decisions.c.id)).mappings())
