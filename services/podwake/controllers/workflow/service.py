"""The workflow service: one controller for Workflows and one for CronWorkflows, on one view."""

from collections.abc import Iterable
from typing import Any

from podwake.controllers.workflow.controller import Memory, Workflows
from podwake.controllers.workflow.cron.controller import CronMemory, Crons
from podwake.kinds.base import Object
from podwake.kinds.cron_workflow import CRON_WORKFLOW
from podwake.kinds.pod import POD
from podwake.kinds.workflow import WORKFLOW, Workflow
from podwake.model.entries import Marker
from podwake.model.view import Change
from podwake.runtime.api import Controller, Done, Live, Output, Partition, Service, Verdict


class WorkflowsAndCrons(Controller[Memory | CronMemory]):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._workflows, self._crons = Workflows(partition), Crons(partition)

    def changed(self, change: Change, out: Output) -> None:
        if change.new.kind != CRON_WORKFLOW:
            self._workflows.changed(change, out)
        self._crons.changed(change, out)

    def listed(self, marker: Marker, offset: int, out: Output) -> None:
        self._workflows.listed(marker, offset, out)
        self._crons.listed(marker, offset, out)

    def proven(self, out: Output) -> None:
        self._workflows.proven(out)
        self._crons.proven(out)

    def forgotten(self, deleted: Object) -> None:
        (self._crons if deleted.kind == WORKFLOW else self._workflows).forgotten(deleted)

    def keys(self) -> Iterable[str]:
        return (*self._workflows.keys(), *self._crons.keys())

    def decide(self, key: str, now: float, memory: Any, live: Live) -> Verdict:
        # An owner reference can give any UID any kind, so the view has the last word.
        if self._crons.has(key) and key not in self.partition.view.of(Workflow):
            own = memory if isinstance(memory, CronMemory) else None
            return self._crons.decide(key, now, own, live)
        return self._workflows.decide(
            key, now, memory if isinstance(memory, Memory) else None, live
        )

    def after(self, key: str, memory: Any, done: Done, out: Output) -> Memory | CronMemory | None:
        controller = self._crons if isinstance(memory, CronMemory) else self._workflows
        return controller.after(key, memory, done, out)


SERVICE = Service(
    "workflow",
    (POD, WORKFLOW, CRON_WORKFLOW),
    WorkflowsAndCrons,
    tables=("workflows",),
    urgent=True,
    # What only some features need is left out, so that an older role still runs the others.
    permissions=(
        *((verb, POD) for verb in ("get", "create", "patch", "delete")),
        *((verb, WORKFLOW) for verb in ("get", "update", "delete")),
    ),
)
