"""What was being done to a node, or had happened to it, by the marks that others leave on it.

None of these marks names a pod, so as a pod's cause each is `inferred`.
"""

from typing import NamedTuple

from podwake.explain import format
from podwake.explain.answer import Fact, moment
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.events import Events, between, detail_of, reported
from podwake.explain.pod.node_history import LOOK_BACK, NodeHistory
from podwake.kinds.base import Object
from podwake.kinds.event_reasons import DISRUPTIVE
from podwake.kinds.node import Node
from podwake.model.past import Version


class Mark(NamedTuple):
    mechanism: Mechanism
    actor: str | None


KARPENTER, CLUSTER_AUTOSCALER = "Karpenter", "cluster-autoscaler"
_HANDLER = "aws-node-termination-handler"

_TAINTS = {
    f"{_HANDLER}/spot-itn": Mark("spot-interruption", _HANDLER),
    f"{_HANDLER}/rebalance-recommendation": Mark("node-removal", _HANDLER),
    f"{_HANDLER}/asg-lifecycle-termination": Mark("node-removal", _HANDLER),
    f"{_HANDLER}/scheduled-maintenance": Mark("node-maintenance", _HANDLER),
    "cloud.google.com/impending-node-termination": Mark("node-maintenance", "GKE"),
    "karpenter.sh/disrupted": Mark("node-removal", KARPENTER),
    "karpenter.sh/disruption": Mark("node-removal", KARPENTER),
    "ToBeDeletedByClusterAutoscaler": Mark("node-removal", CLUSTER_AUTOSCALER),
}
_SPOT_EVENTS = ("SpotInterrupted", "SpotInterruption", "PreemptScheduled")
"""Those of Karpenter, aws-node-termination-handler and AKS."""
_SPOT_LABELS = (
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
)
_DOING = {"node-removal": "removing {}", "node-maintenance": "clearing {} for maintenance"}
_BUILT_IN_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_BUILT_IN_SOURCES = ("kubelet", "node-controller", "cloud-node-lifecycle-controller")
_NOT_ACTIONS = ("Blocked", "Failed", "Error", "Cancel", "Uncordon", "Candidate")
"""Parts of the reasons of Events which say that a disruption did not take place."""
_FAILURES = {
    "kubelet-silent": "its kubelet stopped reporting",
    "pleg": "its kubelet lost track of its containers (PLEG)",
    "network": "its network was not ready",
    "container-runtime": "its container runtime was down",
}
_ANNOUNCED_WITHIN = 5
"""How long after acting an actor may send its Event."""


def spot_interruption(node: NodeHistory, when: Version[Object]) -> Cause | None:
    text = f"after a spot interruption notice for {node.name}"
    if events := [v for v in _recent(node, when) if v.state.reason in _SPOT_EVENTS]:
        source = events[-1].state.source or None
        return Cause("spot-interruption", "inferred", text, [reported(events[-1])], source)
    for key, mark in _marks(node, when):
        if mark.mechanism == "spot-interruption":
            return Cause(mark.mechanism, "inferred", text, _tainted(node, when, key), mark.actor)
    return None


def spot_instance(node: NodeHistory, when: Version[Object]) -> Cause | None:
    """A guess, for a node that shut down or fell silent with no notice on record."""
    state = node.last_state(when)
    for key, value in _SPOT_LABELS:
        if state and state.labels.get(key) == value:
            text = "; it was a spot instance, which its provider may have reclaimed"
            label = Fact(f"node {node.name} had the label {key}={value}", uid=state.uid)
            return Cause("spot-interruption", "inferred", text, [label])
    return None


def being_removed(node: NodeHistory, when: Version[Object]) -> Cause | None:
    """A known tool had tainted the node in order to empty it."""
    for key, (mechanism, actor) in _marks(node, when):
        if mechanism in _DOING:
            told = [v for v in _recent(node, when) if detail_of(v.state).category == "disrupting"]
            why = f" ({detail_of(told[-1].state).names['reason']})" if told else ""
            text = f"while {actor} was {_DOING[mechanism].format(node.name)}{why}"
            facts = [*_tainted(node, when, key), *map(reported, told[-1:])]
            return Cause(mechanism, "inferred", text, facts, actor)
    return None


def cordoned(node: NodeHistory, when: Version[Object]) -> Cause | None:
    state = node.last_state(when)
    if state is None or not state.unschedulable:
        return None
    writer = format.sole_writer(state.cordoned_by)
    by = f" by {writer}" if writer else ""
    cordon = node.since(when, lambda n: f"was cordoned{by}" if n.unschedulable else "")
    text = f"while {node.name} was cordoned{by}, as in a drain"
    return Cause("node-cordoned", "inferred", text, cordon, writer)


def announced(node: NodeHistory, when: Version[Object]) -> Cause | None:
    """Any other tool's Event about the node that speaks of a disruption."""
    events = [v for v in actions(_recent(node, when)) if v.state.source not in _BUILT_IN_SOURCES]
    if not events:
        return None
    event = events[-1].state
    text = f"after {event.source or 'a tool'} reported {event.reason} on {node.name}"
    return Cause("reported", "inferred", text, [reported(events[-1])], event.source or None)


def tainted(node: NodeHistory, when: Version[Object]) -> Cause | None:
    """Any other tool's taint, if it is new or its key speaks of a disruption."""
    seen = node.track.until(when)
    for taint in seen[-1].state.taints if seen else ():
        if taint.effect == "PreferNoSchedule" or taint.key.startswith(_BUILT_IN_TAINTS):
            continue
        first = next(v for v in seen if any(t.key == taint.key for t in v.state.taints))
        new = first is not seen[0]
        if new or DISRUPTIVE.search(taint.key):
            # Whoever changes any taint owns them all, so only the change itself shows the writer.
            writer = format.sole_writer(first.state.tainted_by) if new else None
            text = f"after {node.name} was tainted {taint.key}" + (
                f" by {writer}" if writer else ""
            )
            return Cause("node-tainted", "inferred", text, _tainted(node, when, taint.key), writer)
    return None


def failed(node: NodeHistory, when: Version[Object]) -> Cause | None:
    """The node had stopped being ready."""
    state = node.last_state(when)
    if state is None or state.ready or not state.ready_at:
        return None
    details = state.readiness.details if state.readiness else ()
    category = details[0].category if details else ""
    ago = format.span(when.at - state.ready_at)
    if category == "node-shutdown":
        fact = Fact(f"node {node.name} began to shut down", moment(state.ready_at), uid=state.uid)
        text = f"; {node.name} had begun to shut down {ago} earlier"
        return Cause("node-shutdown", "inferred", text, [fact])
    how = why_not_ready(state)
    fact = Fact(f"node {node.name} failed: {how}", moment(state.ready_at), uid=state.uid)
    return Cause(
        "node-failed", "inferred", f"; {node.name} had failed {ago} earlier: {how}", [fact]
    )


def why_not_ready(node: Node) -> str:
    details = node.readiness.details if node.readiness else ()
    silent = node.readiness and node.readiness.status == "Unknown"
    category = details[0].category if details else "kubelet-silent" if silent else ""
    if category == "node-shutdown":
        return "it is shutting down"
    return _FAILURES.get(category, "it stopped being ready")


def actions(events: Events) -> Events:
    """Those that speak of a disruption, other than one that was put off or that failed."""
    return [
        version
        for version in events
        if version.state.disruptive and not any(w in version.state.reason for w in _NOT_ACTIONS)
    ]


def _recent(node: NodeHistory, when: Version[Object]) -> Events:
    return between(node.events, when.at - LOOK_BACK, when.at + _ANNOUNCED_WITHIN)


def _marks(node: NodeHistory, when: Version[Object]) -> list[tuple[str, Mark]]:
    state = node.last_state(when)
    keys = {taint.key for taint in state.taints} if state else set()
    return [(key, mark) for key, mark in _TAINTS.items() if key in keys]


def _tainted(node: NodeHistory, when: Version[Object], key: str) -> list[Fact]:
    def describe(state: Node) -> str:
        return f"was tainted {key}" if any(taint.key == key for taint in state.taints) else ""

    return node.since(when, describe)
