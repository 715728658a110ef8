"""Cleanup after an outcome is saved: stopping and labelling pods, `podGC`, `ttlStrategy`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from podwake.controllers.workflow.engine import names, times
from podwake.controllers.workflow.engine.cluster_state import ObservedPod, run_number
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import FAILED, SUCCEEDED, Node
from podwake.controllers.workflow.engine.spec import Json, PodGC, TtlStrategy, parse
from podwake.kinds.base import Requirement
from podwake.kinds.pod import Pod
from podwake.model import selectors

_STOP_PATIENCE = 90.0
"""Well over the default grace period. A pod on a node that is down never stops."""
DEFAULT_GRACE = 30
_LEAST_GRACE = 3
"""A kubelet allows at least 2 s, and a deletion's time is rounded down to the second."""


@dataclass(slots=True)
class CleanupPlan:
    label: list[Pod] = field(default_factory=list)
    """Pods to label as completed. Those that are still running must also be stopped."""
    delete: list[Pod] = field(default_factory=list)
    settled: list[Pod] = field(default_factory=list)
    """Pods, live or deleted, that no later pass needs, so that the caller can forget them."""
    expire: bool = False
    """Whether the workflow's TTL has passed, so that it must be deleted."""
    wake_at: float = math.inf


def plan(
    workflow: Json, nodes: Mapping[str, Node], pods: Sequence[ObservedPod], now: float
) -> CleanupPlan:
    status = workflow["status"]
    ended = times.parse_time(status.get("finishedAt"))
    run = run_number(workflow["metadata"].get("annotations") or {})
    gc, delay, ttl = _settings(status.get("storedWorkflowTemplateSpec") or workflow.get("spec"))
    selector = (
        *(Requirement(k, "In", (v,)) for k, v in gc.label_selector.match_labels.items()),
        *(Requirement(e.key, e.operator, e.values) for e in gc.label_selector.match_expressions),
    )
    planned = CleanupPlan()

    def due(at: float) -> bool:
        if at > now:
            planned.wake_at = min(planned.wake_at, at)
        return at <= now

    def collectable(pod: Pod, node: Node) -> bool:
        if not gc.strategy or not selectors.matches(selector, pod.labels):
            return False
        if gc.strategy.startswith("OnPod"):
            phase, since = node.phase, times.parse_time(node.finished_at)
        else:
            phase, since = status.get("phase"), ended or math.inf
        return (gc.strategy.endswith("Completion") or phase == SUCCEEDED) and due(since + delay)

    for seen in pods:
        pod, node = seen.pod, nodes.get(seen.pod.workflow_node)
        earlier = seen.run < run
        # A pod of a later run shows that this copy of the workflow is out of date.
        if not earlier and (ended or seen.run > run or node is None or not node.finished):
            continue
        if (
            earlier
            or node is None
            or due(max(stopping_until(node, seen), locked_until(node, seen)))
        ):
            planned.settled.append(pod)
        if seen.gone or pod.terminating:
            continue
        superseded = node is None or not node.finished
        if superseded or pod.phase == "Pending" or (node and collectable(pod, node)):
            planned.delete.append(pod)
        elif pod.labels.get(names.COMPLETED) != "true":
            planned.label.append(pod)

    by_phase = {SUCCEEDED: ttl.seconds_after_success, FAILED: ttl.seconds_after_failure}
    keep = by_phase.get(status.get("phase"))
    keep = ttl.seconds_after_completion if keep is None else keep
    deleted = "deletionTimestamp" in workflow["metadata"]
    planned.expire = bool(ended) and not deleted and keep is not None and due(ended + keep)
    return planned


def stopping_until(node: Node, seen: ObservedPod) -> float:
    """Until when exit handlers wait for a step that has been stopped and still runs, or else 0."""
    pod = seen.pod
    if node.phase != FAILED or seen.gone or pod.phase != "Running":
        return 0
    if node.outputs and node.outputs.exit_code is not None:  # only its sidecars are left
        return 0
    return times.parse_time(node.finished_at) + _STOP_PATIENCE


def locked_until(node: Node, seen: ObservedPod) -> float:
    """Until when a finished node's workflow must keep the locks that its pod runs under, or else 0.

    After that, a pod that is still there holds them by itself: see `lock_holders`.
    """
    pod = seen.pod
    if not node.finished or pod.terminal or names.HOLDS_LOCK not in pod.labels:
        return 0
    ended = times.parse_time(node.finished_at)
    if not seen.gone and not (pod.terminating and not pod.deletion_grace):
        return ended + _STOP_PATIENCE
    return runs_on_until(pod, ended)


def runs_on_until(gone: Pod, deleted_by: float) -> float:
    """Until when a force-deleted pod may still run under a lock, or else 0."""
    if gone.terminal or not gone.node or names.HOLDS_LOCK not in gone.labels:
        return 0
    return max(deleted_by, gone.deletion_requested_at) + grace_of(gone.labels)


def grace_of(labels: Mapping[str, str]) -> int:
    """How long a pod that runs under a lock may go on after its deletion."""
    text = labels.get(names.GRACE, "")
    return (int(text) if text.isdecimal() else DEFAULT_GRACE) + _LEAST_GRACE


def _settings(spec: object) -> tuple[PodGC, float, TtlStrategy]:
    """Parse only `podGC` and `ttlStrategy`, so that an invalid workflow also expires."""
    fields = spec if isinstance(spec, dict) else {}
    try:
        gc = parse(fields.get("podGC") or {}, PodGC, "")
        ttl = parse(fields.get("ttlStrategy") or {}, TtlStrategy, "")
        return gc, times.parse_duration(str(gc.delete_delay_duration), ""), ttl
    except Invalid:
        return PodGC(), 0, TtlStrategy()
