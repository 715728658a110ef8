"""The disruption controller. Its keys are budgets, and pods marked for a disruption."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import structs

from podwake.controllers.disruption import closer, live, rules
from podwake.controllers.disruption.index import Index, Tally
from podwake.controllers.disruption.scale import DENIED, GONE, Reading, logged
from podwake.kinds.base import Object, Owner
from podwake.kinds.budget import BUDGET, Budget, project_budget
from podwake.kinds.paths import path_of
from podwake.kinds.pod import POD, Pod
from podwake.kinds.workload import REPLICA_SET, WORKLOAD_KINDS
from podwake.model.entries import Marker
from podwake.model.view import Change
from podwake.runtime.api import Controller, Service, Verdict
from podwake.runtime.loop.shard import Shard
from podwake.runtime.writes.status_writes import StatusWrites
from podwake.store import tables

_POLL = 10.0
"""How often the scale of an owner that is not in the log is read again."""
_RECHECK = 1.0


@dataclass(slots=True)
class _Memory:
    readings: dict[Owner, Reading] = field(default_factory=dict)
    """Of owners that the log does not hold."""
    read_at: float = 0
    observed: rules.Status | None = None
    told: tuple[str, ...] = ()
    verdict: Verdict = field(default_factory=Verdict)
    """The last one, which stands while a new owner is read."""


class Disruption(Controller):
    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._index = Index(shard.view)
        self._status = StatusWrites(shard, lambda kind, data: project_budget(data))
        self._memories: dict[str, _Memory] = {}
        self._timeout = self.settings.disruption_timeout

    def changed(self, change: Change) -> None:
        shard, old, new = self.shard, change.old, change.new
        budgets = self._index.apply(change)
        shard.queue.mark_all(budgets)
        if isinstance(new, Pod):
            if new.disruption_reason:
                shard.mark(new.uid)
            if old is not None and old.owner_uid in shard.gone:
                shard.mark(old.owner_uid)
            selected = budgets and not change.deleted
            if selected and len(self._index.budgets_of(new)) > 1 and shard.enforcing:
                message = "The pod matches several PodDisruptionBudgets, so cannot be evicted."
                self._emit(new, "MultiplePodDisruptionBudgets", message)
        elif change.deleted and new.kind == REPLICA_SET and new.owner_uid:
            shard.keep(new)
            shard.mark(new.uid)

    def listed(self, marker: Marker, offset: int) -> None:
        self._status.clear()

    def keys(self) -> Iterable[str]:
        targets = (uid for uid, pod in self.shard.view.pods.items() if pod.disruption_reason)
        return (*self._index.tallies, *self.shard.gone, *targets)

    def decide(self, key: str, now: float) -> Verdict:
        if tally := self._index.tallies.get(key):
            return self._decide_budget(tally, now)
        if pod := self.shard.view.pods.get(key):
            due = rules.target_expires_at(pod, self._timeout)
            if due is not None and due <= now:
                return Verdict(act=self.shard.enforcing)
            return Verdict(wake_at=due)
        if key not in self._index.pods_owned:
            self.shard.forget(key)
        self._memories.pop(key, None)
        self._status.forget(key)
        return Verdict()

    async def act(self, key: str) -> None:
        if key in self._index.tallies:
            await self._act_on_budget(key)
        elif pod := self.shard.view.pods.get(key):
            await self._reset_target(pod)

    def _decide_budget(self, tally: Tally, now: float) -> Verdict:
        shard, key = self.shard, tally.budget.uid
        memory = self._memories.get(key) or self._memories.setdefault(key, _Memory())
        given = self._given(tally, memory)
        budget = given.budget or tally.budget
        status, _, overdue, wake_at = rules.assess(self._index, tally, given, now)
        if status is None:
            return memory.verdict._replace(wake_at=None, act=True)
        poll_at = memory.read_at + _POLL if given.readings else None
        act = poll_at is not None and poll_at <= now
        if shard.enforcing:
            self._tell(tally, status, memory)
            in_step = budget.generation == tally.budget.generation
            act |= in_step and (rules.outdated(budget, status) or bool(overdue))
        elif status != memory.observed:
            memory.observed = status
            if rules.outdated(budget, status):
                shard.record(budget, "status", now, given, status)
        row = {
            "uid": key,
            "namespace": budget.namespace,
            "name": budget.name,
            "expected": status.expected,
            "desired_healthy": status.desired,
            "healthy": status.healthy,
            "allowed": status.allowed,
            "error": status.error or None,
        }
        blind = status.error.endswith(DENIED) and not shard.enforcing
        found = [] if blind else rules.findings(budget, status)
        # A live read that fails can stop the write, and no change in the log follows from that.
        wake_at = min(filter(None, (wake_at, now + _RECHECK if act else poll_at)), default=None)
        memory.verdict = Verdict({tables.budgets: row}, found, wake_at, act)
        return memory.verdict

    def _given(self, tally: Tally, memory: _Memory) -> rules.Given:
        if memory.readings:
            needed = rules.uses_scale(tally.budget) and self._index.scale(tally).unread
            memory.readings = self._unlogged(memory.readings) if needed else {}
        budget = self._status.current(tally.budget)
        return rules.Given(
            self._timeout,
            self.shard.cursor.fresh_at if budget.disrupted_pods else 0,
            {owner.uid: reading for owner, reading in memory.readings.items()},
            budget=None if budget is tally.budget else budget,
        )

    def _unlogged(self, readings: dict[Owner, Reading]) -> dict[Owner, Reading]:
        return {o: reading for o, reading in readings.items() if not logged(self.shard.view, o)}

    async def _act_on_budget(self, key: str) -> None:
        """Read whatever the status needs, then write it, going by the view as it is by then."""
        shard, clock = self.shard, self.shard.context.clock
        memory = self._memories.setdefault(key, _Memory())
        readings: dict[Owner, Reading] = {}
        present: dict[str, bool] = {}
        began = clock()
        polling = began >= memory.read_at + _POLL
        while True:
            if shard.enforcing:
                await shard.permit()
            if (tally := self._index.tallies.get(key)) is None:
                return
            now, given = clock(), self._given(tally, memory)
            just_read = {owner.uid: reading for owner, reading in readings.items()}
            given = structs.replace(
                given,
                readings=just_read if polling else given.readings | just_read,
                present=tuple(uid for uid, found in present.items() if found),
            )
            budget = given.budget or tally.budget
            status, unread, overdue, _ = rules.assess(self._index, tally, given, now)
            if status is not None:
                if not shard.enforcing or budget.generation != tally.budget.generation:
                    return
                if pods := [pod for pod in overdue if pod.uid not in present]:
                    present |= {pod.uid: await self._in_place(pod) for pod in pods}
                    continue
                if not rules.outdated(budget, status):
                    return
                if now - began > self.settings.fresh_within and not status.error:
                    shard.mark(key)  # what was read is too old to go by
                    return
                if not (unread := self._unconfirmed(tally, given, status, just_read)):
                    await self._write(budget, given, status, now)
                    return
            readings |= await self._read(budget, unread)
            if unlogged := self._unlogged(readings):
                memory.readings = unlogged if polling else memory.readings | unlogged
                memory.read_at = began if polling else memory.read_at
            if status is None and not just_read:
                shard.mark(key)

    async def _in_place(self, pod: Pod) -> bool:
        found = await self.shard.pods.read(pod.namespace, pod.name)
        return found is not None and found.uid == pod.uid and not found.terminating

    async def _write(
        self, budget: Budget, given: rules.Given, status: rules.Status, now: float
    ) -> None:
        self.shard.record(budget, "status", now, given, status)
        if await self._status.write(budget, live.status_patch(budget, status, now)):
            for pod in filter(None, map(self.shard.view.pods.get, given.present)):
                self._emit(pod, "NotDeleted", f"Evicted under {budget.name}, but never deleted.")

    def _unconfirmed(
        self, tally: Tally, given: rules.Given, status: rules.Status, read: dict[str, Reading]
    ) -> tuple[Owner, ...]:
        """A budget is loosened only on scales read live: the workloads topic may lag."""
        budget = given.budget or tally.budget
        if not rules.uses_scale(budget) or not rules.loosens(budget, status):
            return ()
        sources = self._index.scale(tally, given.readings).sources
        return tuple(owner for owner in sources if owner.uid not in read)

    async def _read(self, budget: Budget, owners: Iterable[Owner]) -> dict[Owner, Reading]:
        shard = self.shard
        readings = await live.read_scales(shard.context.api, budget.namespace, owners)
        for owner, reading in readings.items():
            last = shard.gone.get(owner.uid) or shard.view.workload(owner.uid)
            if reading.problem == GONE and last:
                readings[owner] = Reading(parent=last.owner, problem=GONE)
        return readings

    async def _reset_target(self, seen: Pod) -> None:
        shard = self.shard
        pod = await shard.pods.read(seen.namespace, seen.name)
        if pod is None or pod.uid != seen.uid:
            return
        await shard.permit()
        now, due = shard.context.clock(), rules.target_expires_at(pod, self._timeout)
        if due is not None and due <= now:
            shard.record(pod, "reset-target", now, {"timeout": self._timeout, "pod": pod}, {})
            await shard.context.api.patch(path_of(pod, "status"), live.target_reset(pod, now))

    def _tell(self, tally: Tally, status: rules.Status, memory: _Memory) -> None:
        """Emit an Event for each of these that has just come to hold."""
        notes = {}
        if not tally.matched:
            notes["NoPods"] = "No pod matches the selector."
        if status.error:
            notes["CalculateExpectedPodCountFailed"] = f"{status.error}."
        if tally.unmanaged and rules.uses_scale(tally.budget):
            notes["UnmanagedPods"] = (
                "Some pods have no controller, so do not count toward the expected number. "
                "Only a whole-number minAvailable is exact for them."
            )
        for reason in notes.keys() - memory.told:
            self._emit(tally.budget, reason, notes[reason])
        memory.told = tuple(notes)

    def _emit(self, subject: Object, reason: str, message: str) -> None:
        events = self.shard.context.events
        events.emit("controllermanager", subject, reason, message, warning=reason != "NoPods")


SERVICE = Service(
    "disruption",
    (POD, BUDGET, *WORKLOAD_KINDS),
    Disruption,
    tables=(tables.budgets,),
    urgent=True,
    canaries=(BUDGET,),
    permissions=(
        ("list", BUDGET),
        ("patch", f"{BUDGET}/status"),
        ("get", "Pod"),
        ("patch", "Pod/status"),
        ("get", "Deployment/scale"),
    ),
    background=closer.run,
)
