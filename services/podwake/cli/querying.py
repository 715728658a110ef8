"""What the commands that read history share. They need Postgres and nothing else."""

import gc
import time
from typing import TYPE_CHECKING, Annotated

import typer

from podwake.cli.options import with_settings
from podwake.settings import Settings

if TYPE_CHECKING:
    from podwake.explain.answer import QueryContext

reading = with_settings("database_url", "stale_after")

Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Otherwise every namespace.")
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Overrides -n.")]
Labels = Annotated[str | None, typer.Option("--selector", "-l", help="A label selector.")]
At = Annotated[str | None, typer.Option(help="A time such as 10m, 03:12 or RFC 3339.")]
Limit = Annotated[int, typer.Option(min=0, max=10**9, help="The most to show; 0 for all.")]


def connect(settings: Settings) -> "QueryContext":
    # Importing the database's libraries is most of a command's time, and leaves no garbage.
    gc.disable()
    from podwake.explain.answer import QueryContext
    from podwake.store.database import Database
    from podwake.store.past import StoredPast

    database = Database(settings)
    database.check()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    return QueryContext(
        StoredPast(database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")),
        time.time(),
        settings.stale_after,
    )
