"""`podwake why drain`, `podwake plan drain` and `podwake check budgets`."""

from typing import TYPE_CHECKING, Annotated

import typer

from podwake.cli import show
from podwake.cli.group import Group
from podwake.cli.options import Format, Output
from podwake.cli.querying import At, Everywhere, Labels, Namespace, querying, when

if TYPE_CHECKING:
    from podwake.explain.drain.why import Outlook
    from podwake.explain.queries import Ask

_AS_KUBECTL = "As in kubectl drain."
_CONSENT = f"{_AS_KUBECTL} If none of these three is given, all are assumed."

Nodes = Annotated[list[str] | None, typer.Argument(metavar="NODE", help="Or choose nodes with -l.")]
Surge = Annotated[int, typer.Option(min=0, max=5000, help="New nodes like the drained ones.")]
IgnoreDaemonSets = Annotated[bool | None, typer.Option("--ignore-daemonsets", help=_CONSENT)]
DeleteData = Annotated[bool | None, typer.Option("--delete-emptydir-data", help=_CONSENT)]
Force = Annotated[bool | None, typer.Option("--force", help=_CONSENT)]

plan = typer.Typer(cls=Group, help="Plan a rolling replacement of nodes.", no_args_is_help=True)
check = typer.Typer(cls=Group, help="Find what would halt a drain.", no_args_is_help=True)


@querying
def drain(
    ask: "Ask",
    nodes: Nodes = None,
    selector: Labels = None,
    at: At = None,
    surge: Surge = 0,
    ignore_daemonsets: IgnoreDaemonSets = None,
    delete_emptydir_data: DeleteData = None,
    force: Force = None,
    pod_selector: Annotated[str | None, typer.Option(help=_AS_KUBECTL)] = None,
    disable_eviction: Annotated[bool, typer.Option("--disable-eviction", help=_AS_KUBECTL)] = False,
    skip_wait_for_delete_timeout: Annotated[int, typer.Option(min=0, help=_AS_KUBECTL)] = 0,
    output: Output = Format.text,
) -> None:
    """Whether a drain would go through. Exit 0 if so, 1 if not, 3 if podwake cannot tell."""
    from podwake.explain.drain.why import WhyDrain

    request = WhyDrain(
        nodes or [],
        selector,
        when(at),
        surge,
        ignore_daemonsets,
        delete_emptydir_data,
        force,
        pod_selector,
        disable_eviction,
        skip_wait_for_delete_timeout,
    )
    _conclude(ask(request), output)


@plan.command("drain")
@querying
def plan_drain(
    ask: "Ask",
    nodes: Nodes = None,
    selector: Labels = None,
    surge: Annotated[
        int, typer.Option(min=0, max=5000, help="The most nodes to have in addition.")
    ] = 1,
    max_unavailable: Annotated[
        int, typer.Option(min=0, max=5000, help="The most nodes to do without.")
    ] = 0,
    ignore_daemonsets: IgnoreDaemonSets = None,
    delete_emptydir_data: DeleteData = None,
    force: Force = None,
    output: Output = Format.text,
) -> None:
    """Batches in which to replace nodes, and what to mend first. Exits as `why drain` does."""
    from podwake.explain.drain.plan import PlanDrain

    consents = ignore_daemonsets, delete_emptydir_data, force
    _conclude(ask(PlanDrain(nodes or [], selector, surge, max_unavailable, *consents)), output)


@check.command()
@querying
def budgets(
    ask: "Ask",
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    at: At = None,
    output: Output = Format.text,
) -> None:
    """Budgets that can never do their job. Exit 1 if there are any, 3 if history cannot tell."""
    from podwake.explain.drain.check import CheckBudgets

    answer = ask(CheckBudgets(None if everywhere else namespace, when(at)))
    if output.is_data:
        show.data(answer, output)
    else:
        for one in answer.problems:
            since = f" since {show.clock(one.since)}" if one.since else ""
            show.line(f"{one.namespace}/{one.name}: {one.problem}{since}", bold=True)
            lines = ("it", one.explanation), ("covers", ", ".join(one.workloads[:10]))
            for label, text in *lines, ("fix:", one.fix), ("run:", one.command):
                if text:
                    show.line(f"  {label} {text}")
        faulty = len({one.uid for one in answer.problems})
        show.line(f"Budgets with a problem: {faulty} of {answer.checked}.")
        show.coverage(answer.coverage, gaps=True)
    incomplete = answer.coverage.stale or answer.coverage.gaps
    raise typer.Exit(3 if incomplete else 1 if answer.problems else 0)


def _conclude(answer: "Outlook", output: Format) -> None:
    if output.is_data:
        show.data(answer, output)
    else:
        show.answer(answer)
        show.coverage(answer.coverage)
    raise typer.Exit(exit_code(answer))


def exit_code(answer: "Outlook") -> int:
    if answer.confidence == "unknown":
        return 3
    return 0 if answer.goes_through else 1
