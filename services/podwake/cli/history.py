"""`podwake get`, `timeline`, `findings` and `replay`."""

import time
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from msgspec.structs import replace

from podwake.cli import show
from podwake.cli.options import Format, ListFormat, ListOutput, NoHeaders, Output
from podwake.cli.querying import After, At, Everywhere, Labels, Limit, Namespace, querying, when
from podwake.errors import PodwakeError
from podwake.explain import format, parse
from podwake.kinds.pod import POD
from podwake.kinds.registry import KINDS

if TYPE_CHECKING:
    from podwake.explain.queries import Ask
    from podwake.explain.timeline import Line, ListChanges, Timeline

_POLL = 0.5


@querying
def get(
    ask: "Ask",
    what: Annotated[
        list[str], typer.Argument(metavar="KIND [[NS/]NAME]", help="Such as pods, or deploy web.")
    ],
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Labels = None,
    at: At = None,
    limit: Limit = 500,
    after: After = "",
    style: ListOutput = ListFormat.text,
    no_headers: NoHeaders = False,
    show_labels: Annotated[bool, typer.Option("--show-labels", help="Add a column.")] = False,
) -> None:
    """List objects as they are, or as they were."""
    from podwake.explain.listing import ListObjects

    kind, *names = (*what[0].split("/", 1), *what[1:])
    namespace = None if everywhere else namespace
    found = ask(ListObjects(kind, names, namespace, selector, when(at), limit, after))
    output = Format.text if style is ListFormat.name_only else Format(style)
    if output.is_data:
        show.data(found, output)
    elif found.items and style is ListFormat.name_only:
        resource = f"{found.kind.lower()}.{KINDS[found.kind].group}".rstrip(".")
        show.table([[f"{resource}/{item.name}"] for item in found.items])
    elif rows := found.rows(show_labels):
        head = [] if no_headers else [[*map(str.upper, rows[0])]]
        show.table([*head, *([c or "-" for c in r.values()] for r in rows)])
    else:
        place = f" in namespace {found.namespace}" if found.namespace else ""
        show.line(f"No such {found.kind} existed{place} at {show.clock(found.at)}.", err=True)
        if found.kind == POD and found.deleted:
            show.line(
                f"To learn why it went: podwake why {format.typable(found.deleted)}", err=True
            )
    show.more(found.after, limit)
    if not output.is_data:
        show.coverage(found.coverage, gaps=True)


@querying
def timeline(
    ask: "Ask",
    what: Annotated[
        list[str] | None, typer.Argument(metavar="KIND[/NAME]", help="Otherwise everything.")
    ] = None,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Labels = None,
    since: Annotated[str | None, typer.Option(help="Otherwise 30m before the end.")] = None,
    until: At = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as changes come.")] = False,
    limit: Limit = 500,
    after: After = "",
    output: Output = Format.text,
) -> None:
    """List changes, oldest first. With -f, JSON comes one change to a line."""
    from podwake.explain.answer import moment
    from podwake.explain.timeline import ListChanges

    if follow and (until or after):
        raise PodwakeError("-f never ends, so cannot go with --until or --after")
    start, end = parse.period(since, until, time.time())
    request = ListChanges(
        None if everywhere else namespace,
        since=moment(start),
        until=moment(end) if end else None,
        limit=limit,
        after=after,
        name="/".join(what or ()) or None,
        selector=selector,
    )
    found = ask(request)
    if output.is_data and not follow:
        show.data(found, output)
    else:
        _lines(found.changes, output)
        show.coverage(found.coverage, gaps=True, unrecorded=found.unrecorded)
        if found.minor:
            minor = format.counted(found.minor, "change")
            show.line(f"Not shown: {minor} to minor fields; see the table versions.", err=True)
    show.more(found.after, limit)
    if follow:
        _follow(ask, request, found, output)


@querying
def findings(
    ask: "Ask",
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    since: Annotated[str | None, typer.Option(help="Add those closed since this time.")] = None,
    limit: Limit = 500,
    after: After = "",
    output: Output = Format.text,
    no_headers: NoHeaders = False,
) -> None:
    """List where the cluster disagrees with the controllers."""
    from podwake.explain.findings import ListFindings

    found = ask(ListFindings(None if everywhere else namespace, when(since), limit, after))
    rows = [
        (
            show.clock(f.opened_at),
            show.clock(f.closed_at) or "-",
            f.rule,
            format.typable(f),
            f.summary,
        )
        for f in found.findings
    ]
    if output.is_data:
        show.data(found, output)
    elif rows:
        show.table(
            rows if no_headers else [("OPENED", "CLOSED", "RULE", "OBJECT", "SUMMARY"), *rows]
        )
    else:
        show.line("No findings.", err=True)
    if not output.is_data and found.not_checking:
        show.line(found.warning(), err=True)
    show.more(found.after, limit)
    if not output.is_data and found.coverage:
        show.coverage(found.coverage, gaps=True)


@querying
def replay(
    ask: "Ask",
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    since: Annotated[str | None, typer.Option(help="Otherwise all that is stored.")] = None,
    output: Output = Format.text,
) -> None:
    """Derive the stored decisions again from history. Exit 1 if any comes out differently."""
    from podwake.explain.replay.compare import ReplayDecisions

    found = ask(ReplayDecisions(None if everywhere else namespace, when(since)))
    if output.is_data:
        show.data(found, output)
    else:
        show.line(found.conclusion, bold=True)
        counts = [(str(count), f"of {service}") for service, count in found.checked.items()]
        counts += [(str(count), f"not checked: {why}") for why, count in found.skipped.items()]
        show.table(counts, "  ")
        for one in found.differences:
            show.line()
            show.line(f"{show.clock(one.at)}  {one.service}: {format.typable(one)}")
            for side, outcome in ("stored ", one.stored), ("derived", one.derived):
                show.line(f"  {side}  {msgspec.json.encode(outcome, order='sorted').decode()}")
        show.coverage(found.coverage, gaps=True)
    raise typer.Exit(1 if found.differences else 0)


def _lines(lines: list["Line"], output: Format) -> None:
    if output is Format.yaml:
        for line in lines:
            show.data(line, output)
    elif output is Format.json:
        typer.echo(msgspec.json.Encoder().encode_lines(lines), nl=False)
    else:
        show.table([(show.clock(c.at, c.since), format.typable(c), c.text) for c in lines])


def _follow(ask: "Ask", request: "ListChanges", last: "Timeline", output: Format) -> None:
    """Polls for new changes.

    Partitions commit independently, so a change can arrive after later ones. Each poll therefore
    starts at the time up to which history was complete, and skips the lines already printed.
    """
    since = last.changes[0].at if last.more and last.changes else request.since
    while True:
        time.sleep(_POLL)
        since = max(filter(None, (since, last.coverage.fresh_at)), default=None)
        found = ask(replace(request, since=since, limit=0))
        shown = set(last.changes)
        _lines([line for line in found.changes if line not in shown], output)
        if found.coverage.stale != last.coverage.stale or any(
            gap not in last.coverage.gaps for gap in found.coverage.gaps
        ):
            show.coverage(found.coverage, gaps=True)
        last = found
