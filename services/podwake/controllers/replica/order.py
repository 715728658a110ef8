"""Which pods go first in a scale-down."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cmp_to_key

from podwake.kinds.pod import Pod

_PHASES = {"Unknown": 1, "Running": 2}


def victims(
    pods: Collection[Pod], count: int, related: Iterable[Pod], now: float, first: Collection[str]
) -> list[Pod]:
    """`first` are pods whose deletion was tried before, and so may yet land."""
    crowding = Counter(pod.node for pod in related)
    # The order is not transitive, so only a fixed start makes its result repeatable.
    ranked = sorted(pods, key=lambda pod: pod.uid)
    if count < len(ranked):
        ranked.sort(key=cmp_to_key(lambda a, b: compare(a, b, crowding, now)[0]))
        ranked.sort(key=lambda pod: pod.uid not in first)
    return ranked[:count]


def compare(a: Pod, b: Pod, crowding: Mapping[str, int], now: float) -> tuple[int, str]:
    """Negative if `a` goes before `b`, and the criterion that says so."""
    if step := bool(a.node) - bool(b.node):
        return step, "unscheduled"
    if step := _PHASES.get(a.phase, 0) - _PHASES.get(b.phase, 0):
        return step, "not running"
    if step := a.ready - b.ready:
        return step, "not ready"
    if step := a.deletion_cost - b.deletion_cost:
        return step, "lower deletion cost"
    if step := crowding.get(b.node, 0) - crowding.get(a.node, 0):
        return step, "on a node with more replicas"
    if a.ready and a.ready_at != b.ready_at:
        return _newer(a, b, a.ready_at, b.ready_at, now, "ready for less time")
    if step := b.restarts - a.restarts or b.sidecar_restarts - a.sidecar_restarts:
        return step, "more restarts"
    if a.created_at != b.created_at:
        return _newer(a, b, a.created_at, b.created_at, now, "newer")
    return 0, "a tie"


def _newer(a: Pod, b: Pod, a_at: int, b_at: int, now: float, why: str) -> tuple[int, str]:
    """Ages within one power of two count as equal, and the UID then decides."""
    if not a_at or not b_at:
        return (1 if a_at else -1), why
    if step := _magnitude(now - a_at) - _magnitude(now - b_at):
        return step, why
    return (-1 if a.uid < b.uid else 1), "a tie"


def _magnitude(age: float) -> int:
    return max(0, int(age * 1e9)).bit_length()
