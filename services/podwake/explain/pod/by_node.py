"""Causes that the pod's own status names, and those that lie with its node."""

from collections.abc import Callable
from itertools import pairwise

from podwake.controllers.node_cleanup import rules
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Departure
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import Version

_FOLLOWS_WITHIN = 5
"""A DisruptionTarget condition is set just before its deletion, which can fail and leave it."""
_CALL_LANDS = 10
"""An older decision's call must have failed."""
_SHORTEST_QUARANTINE = 30

_TOLD = {
    rules.NODE_MISSING: "was force-deleted because its node {} no longer existed",
    rules.OUT_OF_SERVICE: "was force-deleted because its node {} was marked out of service",
}


def ended_by_kubelet(pod: Pod) -> bool:
    return pod.phase == "Failed" and pod.reason in ("Evicted", "Preempting")


def by_kubelet(d: Departure) -> Cause | None:
    if not ended_by_kubelet(d.pod):
        return None
    said = fact(d.turn, f"its kubelet failed it with the reason {d.pod.reason}")
    if d.pod.reason == "Preempting":
        told = f"was preempted by the kubelet of {d.pod.node} to admit a critical pod"
        return Cause("preemption", "observed", told, [said])
    pressure = _node_facts(d, d.turn, lambda node: " and ".join(node.pressures), "reported {}")
    told = f"was evicted by the kubelet of {d.pod.node} to reclaim resources"
    return Cause("node-pressure", "observed", told, [*pressure, said])


def by_condition(d: Departure) -> Cause | None:
    pod, reason = d.pod, d.pod.disruption_reason
    if reason == "EvictionByEvictionAPI":
        cordon = _node_facts(d, d.turn, lambda node: "cordoned" * node.unschedulable, "was {}")
        how = f"while {pod.node} was cordoned, as in a drain" if cordon else "by some client"
        cause = Cause("eviction", "observed", f"was evicted through the Eviction API {how}", cordon)
    elif reason == "PreemptionByScheduler":
        events = [v for v in d.events if v.state.reason == "Preempted" and v.state.related_name]
        winner = f"the pod {events[0].state.related_name}" if events else "a pod"
        told = f"was preempted by the scheduler for {winner}, of higher priority"
        facts = [fact(v, f"a Preempted Event names {winner}") for v in events[:1]]
        cause = Cause("preemption", "observed", told, facts)
    elif reason == "DeletionByTaintManager":
        told = f"was evicted because it did not tolerate a NoExecute taint on {pod.node}"
        cause = Cause("taint", "observed", told, _taints(d, d.turn))
    elif reason == "DeletionByPodGC":
        return _forced(d, rules.NODE_MISSING, d.turn, [_condition(d)], observed=True)
    else:
        return None
    cause = cause._replace(evidence=[*cause.evidence, _condition(d)])
    if d.turn.since and not pod.terminating:  # it vanished in a gap, after its condition was seen
        return cause._replace(confidence="inferred")
    if abs(d.asked_at - pod.disruption_at) <= _FOLLOWS_WITHIN:
        return cause if d.before and not d.turn.since else cause._replace(confidence="inferred")
    return None


def by_force(d: Departure) -> Cause | None:
    """A collector's force deletion, which may finish a deletion that began for another reason."""
    forced = next((v for v in d.track.versions if v.deleted or v.state.force_deleted), None)
    if forced is None or forced.since:
        return None
    for decision in d.decisions:
        if decision.enforced and decision.rule in _TOLD and forced.at < decision.at + _CALL_LANDS:
            said = Fact("podwake decided to force-delete it", moment(decision.at))
            return _forced(d, decision.rule, forced, [said], observed=True)
    if forced.state.disruption_reason == "DeletionByPodGC":
        return _forced(d, rules.NODE_MISSING, forced, [_condition(d, forced)], observed=True)
    seen = d.node.until(forced)
    earlier = d.track.versions[: d.track.versions.index(forced)]
    if not seen or not earlier:
        return None
    node = None if seen[-1].deleted else seen[-1].state
    # The built-in collector marks a pod of a missing node, unless it has finished already.
    if node is None and not earlier[-1].state.terminal:
        return None
    given = rules.Given(_SHORTEST_QUARANTINE, missing_since=seen[-1].at)
    due = rules.due(earlier[-1].state, node, given)
    if due is None or due.rule not in _TOLD or due.at > forced.at:
        return None
    return _forced(d, due.rule, forced, [], observed=False)


def _forced(
    d: Departure, rule: str, when: Version[Pod], facts: list[Fact], observed: bool
) -> Cause:
    missing = rule == rules.NODE_MISSING
    if missing:
        gone = [version for version in d.node.until(when) if version.deleted]
        context = [fact(version, f"node {d.pod.node} was deleted") for version in gone[-1:]]
    else:
        context = _node_facts(d, when, lambda node: "not ready" * (not node.ready), "was {}")
        context += _taints(d, when)
    return Cause(
        "node-missing" if missing else "node-out-of-service",
        "observed" if observed else "inferred",
        _TOLD[rule].format(d.pod.node),
        [*context, *facts],
    )


def _condition(d: Departure, version: Version[Pod] | None = None) -> Fact:
    reason = (version or d.turn).state.disruption_reason
    first = next(v for v in d.track.versions if v.state.disruption_reason == reason)
    return fact(first, f"it was marked DisruptionTarget, with the reason {reason}")


def _taints(d: Departure, when: Version[Pod]) -> list[Fact]:
    def evicting(node: Node) -> str:
        return ", ".join(taint.key for taint in node.taints if taint.effect == "NoExecute")

    return _node_facts(d, when, evicting, "had the NoExecute taint {}")


def _node_facts(
    d: Departure, when: Version[Pod], trait: Callable[[Node], str], told: str
) -> list[Fact]:
    """Since when the node had had this trait, if it had it then."""
    seen = d.node.until(when)
    if not seen or seen[-1].deleted or not (value := trait(seen[-1].state)):
        return []
    changes = [new for old, new in pairwise(seen) if trait(old.state) != trait(new.state)]
    return [fact((changes or seen[:1])[-1], f"node {d.pod.node} {told.format(value)}")]
