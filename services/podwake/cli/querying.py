"""What the commands that read history share. They need Postgres and nothing else."""

import gc
import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from podwake.cli.options import with_settings
from podwake.explain import parse
from podwake.settings import Settings

if TYPE_CHECKING:
    from podwake.explain.request import A, Request
    from podwake.store.database import Database

reading = with_settings("database_url", "stale_after")

Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Otherwise every namespace.")
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Overrides -n.")]
Labels = Annotated[str | None, typer.Option("--selector", "-l", help="A label selector.")]
At = Annotated[str | None, typer.Option(help="A time such as 10m, 03:12 or RFC 3339.")]
Limit = Annotated[int, typer.Option(min=0, max=10**9, help="The most to show; 0 for all.")]


def ask(settings: Settings, request: "Request[A]") -> "A":
    """How every command gets its answer. Each call reads a new snapshot of the database."""
    database = _connect(settings)
    from podwake.explain import queries
    from podwake.store.past import snapshot

    with snapshot(database) as past:
        return queries.ask(queries.new_context(past, time.time(), settings.stale_after), request)


def when(typed: str | None) -> datetime | None:
    """A time as it was typed, read in this terminal's time zone."""
    return None if typed is None else datetime.fromtimestamp(parse.time(typed, time.time()), UTC)


@cache
def _connect(settings: Settings) -> "Database":
    # Importing the database's libraries is most of a command's time, and leaves no garbage.
    gc.disable()
    from podwake.store.database import Database

    database = Database(settings)
    database.check()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    return database
