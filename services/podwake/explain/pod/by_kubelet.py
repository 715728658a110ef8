"""Causes for a pod that ended on its node, before anyone asked for its deletion."""

from msgspec.structs import replace

from podwake.explain import format
from podwake.explain.answer import Fact, fact
from podwake.explain.pod import runs
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.events import detail_of, reported
from podwake.explain.pod.wording import filled
from podwake.kinds.base import Detail
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.quantities import written
from podwake.model.past import Version

BY_KUBELET = "TerminationByKubelet"
_SHUTDOWN_REASONS = ("Terminated", "Shutdown", "NodeShutdown")
_STORAGE_LIMITS = {
    "empty-dir-limit": "its emptyDir volume {volume} outgrew its limit of {limit}",
    "pod-storage-limit": "it outgrew its own ephemeral storage limit of {limit}",
    "container-storage-limit": "container {container} outgrew its storage limit of {limit}",
}
_REJECTIONS = {
    "out-of-resource": "the node had too little {resource}",
    "node-affinity": "the node did not match its node selector or affinity",
    "host-port": "its host port was in use",
    "taint": "it did not tolerate a taint",
    "device-allocation": "a device could not be allocated",
}


def ended(ending: Ending) -> Cause | None:
    """The kubelet ended it, and said why in its status, a DisruptionTarget or an Event."""
    pod = ending.pod
    if ending.had_finished:
        return None
    facts = []
    if pod.phase == "Failed" and pod.reason and pod.reason != "NodeLost":
        facts.append(fact(ending.start, f"its kubelet failed it with the reason {pod.reason}"))
    if pod.disruption_reason == BY_KUBELET:
        facts.append(ending.disruption_mark(ending.start))
    # An evicted pod whose containers exit with 0 ends Succeeded, with no reason in its status.
    event = _eviction_event(ending) if ending.start is not ending.track.deletion else None
    if not facts and not event:
        return None
    detail = (
        pod.detail or pod.disruption_detail or (detail_of(event.state) if event else Detail(""))
    )
    cause = _cause(ending, pod.reason or (event.state.reason if event else ""), detail)
    facts += [reported(event)] if event else []
    return replace(cause, evidence=[*cause.evidence, *facts], actor="kubelet")


def container_failed(ending: Ending) -> Cause | None:
    pod = ending.pod
    if (
        pod.phase != "Failed"
        or ending.start is ending.track.deletion
        or not (run := failed_run(pod))
    ):
        return None
    cause = runs.why_it_ended(pod, run, ending.events, ending.node)
    return replace(cause, text=f"failed: {cause.text}")


def failed_run(pod: Pod) -> runs.Run | None:
    """That of the first container to fail. A sidecar's exit code does not fail a pod."""
    if pod.spec and pod.spec.restart_policy != "Never":
        return None
    sidecars = {c.name for c in pod.spec.containers if c.sidecar} if pod.spec else set()
    failed = [c for c in pod.containers if c.exit_code and c.name not in sidecars]
    first = min(failed, key=lambda c: (not c.finished_at, c.finished_at), default=None)
    return runs.ended_run(first) if first else None


def _eviction_event(ending: Ending) -> Version[Event] | None:
    said = (v for v in ending.events if v.state.source == "kubelet")
    return next((v for v in said if v.state.reason in ("Evicted", "Preempting")), None)


def _cause(ending: Ending, reason: str, detail: Detail) -> Cause:
    pod, category = ending.pod, detail.category
    kubelet = f"the kubelet of {pod.node}"
    if category in ("node-shutdown", "node-shutting-down") or reason in _SHUTDOWN_REASONS:
        did = "rejected" if category == "node-shutting-down" else "stopped"
        return _observed(
            "node-shutdown", f"was {did} because its node {pod.node} was shutting down"
        )
    if category == "critical-pod-preemption" or reason == "Preempting":
        return _observed("preemption", f"was preempted by {kubelet} to admit a critical pod")
    if limit := filled(_STORAGE_LIMITS, detail):
        return _observed("storage-limit", f"was evicted by the kubelet because {limit}")
    if reason == "DeadlineExceeded":
        seconds = pod.spec.deadline if pod.spec else None
        of = f" of {format.span(seconds)}" if seconds else ""
        return _observed("deadline", f"was stopped for running past its activeDeadlineSeconds{of}")
    if reason == "Evicted" or category == "node-pressure":
        return _node_pressure(ending, detail)
    if (reason and not pod.started) or category in (*_REJECTIONS, "rejected"):
        why = filled(_REJECTIONS, detail)
        return _observed(
            "rejected",
            f"was rejected by {kubelet} ({reason}){why and ': '}{why}{_shortfall(detail)}",
        )
    why = f"with the reason {reason}" if reason else "which did not say why"
    return _observed("disruption", f"was ended by {kubelet}, {why}")


def _node_pressure(ending: Ending, detail: Detail) -> Cause:
    def describe(node: Node) -> str:
        return f"reported {' and '.join(node.pressures)}" if node.pressures else ""

    pod, names = ending.pod, detail.names
    facts = ending.node.since(ending.start, describe)
    if detail.category == "node-condition":
        text = f"was rejected by the kubelet because {pod.node} had {names['condition']}"
    elif detail.category == "node-pressure":
        text = f"was evicted by the kubelet because {pod.node} was low on {names['resource']}"
        if "available" in names:
            left = f"{names['available']} was left, under the threshold of {names['threshold']}"
            facts.append(Fact(left))
        if "usage" in names:
            used = f"was using {names['usage']}, and had requested {names['request']}"
            facts.append(Fact(f"container {names['container']} {used}"))
    elif facts or pod.disruption_reason == BY_KUBELET:
        text = f"was evicted by the kubelet of {pod.node} to reclaim resources"
    else:
        text = f"was evicted by the kubelet, for {pod.node}'s sake or for its own storage limit"
        return Cause("node-pressure", "inferred", text)
    return Cause("node-pressure", "observed", text, facts)


def _shortfall(detail: Detail) -> str:
    if "requested" not in detail.numbers:
        return ""
    resource, numbers = detail.names["resource"], detail.numbers
    free = max(0, numbers["capacity"] - numbers["used"])
    return f" ({written(resource, numbers['requested'])} requested, {written(resource, free)} free)"


def _observed(mechanism: Mechanism, text: str) -> Cause:
    return Cause(mechanism, "observed", text)
