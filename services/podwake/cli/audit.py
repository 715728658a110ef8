"""`podwake audit`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from podwake.cli import show
from podwake.cli.group import Group
from podwake.cli.options import with_settings
from podwake.errors import PodwakeError
from podwake.kinds.times import stamp
from podwake.kinds.wording import counted
from podwake.settings import Settings, variable

if TYPE_CHECKING:
    from podwake.audit.reader import LogReader
    from podwake.model.audit import Feed
    from podwake.store.database import Database

app = typer.Typer(cls=Group, help="Tell podwake who made each call.", no_args_is_help=True)

_ENOUGH_TO_JUDGE = 5


@app.command("import")
@with_settings("database_url", "audit_cluster")
def import_(
    settings: Settings,
    files: Annotated[list[str], typer.Argument(help="Audit logs; - is standard input.")],
) -> None:
    """Read audit logs of the API server, EKS, GKE or AKS. It is safe to repeat."""
    from podwake.audit.documents import BadStream
    from podwake.audit.reader import LogReader, is_named
    from podwake.store import audit
    from podwake.store.database import Database

    database, only = Database(settings), settings.audit_cluster
    database.check()
    refused, matched = 0, False
    for file in files:
        label = "standard input" if file == "-" else file
        reader = LogReader(time.time(), only)
        try:
            _import(database, reader, file, label)
        except (BadStream, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            before = f" (after {reader.tally.entries} entries)" if reader.tally.entries else ""
            show.line(f"podwake: cannot read {label}{before}: {why}", err=True)
            refused += 1
        matched |= any(is_named(cluster, only) for cluster in reader.tally.clusters)
    # Only once the name has matched an entry, so that a misspelt one removes nothing.
    if only and matched and (feed := audit.feed(database)):
        others = [cluster for cluster in feed.clusters if not is_named(cluster, only)]
        if others:
            audit.forget(database, others)
            show.line(f"Removed what was imported earlier from {', '.join(others)}.")
    if feed := audit.feed(database):
        for line in describe(feed):
            show.line(line)
    if refused:
        raise typer.Exit(2)


def _import(database: "Database", reader: "LogReader", file: str, label: str) -> None:
    from podwake.audit.documents import BadStream
    from podwake.kinds.pod import POD
    from podwake.store import audit

    if file == "-" and sys.stdin.isatty():
        raise PodwakeError("standard input is a terminal: pipe a log in, or name a file")
    new, strange = 0, None
    with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
        for batch in reader.read(stream):
            new += audit.add(database, batch)
            if strange is None:
                gone = [c for c in batch.calls if c.kind == POD and c.name and c.code < 400]
                if len(gone) >= _ENOUGH_TO_JUDGE:
                    strange = audit.all_unknown(database, gone)
    tally = reader.tally
    if tally.foreign and not tally.entries:
        raise BadStream(
            f"it is the log of {', '.join(sorted(tally.clusters))}, "
            f"which is not the cluster that {variable('audit_cluster')} names"
        )
    parts = [f"{tally.entries} read", f"{counted(tally.kept, 'call')} kept ({new} new)"]
    if tally.bad:
        parts.append(f"{counted(tally.bad, 'bad record')} skipped")
    if tally.foreign:
        parts.append(f"{tally.foreign} of other clusters skipped")
    show.line(f"{label}: {', '.join(parts)}.")
    if strange:
        warning = "history has not seen the pods that it deletes. Is it another cluster's log?"
        show.line(f"{label}: {warning}", err=True)


def describe(feed: "Feed") -> list[str]:
    silent = f", but for {counted(feed.silent_minutes, 'minute')}" if feed.silent_minutes else ""
    lines = [f"The audit log covers {stamp(feed.first_at)} to {stamp(feed.last_at)}{silent}."]
    if len(feed.clusters) > 1:
        lines.append(
            f"It mixes the clusters {', '.join(feed.clusters)}, so only calls with a UID name a "
            f"caller: set {variable('audit_cluster')} to this one, and import a file of it."
        )
    return lines
