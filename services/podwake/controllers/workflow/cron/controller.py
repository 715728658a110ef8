"""Follows CronWorkflows and the Workflows that they own, and drives those of podwake's instance."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from podwake.controllers.workflow.cron.driver import CronDriver, Owned
from podwake.kinds.base import INSTANCE_LABEL, Object
from podwake.kinds.cron_workflow import CRON_WORKFLOW, CronWorkflow
from podwake.kinds.workflow import Workflow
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
    Verdict,
    working_on,
)

_RECHECK = 1.0
_DENIED = (
    "cannot run: grant the workflow service get and update on cronworkflows.argoproj.io, and "
    "create and patch on workflows.argoproj.io, as deploy/rbac.yaml does"
)


class CronMemory(NamedTuple):
    driver: CronDriver | None = None
    missing_since: float = 0
    """Since when deleted Workflows have been kept for a CronWorkflow that is not in the log."""


class Crons(Controller[CronMemory]):
    """A key is a CronWorkflow's UID."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._crons = partition.view.of(CronWorkflow)
        self._drivers: dict[str, CronDriver] = {}
        self._launching: set[str] = set()
        self._owned: defaultdict[str, dict[str, Owned]] = defaultdict(dict)
        """By key and namespace, since a Workflow can name an owner that is in another."""
        for gone in partition.gone.values():
            if isinstance(gone, Workflow):
                self._of(gone.owner_uid, gone.namespace).gone[gone.uid] = gone

    def has(self, key: str) -> bool:
        return key in self._owned

    def changed(self, change: Change, out: Output) -> None:
        old, new = change.old, change.new
        if isinstance(new, CronWorkflow):
            self._see_cron(new, change.deleted)
            out.mark((new.uid,))
        elif isinstance(new, Workflow):
            if isinstance(old, Workflow) and old.owner_uid != new.owner_uid:
                self._see_child(old, True, change, out)
            self._see_child(new, change.deleted, change, out)

    def listed(self, marker: Marker, offset: int, out: Output) -> None:
        if marker.reason == "RESTORED":
            for driver in self._drivers.values():
                driver.cron.distrust()
            out.mark(self._drivers)

    def proven(self, out: Output) -> None:
        running = self._launching & self._drivers.keys()
        self._launching = {key for key in running if self._drivers[key].launches}
        for key in self._launching:
            with working_on(key):
                self._drivers[key].proven()
        out.mark(self._launching)

    def forgotten(self, deleted: Object) -> None:
        self._of(deleted.owner_uid, deleted.namespace).gone.pop(deleted.uid, None)
        self._drop_if_empty(deleted.owner_uid, deleted.namespace)

    def keys(self) -> Iterable[str]:
        return self._owned

    def decide(self, key: str, now: float, memory: CronMemory | None, live: Live) -> Verdict:
        cron, driver = self._crons.get(key), self._drivers.get(key)
        spaces = self._owned[key].items()
        unused = [
            u for ns, o in spaces if not (driver and cron and cron.namespace == ns) for u in o.gone
        ]
        since = (memory and memory.missing_since) or now
        if unused and cron is None and self.partition.fresh_at <= since:
            return Verdict(wake_at=now + _RECHECK, memory=CronMemory(missing_since=since))
        verdict = Verdict(notes=[*map(Forget, unused)])
        if not (cron and driver and self.partition.enforcing):
            return verdict
        effects = driver.effects(now, live, cron.revision)
        wake_at = math.inf if effects else driver.wake_at()
        return verdict._replace(
            findings=[Finding(cron, "cron-forbidden", _DENIED, after=0)] if driver.denied else (),
            wake_at=wake_at if wake_at < math.inf else None,
            effects=effects,
            memory=CronMemory(driver),
        )

    def after(
        self, key: str, memory: CronMemory | None, done: Done, out: Output
    ) -> CronMemory | None:
        out.mark((key,))
        if memory and memory.driver:
            self._launching.add(key)
            memory.driver.after(done, out)
        return memory

    def _see_cron(self, cron: CronWorkflow, deleted: bool) -> None:
        key, owned = cron.uid, self._of(cron.uid, cron.namespace)
        ours = cron.labels.get(INSTANCE_LABEL, "") == self.settings.workflow_instance
        if deleted or not ours or not self.partition.told_to_enforce:
            self._drivers.pop(key, None)
            self._drop_if_empty(key, cron.namespace)
        elif key not in self._drivers:
            self._drivers[key] = CronDriver(self.partition, cron, owned)

    def _see_child(self, child: Workflow, deleted: bool, change: Change, out: Output) -> None:
        key = child.owner_uid
        if child.owner_kind != CRON_WORKFLOW or not self.partition.told_to_enforce:
            return
        owned = self._of(key, child.namespace)
        old = owned.live.pop(child.uid, None)
        if not deleted:
            owned.live[child.uid] = child
        elif self.partition.is_new(change):
            owned.gone[child.uid] = structs.replace(child, nodes=())
            out.note(Keep(owned.gone[child.uid]))
        quiet = old and not deleted and old.phase == child.phase and not child.finished_at
        cron, driver = self._crons.get(key), self._drivers.get(key)
        if cron and driver and cron.namespace == child.namespace and not quiet:
            driver.launches.drop(child.name)
            driver.news += 1
        out.mark((key,))
        self._drop_if_empty(key, child.namespace)

    def _of(self, key: str, namespace: str) -> Owned:
        return self._owned[key].setdefault(namespace, Owned())

    def _drop_if_empty(self, key: str, namespace: str) -> None:
        owned, cron = self._owned[key][namespace], self._crons.get(key)
        driven = key in self._drivers and cron is not None and cron.namespace == namespace
        if not (driven or owned.live or owned.gone):
            del self._owned[key][namespace]
        if not self._owned[key]:
            del self._owned[key]
