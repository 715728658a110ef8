"""Runs the statements that read history.

They are SQL text on psycopg's own cursor. An answer takes a dozen or more, and building each with
SQLAlchemy costs several times what Postgres needs to run it. Only constants are written into the
text: every other value goes through `Parameters`.
"""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import psycopg
from sqlalchemy import Connection, DateTime, Table, exc

from podwake.errors import TooLarge
from podwake.store import sql

_ADVICE = "ask about one namespace, a shorter time or fewer objects"
_FEW = 6
"""So many values are sent singly. Postgres takes an array for ten, and so would plan every call."""


class Limits(NamedTuple):
    """No read takes more than `seconds`, begins after them, or returns more than `rows`."""

    seconds: float
    rows: int


class Parameters:
    """The values of one statement. Each method takes one, and returns its place in the text."""

    def __init__(self) -> None:
        self.values: list[object] = []

    def add(self, value: object) -> str:
        self.values.append(value)
        return f"${len(self.values)}"

    def time(self, at: float) -> str:
        return self.add(sql.time(at))

    def among(self, values: Collection[str]) -> str:
        """What follows `=`. Only a plain equality gets the order of an index's later columns."""
        if len(values) == 1:
            return self.add(next(iter(values)))
        if 0 < len(values) <= _FEW:
            return f"ANY(ARRAY[{', '.join(map(self.add, values))}])"
        return f"ANY({self.add(list(values))})"


def columns(table: Table, names: Sequence[str], alias: str = "") -> str:
    """Times are selected as seconds."""

    def selected(name: str) -> str:
        column = f'{alias or table.name}."{name}"'
        return seconds(column) if isinstance(table.c[name].type, DateTime) else column

    return ", ".join(map(selected, names))


def seconds(at: str) -> str:
    return f"date_part('epoch', {at})"


class Reader:
    def __init__(self, connection: Connection, limits: Limits | None = None) -> None:
        self._connection, self._limits, self._began = connection, limits, time.monotonic()
        driver: Any = connection.connection.driver_connection
        self._cursor: psycopg.RawCursor[Any] = psycopg.RawCursor(driver)

    def _rows(
        self,
        query: str,
        parameters: Parameters | None = None,
        limit: int | None = None,
        prepare: bool = False,
    ) -> list[Any]:
        """With `prepare`, Postgres may keep one plan for all values, so one must suit them all."""
        limits = self._limits
        if limits and time.monotonic() - self._began > limits.seconds:
            raise _too_slow(limits)
        if limits and limit is None:
            limit = limits.rows + 2
        if limit is not None:
            query += f" LIMIT {limit:d}"
        try:
            self._cursor.execute(query, parameters.values if parameters else None, prepare=prepare)
        except psycopg.Error as error:
            if limits and isinstance(error, psycopg.errors.QueryCanceled):
                raise _too_slow(limits) from None
            # The rest of the store expects errors as SQLAlchemy reports them.
            if closed := self._cursor.connection.closed:
                self._connection.invalidate(error)
            raise exc.DBAPIError.instance(
                query, None, error, psycopg.Error, connection_invalidated=closed
            ) from error
        if limits and self._cursor.rowcount > limits.rows + 1:  # Queries read one past their limit.
            raise TooLarge(f"the answer needs more than {limits.rows:,} records: {_ADVICE}")
        return self._cursor.fetchall()


def _too_slow(limits: Limits) -> TooLarge:
    return TooLarge(f"the answer takes more than {limits.seconds:g}s: {_ADVICE}")
