"""A snapshot of history for callers who must not take too much of the database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Select, event, exc, text

from podwake.errors import TooLarge
from podwake.store.database import Database
from podwake.store.past import StoredPast, snapshot

_ADVICE = "ask about one namespace, a shorter time or fewer objects"
_QUERY_CANCELED = "57014"


@contextmanager
def limited_snapshot(database: Database, seconds: float, rows: int) -> Iterator[StoredPast]:
    """No read takes more than `seconds`, begins after them, or returns more than `rows`."""
    deadline = time.monotonic() + seconds
    too_slow = TooLarge(f"the answer takes more than {seconds:g}s: {_ADVICE}")

    def before(connection: Connection, query: Any, *rest: Any) -> tuple[Any, ...]:
        if time.monotonic() > deadline:
            raise too_slow
        if isinstance(query, Select) and query._limit_clause is None:
            query = query.limit(rows + 2)
        return query, *rest[:2]

    def after(connection: Connection, cursor: Any, *_: Any) -> None:
        if cursor.rowcount > rows + 1:  # Queries read one more than their limit.
            raise TooLarge(f"the answer needs more than {rows:,} records: {_ADVICE}")

    with snapshot(database) as past:
        connection = past._connection
        connection.execute(text(f"SET LOCAL statement_timeout = {seconds * 1000:.0f}"))
        event.listen(connection, "before_execute", before, retval=True)
        event.listen(connection, "after_cursor_execute", after)
        try:
            yield past
        except exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) == _QUERY_CANCELED:
                raise too_slow from None
            raise
