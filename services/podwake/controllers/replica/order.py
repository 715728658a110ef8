"""The order in which a scale-down deletes pods, which follows kube-controller-manager's."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cmp_to_key

from podwake.kinds.pod import Pod

_PHASES = {"Unknown": 1, "Running": 2}


def victims(
    pods: Collection[Pod], count: int, related: Iterable[Pod], now: float, first: Collection[str]
) -> list[Pod]:
    """The `count` pods to delete.

    `first` holds the UIDs of pods whose earlier deletion may still land. They are chosen first, so
    that a late call does not remove one pod too many.
    """
    replicas_on_node = Counter(pod.node for pod in related)
    # `compare` is not transitive, so the result depends on the input order. Sort by UID first to
    # make it repeatable.
    ranked = sorted(pods, key=lambda pod: pod.uid)
    if count < len(ranked):
        ranked.sort(key=cmp_to_key(lambda a, b: compare(a, b, replicas_on_node, now)[0]))
        ranked.sort(key=lambda pod: pod.uid not in first)
    return ranked[:count]


def compare(a: Pod, b: Pod, replicas_on_node: Mapping[str, int], now: float) -> tuple[int, str]:
    """A number that is negative if `a` is deleted before `b`, and the criterion that decided."""
    if difference := bool(a.node) - bool(b.node):
        return difference, "unscheduled"
    if difference := _PHASES.get(a.phase, 0) - _PHASES.get(b.phase, 0):
        return difference, "not running"
    if difference := a.ready - b.ready:
        return difference, "not ready"
    if difference := a.deletion_cost - b.deletion_cost:
        return difference, "lower deletion cost"
    if difference := replicas_on_node.get(b.node, 0) - replicas_on_node.get(a.node, 0):
        return difference, "on a node with more replicas"
    if a.ready and a.ready_at != b.ready_at:
        return _newer(a, b, a.ready_at, b.ready_at, now, "ready for less time")
    if difference := b.restarts - a.restarts or b.sidecar_restarts - a.sidecar_restarts:
        return difference, "more restarts"
    if a.created_at != b.created_at:
        return _newer(a, b, a.created_at, b.created_at, now, "newer")
    return 0, "a tie"


def _newer(a: Pod, b: Pod, a_at: int, b_at: int, now: float, why: str) -> tuple[int, str]:
    """Newer pods go first. Ages within the same power of two tie, and the UID then decides."""
    if not a_at or not b_at:
        return (1 if a_at else -1), why
    if difference := _log2_age(now - a_at) - _log2_age(now - b_at):
        return difference, why
    return (-1 if a.uid < b.uid else 1), "a tie"


def _log2_age(age: float) -> int:
    return max(0, int(age * 1e9)).bit_length()
