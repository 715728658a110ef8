"""What holds a terminating pod, and what forcing it would risk."""

from podwake.controllers.node_cleanup import rules
from podwake.explain import format
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET
from podwake.model.past import Past, Where

_KNOWN_FINALIZERS = {
    "batch.kubernetes.io/job-tracking": "the Job controller",
    "foregroundDeletion": "the garbage collector",
    "orphan": "the garbage collector",
}
_OVERDUE = 60


def dead(node: Node | None) -> bool:
    """Whether the node is gone or has turned not ready, so that no kubelet will finish its pods."""
    return node is None or (not node.ready and node.ready_at > 0)


def holds(pod: Pod, node: Node | None, now: float) -> list[str]:
    """Each is a noun phrase, to follow "held by"."""
    found = [_finalizer(pod, name, now) for name in pod.finalizers]
    if not pod.deletion_grace:
        return found
    if rule := rules.node_rule(node):
        found.append(f"node {pod.node}, which will not finish it; a force deletion is due ({rule})")
    elif dead(node):
        found.append(
            f"its node: {pod.node} is not ready, so no kubelet confirms that it has stopped; if "
            "the machine is off, delete the node or taint it node.kubernetes.io/out-of-service"
        )
    elif now < pod.deletion_at:
        found.append(_grace_left(pod, now))
    else:
        found.append(
            f"the kubelet of {pod.node}, which has not confirmed that it has stopped, "
            f"{format.span(now - pod.deletion_at)} after its grace period ended"
        )
    return found


def holds_on_record(past: Past, pod: Pod, now: float) -> list[str]:
    """As `holds`, by the node's latest state. A caller who may not see nodes is told less."""
    if past.sees(Node):
        return holds(pod, next(iter(past.states(Where(Node, names=[pod.node]))), None), now)
    found = [_finalizer(pod, name, now) for name in pod.finalizers]
    if not pod.deletion_grace:
        return found
    if now < pod.deletion_at:
        return [*found, _grace_left(pod, now)]
    return [*found, f"its node: no kubelet on {pod.node} has confirmed that it has stopped"]


def _grace_left(pod: Pod, now: float) -> str:
    return f"its grace period, of which {format.span(pod.deletion_at - now)} is left"


def _finalizer(pod: Pod, name: str, now: float) -> str:
    text = (
        f"the finalizer {name}, which {_KNOWN_FINALIZERS.get(name, 'its controller')} must remove"
    )
    stopped = pod.terminal or not pod.deletion_grace
    if stopped and (late := now - max(pod.deletion_requested_at, pod.finished_at)) > _OVERDUE:
        text += (
            f"; that is overdue by {format.span(late)}, so check that it runs, and that no "
            "admission webhook or policy refuses its update of the pod"
        )
    return text


def risks(pod: Pod) -> list[str]:
    found = []
    if pod.deletion_grace and pod.terminal:
        found.append("its containers have stopped, but its volumes may still be mounted")
    elif pod.deletion_grace:
        found.append(f"its containers may go on running on {pod.node}, unseen by Kubernetes")
        if pod.owner_kind == STATEFUL_SET:
            found.append(
                f"{format.owner_of(pod)} would start a second {pod.name} at once: "
                "two pods with one identity and the same volumes can corrupt data"
            )
    if pod.finalizers:
        found.append("--force leaves finalizers; removing one by hand skips its clean-up")
    return found
