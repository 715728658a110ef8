"""Pure rules for a ReplicaSet or ReplicationController (the *owner*): its pods and status."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from podwake.controllers.replica import order
from podwake.controllers.replica.index import Family, Index
from podwake.kinds.pod import Pod
from podwake.kinds.wording import counted
from podwake.kinds.workload import Workload
from podwake.model.findings import Finding

MAX_BATCH = 500

_REJECTION_WINDOW = 300
_ADMITTED_AFTER = 5
"""Seconds after which a pod that no kubelet has rejected counts as admitted."""
_MAX_BACKOFF = 15
_HOT_LOOP_REJECTIONS = 3
_HOT_LOOP_LASTS = 45


class Pending(Struct, frozen=True, omit_defaults=True):
    """Creations and deletions that podwake has sent and that the log does not show yet."""

    creating: int = 0
    deleting: tuple[str, ...] = ()
    """Pod UIDs. Includes pods that a live read found to have left the owner in any other way."""
    missed: tuple[str, ...] = ()
    """UIDs of pods whose deletion got no answer and has had no effect so far. It may still land."""


class Plan(NamedTuple):
    """What to do next for an owner.

    `rule` is `claim` (adopt or release pods), `create`, `delete`, `back-off`, or empty for nothing.
    """

    rule: str = ""
    pods: int = 0
    until: float | None = None


class Counts(NamedTuple):
    replicas: int
    labeled: int
    ready: int
    available: int
    terminating: int


def plan(index: Index, family: Family, pending: Pending, now: float) -> Plan:
    owner = family.owner
    if owner.terminating:
        return Plan()
    # Do not scale until the log shows the adoptions: another owner may adopt those pods first.
    if family.strays or any(index.orphans(owner)):
        return Plan("claim")
    leaving = sum(uid in family.members for uid in pending.deleting)
    missing = owner.replicas - len(family.members) - pending.creating + leaving
    if missing > 0:
        return _rejection_backoff(family, pending, now) or Plan("create", min(missing, MAX_BATCH))
    if missing < 0 and not pending.creating:
        return Plan("delete", min(-missing, MAX_BATCH))
    return Plan()


def victims(index: Index, family: Family, pending: Pending, count: int, now: float) -> list[Pod]:
    """The `count` pods to delete in a scale-down."""
    leaving = set(pending.deleting)
    staying = [pod for uid, pod in family.members.items() if uid not in leaving]
    related = (pod for pod in index.related(family.owner) if pod.uid not in leaving)
    return order.victims(staying, count, related, now, set(pending.missed))


def counts(family: Family, now: float) -> tuple[Counts, float | None]:
    """The status that the owner should have, and when `minReadySeconds` will next change it."""
    available, next_at = family.available(now)
    found = Counts(len(family.members), family.labeled, family.ready, available, family.terminating)
    return found, next_at


def reported(owner: Workload, found: Counts) -> Counts:
    """The status that the owner has now.

    Older API servers have no `terminatingReplicas`, so then that count is taken from `found`.
    """
    terminating = owner.terminating_replicas
    return Counts(
        owner.status_replicas,
        owner.fully_labeled_replicas,
        owner.ready_replicas,
        owner.available_replicas,
        found.terminating if terminating is None else terminating,
    )


def findings(family: Family, step: Plan, found: Counts, now: float) -> list[Finding]:
    owner = family.owner
    if family.rejected and (hot := _hot_loop(family, now)):
        return [hot]
    if step.rule == "claim":
        return [Finding(owner, "pods-unclaimed", "has pods to adopt or release")]
    if found.replicas != owner.replicas and not owner.terminating:
        why = f" ({owner.failure})" if owner.failure else ""
        summary = f"wants {counted(owner.replicas, 'pod')} and has {found.replicas}{why}"
        return [Finding(owner, "replica-count", summary)]
    if (said := reported(owner, found)) != found:
        summary = (
            f"reports {counted(said.replicas, 'pod')}, {said.ready} ready and "
            f"{said.available} available, but has "
            f"{found.replicas}, {found.ready} and {found.available}"
        )
        return [Finding(owner, "replica-status", summary)]
    return []


def _recent_seconds(by_second: Mapping[int, object], now: float) -> set[int]:
    """The keys of `by_second` that are recent, found at a cost independent of its size.

    The window reaches a little past `now`, because the API server's clock may be ahead of ours.
    """
    return by_second.keys() & range(int(now) - _REJECTION_WINDOW, int(now) + _ADMITTED_AFTER)


def _rejection_streak(family: Family, now: float) -> tuple[set[int], Counter[str]]:
    """The pods rejected since the last admitted one: their creation seconds, and the reasons."""
    if seconds := _recent_seconds(family.rejected, now):
        settled = (at for at in _recent_seconds(family.waiting, now) if at + _ADMITTED_AFTER <= now)
        survived = max((*_recent_seconds(family.ran, now), *settled), default=0)
        seconds = {at for at in seconds if at > survived}
    return seconds, sum((Counter(family.rejected[at]) for at in sorted(seconds)), Counter())


def _rejection_backoff(family: Family, pending: Pending, now: float) -> Plan | None:
    """While kubelets reject every new pod, create one at a time, with exponential backoff."""
    if not family.rejected:
        return None
    seconds, reasons = _rejection_streak(family, now)
    if reasons.total() < 2:
        return None
    undecided_until = [
        at + _ADMITTED_AFTER
        for at in _recent_seconds(family.waiting, now)
        if at + _ADMITTED_AFTER > now
    ]
    if undecided_until or pending.creating:
        return Plan("back-off", until=min(undecided_until, default=None))
    until = max(seconds) + 1 + min(2 ** (len(seconds) - 1), _MAX_BACKOFF)
    return Plan("back-off", until=until) if now < until else Plan("create", 1)


def _hot_loop(family: Family, now: float) -> Finding | None:
    seconds, reasons = _rejection_streak(family, now)
    if reasons.total() < _HOT_LOOP_REJECTIONS or now > max(seconds) + _HOT_LOOP_LASTS:
        return None
    reason = max(sorted(reasons), key=reasons.__getitem__) or "no reason given"
    summary = f"kubelets have failed {reasons.total()} new pods in a row at once: {reason}"
    return Finding(family.owner, "hot-loop", summary, after=0)
