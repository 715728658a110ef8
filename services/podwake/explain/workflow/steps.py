"""Which of a workflow's steps decided its outcome or hold it up, and what became of each."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, get_args

from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, QueryContext, moment
from podwake.explain.pod import live
from podwake.explain.pod.cause import RestartName, sentence
from podwake.explain.pod.why import explain_pod
from podwake.explain.pod.wording import container_problem
from podwake.explain.workflow import tree
from podwake.explain.workload.obstacles import refusal_reason
from podwake.kinds.pod import Container, Pod
from podwake.kinds.workflow import Workflow, WorkflowNode

FAILED = ("Failed", "Error")
_NOT_RUN = ("Omitted", "Skipped")
_GROUPS = ("Steps", "DAG", "StepGroup", "TaskGroup", "Retry")
_HELPERS = {"init": "which fetches its inputs", "wait": "which saves its outputs"}
_STOPPED = {
    "deadline": "ran past its deadline, or the workflow's",
    "shutdown": "was stopped with the workflow",
    "lock": "waits for a lock",
}


class Suspect(NamedTuple):
    node: WorkflowNode
    attempt: str
    """Such as ` (attempt 3)`, for a step that was retried."""
    doubtful: bool
    """Whether later steps ran after it failed, so that its failure may have been allowed for."""


def name(node: WorkflowNode) -> str:
    """A loop item's value can be a secret, so only its index is on record."""
    own = node.step or node.template or node.id
    return own if node.item is None else f"{own}[{node.item}]"


def suspects(workflow: Workflow, pods: Mapping[str, list[Pod]]) -> list[Suspect]:
    """The steps that failed it or that it waits for, the most decisive first."""
    nodes = {node.id: node for node in workflow.nodes}
    parents = tree.parents(nodes)
    ranked = []
    for node in workflow.nodes:
        waits = node.phase in ("Pending", "Running") and not workflow.finished_at
        if node.type in _GROUPS or not (waits or node.phase in FAILED):
            continue
        line = [*_lineage(node, nodes, parents)]
        if not waits and _tolerated(line, parents):
            continue
        retry = line[1] if line[1:] and line[1].type == "Retry" else None
        tries = _attempts(retry, parents) if retry else []
        number = tries.index(node.id) + 1 if node.id in tries else 1
        after = (nodes[child] for child in node.children if child in nodes)
        doubtful = not waits and any(n.phase not in _NOT_RUN and not n.hooked for n in after)
        own = pods.get(node.id, [])
        healthy = waits and number == 1 and len(own) == 1 and own[0].ready and own[0].active
        stopped = bool(node.detail and node.detail.category == "shutdown")
        hooked = any(one.hooked for one in line)
        rank = doubtful, healthy, waits, hooked, stopped, node.finished_at, node.started_at
        ranked.append((rank, Suspect(node, f" (attempt {number})" if number > 1 else "", doubtful)))
    found = [suspect for _, suspect in sorted(ranked, key=lambda pair: pair[0])]
    return [one for one in found if not one.doubtful] or found


def _lineage(
    node: WorkflowNode, nodes: dict[str, WorkflowNode], parents: dict[str, str]
) -> Iterator[WorkflowNode]:
    """The node, then each that contains it. A forged status can have a cycle."""
    seen = set()
    while node.id not in seen:
        seen.add(node.id)
        yield node
        node = nodes.get(parents[node.id], node)


def _attempts(retry: WorkflowNode, parents: dict[str, str]) -> list[str]:
    return [child for child in retry.children if parents.get(child) == retry.id]


def _tolerated(line: list[WorkflowNode], parents: dict[str, str]) -> bool:
    """Whether a continueOn, a later attempt or a success further up makes up for the failure."""
    retried = (
        node.id in _attempts(parent, parents)[:-1]
        for node, parent in pairwise(line)
        if parent.type == "Retry"
    )
    return any(node.continues or node.phase == "Succeeded" for node in line) or any(retried)


def describe(context: QueryContext, suspect: Suspect, pods: list[Pod]) -> tuple[Fact, Confidence]:
    node, pod = suspect.node, pods[-1] if pods else None
    text, confidence = _what_happened(context, node, pod)
    if suspect.doubtful and confidence == "observed":
        confidence = "inferred"
    at = moment(node.finished_at or node.started_at) if node.started_at else None
    step = f"step {name(node)}{suspect.attempt}"
    return Fact(f"{step} {text}", at, uid=pod.uid if pod else ""), confidence


def _what_happened(
    context: QueryContext, node: WorkflowNode, pod: Pod | None
) -> tuple[str, Confidence]:
    category = node.detail.category if node.detail else ""
    if node.type == "Suspend":
        return f"is a pause ({node.phase})", "observed"
    if category in _STOPPED:
        return _STOPPED[category], "observed"
    if pod is None:
        if why := refusal_reason(node.detail):
            return f"has no pod: the API server refuses its pods because {why}", "observed"
        missing = ", and no pod of it is on record" if node.type == "Pod" else ""
        return f"is {node.phase}{missing}", "unknown"
    answer = explain_pod(context, pod.uid)
    # The containers of a pod that is taken away exit with errors too, but those are not the cause.
    ended_first = answer.state == "failed" or bool(answer.removal)
    own_failure = ended_first and answer.cause in get_args(RestartName)
    finished = own_failure or answer.last_state.phase == "Succeeded"
    if answer.cause and not finished:
        return f"lost its pod: {format.path(pod)} {sentence(answer.chain)}", answer.confidence
    if failed := _failed_container(pod):
        return f"{_exit(failed)} in pod {pod.name}", "observed"
    if trouble := live.trouble(context.past, pod, context.now):
        return f"is {node.phase}, and its pod {pod.name} {trouble.text}", trouble.confidence
    return f"is {node.phase}, and its pod {pod.name} is {format.running_state(pod)}", "observed"


def _failed_container(pod: Pod) -> Container | None:
    """Argo's `wait` container and any sidecar also fail when the main one does."""
    failed = (container for container in pod.containers if container.exit_code)
    return min(failed, key=lambda c: (not c.init, c.name != "main", c.finished_at), default=None)


def _exit(container: Container) -> str:
    reason = f" ({container.reason})" if container.reason not in ("", "Error") else ""
    exited = f"exited with {container.exit_code}{reason}{container_problem(container.detail)}"
    if container.name == "main":
        return exited
    role = f", {_HELPERS[container.name]}," if container.name in _HELPERS else ""
    return f"failed because its container {container.name}{role} {exited}"
