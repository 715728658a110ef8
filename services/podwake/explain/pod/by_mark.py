"""Causes that the pod's own status names, as its reason or in a DisruptionTarget condition."""

from msgspec.structs import replace

from podwake.explain.answer import fact
from podwake.explain.pod import by_node
from podwake.explain.pod.by_kubelet import BY_KUBELET
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.owner_record import deletion_record

_DELETED_WITHIN = 5
"""A DisruptionTarget condition is set just before the deletion. If that fails, it stays behind."""
_ONE_CALL_WITHIN = 2
"""An eviction marks and deletes in one call. After a longer pause, another may have deleted."""


_KNOWN = (
    "EvictionByEvictionAPI",
    "PreemptionByScheduler",
    "PreemptionByKubeScheduler",
    "DeletionByTaintManager",
    "DeletionByPodGC",
)


def evicted(ending: Ending) -> Cause | None:
    if ending.pod.disruption_reason != "EvictionByEvictionAPI":
        return None
    text = "was evicted through the Eviction API"
    prompt = ending.asked_at - ending.pod.disruption_at <= _ONE_CALL_WITHIN
    # Another write between the mark and the deletion can make the eviction fail with a conflict.
    marked = [v for v in ending.track.until(ending.start)[-2:] if v.state.disruption_reason]
    cause = Cause("eviction", "observed" if prompt and len(marked) < 2 else "inferred", text)
    return _if_deletion_followed(ending, cause)


def preempted(ending: Ending) -> Cause | None:
    if ending.pod.disruption_reason not in ("PreemptionByScheduler", "PreemptionByKubeScheduler"):
        return None
    events = [v for v in ending.events if v.state.reason == "Preempted" and v.state.related_name]
    winner = f"the pod {events[0].state.related_name}" if events else "a pod"
    text = f"was preempted by the scheduler for {winner}, of higher priority"
    facts = [fact(event, f"a Preempted Event names {winner}") for event in events[:1]]
    return _if_deletion_followed(ending, Cause("preemption", "observed", text, facts, "scheduler"))


def tainted(ending: Ending) -> Cause | None:
    if ending.pod.disruption_reason != "DeletionByTaintManager":
        return None
    keys = by_node.no_execute(ending.node.last_state(ending.start))
    taint = f"the NoExecute taint {keys}" if keys and "," not in keys else "a NoExecute taint"
    text = f"was evicted because it did not tolerate {taint} on {ending.pod.node}"
    taints = by_node.taints(ending, ending.start)
    cause = Cause("taint", "observed", text, taints, "taint-eviction-controller")
    return _if_deletion_followed(ending, cause)


def collected(ending: Ending) -> Cause | None:
    return by_node.collected_by_builtin(ending, ending.start)


def unknown_reason(ending: Ending) -> Cause | None:
    if (reason := ending.pod.disruption_reason) in ("", BY_KUBELET, *_KNOWN):
        return None
    text = f"was deleted in a disruption with the reason {reason}"
    return _if_deletion_followed(ending, Cause("disruption", "observed", text))


def _if_deletion_followed(ending: Ending, cause: Cause) -> Cause | None:
    """The cause that a DisruptionTarget condition names, unless the condition is a leftover."""
    pod, unwatched = ending.pod, ending.start.since
    cause = replace(cause, evidence=[*cause.evidence, ending.disruption_mark(ending.start)])
    if unwatched and not pod.terminating:  # It vanished in a gap, after the condition was seen.
        return replace(cause, confidence="inferred")
    if abs(ending.asked_at - pod.disruption_at) > _DELETED_WITHIN:
        return None
    if rival := deletion_record(ending).facts:
        # The call that set the condition may have failed, and the controller's succeeded.
        return replace(cause, confidence="inferred", evidence=[*cause.evidence, *rival])
    return cause if ending.before and not unwatched else replace(cause, confidence="inferred")
