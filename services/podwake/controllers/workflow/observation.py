"""Where a workflow that another controller runs disagrees with what the log saw of its pods."""

from collections import defaultdict
from collections.abc import Iterator

from podwake.controllers.workflow.family import Family
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.pod import Pod
from podwake.kinds.wording import listed
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.model.findings import Finding

_SUMMARIES = {
    "step-stuck": "still Running although its pod is gone",
    "step-repeated": "one attempt has had two or more pods",
    "step-lost": 'ended with "pod deleted" although the log saw its pod succeed',
}


def unclaimed(workflow: Workflow, instance: str, why_not_enforcing: str) -> Finding:
    """For a workflow with no phase. `why_not_enforcing` is empty if podwake enforces."""
    its = workflow.labels.get(INSTANCE_LABEL, "")
    if its == instance:
        why = (
            f"it has podwake's instance id, but {why_not_enforcing or 'podwake cannot write to it'}"
        )
    else:
        how = f"with ARGO_INSTANCEID={instance}" if instance else "without ARGO_INSTANCEID"
        why = f"its instance id is {its or 'unset'}; to have podwake run it, submit it {how}"
    return Finding(workflow, "workflow-unclaimed", f"no controller has picked it up: {why}")


def examine(workflow: Workflow, family: Family) -> tuple[list[Finding], list[Pod]]:
    """The findings, and the deleted pods on which none rests or can come to rest."""
    pods: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in filter(family.may_own, (*family.live.values(), *family.gone.values())):
        pods[pod.workflow_node].append(pod)
    faulty: defaultdict[str, list[str]] = defaultdict(list)
    for node in workflow.nodes:
        if node.type == "Pod":
            for rule in _faults(node, pods[node.id], family):
                faulty[rule].append(node.id)
    evidence = {node for nodes in faulty.values() for node in nodes}
    spent = [
        pod
        for pod in family.gone.values()
        if pod.created_at <= workflow.finished_at and pod.workflow_node not in evidence
    ]
    return [_finding(workflow, rule, nodes) for rule, nodes in faulty.items()], spent


def _faults(node: WorkflowNode, pods: list[Pod], family: Family) -> Iterator[str]:
    present = [p for p in pods if p.uid in family.live and (p.deletion_grace or not p.terminating)]
    if node.phase == "Running" and not present:
        yield "step-stuck"
    # `argo retry` starts a node afresh under the same ID; earlier pods are another attempt's.
    own = [p for p in pods if p.created_at >= node.started_at or p.finished_at > node.started_at]
    # Argo's `failedPodRestart` replaces a pod that failed before its step began, and counts it.
    if len(own) > 1 + (node.pod_restarts or 0):
        yield "step-repeated"
    if node.pod_deleted and any(pod.phase == "Succeeded" for pod in own):
        yield "step-lost"


def _finding(workflow: Workflow, rule: str, nodes: list[str]) -> Finding:
    return Finding(workflow, rule, f"{listed(sorted(nodes))}: {_SUMMARIES[rule]}")


def attempt(pod: Pod, deleted_at: float | None) -> dict[str, object]:
    """A pod's row of `workflow_attempts`."""
    ended = (c for c in pod.containers if c.name == "main" and c.state == "terminated")
    return {
        "pod_uid": pod.uid,
        "workflow_uid": pod.owner_uid,
        "workflow": pod.owner_name,
        "node_id": pod.workflow_node,
        "namespace": pod.namespace,
        "pod": pod.name,
        "phase": pod.phase,
        "exit_code": next((container.exit_code for container in ended), None),
        "created_at": pod.created_at,
        "finished_at": pod.finished_at if pod.terminal else None,
        "deleted_at": deleted_at,
    }
