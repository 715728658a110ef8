"""What the commands that read history share. They need Postgres and nothing else."""

import gc
import inspect
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podwake.cli.options import with_settings
from podwake.explain import parse
from podwake.settings import Settings

if TYPE_CHECKING:
    from podwake.explain.request import A, Request
    from podwake.store.database import Database

Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Otherwise every namespace.")
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Overrides -n.")]
Labels = Annotated[str | None, typer.Option("--selector", "-l", help="A label selector.")]
At = Annotated[str | None, typer.Option(help="A time such as 10m, 03:12 or RFC 3339.")]
Limit = Annotated[int, typer.Option(min=0, max=10**9, help="The most to show; 0 for all.")]


def querying(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of a connection, and an `ask` function as its first argument."""

    @wraps(command)
    def wrapper(settings: Settings, **given: Any) -> None:
        command(_Client(settings).ask, **given)

    _, *own = inspect.signature(command).parameters.values()
    wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return with_settings("database_url", "stale_after")(wrapper)


def when(typed: str | None) -> datetime | None:
    """A time as it was typed, read in this terminal's time zone."""
    return None if typed is None else datetime.fromtimestamp(parse.time(typed, time.time()), UTC)


class _Client:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def ask(self, request: "Request[A]") -> "A":
        """How every command gets its answer. Each call reads a new snapshot of the database."""
        database, stale_after = self._database, self._settings.stale_after
        from podwake.explain import queries
        from podwake.store.past import snapshot

        with snapshot(database) as past:
            return queries.ask(queries.new_context(past, time.time(), stale_after), request)

    @cached_property
    def _database(self) -> "Database":
        # Importing the database's libraries is most of a command's time, and leaves no garbage.
        gc.disable()
        from podwake.store.database import Database

        database = Database(self._settings)
        database.check()
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        return database
