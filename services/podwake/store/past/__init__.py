"""Answers the questions of `model.past.Past` from Postgres. Every method blocks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from sqlalchemy import Connection

from podwake.kinds.base import Object
from podwake.store.database import Database
from podwake.store.past.activity import ActivityReads
from podwake.store.past.causes import CauseReads
from podwake.store.past.coverage import CoverageReads
from podwake.store.past.objects import ObjectReads
from podwake.store.past.reader import Limits
from podwake.store.past.versions import VersionReads


class StoredPast(CoverageReads, ObjectReads, VersionReads, ActivityReads, CauseReads):
    """Lasts for one transaction, which `isolate` has prepared."""

    def sees(self, kind: type[Object]) -> bool:
        return True

    def export(self) -> str:
        """An ID by which other connections can read this snapshot, however long they take."""
        self._connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        return str(self._rows("SELECT pg_export_snapshot()")[0][0])


@contextmanager
def snapshot(
    database: Database, limits: Limits | None = None, same_as: str = ""
) -> Iterator[StoredPast]:
    """History as of one instant: no read sees what is committed or pruned after the first."""
    with database.transaction() as connection:
        isolate(connection, "READ ONLY", limits)
        if same_as:
            connection.exec_driver_sql(f"SET TRANSACTION SNAPSHOT '{same_as}'")
        yield StoredPast(connection, limits)


def isolate(
    connection: Connection, access: Literal["READ ONLY", "READ WRITE"], limits: Limits | None = None
) -> None:
    """Make a new transaction fit for `StoredPast`."""
    # Only the statements that ask for it are prepared. None would forbid even those.
    driver: Any = connection.connection.driver_connection
    driver.prepare_threshold, driver.prepared_max = sys.maxsize, 300
    # The usual idle timeout is for writers' locks. `replay` computes for longer between reads.
    connection.exec_driver_sql(
        f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, {access};"
        "SET LOCAL idle_in_transaction_session_timeout = '10min';"
        + (f"SET LOCAL statement_timeout = {limits.seconds * 1000:.0f}" if limits else "")
    )
