"""The disruption controller. Its keys are budgets, pods that are marked for a disruption, and
deleted ReplicaSets that it keeps while they have pods."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import structs

from podwake.controllers.disruption import bodies, faults, rules
from podwake.controllers.disruption.confirmation import Confirmation
from podwake.controllers.disruption.index import Index, Tally
from podwake.controllers.disruption.scale import DENIED, Reading, logged
from podwake.kinds import nesting
from podwake.kinds.base import Object, Owner
from podwake.kinds.budget import BUDGET, Budget, project_budget
from podwake.kinds.paths import path_of
from podwake.kinds.pod import POD, Pod, project_pod
from podwake.kinds.projection import Data
from podwake.kinds.workload import REPLICA_SET, WORKLOAD_KINDS
from podwake.model.view import Change
from podwake.runtime.api import (
    Controller,
    Decision,
    Done,
    Effect,
    Event,
    FailSafe,
    Forget,
    Get,
    Keep,
    Live,
    Note,
    Output,
    Partition,
    PatchStatus,
    Service,
    Verdict,
    patch,
)

_POLL = 10.0
"""How often the scale of an owner that is not in the log is read again."""
_RECHECK = 1.0
_STALE = "podwake's view of the cluster is stale, or it has set this budget aside"


class Memory(NamedTuple):
    scales: Mapping[Owner, Reading] = {}
    """Those of owners that the log does not hold."""
    poll_at: float = 0
    status: rules.Status | None = None
    """The last one that was worked out. It stands while an owner is being read."""
    observed: rules.Status | None = None
    """While observing, the last status that was compared with the budget's."""
    announced: tuple[str, ...] = ()
    """The reasons of the Events that were sent and still hold."""


class Disruption(Controller[Memory]):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._index = Index(partition.view)

    def changed(self, change: Change, out: Output) -> None:
        old, new = change.old, change.new
        budgets = self._index.apply(change)
        out.mark(budgets)
        if isinstance(new, Pod):
            if new.disruption_reason:
                out.mark((new.uid,))
            if old is not None and old.owner_uid in self.partition.gone:
                out.mark((old.owner_uid,))
            if budgets and not change.deleted and len(self._index.budgets_of(new)) > 1:
                message = "The pod matches several PodDisruptionBudgets, so cannot be evicted."
                out.note(_event(new, "MultiplePodDisruptionBudgets", message))
        elif change.deleted and new.kind == REPLICA_SET and new.owner_uid:
            out.note(Keep(new))
            out.mark((new.uid,))

    def keys(self) -> Iterable[str]:
        targets = (uid for uid, pod in self.partition.view.pods.items() if pod.disruption_reason)
        return (*self._index.tallies, *self.partition.gone, *targets)

    def decide(self, key: str, now: float, memory: Memory | None, live: Live) -> Verdict:
        if tally := self._index.tallies.get(key):
            return self._decide_budget(tally, now, memory or Memory(), live)
        if pod := self.partition.view.pods.get(key):
            return self._decide_target(pod, now, live)
        return Verdict(notes=() if key in self._index.pods_owned else [Forget(key)])

    def after(self, key: str, memory: Memory | None, done: Done, out: Output) -> Memory | None:
        effect, outcome = done[0]
        if isinstance(effect, PatchStatus) and effect.decision and outcome.result:
            message = f"Evicted under {effect.subject.name}, but never deleted."
            for uid in effect.decision.given.present:
                if pod := self.partition.view.pods.get(uid):
                    out.note(_event(pod, "NotDeleted", message))
        return memory

    def _decide_budget(self, tally: Tally, now: float, memory: Memory, live: Live) -> Verdict:
        confirmation = Confirmation(self.partition, self._index, tally, live)
        polling = now >= memory.poll_at
        remembered = {} if polling else self._unlogged(memory.scales)
        given, assessed, needed, to_write = confirmation.conclude(remembered, now)
        budget, effects, notes = confirmation.budget, list[Effect](needed), list[Note]()
        wake = [assessed and assessed.wake_at]
        if assessed and assessed.status:
            if not needed:
                scales = {**remembered, **self._unlogged(confirmation.scales)}
                poll_at = now + _POLL if polling else memory.poll_at
                memory = memory._replace(scales=scales, poll_at=poll_at if scales else 0)
            memory, notes = self._announce(tally, assessed.status, given, memory, now)
        if to_write:
            write = PatchStatus(
                budget,
                bodies.budget_status(budget, to_write, now),
                project_budget,
                confirmed_by=() if to_write.error else [*live.outcomes],
                decision=Decision(budget, "status", now, given, to_write),
            )
            effects.append(write)
        # A live read can stop a write, and no change in the log follows from that.
        wake.append(now + _RECHECK if effects or live.outcomes else memory.poll_at)
        wake_at = min(filter(None, wake), default=None)
        if (status := memory.status) is None:
            return Verdict(wake_at=wake_at, effects=effects, memory=memory)
        cannot_know = status.error.endswith(DENIED) and not self.partition.enforcing
        found = [] if cannot_know else rules.findings(budget, status)
        found += faults.findings(self._index, tally, status, self.settings.stuck_after)
        return Verdict({"budgets": _row(budget, status)}, found, wake_at, effects, notes, memory)

    def _announce(
        self, tally: Tally, status: rules.Status, given: rules.Given, memory: Memory, now: float
    ) -> tuple[Memory, list[Note]]:
        """Events for what has just come to hold or, while observing, what would be written."""
        budget = given.budget or tally.budget
        if not self.partition.enforcing:
            new = status != memory.observed and rules.outdated(budget, status)
            notes: list[Note] = [Decision(budget, "status", now, given, status)] if new else []
            return memory._replace(status=status, observed=status), notes
        messages = {}
        if not tally.matched:
            messages["NoPods"] = "No pod matches the selector."
        if status.error:
            messages["CalculateExpectedPodCountFailed"] = f"{status.error}."
        if tally.unmanaged and rules.uses_scale(budget):
            messages["UnmanagedPods"] = (
                "Some pods have no controller, so do not count toward the expected number. "
                "Only a whole-number minAvailable is exact for them."
            )
        notes = [_event(budget, *one) for one in messages.items() if one[0] not in memory.announced]
        return memory._replace(status=status, announced=tuple(messages)), notes

    def _unlogged(self, scales: Mapping[Owner, Reading]) -> dict[Owner, Reading]:
        return {o: scale for o, scale in scales.items() if not logged(self.partition.view, o)}

    def _decide_target(self, pod: Pod, now: float, live: Live) -> Verdict:
        """Reset a DisruptionTarget condition that has led to no deletion."""
        timeout = self.settings.disruption_timeout
        due = rules.target_expires_at(pod, timeout)
        if due is None or now < due:
            return Verdict(wake_at=due)
        if not self.partition.enforcing:
            return Verdict()
        effects: Sequence[Effect] = live.missing(read := Get(path_of(pod)))
        if not effects and (found := live[read]) and (current := project_pod(found)).uid == pod.uid:
            due = rules.target_expires_at(current, timeout)
            if due is not None and due <= now:
                given = {"timeout": timeout, "pod": current}
                decision = Decision(current, "reset-target", now, given, {})
                where, body = path_of(pod, "status"), bodies.target_reset(current, now)
                effects = [patch(where, body, confirmed_by=[read], decision=decision)]
        return Verdict(effects=effects)


def close_budget(data: Data, now: float) -> PatchStatus | None:
    """Healthy pods are zeroed too, or the eviction API would still let unready ones go."""
    budget = project_budget(data)
    if budget.set_aside:  # its record may lack the status, and so look closed
        status = msgspec.json.decode(nesting.split(data, 4)[0])["status"]
        allowed, healthy = status["disruptionsAllowed"], status["currentHealthy"]
        budget = structs.replace(budget, disruptions_allowed=allowed, current_healthy=healthy)
    if not budget.disruptions_allowed and not budget.current_healthy:
        return None
    expected, desired = budget.expected_pods, budget.desired_healthy
    closed = rules.Status(expected, desired, 0, 0, budget.disrupted_pods, _STALE)
    return PatchStatus(budget, bodies.budget_status(budget, closed, now), project_budget)


def _event(subject: Object, reason: str, message: str) -> Event:
    return Event("controllermanager", subject, reason, message, warning=reason != "NoPods")


def _row(budget: Budget, status: rules.Status) -> dict[str, object]:
    return {
        "uid": budget.uid,
        "namespace": budget.namespace,
        "name": budget.name,
        "expected": status.expected,
        "desired_healthy": status.desired,
        "healthy": status.healthy,
        "allowed": status.allowed,
        "error": status.error or None,
    }


SERVICE = Service(
    "disruption",
    (POD, BUDGET, *WORKLOAD_KINDS),
    Disruption,
    tables=("budgets",),
    urgent=True,
    canaries=(BUDGET,),
    permissions=(
        ("list", BUDGET),
        ("patch", f"{BUDGET}/status"),
        ("get", POD),
        ("patch", "Pod/status"),
        ("get", "Deployment/scale"),
    ),
    fail_safe=FailSafe(BUDGET, close_budget),
)
