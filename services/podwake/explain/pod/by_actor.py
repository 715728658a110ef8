"""Tools that evict or delete a pod, by the Event that they leave on it."""

from podwake.explain.answer import Confidence, Fact
from podwake.explain.pod import node_causes
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.events import between, detail_of, reported
from podwake.explain.pod.node_causes import CLUSTER_AUTOSCALER, KARPENTER

_WITHIN = 5
"""How far from the call an Event may be that reports it."""
_RETRIES_FOR = 180
"""cluster-autoscaler sends its Event first, and then tries to evict for about two minutes."""
_BYSTANDERS = (
    "kubelet",
    "taint-eviction-controller",
    "node-controller",
    "controllermanager",
    "default-scheduler",
)


def known_tool(ending: Ending) -> Cause | None:
    asked_at, node = ending.asked_at, ending.pod.node
    for version in reversed(between(ending.events, asked_at - _RETRIES_FOR, asked_at + _WITHIN)):
        event, detail, facts = version.state, detail_of(version.state), [reported(version)]
        prompt = event.last_at >= asked_at - _WITHIN
        if detail.category == "scale-down" and (prompt or _removal(ending)):
            text = f"by {CLUSTER_AUTOSCALER}, which was removing {node}"
            confidence: Confidence = "observed" if prompt else "inferred"
            return Cause(
                "node-removal", confidence, text, [*_removal(ending), *facts], CLUSTER_AUTOSCALER
            )
        if not prompt:
            continue
        if event.reason == "EvictedByVPA":
            text = "by the Vertical Pod Autoscaler, to apply new resource requests"
            return Cause("vertical-scaling", "observed", text, facts, "vpa-updater")
        if detail.category == "descheduled":
            text = f"by the descheduler ({event.reason})"
            return Cause("descheduling", "observed", text, facts, "descheduler")
        if event.source == "karpenter" and event.reason in ("Evicted", "Disrupted"):
            why = f" ({detail.names['reason']})" if "reason" in detail.names else ""
            text = f"by {KARPENTER}, which was removing {node}{why}"
            return Cause("node-removal", "observed", text, [*_removal(ending), *facts], KARPENTER)
    return None


def _removal(ending: Ending) -> list[Fact]:
    cause = node_causes.being_removed(ending.node, ending.start)
    return cause.evidence if cause else []


def any_tool(ending: Ending) -> Cause | None:
    """Its Event names the pod, but only its wording and its time tie it to the pod's end."""
    near = between(ending.events, ending.asked_at - _WITHIN, ending.asked_at + _WITHIN)
    near = [v for v in near if v.state.source not in _BYSTANDERS and "Failed" not in v.state.reason]
    if not (events := node_causes.actions(near) or [v for v in near if not v.state.warning]):
        return None
    event = events[-1].state
    who = event.source or "a tool"
    text = f"just as {who} reported {event.reason} on it"
    if event.disruptive:
        text = f"by {who}, going by its Event {event.reason}"
    return Cause("reported", "inferred", text, [reported(events[-1])], event.source or None)
