"""`podwake why`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from podwake.cli import show
from podwake.cli.drain import drain, exit_code
from podwake.cli.group import Group
from podwake.cli.options import Format, Output
from podwake.cli.querying import At, Everywhere, Limit, Namespace, querying, when
from podwake.errors import PodwakeError
from podwake.explain import format, parse
from podwake.kinds.budget import BUDGET
from podwake.kinds.cron_job import CRON_JOB
from podwake.kinds.daemon_set import DAEMON_SET
from podwake.kinds.job import JOB
from podwake.kinds.node import NODE
from podwake.kinds.pod import POD
from podwake.kinds.workflow import WORKFLOW
from podwake.kinds.workload import WORKLOAD_KINDS
from podwake.settings import suggest

if TYPE_CHECKING:
    from podwake.explain.answer import Explanation
    from podwake.explain.queries import Ask

Name = Annotated[list[str], typer.Argument(metavar="[NS/]NAME", help="Or a UID.")]

_ABOUT = {
    POD: "pod",
    NODE: "node",
    JOB: "job",
    CRON_JOB: "job",
    DAEMON_SET: "replicas",
    WORKFLOW: "workflow",
    **dict.fromkeys(WORKLOAD_KINDS, "replicas"),
}


class _AsInKubectl(Group):
    """Accepts kubectl's `po x`, `pod/x` and `deploy/x`, and takes a bare name for a pod's."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        word, slash, _ = args[0].partition("/")
        kind = parse.KINDS.get(word.lower().partition(".")[0])
        if args[0] not in self.commands and kind and kind.kind in _ABOUT:
            keep = slash or _ABOUT[kind.kind] in ("replicas", "job")
            args = [_ABOUT[kind.kind], *(args if keep else args[1:])]
        if not self.get_command(ctx, args[0]):
            if not kind and not parse.resembling(word.lower(), self.commands):
                return super().resolve_command(ctx, ["pod", *args])
            budget = kind and kind.kind == BUDGET
            fix = "ask `check budgets`" if budget else suggest(word.lower(), self.commands)
            raise PodwakeError(f"{args[0]!r} is not something that `why` explains: {fix}")
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_AsInKubectl,
    help="Explain a pod, node, drain, workload, Job or workflow.",
    no_args_is_help=True,
)


@app.command()
@querying
def pod(
    ask: "Ask",
    name: Name,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    limit: Limit = 5,
    output: Output = Format.text,
) -> None:
    """Why a pod restarts, is Pending or not ready, failed or went. Namesakes are told apart."""
    from podwake.explain.pod.why import WhyPod

    answer = ask(WhyPod("/".join(name), None if everywhere else namespace, limit))
    if output.is_data:
        return show.data(answer, output)
    for one in answer, *answer.namesakes:
        if one is not answer:
            show.line()
        if answer.namesakes:
            show.line(f"--- UID {one.uid}, created {show.clock(one.created_at)}")
        show.answer(one)
    if answer.namesakes_omitted:
        show.line()
        earlier = format.counted(answer.namesakes_omitted, "earlier pod")
        show.line(f"{earlier} had this name; --limit 0 shows all.")
    return show.coverage(answer.coverage)


app.command()(drain)


@app.command()
@querying
def replicas(
    ask: "Ask",
    name: Annotated[list[str], typer.Argument(metavar="KIND/NAME", help="Such as deploy/web.")],
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    at: At = None,
    output: Output = Format.text,
) -> None:
    """Why a workload has the pods that it has. KIND is deploy, sts, ds, rs or rc."""
    from podwake.explain.workload.why import WhyReplicas

    request = WhyReplicas("/".join(name), None if everywhere else namespace, when(at))
    _show(ask(request), output)


@app.command()
@querying
def job(
    ask: "Ask",
    name: Name,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    at: At = None,
    output: Output = Format.text,
) -> None:
    """Why a Job failed or waits. For cronjob/NAME, why it has or has not run."""
    from podwake.explain.workload.job import WhyJob

    _show(ask(WhyJob("/".join(name), None if everywhere else namespace, when(at))), output)


@app.command()
@querying
def node(
    ask: "Ask",
    name: Annotated[list[str], typer.Argument(metavar="NAME", help="A node, live or deleted.")],
    at: At = None,
    output: Output = Format.text,
) -> None:
    """What happened to a node, and what it cost. For a live one, it exits as `why drain` does."""
    from podwake.explain.node.why import WhyNode

    if name[1:]:
        raise PodwakeError("`why node` takes one node: to drain several, ask `why drain`")
    answer = ask(WhyNode(name[0], when(at)))
    _show(answer, output)
    # `why node` was once another name for `why drain`, and a script may gate a drain on it.
    if answer.drain:
        raise typer.Exit(exit_code(answer.drain))


@app.command()
@querying
def workflow(
    ask: "Ask",
    name: Name,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    output: Output = Format.text,
) -> None:
    """Why a workflow failed, or what it waits for."""
    from podwake.explain.workflow.why import WhyWorkflow

    request = WhyWorkflow("/".join(name), None if everywhere else namespace)
    _show(ask(request), output)


def _show(answer: "Explanation", output: Format) -> None:
    if output.is_data:
        show.data(answer, output)
    else:
        show.answer(answer)
        show.coverage(answer.coverage)
