"""Why a workflow is as it is."""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct

from podwake.explain import format, lookup
from podwake.explain.answer import (
    Confidence,
    Explanation,
    Fact,
    QueryContext,
    Sections,
    coverage,
    in_order,
    moment,
    open_findings,
)
from podwake.explain.deletion import deletion
from podwake.explain.pod.wording import filled
from podwake.explain.request import Request
from podwake.explain.workflow import steps, tree
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow
from podwake.model.past import Known, Where

_WITHOUT_A_STEP = {
    "invalid-spec": " because its spec is not valid; `argo get` has the message",
    "deadline": " because it ran past its deadline",
}
_EXPLAINED = 5
_SHOWN = 200


class StepReport(Struct):
    id: str
    depth: int
    type: str
    template: str
    phase: str
    started_at: datetime | None
    seconds: int | None
    pods: dict[str, str]
    """Names by UID."""
    name: str
    """That of its step or task, with the index of any loop item; or else its template's."""


class WorkflowAnswer(Explanation, kw_only=True):
    namespace: str
    name: str
    uid: str
    phase: str
    steps: list[StepReport]
    """Each below the steps, DAG or retry that it belongs to."""
    deleted_at: datetime | None = None

    @property
    def label(self) -> str:
        if self.deleted_at and self.phase not in ("Succeeded", *steps.FAILED):
            return "deleted"
        return self.phase or "unclaimed"

    def details(self) -> Sections:
        facts = [
            Fact(
                f"{'  ' * s.depth}{s.name} ({s.type}): {s.phase}"
                + (f" after {format.span(s.seconds)}" if s.seconds is not None else ""),
                s.started_at,
            )
            for s in self.steps[:_SHOWN]
        ]
        more = len(self.steps) - len(facts)
        return [("Steps", [*facts, Fact(f"and {more} more; -o json has all")] if more else facts)]


class WhyWorkflow(Request[WorkflowAnswer]):
    """Why the newest workflow of that name failed, or what it waits for."""

    name: str
    namespace: str | None = None


def why_workflow(context: QueryContext, request: WhyWorkflow) -> WorkflowAnswer:
    found = lookup.namesakes(context, (Workflow,), request.name, request.namespace)
    return explain_workflow(context, found[0])


def explain_workflow(context: QueryContext, known: Known) -> WorkflowAnswer:
    past, ended = context.past, known.deleted_at or context.now
    (track,) = past.tracks(Where(Workflow, uids=[known.uid]), ended - 1e-6)
    workflow = track.state
    covered = coverage(context, workflow.created_at, known.deleted_at)
    pods: defaultdict[str, list[Pod]] = defaultdict(list)
    owned = Where(Pod, [known.namespace], owners=[known.uid])
    for pod in sorted((t.state for t in past.tracks(owned)), key=lambda pod: pod.created_at):
        pods[pod.workflow_node].append(pod)
    nodes = {node.id: node for node in workflow.nodes}
    suspects = steps.suspects(workflow, pods)
    described = [steps.describe(context, one, pods[one.node.id]) for one in suspects[:_EXPLAINED]]
    gone, gone_facts = deletion(context, workflow) if known.deleted_at else ("", [])
    cut_short = bool(gone) and not workflow.finished_at
    conclusion = f"Workflow {format.path(workflow)} {_status(workflow)}"
    confidence: Confidence = "observed"
    if cut_short:
        conclusion = f"Workflow {format.path(workflow)} {gone}, before it had finished"
    elif described and workflow.phase != "Succeeded":
        others = f" (and {format.counted(len(suspects) - 1, 'more step')})" if suspects[1:] else ""
        conclusion += f": {described[0][0].text}{others}"
        confidence = described[0][1]
    elif workflow.phase in steps.FAILED and not workflow.shutdown:
        why = filled(_WITHOUT_A_STEP, workflow.detail)
        conclusion += why or ", though none of its pods did; `argo get` has the message"
        confidence = "observed" if why else "unknown"
    if gone and not cut_short:
        conclusion += f". It {gone}"
    evidence = [Fact("it was created", moment(workflow.created_at)), *(one for one, _ in described)]
    evidence += [Fact("it ended", moment(workflow.finished_at))] if workflow.finished_at else []
    evidence += [Fact("it was deleted", moment(known.deleted_at))] if known.deleted_at else []
    evidence += gone_facts[1:]
    return WorkflowAnswer(
        cluster=context.cluster,
        conclusion=f"{conclusion}.",
        confidence="unknown" if covered.stale and not workflow.finished_at else confidence,
        evidence=in_order([*evidence, *open_findings(context, [known.uid])]),
        coverage=covered,
        namespace=workflow.namespace,
        name=workflow.name,
        uid=workflow.uid,
        phase=workflow.phase,
        deleted_at=moment(known.deleted_at) if known.deleted_at else None,
        steps=[
            StepReport(
                node.id,
                depth,
                node.type,
                node.template,
                node.phase,
                moment(node.started_at) if node.started_at else None,
                node.finished_at - node.started_at if node.finished_at else None,
                {pod.uid: pod.name for pod in pods[node.id]},
                steps.name(node),
            )
            for node, depth in tree.depth_first(nodes)
        ],
    )


def _status(workflow: Workflow) -> str:
    if not workflow.phase:
        return "has not been picked up by any controller"
    if workflow.shutdown:
        return f"is {workflow.phase} after a request to {workflow.shutdown.lower()}"
    if workflow.suspended and not workflow.finished_at:
        return "is suspended"
    ended = {"Succeeded": "succeeded", "Failed": "failed", "Error": "ended in an error"}
    return ended.get(workflow.phase, f"is {workflow.phase}")
