"""What an owner's pods and status should be."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from podwake.controllers.replica import order
from podwake.controllers.replica.index import Family, Index
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Workload
from podwake.model.findings import Finding

MAX_BATCH = 500

_REMEMBER_REJECTIONS = 300
_SURVIVES = 5
"""A pod that is this old and not rejected shows that the kubelets take the template."""
_MAX_PAUSE = 15
_HOT_LOOP = 3
_HOT_LOOP_LASTS = 45


class Pending(Struct, frozen=True, omit_defaults=True):
    """Our own calls that the log has yet to show."""

    creating: int = 0
    deleting: tuple[str, ...] = ()
    """Also the pods that a live read shows to have left in some other way."""
    missed: tuple[str, ...] = ()
    """Pods whose deletion got no answer and has had no effect, but may yet."""


class Plan(NamedTuple):
    """The next step: `claim`, `create`, `delete`, `back-off`, or none."""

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
    # Nothing is scaled until the log shows the claims, since another owner may win them.
    if family.strays or any(index.orphans(owner)):
        return Plan("claim")
    leaving = sum(uid in family.members for uid in pending.deleting)
    missing = owner.replicas - len(family.members) - pending.creating + leaving
    if missing > 0:
        return _probe(family, pending, now) or Plan("create", min(missing, MAX_BATCH))
    if missing < 0 and not pending.creating:
        return Plan("delete", min(-missing, MAX_BATCH))
    return Plan()


def victims(index: Index, family: Family, pending: Pending, count: int, now: float) -> list[Pod]:
    leaving = set(pending.deleting)
    staying = [pod for uid, pod in family.members.items() if uid not in leaving]
    related = (pod for pod in index.related(family.owner) if pod.uid not in leaving)
    return order.victims(staying, count, related, now, set(pending.missed))


def counts(family: Family, now: float) -> tuple[Counts, float | None]:
    """The status, and when it will next change by itself."""
    available, next_at = family.available(now)
    found = Counts(len(family.members), family.labeled, family.ready, available, family.terminating)
    return found, next_at


def reported(owner: Workload, found: Counts) -> Counts:
    """The status that the owner has. Older servers have no count of terminating pods."""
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
        summary = f"wants {owner.replicas} pods and has {found.replicas}{why}"
        return [Finding(owner, "replica-count", summary)]
    if (said := reported(owner, found)) != found:
        summary = (
            f"reports {said.replicas} pods, {said.ready} ready and {said.available} available, "
            f"but has {found.replicas}, {found.ready} and {found.available}"
        )
        return [Finding(owner, "replica-status", summary)]
    return []


def _recent(by_second: Mapping[int, object], now: float) -> set[int]:
    """Its recent seconds, at a cost that does not grow with it. The server's clock may be ahead."""
    return by_second.keys() & range(int(now) - _REMEMBER_REJECTIONS, int(now) + _SURVIVES)


def _streak(family: Family, now: float) -> tuple[set[int], Counter[str]]:
    """When and why pods were rejected since the last one that survived."""
    if seconds := _recent(family.rejected, now):
        settled = (at for at in _recent(family.waiting, now) if at + _SURVIVES <= now)
        survived = max((*_recent(family.ran, now), *settled), default=0)
        seconds = {at for at in seconds if at > survived}
    return seconds, sum((Counter(family.rejected[at]) for at in sorted(seconds)), Counter())


def _probe(family: Family, pending: Pending, now: float) -> Plan | None:
    """While kubelets reject every pod, try one at a time, ever more rarely."""
    if not family.rejected:
        return None
    seconds, reasons = _streak(family, now)
    if reasons.total() < 2:
        return None
    on_trial = [at + _SURVIVES for at in _recent(family.waiting, now) if at + _SURVIVES > now]
    if on_trial or pending.creating:
        return Plan("back-off", until=min(on_trial, default=None))
    until = max(seconds) + 1 + min(2 ** (len(seconds) - 1), _MAX_PAUSE)
    return Plan("back-off", until=until) if now < until else Plan("create", 1)


def _hot_loop(family: Family, now: float) -> Finding | None:
    seconds, reasons = _streak(family, now)
    if reasons.total() < _HOT_LOOP or now > max(seconds) + _HOT_LOOP_LASTS:
        return None
    reason = max(sorted(reasons), key=reasons.__getitem__) or "no reason given"
    summary = f"kubelets have failed {reasons.total()} new pods in a row at once: {reason}"
    return Finding(family.owner, "hot-loop", summary, after=0)
