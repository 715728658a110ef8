"""The workflow controller. It runs the workflows of its instance, and follows all the others."""

import math
from collections import defaultdict
from collections.abc import Iterable

from podwake.controllers.workflow import observation
from podwake.controllers.workflow.driver import Driver
from podwake.controllers.workflow.family import Family
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.pod import POD, Pod
from podwake.kinds.workflow import WORKFLOW, Workflow
from podwake.model.entries import PODS, Marker
from podwake.model.findings import Finding
from podwake.model.view import Change
from podwake.runtime.api import Controller, Service, Verdict
from podwake.runtime.loop.shard import Shard
from podwake.store import tables

_RECHECK = 1.0


class Workflows(Controller):
    """A key is a workflow's UID."""

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._families: defaultdict[str, Family] = defaultdict(Family)
        self._drivers: dict[str, Driver] = {}
        self._examined: dict[str, tuple[float, list[Finding]]] = {}
        self._orphaned_at: dict[str, float] = {}
        for pod in shard.gone.values():
            assert isinstance(pod, Pod)
            self._families[pod.owner_uid].gone[pod.uid] = pod

    def changed(self, change: Change) -> None:
        old, new = change.old, change.new
        if isinstance(new, Workflow):
            self._families[new.uid].workflow = None if change.deleted else new
            self.shard.mark(new.uid)
            return
        assert isinstance(new, Pod)
        # What an earlier owner has read, it has stored, and kept if it was needed.
        news = change.offset >= self.shard.cursor.handled[PODS]
        if isinstance(old, Pod) and _is_step(old) and _step_of(old) != _step_of(new):
            self._see(old, True, news)  # to its workflow, a pod that is disowned is gone
        if _is_step(new):
            self._see(new, change.deleted, news)
            row = observation.attempt(new, change.at if change.deleted else None)
            if news and not (isinstance(old, Pod) and row == observation.attempt(old, None)):
                self.shard.journal.put(tables.workflow_attempts, row)

    def listed(self, marker: Marker, offset: int) -> None:
        if marker.reason == "RESTORED":
            for key, driver in self._drivers.items():
                driver.store.distrust()
                self.shard.mark(key)

    def keys(self) -> Iterable[str]:
        return self._families

    def decide(self, key: str, now: float) -> Verdict:
        family = self._families[key]
        workflow = family.workflow
        if workflow is None:
            return self._clear_away(key, family, now)
        self._orphaned_at.pop(key, None)
        instance = self.settings.workflow_instance
        ours = self.shard.context.gate.asked and workflow.labels.get(INSTANCE_LABEL, "") == instance
        found: list[Finding] = []
        wake_at, act = math.inf, False
        if not ours:
            self._drivers.pop(key, None)
            found, wake_at = self._examine(workflow, family, now)
        elif self.shard.enforcing:
            if key not in self._drivers:
                self._drivers[key] = Driver(self.shard, family, workflow)
            wake_at = self._drivers[key].due_at()
            act = wake_at <= now
        if not workflow.phase:
            found = [
                *found,
                observation.unclaimed(workflow, instance, self.shard.why_not_enforcing()),
            ]
        row = {
            "uid": key,
            "namespace": workflow.namespace,
            "name": workflow.name,
            "ours": ours,
            "phase": workflow.phase,
            "started_at": workflow.started_at or None,
            "finished_at": workflow.finished_at or None,
        }
        return Verdict({tables.workflows: row}, found, _if_ahead(wake_at, now), act)

    async def act(self, key: str) -> None:
        if driver := self._drivers.get(key):
            await driver.act()
            self.shard.mark(key)

    def _see(self, pod: Pod, deleted: bool, news: bool) -> None:
        key = pod.owner_uid
        family, driver = self._families[key], self._drivers.get(key)
        family.see(pod, deleted)
        self.shard.mark(key)
        if driver:
            driver.saw(pod, deleted)
        if deleted and news and not (driver and pod.uid in driver.settled):
            family.gone[pod.uid] = pod
            self.shard.keep(pod)

    def _examine(
        self, workflow: Workflow, family: Family, now: float
    ) -> tuple[list[Finding], float]:
        """This costs as much as the workflow is large, so is not done for every change."""
        at, found = self._examined.get(workflow.uid, (0, []))
        if now < at + _RECHECK:
            return found, at + _RECHECK
        found, spent = observation.examine(workflow, family)
        self._examined[workflow.uid] = now, found
        self._forget(family, spent)
        return found, math.inf

    def _clear_away(self, key: str, family: Family, now: float) -> Verdict:
        """Deleted pods are kept until the log proves that their workflow is not merely late."""
        self._drivers.pop(key, None)
        self._examined.pop(key, None)
        if family.gone and self.shard.cursor.fresh_at <= self._orphaned_at.setdefault(key, now):
            return Verdict(wake_at=now + _RECHECK)
        self._forget(family, [*family.gone.values()])
        self._orphaned_at.pop(key, None)
        if not family.live:
            del self._families[key]
        return Verdict()

    def _forget(self, family: Family, pods: list[Pod]) -> None:
        for pod in pods:
            del family.gone[pod.uid]
            self.shard.forget(pod.uid)


def _is_step(pod: Pod) -> bool:
    return pod.owner_kind == WORKFLOW and bool(pod.workflow_node)


def _step_of(pod: Pod) -> tuple[str, str]:
    return pod.owner_uid, pod.workflow_node


def _if_ahead(at: float, now: float) -> float | None:
    return at if now < at < math.inf else None


SERVICE = Service(
    "workflow",
    (POD, WORKFLOW),
    Workflows,
    tables=(tables.workflows,),
    urgent=True,
    permissions=(
        *((verb, POD) for verb in ("get", "create", "patch", "delete")),
        *((verb, WORKFLOW) for verb in ("get", "update", "delete")),
    ),
)
