"""Pure rules for pod garbage collection: which pods to force-delete, and when."""

from typing import NamedTuple

from msgspec import Struct

from podwake.kinds.node import Node
from podwake.kinds.pod import Pod

UNSCHEDULED = "unscheduled"
NODE_MISSING = "node-missing"
OUT_OF_SERVICE = "node-out-of-service"
OLD_KUBELET = "old-kubelet"
OVER_THRESHOLD = "finished-over-threshold"
TOO_OLD = "finished-too-old"
NODE_RULES = (NODE_MISSING, OUT_OF_SERVICE, OLD_KUBELET)

_OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
_REMOVAL_WAIT = 2


class Given(Struct, frozen=True, omit_defaults=True):
    """A decision's inputs that are not in the log. They are stored with it, for `replay`."""

    quarantine: float
    max_age: float = 0
    missing_since: float = 0
    """Since when this worker has known the pod's node to be missing."""
    over_threshold: bool = False


class Due(NamedTuple):
    rule: str
    at: float


def node_rule(node: Node | None) -> str:
    """The rule under which this node cannot finish deleting its pods, or an empty string."""
    if node is None:
        return NODE_MISSING
    if not node.ready and any(taint.key == _OUT_OF_SERVICE_TAINT for taint in node.taints):
        return OUT_OF_SERVICE
    # A 1.0 kubelet finishes no graceful deletion. A virtual kubelet does, and may report its own
    # version, such as 0.5.1 or v1.0.0.
    if node.kubelet_version.startswith("v1.0.") and not _is_virtual(node):
        return OLD_KUBELET
    return ""


def _is_virtual(node: Node) -> bool:
    tainted = any(taint.key.startswith("virtual-kubelet.io/") for taint in node.taints)
    return tainted or node.labels.get("type") == "virtual-kubelet"


def collectable(pod: Pod) -> bool:
    """Whether the pod counts as finished. A mirror pod does not: its kubelet would recreate it."""
    running = pod.phase in ("Pending", "Running", "Unknown")
    return not running and not pod.mirror and not pod.force_deleted


def due(pod: Pod, node: Node | None, given: Given) -> Due | None:
    """The rule that removes the pod soonest, and when, or None if no rule applies."""
    if pod.force_deleted:
        return None
    found = []
    rule = node_rule(node) if pod.node else UNSCHEDULED
    if rule == NODE_MISSING:
        # Count the quarantine from the pod's creation if that is later. Otherwise a recreated
        # mirror pod would be deleted in a loop.
        at = max(given.missing_since, pod.created_at) + given.quarantine
        found.append(Due(rule, min(at, pod.deletion_at) if pod.terminating else at))
    elif rule and pod.terminating:
        found.append(Due(rule, pod.deletion_requested_at))
    if collectable(pod):
        if given.over_threshold:
            found.append(Due(OVER_THRESHOLD, pod.finished_at))
        if given.max_age:
            found.append(Due(TOO_OLD, pod.finished_at + given.max_age))
    first = min(found, key=lambda one: one.at, default=None)
    if first and pod.terminating and not pod.deletion_grace and not pod.finalizers:
        # Another client's DELETE has set the grace period to 0, and is about to remove the pod.
        # Wait, and step in only if the API server died between those two writes.
        return first._replace(at=max(first.at, pod.deletion_at + _REMOVAL_WAIT))
    return first
