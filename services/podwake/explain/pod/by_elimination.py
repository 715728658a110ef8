"""What can be said of a pod's end when no record names its cause."""

from podwake.explain import format
from podwake.explain.answer import Fact
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending, finish
from podwake.kinds.daemon_set import DAEMON_SET
from podwake.kinds.node import Node
from podwake.kinds.workflow import Workflow
from podwake.model.past import SKEW

_DIRECTLY = "was deleted directly, by a person or a tool"


def unwatched(ending: Ending) -> Cause | None:
    if ending.before and not ending.start.since:
        return None
    how = "went while podwake was not watching" if ending.before else "was going when first seen"
    return Cause("unknown", "unknown", f"{how}, and left no trace of why")


def finished(ending: Ending) -> Cause | None:
    if ending.before is None or not ending.had_finished:
        return None
    text = "was removed after it had finished"
    return Cause("finished-pod-cleanup", "inferred", text, [finish(ending.before)])


def failed(ending: Ending) -> Cause | None:
    if ending.start is ending.track.deletion:
        return None
    return Cause("unknown", "unknown", "failed, and its status does not say why")


def incomplete_record(ending: Ending) -> Cause | None:
    past, at = ending.past, ending.start.at
    if past.extent().fresh_at >= at - SKEW / 2 and not past.gaps(at - 1, at):
        return None
    text = "was deleted at a time for which the record of other objects is incomplete"
    return Cause("unknown", "unknown", text)


def node_hidden(ending: Ending) -> Cause | None:
    """Only its node's record tells a collector's or a DaemonSet's deletion from a direct one."""
    pod = ending.pod
    like_direct = pod.owner_kind == DAEMON_SET or not pod.deletion_grace
    if not (pod.node and like_direct) or ending.past.sees(Node):
        return None
    text = f"was deleted, either directly or because of its node {pod.node}, which you may not see"
    return Cause("unknown", "unknown", text)


def deleted_directly(ending: Ending) -> Cause:
    facts = [Fact("it bore no mark of an eviction, a preemption or a taint")]
    if ending.lineage and (owner := ending.lineage[0].before(ending.start)):
        facts.append(Fact(f"{format.titled(owner)} still wanted it", uid=owner.uid))
    return Cause("direct-delete", "inferred", _DIRECTLY, facts)


def forced_by_hand(ending: Ending) -> Cause | None:
    """No built-in controller of a workload denies a running pod its grace period."""
    pod = ending.pod
    built_in = ending.lineage and not isinstance(ending.lineage[0].state, Workflow)
    denied = pod.terminating and not pod.deletion_grace and pod.spec and pod.spec.grace_period
    if not (built_in and denied and pod.node) or pod.terminal:
        return None
    sign = Fact("it was given no grace period, which its controller would have allowed")
    return Cause("direct-delete", "inferred", _DIRECTLY, [sign])


def unknown_client(ending: Ending) -> Cause:
    return Cause("unknown", "unknown", "by some client")
