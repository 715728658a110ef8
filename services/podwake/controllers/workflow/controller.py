"""Runs the workflows of podwake's instance, and follows all the others."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from podwake.controllers.workflow import observation
from podwake.controllers.workflow.driver import Driver
from podwake.controllers.workflow.engine.cleanup import runs_on_until
from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.lock_queue import LockQueues
from podwake.controllers.workflow.references import Defaults
from podwake.kinds.base import INSTANCE_LABEL, Object
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import WORKFLOW, Workflow
from podwake.model.entries import Marker
from podwake.model.findings import Finding
from podwake.model.view import Change
from podwake.runtime.api import (
    Controller,
    Done,
    Forget,
    Keep,
    Live,
    Output,
    Partition,
    Put,
    Verdict,
    working_on,
)

_RECHECK = 1.0


class Memory(NamedTuple):
    driver: Driver | None = None
    """The one whose effects are under way. A change of instance id may replace it meanwhile."""
    examined_at: float = 0
    found: Sequence[Finding] = ()
    missing_since: float = 0
    """Since when the log has held deleted pods of the workflow, but not the workflow."""


class Workflows(Controller[Memory]):
    """A key is a workflow's UID."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._families: dict[str, Family] = {}
        self._drivers: dict[str, Driver] = {}
        self._launching: set[str] = set()
        self._woken: set[str] = set()
        self._locks = LockQueues(self._woken.add)
        self._defaults = Defaults(self.settings.workflow_argo_namespace)
        for pod in partition.gone.values():
            if isinstance(pod, Pod):
                self._family(pod.owner_uid).gone[pod.uid] = pod

    def changed(self, change: Change, out: Output) -> None:
        old, new = change.old, change.new
        if isinstance(new, Workflow):
            self._see_workflow(new, change.deleted, change.at)
            out.mark((new.uid,))
            self._wake(out)
            return
        assert isinstance(new, Pod)
        if isinstance(old, Pod) and _is_step(old) and _step_of(old) != _step_of(new):
            self._see_pod(old, True, change, out)  # to its workflow, a pod that is disowned is gone
        if _is_step(new):
            self._see_pod(new, change.deleted, change, out)
            row = observation.attempt(new, change.at if change.deleted else None)
            same = isinstance(old, Pod) and row == observation.attempt(old, None)
            if not same and self.partition.is_new(change):
                out.note(Put("workflow_attempts", row))

    def listed(self, marker: Marker, offset: int, out: Output) -> None:
        if marker.reason == "RESTORED":
            for driver in self._drivers.values():
                driver.passes.distrust()
            out.mark(self._drivers)

    def proven(self, out: Output) -> None:
        self._defaults.clear()
        self._locks.expire(self.partition.fresh_at)
        running = (key for key in self._launching if key in self._drivers)
        self._launching = {key for key in running if self._drivers[key].launches}
        for key in self._launching:
            with working_on(key):
                self._drivers[key].proven()
        out.mark(self._launching)

    def forgotten(self, deleted: Object) -> None:
        if family := self._families.get(deleted.owner_uid):
            family.gone.pop(deleted.uid, None)
            self._drop_if_empty(deleted.owner_uid)

    def keys(self) -> Iterable[str]:
        return self._families

    def decide(self, key: str, now: float, memory: Memory | None, live: Live) -> Verdict:
        if (family := self._families.get(key)) is None:
            return Verdict()
        if (workflow := family.workflow) is None:
            return self._decide_orphans(family, memory or Memory(), now)
        verdict, driver = Verdict(), self._drivers.get(key)
        if driver is None:
            verdict = _examine(workflow, family, memory or Memory(), now)
        elif self.partition.enforcing:
            effects = driver.effects(now, live)
            wake_at = math.inf if effects else driver.wake_at(now)
            wake = wake_at if wake_at < math.inf else None
            verdict = Verdict(wake_at=wake, effects=effects, memory=Memory(driver))
        found = verdict.findings
        if not workflow.phase:
            instance, why_not = self.settings.workflow_instance, self.partition.why_not_enforcing()
            found = [*found, observation.unclaimed(workflow, instance, why_not)]
        row = {
            "uid": key,
            "namespace": workflow.namespace,
            "name": workflow.name,
            "ours": driver is not None,
            "phase": workflow.phase,
            "started_at": workflow.started_at or None,
            "finished_at": workflow.finished_at or None,
        }
        return verdict._replace(rows={"workflows": row}, findings=found)

    def after(self, key: str, memory: Memory | None, done: Done, out: Output) -> Memory | None:
        out.mark((key,))
        if memory and memory.driver:
            self._launching.add(key)
            memory.driver.after(done, out)
            self._wake(out)
        return memory

    def _wake(self, out: Output) -> None:
        """Give a pass to the workflows whose turn at a lock may have come."""
        for key in self._woken:
            self._drivers[key].wake()
            out.mark((key,))
        self._woken.clear()

    def _see_workflow(self, workflow: Workflow, deleted: bool, at: float) -> None:
        key, family = workflow.uid, self._family(workflow.uid)
        family.see_workflow(None if deleted else workflow)
        ours = workflow.labels.get(INSTANCE_LABEL, "") == self.settings.workflow_instance
        if deleted or not ours or not self.partition.told_to_enforce:
            if driver := self._drivers.pop(key, None):
                driver.retire(at)
                for pod in family.gone.values():
                    self._hold_locks_for(pod, at)
            self._drop_if_empty(key)
        elif key not in self._drivers:
            self._drivers[key] = Driver(
                self.partition, family, workflow, self._locks, self._defaults
            )

    def _see_pod(self, pod: Pod, deleted: bool, change: Change, out: Output) -> None:
        key = pod.owner_uid
        family, driver = self._family(key), self._drivers.get(key)
        if not family.may_own(pod):
            return
        family.see(pod, deleted)
        out.mark((key,))
        if driver:
            driver.saw(pod, deleted)
        if deleted and (driver is None or pod.uid in driver.settled):
            self._hold_locks_for(pod, change.at)
        # An earlier owner of the partition has kept what it read, if that was still needed.
        if deleted and self.partition.is_new(change) and not (driver and pod.uid in driver.settled):
            family.gone[pod.uid] = pod
            out.note(Keep(pod))
        self._drop_if_empty(key)

    def _hold_locks_for(self, gone: Pod, at: float) -> None:
        """For a deleted pod whose workflow cannot keep its locks. The log does not name them."""
        self._locks.hold_back(gone.namespace, runs_on_until(gone, at))

    def _decide_orphans(self, family: Family, memory: Memory, now: float) -> Verdict:
        """Deleted pods are kept until the log proves that their workflow is not merely late."""
        since = memory.missing_since or now
        if family.gone and self.partition.fresh_at <= since:
            return Verdict(wake_at=now + _RECHECK, memory=Memory(missing_since=since))
        return Verdict(notes=[*map(Forget, family.gone)])

    def _family(self, key: str) -> Family:
        return self._families.get(key) or self._families.setdefault(key, Family())

    def _drop_if_empty(self, key: str) -> None:
        family = self._families[key]
        if not family.workflow and not family.live and not family.gone:
            del self._families[key]


def _examine(workflow: Workflow, family: Family, memory: Memory, now: float) -> Verdict:
    """This costs as much as the workflow is large, so is not done for every change."""
    if now < (next_at := memory.examined_at + _RECHECK):
        return Verdict(findings=memory.found, wake_at=next_at, memory=memory)
    found, spent = observation.examine(workflow, family)
    notes = [Forget(pod.uid) for pod in spent]
    return Verdict(findings=found, notes=notes, memory=Memory(examined_at=now, found=found))


def _is_step(pod: Pod) -> bool:
    return pod.owner_kind == WORKFLOW and bool(pod.workflow_node)


def _step_of(pod: Pod) -> tuple[str, str]:
    return pod.owner_uid, pod.workflow_node
