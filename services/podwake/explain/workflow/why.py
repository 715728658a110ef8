"""Why a workflow is as it is. Steps are named by template: their own names can hold secrets."""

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
from podwake.explain.pod.why import explain_pod
from podwake.explain.request import Request
from podwake.explain.workflow import tree
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.model.past import Known, Where

_FAILED = ("Failed", "Error")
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


class WorkflowAnswer(Explanation, kw_only=True):
    namespace: str
    name: str
    uid: str
    phase: str
    steps: list[StepReport]
    """Each below the steps, DAG or retry that it belongs to."""

    @property
    def label(self) -> str:
        return self.phase or "unclaimed"

    def details(self) -> Sections:
        facts = [
            Fact(
                f"{'  ' * s.depth}{s.template or s.id} ({s.type}): {s.phase}"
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
    owned = Where(Pod, owners=[known.uid])
    for pod in sorted((t.state for t in past.tracks(owned)), key=lambda pod: pod.created_at):
        pods[pod.workflow_node].append(pod)
    nodes = {node.id: node for node in workflow.nodes}
    retried = {
        child
        for node in workflow.nodes
        if node.type == "Retry" and node.phase not in _FAILED
        for child in node.children
    }
    leaves = [node for node in workflow.nodes if node.type in ("Pod", "Suspend")]
    suspects = [node for node in leaves if node.phase in _FAILED and node.id not in retried]
    if not workflow.finished_at:
        suspects = [node for node in leaves if node.phase in ("Pending", "Running")] + suspects
    described = [_describe(context, node, pods[node.id]) for node in suspects[:_EXPLAINED]]
    conclusion = f"Workflow {format.path(workflow)} {_status(workflow)}"
    confidence: Confidence = "observed"
    if described and workflow.phase != "Succeeded":
        others = f" (and {format.counted(len(suspects) - 1, 'more step')})" if suspects[1:] else ""
        conclusion += f": {described[0][0].text}{others}"
        confidence = described[0][1]
    elif workflow.phase in _FAILED and not workflow.shutdown:
        conclusion += ", though none of its pods did; `argo get` has the message"
        confidence = "unknown"
    evidence = [Fact("it was created", moment(workflow.created_at)), *(one for one, _ in described)]
    for at, text in (workflow.finished_at, "it ended"), (known.deleted_at, "it was deleted"):
        evidence += [Fact(text, moment(at))] if at else []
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


def _describe(
    context: QueryContext, node: WorkflowNode, pods: list[Pod]
) -> tuple[Fact, Confidence]:
    step, pod = f"step {node.template or node.id}", pods[-1] if pods else None
    at = moment(node.finished_at or node.started_at) if node.started_at else None
    confidence: Confidence = "observed"
    if node.type == "Suspend":
        text = f"{step} is a pause ({node.phase})"
    elif pod is None:
        text, confidence = f"{step} is {node.phase}, and no pod of it is on record", "unknown"
    elif _disturbed(node, pod) and (answer := explain_pod(context, pod.uid)).cause:
        text, confidence = f"{step} lost its pod: {answer.conclusion[:-1]}", answer.confidence
    elif failed := [container for container in pod.containers if container.exit_code]:
        why = f" ({failed[0].reason})" if failed[0].reason not in ("", "Error") else ""
        text = f"{step} exited with {failed[0].exit_code}{why} in pod {pod.name}"
    else:
        text = f"{step} is {node.phase}, and its pod {pod.name} is {format.running_state(pod)}"
    return Fact(text, at, uid=pod.uid if pod else ""), confidence


def _disturbed(node: WorkflowNode, pod: Pod) -> bool:
    deleted = node.pod_deleted or (pod.terminating and node.phase not in _FAILED)
    return deleted or bool(pod.disruption_reason)
