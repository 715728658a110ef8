"""Why a pod has no node, in the scheduler's own counts."""

from podwake.explain import format
from podwake.explain.answer import Fact, moment
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.events import Events, reported
from podwake.explain.pod.wording import filled
from podwake.kinds.base import Detail
from podwake.kinds.pod import Pod
from podwake.kinds.quantities import written

_REASONS = {
    "insufficient": "too little {resource}",
    "too-many-pods": "too many pods",
    "taint": "a taint that it does not tolerate",
    "cordoned": "a cordon",
    "node-affinity": "no match for its node selector or affinity",
    "node-name": "another name than it asks for",
    "host-port": "its host port in use",
    "pod-affinity": "no match for its pod affinity",
    "pod-anti-affinity": "a conflict with its pod anti-affinity",
    "others-anti-affinity": "a conflict with another pod's anti-affinity",
    "spread-label": "no label for its topology spread",
    "spread": "a conflict with its topology spread",
    "volume-affinity": "no access to its volume",
    "volume-zone": "another zone than its volume",
    "volume-count": "too many volumes",
    "volume-capacity": "too little storage for its volume",
    "volume-conflict": "its disk in use",
    "no-volume": "no volume to bind",
    "claim-in-use": "its ReadWriteOncePod claim in use",
    "unbound-claim": "an unbound PersistentVolumeClaim",
    "missing-claim": "its PersistentVolumeClaim {claim} does not exist",
    "deleted-claim": "its PersistentVolumeClaim {claim} is being deleted",
    "resource-claim": "a resource claim that cannot be allocated",
    "no-nodes": "the cluster has no nodes",
}
_ON_THE_WAY = {
    "TriggeredScaleUp": "cluster-autoscaler is adding a node for it",
    "NotTriggerScaleUp": "cluster-autoscaler will not add a node for it",
    "FailedScaleUp": "cluster-autoscaler failed to add a node for it",
    "Nominated": "Karpenter has chosen a node for it",
}


def why_unscheduled(pod: Pod, events: Events) -> Cause:
    if pod.spec and pod.spec.gates:
        gates = f"gate{'s' if len(pod.spec.gates) > 1 else ''} {format.listed(pod.spec.gates, 5)}"
        text = f"is Pending, held back by the scheduling {gates}"
        return Cause("scheduling-gate", "observed", text)
    if pod.spec is None:
        text = "is Pending with no node, and the scheduler's reason was not recorded"
        return Cause("not-scheduled", "unknown", text)
    if (condition := pod.unscheduled) is None:
        scheduler = f"the scheduler {pod.spec.scheduler}" if pod.spec.scheduler else "the scheduler"
        return Cause("not-scheduled", "observed", f"is Pending: {scheduler} has yet to consider it")
    total = next((d.numbers["total"] for d in condition.details if d.category == "nodes"), None)
    reasons = [_reason(pod, d) for d in condition.details if d.category != "nodes"]
    fits = "no node" if total in (None, 0, 1) else f"none of {total} nodes"
    text = f"is Pending because it fits {fits}: {'; '.join(reasons) or 'no known reason is given'}"
    facts = [Fact(f"the scheduler marked it {condition.reason}", moment(condition.at))]
    if pod.nominated_node:
        text += f". The scheduler is preempting pods on {pod.nominated_node} for it"
    elif told := [v for v in events if v.state.reason in _ON_THE_WAY]:
        text += f"; {_ON_THE_WAY[told[-1].state.reason]}"
        facts.append(reported(told[-1]))
    return Cause("unschedulable", "observed", text, facts, pod.spec.scheduler or "scheduler")


def _reason(pod: Pod, detail: Detail) -> str:
    text = filled(_REASONS, detail) or "another reason"
    if which := _which(pod, detail):
        text += f" ({which})"
    count = detail.numbers.get("count")
    return f"{count} {'has' if count == 1 else 'have'} {text}" if count else text


def _which(pod: Pod, detail: Detail) -> str:
    assert pod.spec
    match detail.category:
        case "taint":
            return detail.names.get("taint", "")
        case "node-affinity":
            return ",".join(f"{key}={value}" for key, value in pod.spec.node_selector.items())
        case "unbound-claim":
            return " or ".join(pod.spec.claims)
        case "insufficient":
            resource = detail.names["resource"]
            main = (c for c in pod.spec.containers if c.sidecar or not c.init)
            asked = sum(container.requests.get(resource, 0) for container in main)
            return f"its containers request {written(resource, asked)}" if asked else ""
    return ""
