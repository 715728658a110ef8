"""Connections to Postgres that follow a failover and do not wait for ever on a hung server."""

import os
import re
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import psycopg
from psycopg.errors import ConnectionTimeout, ReadOnlySqlTransaction
from sqlalchemy import URL, Engine, create_engine, event, exc, make_url
from sqlalchemy.engine import ExceptionContext

from podwake.errors import PodwakeError
from podwake.settings import variable

_DEFAULTS = {
    "connect_timeout": "5",
    "application_name": "podwake",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "10",
}
# The timeout keeps a frozen worker's row locks from blocking the partition's next owner.
_OPTIONS = "-c idle_in_transaction_session_timeout=5000 -c jit=off"
_HOST_LIST = re.compile(r"([\w+]+://(?:[^@?]*@)?+)([^@/?]*,[^@/?]*)([/?].*)?")
_PROBE_AFTER = 2.0
_PROBE_TIMEOUT = 3
_POOL_TIMEOUT = 10
_READERS_RECONNECT_AFTER = 60


def parse_url(text: str) -> URL:
    """Parse a libpq URL. SQLAlchemy takes several hosts only as query parameters."""
    with suppress(exc.ArgumentError, ValueError):
        if listed := _HOST_LIST.fullmatch(text):
            servers = [urlsplit(f"//{server}") for server in listed[2].split(",")]
            hosts = ",".join(unquote(server.hostname or "") for server in servers)
            ports = ",".join(str(server.port or 5432) for server in servers)
            url = make_url(listed[1] + (listed[3] or ""))
            url = url.update_query_dict({"host": hosts, "port": ports})
        else:
            url = make_url(text)
        if url.drivername.startswith("postgres") and "@" not in (url.host or ""):
            return url
    raise PodwakeError(
        f"{variable('database_url')} is not a Postgres URL: give postgresql://"
        "user:password@host:port/database, with any @ or / in the password as %40 or %2F"
    )


def describe(url: URL) -> str:
    """The server and database, without credentials."""
    hosts = url.host or _parameter(url, "host") or "its socket"
    return f"{hosts}:{url.port or _parameter(url, 'port') or 5432}/{url.database or ''}"


def open_engine(url: URL, worker: bool) -> Engine:
    """A worker needs the primary, and retries by itself.

    Anything else may be pointed at a single standby. It makes each call once, so it tests a pooled
    connection first, and drops old ones since no write would show it that the primary has moved.
    """
    theirs = _parameter(url, "options", " ") or os.environ.get("PGOPTIONS", "")
    query = {**_DEFAULTS, **url.query, "options": f"{_OPTIONS} {theirs}".strip()}
    if worker or "," in (_parameter(url, "host") or url.host or ""):
        query.setdefault("target_session_attrs", "read-write")
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query=query),
        json_deserializer=msgspec.json.decode,
        hide_parameters=True,
        pool_use_lifo=True,  # reuse the connection that has its statements prepared
        pool_timeout=_POOL_TIMEOUT,
        pool_pre_ping=not worker,
        pool_recycle=-1 if worker else _READERS_RECONNECT_AFTER,
    )
    event.listen(engine, "do_connect", _connect)
    event.listen(engine, "handle_error", _classify)
    return engine


def _parameter(url: URL, name: str, separator: str = ",") -> str:
    return separator.join(url.normalized_query.get(name, ()))


def _connect(dialect: object, record: object, args: list[Any], params: dict[str, Any]) -> Any:
    return _Connection.connect(*args, **params)


def _classify(context: ExceptionContext) -> None:
    """On a disconnect SQLAlchemy discards the pool, and new connections look for the primary."""
    if isinstance(context.original_exception, ReadOnlySqlTransaction):
        context.is_disconnect = True
    elif isinstance(context.original_exception, _Hung) and context.is_pre_ping:
        context.is_disconnect = False  # reconnecting would only wait for the same server again


class _Hung(psycopg.OperationalError):
    """The server accepts TCP connections and answers nothing."""


class _Connection(psycopg.Connection[Any]):
    """Tells a hung server from a slow query, by whether it answers a second connection.

    TCP timeouts do not notice a hung server, whose kernel still acknowledges every packet, and
    `statement_timeout` needs the server to be running.
    """

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes `steps` several times a second, with no event if the socket is silent."""
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > _PROBE_AFTER:
                    self._probe()
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as finished:
            return finished.value

    def _probe(self) -> None:
        info = self.info
        try:
            psycopg.connect(
                info.dsn, password=info.password, connect_timeout=_PROBE_TIMEOUT
            ).close()
        except ConnectionTimeout:
            self.pgconn.finish()
            raise _Hung("it has stopped answering") from None
        except psycopg.OperationalError:
            pass  # a refusal, such as "too many clients", is an answer
