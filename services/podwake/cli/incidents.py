"""`podwake gone` and `report`."""

from typing import TYPE_CHECKING, Annotated

import typer

from podwake.cli import show
from podwake.cli.options import Format, Output
from podwake.cli.querying import (
    After,
    At,
    Everywhere,
    Labels,
    Limit,
    Namespace,
    Since,
    period,
    querying,
)

if TYPE_CHECKING:
    from podwake.explain.queries import Ask

Node = Annotated[str | None, typer.Option(help="Only the pods of this node.")]


@querying
def gone(
    ask: "Ask",
    name: Annotated[
        list[str] | None,
        typer.Argument(metavar="KIND/NAME", help="A pod, its workload, or a node."),
    ] = None,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Labels = None,
    node: Node = None,
    cause: Annotated[str | None, typer.Option(help="A cause, or what led to one.")] = None,
    since: Since = None,
    until: At = None,
    limit: Limit = 100,
    after: After = "",
    output: Output = Format.text,
) -> None:
    """List the pods that went or restarted, with cause and actor. The latest come first."""
    from podwake.explain.gone import ListGone

    named, namespace = "/".join(name or ()) or None, None if everywhere else namespace
    start, end = period(since, until)
    found = ask(ListGone(named, namespace, selector, node, cause, start, end, limit, after))
    rows = [
        (
            show.clock(one.at, one.since),
            f"{one.namespace}/{one.name}",
            f"{one.cause} ({one.confidence})",
            one.actor or "-",
            one.summary + (f" (the last of {one.times})" if one.times > 1 else ""),
        )
        for one in found.gone
    ]
    if output.is_data:
        show.data(found, output)
    elif rows:
        show.table([("TIME", "POD", "CAUSE", "ACTOR", "WHAT"), *rows])
        counts = (f"{one.pods + one.restarts} {one.cause}" for one in found.counts)
        show.line(f"In all: {', '.join(counts)}.", err=True)
    else:
        show.line(f"No such ending or restart is on record since {show.clock(start)}.", err=True)
    show.more(found.after, limit)
    if found.unexamined:
        show.line(found.warning(), err=True)
    if not output.is_data:
        show.coverage(found.coverage, gaps=True)


@querying
def report(
    ask: "Ask",
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    node: Node = None,
    since: Since = None,
    until: At = None,
    output: Output = Format.text,
) -> None:
    """Write an incident up as Markdown. It tells what happened, and what that cost."""
    from podwake.explain.report import markdown
    from podwake.explain.report.query import WriteReport

    found = ask(WriteReport(*period(since, until), None if everywhere else namespace, node))
    if output.is_data:
        show.data(found, output)
    else:
        typer.echo(markdown.render(found))
