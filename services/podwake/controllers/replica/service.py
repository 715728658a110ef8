"""The replica controller, for ReplicaSets and ReplicationControllers alike."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from podwake.controllers.replica import bodies, rules
from podwake.controllers.replica.index import KINDS, Family, Index
from podwake.controllers.replica.scaling import Scaling, Unconfirmed, Unlabelled, pending
from podwake.errors import ApiError
from podwake.kinds.pod import POD
from podwake.kinds.workload import WORKLOAD_KINDS, Workload, project_workload
from podwake.model.entries import Marker
from podwake.model.view import Change
from podwake.runtime.api import Controller, Service, Verdict
from podwake.runtime.loop.shard import Shard
from podwake.runtime.loop.work_queue import backoff
from podwake.runtime.writes.status_writes import StatusWrites
from podwake.store import tables

_PACE = 1.0
"""While pods only come up, their owner's status is written this rarely, and when all are up."""
_RECHECK = 1.0
_FAILURES = {"create": "FailedCreate", "delete": "FailedDelete"}


@dataclass(slots=True)
class _Memory:
    """What is known of an owner beyond the log. A successor finds it out again."""

    generation: int = 0
    failure: str = ""
    message: str = ""
    refusals: int = 0
    retry_at: float = 0
    tried: str = ""
    """The step that `retry_at` holds back."""
    wrote_at: float = 0
    observed: str = ""
    claimed: set[tuple[str, int]] = field(default_factory=set)

    def recover(self) -> None:
        self.failure, self.refusals, self.retry_at = "", 0, 0


class Replica(Controller):
    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._index = Index(shard.view)
        self._status = StatusWrites(shard, project_workload)
        self._memories: dict[str, _Memory] = {}

    def changed(self, change: Change) -> None:
        self.shard.queue.mark_all(self._index.apply(change))

    def listed(self, marker: Marker, offset: int) -> None:
        self._status.clear()

    def keys(self) -> Iterable[str]:
        return self._index.families

    def decide(self, key: str, now: float) -> Verdict:
        family = self._index.families.get(key)
        if family is None:
            self._memories.pop(key, None)
            self._status.forget(key)
            return Verdict()
        owner, memory = family.owner, self._memory(family)
        given = pending(self.shard, key)
        plan = rules.plan(self._index, family, given, now)
        counts, available_at = rules.counts(family, now)
        wake = [available_at, plan.until]
        found = rules.findings(family, plan, counts, now)
        if found and family.rejected:
            wake.append(now + _RECHECK)  # a hot loop ends by the clock
        if plan.rule != "claim":
            memory.claimed.clear()
        if not plan.rule and not given.creating:
            memory.recover()
        act = False
        if self.shard.enforcing:
            times = self._scale_at(plan, memory), self._write_at(family, plan, memory, now)
            act = any(at is not None and at <= now for at in times)
            wake += (at for at in times if at is not None and at > now)
        elif plan.rule != memory.observed:
            memory.observed = plan.rule
            if plan.rule:
                self.shard.record(owner, plan.rule, now, given, {"pods": plan.pods})
        row = {
            "uid": key,
            "kind": owner.kind,
            "namespace": owner.namespace,
            "name": owner.name,
            "desired": owner.replicas,
            "active": counts.replicas,
            "ready": counts.ready,
            "available": counts.available,
            "terminating": counts.terminating,
        }
        return Verdict({tables.replicas: row}, found, min(filter(None, wake), default=None), act)

    async def act(self, key: str) -> None:
        if family := self._index.families.get(key):
            await self._scale(family)
        await self.shard.permit()
        if family := self._index.families.get(key):
            await self._write_status(family)

    async def _scale(self, family: Family) -> None:
        key, memory, clock = family.owner.uid, self._memory(family), self.shard.context.clock
        plan = rules.plan(self._index, family, pending(self.shard, key), clock())
        due = self._scale_at(plan, memory)
        if due is None or due > clock():
            return
        scaling = Scaling(self.shard, self._index, family)
        memory.tried = plan.rule
        try:
            if plan.rule == "claim":
                if not await scaling.claim(memory.claimed):
                    return
            else:
                await (scaling.create() if plan.rule == "create" else scaling.delete())
            memory.recover()
        except Unconfirmed:
            memory.retry_at = clock() + _RECHECK
        except (ApiError, Unlabelled) as error:
            if plan.rule == "claim":
                raise
            memory.refusals += 1
            memory.retry_at = clock() + backoff(memory.refusals + 2, error)
            if not _excused(error):
                memory.failure, memory.message = _FAILURES[plan.rule], error.message
                scaling.warn(memory.failure, f"Error {plan.rule[:-1]}ing: {error.message}")
        self.shard.mark(key)

    async def _write_status(self, family: Family) -> None:
        memory, now = self._memory(family), self.shard.context.clock()
        plan = rules.plan(self._index, family, pending(self.shard, family.owner.uid), now)
        due = self._write_at(family, plan, memory, now)
        if due is not None and due <= now:
            owner = self._status.current(family.owner)
            counts = rules.counts(family, now)[0]
            body = bodies.status(owner, counts, memory.failure, memory.message, now)
            if await self._status.write(owner, body):
                memory.wrote_at = now

    def _scale_at(self, plan: rules.Plan, memory: _Memory) -> float | None:
        if plan.rule in ("", "back-off") or not self.shard.knows_its_writes:
            return None
        return memory.retry_at if plan.rule == memory.tried else 0

    def _write_at(
        self, family: Family, plan: rules.Plan, memory: _Memory, now: float
    ) -> float | None:
        owner = self._status.current(family.owner)
        # Clients take a status of this generation to mean that scaling has been attempted.
        untried = plan.rule in _FAILURES and not memory.refusals
        new_spec = owner.observed_generation != owner.generation
        if plan.rule == "claim" or owner.generation != family.owner.generation:
            return None
        if untried and (new_spec or owner.failure):
            return None
        counts = rules.counts(family, now)[0]
        if new_spec or owner.failure != memory.failure:
            return 0
        said = rules.reported(owner, counts)
        if said == counts:
            return None
        return memory.wrote_at + _PACE if _only_rising(owner, said, counts) else 0

    def _memory(self, family: Family) -> _Memory:
        owner = family.owner
        memory = self._memories.get(owner.uid)
        if memory is None or memory.generation != owner.generation:
            memory = self._memories[owner.uid] = _Memory(owner.generation)
        return memory


def _excused(error: Exception) -> bool:
    """A namespace that is going is no failure, nor a name that is taken, perhaps by a first try."""
    return isinstance(error, ApiError) and (
        "NamespaceTerminating" in error.causes or error.reason == "AlreadyExists"
    )


def _only_rising(owner: Workload, said: rules.Counts, counts: rules.Counts) -> bool:
    rising = all(now >= before for now, before in zip(counts, said, strict=True))
    return rising and counts.ready < owner.replicas


SERVICE = Service(
    "replica",
    (POD, *WORKLOAD_KINDS),
    Replica,
    tables=(tables.replicas,),
    urgent=True,
    canaries=KINDS,
    permissions=(
        *((verb, "Pod") for verb in ("get", "list", "create", "patch", "delete")),
        *(("get", kind) for kind in KINDS),
        *(("patch", f"{kind}/status") for kind in KINDS),
    ),
)
