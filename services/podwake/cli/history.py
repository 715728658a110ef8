"""`podwake get`, `timeline`, `findings` and `replay`."""

import time
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from podwake.cli import show
from podwake.cli.options import Format, Output
from podwake.cli.querying import At, Everywhere, Labels, Limit, Namespace, connect, reading
from podwake.errors import PodwakeError
from podwake.explain import format, parse
from podwake.kinds.base import Object
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import Where
from podwake.settings import Settings

if TYPE_CHECKING:
    from podwake.explain.answer import QueryContext
    from podwake.explain.timeline import Line, Timeline

_POLL = 0.5


@reading
def get(
    settings: Settings,
    what: Annotated[list[str], typer.Argument(metavar="KIND [[NS/]NAME]...", show_default=False)],
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Labels = None,
    at: At = None,
    limit: Limit = 500,
    output: Output = Format.text,
) -> None:
    """List objects as they are, or as they were."""
    from podwake.explain import lookup
    from podwake.explain.listing import listing

    word, *names = (*what[0].split("/", 1), *what[1:])
    kind, labels = parse.kind(word), parse.selector(selector) if selector else ()
    namespace = None if everywhere or kind is Node else namespace
    context = connect(settings)
    where = _within(namespace, kind)
    targets = [parse.target([name], (kind,), namespace) for name in names]
    if named := [known for target in targets for known in lookup.namesakes(context, target)]:
        where = Where(kind, uids=[known.uid for known in named])
    found = listing(context, kind, where, labels, parse.time_if_given(at, context.now), limit)
    if output.is_data:
        show.data(found, output)
    elif rows := found.rows():
        show.table([[*map(str.upper, rows[0])], *([c or "-" for c in r.values()] for r in rows)])
    else:
        place = f" in namespace {namespace}" if namespace else ""
        show.line(f"No such {kind.kind} existed{place} at {show.clock(found.at)}.", err=True)
        if kind is Pod and named and named[0].deleted_at:
            show.line(f"To learn why it went: podwake why {format.typable(named[0])}", err=True)
    _cut_short(found.more, limit)
    if not output.is_data:
        show.coverage(found.coverage, gaps=True)


@reading
def timeline(
    settings: Settings,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    since: At = "30m",
    until: At = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as changes come.")] = False,
    limit: Limit = 500,
    output: Output = Format.text,
) -> None:
    """List changes, oldest first. With -f, JSON comes one change to a line."""
    from podwake.explain.timeline import timeline

    if follow and until:
        raise PodwakeError("-f never ends, so cannot go with --until")
    context, where = connect(settings), _within(None if everywhere else namespace)
    start, end = parse.period(since, until, context.now)
    found = timeline(context, where, start, end, limit)
    if output.is_data and not follow:
        show.data(found, output)
    else:
        _lines(found.changes, output)
        show.coverage(found.coverage, gaps=True)
    _cut_short(found.more, limit)
    if follow:
        _follow(context, where, start, found, output)


@reading
def findings(
    settings: Settings,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    since: Annotated[str | None, typer.Option(help="Add those closed since this time.")] = None,
    limit: Limit = 500,
    output: Output = Format.text,
) -> None:
    """List where the cluster has disagreed with the controllers for long."""
    from podwake.explain.findings import findings

    context, where = connect(settings), _within(None if everywhere else namespace)
    found = findings(context, where, parse.time_if_given(since, context.now), limit)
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
        show.table([("OPENED", "CLOSED", "RULE", "OBJECT", "SUMMARY"), *rows])
    else:
        show.line("No findings.", err=True)
    _cut_short(found.more, limit)
    if not output.is_data and found.coverage:
        show.coverage(found.coverage, gaps=True)


@reading
def replay(
    settings: Settings,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    since: Annotated[str | None, typer.Option(help="Otherwise all that is stored.")] = None,
    output: Output = Format.text,
) -> None:
    """Derive the stored decisions again from history. Exit 1 if any comes out differently."""
    from podwake.explain.replay.compare import replay

    context, where = connect(settings), _within(None if everywhere else namespace)
    found = replay(context, where, parse.time_if_given(since, context.now) or 0)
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


def _within(namespace: str | None, kind: type[Object] = Object) -> Where[Object]:
    return Where(kind, [parse.clean(namespace)] if namespace else None)


def _cut_short(more: bool, limit: int) -> None:
    if more:
        show.line(f"There are more than these {limit}; --limit 0 shows all.", err=True)


def _lines(lines: list["Line"], output: Format) -> None:
    if output is Format.yaml:
        for line in lines:
            show.data(line, output)
    elif output is Format.json:
        typer.echo(msgspec.json.Encoder().encode_lines(lines), nl=False)
    else:
        show.table([(show.clock(c.at, c.since), format.typable(c), c.text) for c in lines])


def _follow(
    context: "QueryContext", where: Where[Object], since: float, last: "Timeline", output: Format
) -> None:
    """Partitions commit out of step, so each round reads again from where all were complete."""
    from podwake.explain.timeline import timeline

    since = last.changes[0].at.timestamp() if last.more and last.changes else since
    while True:
        time.sleep(_POLL)
        if last.coverage.fresh_at:
            since = max(since, last.coverage.fresh_at.timestamp())
        found = timeline(context._replace(now=time.time()), where, since, None, 0)
        shown = set(last.changes)
        _lines([line for line in found.changes if line not in shown], output)
        if found.coverage.stale != last.coverage.stale or any(
            gap not in last.coverage.gaps for gap in found.coverage.gaps
        ):
            show.coverage(found.coverage, gaps=True)
        last = found
