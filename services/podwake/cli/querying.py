"""What the commands that read history share. They need a podwake server or Postgres."""

import inspect
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Annotated, Any

import typer

from podwake.cli import show
from podwake.cli.options import with_settings
from podwake.explain import parse
from podwake.settings import Settings

ASKING = ("context", "kubeconfig", "server", "token", "database_url", "stale_after")
"""The settings that say whom to ask."""

Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Otherwise every namespace.")
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Overrides -n.")]
Labels = Annotated[str | None, typer.Option("--selector", "-l", help="A label selector.")]
At = Annotated[str | None, typer.Option(help="A time such as 10m, 03:12 or RFC 3339.")]
After = Annotated[str, typer.Option(help="Continue a list that was cut short.")]
Since = Annotated[str | None, typer.Option(help="Otherwise an hour before the end.")]
Limit = Annotated[int, typer.Option(min=0, max=10**9, help="The most to show; 0 for all.")]


def querying(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of a connection, and an `ask` function as its first argument."""

    @wraps(command)
    def wrapper(settings: Settings, **given: Any) -> None:
        from podwake.cli.source import Source

        source = Source(settings)
        try:
            command(source.ask, **given)
        finally:
            if source.server and source.server.narrowed:
                show.line("Only the namespaces in which you may list pods were asked.", err=True)

    _, *own = inspect.signature(command).parameters.values()
    wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return with_settings(*ASKING)(wrapper)


def when(typed: str | None) -> datetime | None:
    """A time as it was typed, read in this terminal's time zone."""
    return None if typed is None else datetime.fromtimestamp(parse.time(typed, time.time()), UTC)


def period(since: str | None, until: str | None) -> tuple[datetime, datetime | None]:
    """The start and any end, as they were typed. Without a start it lasts an hour."""
    start, end = parse.period(since, until, time.time())
    start = start if since else (end or time.time()) - 3600
    return datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC) if end else None
