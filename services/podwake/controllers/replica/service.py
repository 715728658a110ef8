"""The replica controller, for ReplicaSets and ReplicationControllers. Its keys are those owners."""

from collections.abc import Iterable
from functools import partial

from podwake.controllers.replica import bodies, rules
from podwake.controllers.replica.index import KINDS, Family, Index
from podwake.controllers.replica.memory import FAILURES, Memory, failure_event, success_event
from podwake.controllers.replica.scaling import Scaling, pending
from podwake.errors import ApiError
from podwake.kinds.pod import POD
from podwake.kinds.workload import WORKLOAD_KINDS, Workload, project_workload
from podwake.model.view import Change
from podwake.runtime.api import (
    Call,
    Controller,
    CreatePods,
    Decision,
    Done,
    Live,
    Note,
    Outcome,
    Output,
    Partition,
    PatchStatus,
    Service,
    Verdict,
    Write,
)

_STATUS_INTERVAL = 1.0
"""While pods only come up, their owner's status is written this rarely, and when all are up."""
_RECHECK_HOT_LOOP = 1.0


class Replica(Controller[Memory]):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._index = Index(partition.view)

    def changed(self, change: Change, out: Output) -> None:
        out.mark(self._index.apply(change))

    def keys(self) -> Iterable[str]:
        return self._index.families

    def decide(self, key: str, now: float, memory: Memory | None, live: Live) -> Verdict:
        if (family := self._index.families.get(key)) is None:
            return Verdict()
        owner = family.owner
        if memory is None or memory.generation != owner.generation:
            memory = Memory(owner.generation, created=memory.created if memory else ())
        given = pending(self.partition.intents_of(key))
        plan = rules.plan(self._index, family, given, now)
        counts, available_at = rules.counts(family, now)
        found = rules.findings(family, plan, counts, now)
        if memory.claimed and plan.rule != "claim":
            memory = memory._replace(claimed=frozenset())
        if not plan.rule and not given.creating:
            memory = memory.recovered()
        if self.partition.enforcing:
            verdict = self._enforce(family, plan, counts, memory, live, now)
        else:
            new = plan.rule and plan.rule != memory.observed_rule
            notes = [Decision(owner, plan.rule, now, given, {"pods": plan.pods})] if new else []
            verdict = Verdict(notes=notes, memory=memory._replace(observed_rule=plan.rule))
        wake = [available_at, plan.until, verdict.wake_at]
        if found and family.rejected:
            wake.append(now + _RECHECK_HOT_LOOP)  # no change in the log marks its end
        rows, wake_at = {"replicas": _row(owner, counts)}, min(filter(None, wake), default=None)
        return Verdict(rows, found, wake_at, verdict.effects, verdict.notes, verdict.memory)

    def after(self, key: str, memory: Memory | None, done: Done, out: Output) -> Memory | None:
        for effect, outcome in done:
            if memory and isinstance(effect, Write):
                memory = self._after_write(memory, effect, outcome, out)
        return memory

    def _after_write(self, memory: Memory, effect: Write, outcome: Outcome, out: Output) -> Memory:
        if isinstance(effect, PatchStatus):
            landed = outcome.result
            return memory._replace(status_written_at=outcome.began_at) if landed else memory
        assert effect.decision and isinstance(effect.decision.subject, Workload)
        owner, rule, error = effect.decision.subject, effect.decision.rule, outcome.error
        if isinstance(effect, Call):  # an adoption or a release, given the live pod
            pod = self.partition.view.pods.get(effect.decision.given.uid)
            if error or pod is None or pod.revision > effect.decision.given.revision:
                return memory
            return memory._replace(claimed=memory.claimed | {(pod.uid, pod.revision)})
        if isinstance(effect, CreatePods):
            memory = memory._replace(created=(*memory.created, *(outcome.result or ())))
        elif outcome.result:
            out.note(success_event(owner, rule, outcome.result))
        if error is None:
            return memory.recovered()
        if isinstance(error, ApiError):
            memory = memory.refused(rule, outcome.ended_at, error.retry_after)
            if not _is_harmless(error):
                memory = memory.failed(rule, error.message)
                out.note(failure_event(owner, rule, error.message))
        return memory

    def _enforce(
        self,
        family: Family,
        plan: rules.Plan,
        counts: rules.Counts,
        memory: Memory,
        live: Live,
        now: float,
    ) -> Verdict:
        """Scale if that is due, or else write the status. It is written between batches too."""
        intents, notes = self.partition.intents_of(family.owner.uid), list[Note]()
        scale_at = self._scale_at(plan, memory)
        scaling = scale_at is not None and scale_at <= now
        creating = scaling and plan.rule == "create" and len(memory.created) < rules.MAX_BATCH
        if batch_ended := memory.created and not creating:
            notes.append(success_event(family.owner, "create", memory.created))
            memory = memory._replace(created=())
        if scaling and not (batch_ended and self._status_at(family, plan, counts, memory) == 0):
            step = Scaling(self._index, family, intents, live, now).step(plan, memory)
            memory, notes = step.memory, [*notes, *step.notes]
            if step.effects:
                return Verdict(effects=step.effects, notes=notes, memory=memory)
            scale_at = self._scale_at(plan, memory)
        status_at, effects = self._status_at(family, plan, counts, memory), []
        if status_at is not None and status_at <= now:
            owner = self.partition.latest(family.owner)
            status = bodies.status(owner, counts, memory.failure, memory.message, now)
            effects.append(PatchStatus(owner, status, partial(project_workload, owner.kind)))
        wake_at = min((at for at in (scale_at, status_at) if at and at > now), default=None)
        return Verdict(wake_at=wake_at, effects=effects, notes=notes, memory=memory)

    def _scale_at(self, plan: rules.Plan, memory: Memory) -> float | None:
        if plan.rule in ("", "back-off") or not self.partition.knows_its_writes:
            return None
        return memory.retry_at if plan.rule == memory.retry_rule else 0

    def _status_at(
        self, family: Family, plan: rules.Plan, counts: rules.Counts, memory: Memory
    ) -> float | None:
        """When the status is next due to be written, if at all. Zero means at once."""
        owner = self.partition.latest(family.owner)
        # Clients take a status of this generation to mean that scaling has been attempted.
        untried = plan.rule in FAILURES and not memory.refusals
        new_spec = owner.observed_generation != owner.generation
        if plan.rule == "claim" or owner.generation != family.owner.generation:
            return None
        if untried and (new_spec or owner.failure):
            return None
        if new_spec or owner.failure != memory.failure:
            return 0
        said = rules.reported(owner, counts)
        if said == counts:
            return None
        rising = all(new >= old for new, old in zip(counts, said, strict=True))
        if rising and counts.ready < owner.replicas:
            return memory.status_written_at + _STATUS_INTERVAL
        return 0


def _is_harmless(error: ApiError) -> bool:
    """Whether it is throttling, a namespace being deleted, or a name that a first try took."""
    terminating = "NamespaceTerminating" in error.causes
    return error.status == 429 or terminating or error.reason == "AlreadyExists"


def _row(owner: Workload, counts: rules.Counts) -> dict[str, object]:
    return {
        "uid": owner.uid,
        "kind": owner.kind,
        "namespace": owner.namespace,
        "name": owner.name,
        "desired": owner.replicas,
        "active": counts.replicas,
        "ready": counts.ready,
        "available": counts.available,
        "terminating": counts.terminating,
    }


SERVICE = Service(
    "replica",
    (POD, *WORKLOAD_KINDS),
    Replica,
    tables=("replicas",),
    urgent=True,
    canaries=KINDS,
    permissions=(
        *((verb, POD) for verb in ("get", "list", "create", "patch", "delete")),
        *(("get", kind) for kind in KINDS),
        *(("patch", f"{kind}/status") for kind in KINDS),
    ),
)
