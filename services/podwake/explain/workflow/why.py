"""Why a workflow is as it is. Steps go by their templates, since their names can hold secrets."""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import (
    Answer,
    Confidence,
    Fact,
    QueryContext,
    Sections,
    coverage,
    in_order,
    moment,
    open_findings,
)
from podwake.explain.pod.why import why_pod
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.model.past import Known, Where

_BAD = ("Failed", "Error")
_EXPLAINED = 5
_DRAWN = 200


class Step(Struct):
    id: str
    depth: int
    type: str
    template: str
    phase: str
    started_at: datetime | None
    seconds: float | None
    pods: dict[str, str]
    """Names by UID."""


class WorkflowAnswer(Answer, kw_only=True):
    namespace: str
    name: str
    uid: str
    phase: str
    steps: list[Step]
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
            for s in self.steps[:_DRAWN]
        ]
        more = len(self.steps) - len(facts)
        return [("Steps", [*facts, Fact(f"and {more} more; -o json has all")] if more else facts)]


def why_workflow(context: QueryContext, known: Known) -> WorkflowAnswer:
    past, ended = context.past, known.deleted_at or context.now
    (track,) = past.tracks(Where(Workflow, uids=[known.uid]), ended - 1e-6)
    workflow = track.state
    covered = coverage(context, workflow.created_at, known.deleted_at)
    pods: defaultdict[str, list[Pod]] = defaultdict(list)
    owned = Where(Pod, owners=[known.uid])
    for pod in sorted((t.state for t in past.tracks(owned)), key=lambda pod: pod.created_at):
        pods[pod.workflow_node].append(pod)
    nodes = {node.id: node for node in workflow.nodes}
    excused = {
        child
        for node in workflow.nodes
        if node.type == "Retry" and node.phase not in _BAD
        for child in node.children
    }
    leaves = [node for node in workflow.nodes if node.type in ("Pod", "Suspend")]
    chief = [node for node in leaves if node.phase in _BAD and node.id not in excused]
    if not workflow.finished_at:
        chief = [node for node in leaves if node.phase in ("Pending", "Running")] + chief
    told = [_tell(context, node, pods[node.id]) for node in chief[:_EXPLAINED]]
    conclusion = f"Workflow {format.path(workflow)} {_standing(workflow)}"
    confidence: Confidence = "observed"
    if told and workflow.phase != "Succeeded":
        others = f" (and {format.counted(len(chief) - 1, 'more step')})" if chief[1:] else ""
        conclusion += f": {told[0][0].text}{others}"
        confidence = told[0][1]
    elif workflow.phase in _BAD and not workflow.shutdown:
        conclusion += ", though none of its pods did; `argo get` has the message"
        confidence = "unknown"
    evidence = [Fact("it was created", moment(workflow.created_at)), *(one for one, _ in told)]
    for at, text in (workflow.finished_at, "it ended"), (known.deleted_at, "it was deleted"):
        evidence += [Fact(text, moment(at))] if at else []
    return WorkflowAnswer(
        conclusion=f"{conclusion}.",
        confidence="unknown" if covered.stale and not workflow.finished_at else confidence,
        evidence=in_order([*evidence, *open_findings(context, [known.uid])]),
        coverage=covered,
        namespace=workflow.namespace,
        name=workflow.name,
        uid=workflow.uid,
        phase=workflow.phase,
        steps=[
            Step(
                node.id,
                depth,
                node.type,
                node.template,
                node.phase,
                moment(node.started_at) if node.started_at else None,
                node.finished_at - node.started_at if node.finished_at else None,
                {pod.uid: pod.name for pod in pods[node.id]},
            )
            for node, depth in _tree(nodes)
        ],
    )


def _standing(workflow: Workflow) -> str:
    if not workflow.phase:
        return "has not been picked up by any controller"
    if workflow.shutdown:
        return f"is {workflow.phase} after a request to {workflow.shutdown.lower()}"
    if workflow.suspended and not workflow.finished_at:
        return "is suspended"
    ended = {"Succeeded": "succeeded", "Failed": "failed", "Error": "ended in an error"}
    return ended.get(workflow.phase, f"is {workflow.phase}")


def _tell(context: QueryContext, node: WorkflowNode, pods: list[Pod]) -> tuple[Fact, Confidence]:
    step, pod = f"step {node.template or node.id}", pods[-1] if pods else None
    at = moment(node.finished_at or node.started_at) if node.started_at else None
    confidence: Confidence = "observed"
    if node.type == "Suspend":
        text = f"{step} is a pause ({node.phase})"
    elif pod is None:
        text, confidence = f"{step} is {node.phase}, and no pod of it is on record", "unknown"
    elif _disturbed(node, pod) and (answer := why_pod(context, pod.uid)).cause:
        text, confidence = f"{step} lost its pod: {answer.conclusion[:-1]}", answer.confidence
    elif failed := [container for container in pod.containers if container.exit_code]:
        why = f" ({failed[0].reason})" if failed[0].reason not in ("", "Error") else ""
        text = f"{step} exited with {failed[0].exit_code}{why} in pod {pod.name}"
    else:
        text = f"{step} is {node.phase}, and its pod {pod.name} is {format.running_state(pod)}"
    return Fact(text, at, uid=pod.uid if pod else ""), confidence


def _disturbed(node: WorkflowNode, pod: Pod) -> bool:
    deleted = node.pod_deleted or (pod.terminating and node.phase not in _BAD)
    return deleted or bool(pod.disruption_reason)


def _tree(nodes: dict[str, WorkflowNode]) -> list[tuple[WorkflowNode, int]]:
    """`children` mostly means "runs after", so nesting goes by boundaries, and by retries."""
    retry_of = {c: n.id for n in nodes.values() if n.type == "Retry" for c in n.children}
    position = _run_order(nodes)
    below: defaultdict[str, list[WorkflowNode]] = defaultdict(list)
    for node in sorted(nodes.values(), key=lambda n: (n.started_at, position[n.id]), reverse=True):
        retry = nodes.get(retry_of.get(node.id, ""))
        parent = retry.id if retry and retry.template == node.template else node.boundary
        if node.type != "StepGroup":
            below[parent if parent in nodes else ""].append(node)
    found, todo = [], [(node, 0) for node in below.pop("", ())]
    while todo:
        found.append(todo.pop())
        todo += ((child, found[-1][1] + 1) for child in below.pop(found[-1][0].id, ()))
    return found


def _run_order(nodes: dict[str, WorkflowNode]) -> defaultdict[str, int]:
    """Times are whole seconds, so the edges must order steps that start close together."""
    order: defaultdict[str, int] = defaultdict(int)
    queue = sorted(nodes.keys() - {c for node in nodes.values() for c in node.children})
    for name in queue:
        if name in nodes and name not in order:
            order[name] = len(order)
            queue += nodes[name].children
    return order
