"""One pass over a CronWorkflow: from the object and its Workflows to a `CronPlan`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from podwake.controllers.workflow.cron.schedule import Schedule
from podwake.controllers.workflow.cron.spec import Condition, CronSpec, CronStatus, Reference
from podwake.controllers.workflow.cron.variables import Variables
from podwake.controllers.workflow.engine import meter, names, times, when
from podwake.controllers.workflow.engine.cluster_state import LaunchProblem
from podwake.controllers.workflow.engine.errors import Abort, Invalid
from podwake.controllers.workflow.engine.nodes import FAILED_OR_ERROR, SUCCEEDED
from podwake.controllers.workflow.engine.spec import Json, parse
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.cron_workflow import CRON_WORKFLOW
from podwake.kinds.times import stamp
from podwake.kinds.workflow import WORKFLOW, Workflow

GRACE = 60
"""How late a firing may be with no `startingDeadlineSeconds`. It covers a change of worker."""

_SINCE = "podwake.io/scheduled-after"
"""An annotation: no time up to this one fires, as it was skipped or the schedule was another."""
_LAST_USED = "cronworkflows.argoproj.io/last-used-schedule"
_CRON_LABEL = "workflows.argoproj.io/cron-workflow"
_STOPPED_LABEL = "cronworkflows.argoproj.io/completed"
_CREATOR = "workflows.argoproj.io/creator"
_INHERITED = (INSTANCE_LABEL, _CREATOR, f"{_CREATOR}-email", f"{_CREATOR}-preferred-username")
_LONGEST_NAME = names.MAX_WORKFLOW_NAME - len("-1234567890")
_ENDED = (SUCCEEDED, *FAILED_OR_ERROR)
_SPEC_ERROR, _SUBMISSION_ERROR = "SpecError", "SubmissionError"


class Children(NamedTuple):
    """The Workflows that a CronWorkflow owns."""

    live: Sequence[Workflow] = ()
    gone: Sequence[Workflow] = ()
    problems: Mapping[str, LaunchProblem] = {}
    """By name, why one that is listed as active does not exist."""


class Awaited(NamedTuple):
    """A Workflow that is listed as active, and that the log does not show."""

    name: str
    manifest: msgspec.Raw | None
    """None if it is known to have existed."""
    scheduled_at: float
    new: bool
    """Whether this pass fired it, which proves that it has never existed."""


@dataclass(slots=True)
class CronPlan:
    """Save `cron`, if it has `changed`, before acting on any other field."""

    cron: Json
    changed: bool = False
    awaited: list[Awaited] = field(default_factory=list)
    terminate: list[Workflow] = field(default_factory=list)
    delete: list[Workflow] = field(default_factory=list)
    wake_at: float = math.inf


def plan(
    cron: Json, children: Children, now: float, checkpoint: Callable[[], None] = lambda: None
) -> CronPlan:
    draft = _Draft(cron, children, now)
    draft.track()
    try:
        with meter.metering(checkpoint):
            draft.run(parse(cron.get("spec"), CronSpec, "spec"))
        draft.report(_SPEC_ERROR, "")
    except (Invalid, Abort, RecursionError) as error:
        draft.report(_SPEC_ERROR, str(error))
    return draft.finish()


class _Draft:
    def __init__(self, cron: Json, children: Children, now: float) -> None:
        self._plan = CronPlan(cron)
        self._children = children
        self._now = now
        self._meta = {k: v for k, v in cron["metadata"].items() if k != "managedFields"}
        self._labels = dict(self._meta.get("labels") or {})
        self._annotations = dict(self._meta.get("annotations") or {})
        self._shown = {child.name for child in (*children.live, *children.gone)}
        try:
            self._status = parse(cron.get("status") or {}, CronStatus, "status")
            self._last = times.parse_time(self._status.last_scheduled_time)
        except (Invalid, ValueError):
            self._status, self._last = CronStatus(), 0
            self._annotations.pop(_SINCE, None)

    def track(self) -> None:
        """Bring `status.active` and the counts up to date."""
        status, children = self._status, self._children
        by_name = {child.name: child for child in (*children.gone, *children.live)}
        awaited = []
        for entry in status.active:
            child, problem = by_name.get(entry.name), children.problems.get(entry.name)
            if child:
                status.succeeded += child.phase == SUCCEEDED
                status.failed += child.phase in FAILED_OR_ERROR
            elif not (problem and problem.final):
                awaited.append(entry)
            if not entry.uid and child:
                self.report(_SUBMISSION_ERROR, "")
            elif not entry.uid and problem:
                self.report(_SUBMISSION_ERROR, f"cannot submit {entry.name}: {problem.message}")
                status.failed += problem.final
        running = sorted((c.name, c.uid) for c in children.live if c.phase not in _ENDED)
        status.active = [self._reference(*child) for child in running] + awaited
        status.phase = status.phase or "Active"

    def run(self, spec: CronSpec) -> None:
        if len(self._meta["name"]) > _LONGEST_NAME:
            raise Invalid(f"the name is longer than {_LONGEST_NAME} characters")
        if not (schedules := [Schedule(text, spec.timezone) for text in spec.all_schedules]):
            raise Invalid("spec.schedules is empty")
        next_at = min(schedule.next_after(self._now) for schedule in schedules)
        if self._status.phase != "Stopped" and self._must_stop(spec):
            self._status.phase, self._labels[_STOPPED_LABEL] = "Stopped", "true"
        fired = False
        if self._status.phase != "Stopped" and not spec.suspend:
            self._plan.wake_at = next_at
            fired = self._fire_if_due(spec, schedules)
        elif spec.starting_deadline_seconds is None:
            self._annotations.pop(_SINCE, None)  # so that resuming makes up for nothing
        self._await(spec, fired)
        self._trim_history((SUCCEEDED,), spec.successful_jobs_history_limit)
        self._trim_history(FAILED_OR_ERROR, spec.failed_jobs_history_limit)

    def report(self, kind: str, message: str) -> None:
        """Set a condition or, with no message, remove it."""
        by_type = {condition.type: condition for condition in self._status.conditions}
        by_type[kind] = Condition(kind, message[:4096])
        self._status.conditions = [c for c in by_type.values() if c.type != kind or message]

    def finish(self) -> CronPlan:
        parts = {"labels": self._labels, "annotations": self._annotations}
        meta = {k: v for k, v in (self._meta | parts).items() if v or k not in parts}
        planned, status = self._plan, msgspec.to_builtins(self._status)
        # The API server may drop a null.
        status = {key: value for key, value in status.items() if value is not None}
        planned.changed = (meta, status) != (self._meta, planned.cron.get("status"))
        planned.cron = planned.cron | {"metadata": meta, "status": status}
        return planned

    def _fire_if_due(self, spec: CronSpec, schedules: Sequence[Schedule]) -> bool:
        status, deadline = self._status, spec.starting_deadline_seconds
        # A deadline of 0 is common, and means that what was missed is not made up for.
        after = max(self._since(spec), self._last, self._now - max(deadline or GRACE, 2))
        due = max(schedule.latest(after, self._now) or 0 for schedule in schedules)
        if not due or any(not entry.uid for entry in status.active):
            return False
        if (spec.concurrency_policy == "Forbid" and status.active) or not self._allowed(spec):
            if not deadline:
                self._annotations[_SINCE] = str(due)
            return False
        status.last_scheduled_time, self._last = stamp(due), due
        status.active.append(self._reference(self._child_name(), ""))
        return True

    def _since(self, spec: CronSpec) -> int:
        zone = f"CRON_TZ={spec.timezone} " if spec.timezone else ""
        used, annotations = ",".join(zone + text for text in spec.all_schedules), self._annotations
        since = annotations.get(_SINCE, "")
        if annotations.get(_LAST_USED) != used or not (since.isdecimal() and len(since) <= 11):
            annotations |= {_LAST_USED: used, _SINCE: str(int(self._now))}
        return int(annotations[_SINCE])

    def _allowed(self, spec: CronSpec) -> bool:
        try:
            return not spec.when or when.holds(self._variables().text(spec.when))
        except Invalid as error:
            self.report(_SUBMISSION_ERROR, f"spec.when: {error}")
            return False

    def _must_stop(self, spec: CronSpec) -> bool:
        stop = spec.stop_strategy
        return stop is not None and self._variables().scope.holds(stop.expression)

    def _variables(self) -> Variables:
        metadata = self._meta | {"labels": self._labels, "annotations": self._annotations}
        return Variables(metadata, self._status, self._now)

    def _await(self, spec: CronSpec, fired: bool) -> None:
        for entry in self._status.active:
            if entry.name in self._shown:
                continue
            manifest = None
            if not entry.uid and entry.name == self._child_name():
                manifest = msgspec.Raw(msgspec.json.encode(self._manifest(spec)))
                if spec.concurrency_policy == "Replace":
                    running = (child for child in self._children.live if child.phase not in _ENDED)
                    self._plan.terminate = [c for c in running if c.shutdown != "Terminate"]
            new = fired and manifest is not None
            self._plan.awaited.append(Awaited(entry.name, manifest, self._last, new))

    def _trim_history(self, phases: Sequence[str], keep: int) -> None:
        ended = [c for c in self._children.live if c.phase in phases and not c.terminating]
        ended.sort(key=lambda child: (child.finished_at, child.name), reverse=True)
        self._plan.delete += ended[keep:]

    def _child_name(self) -> str:
        return f"{self._meta['name']}-{int(self._last)}"

    def _reference(self, name: str, uid: str) -> Reference:
        return Reference(
            WORKFLOW, self._plan.cron["apiVersion"], self._meta["namespace"], name, uid
        )

    def _manifest(self, spec: CronSpec) -> Json:
        given = spec.workflow_metadata
        labels = {k: v for k, v in given.labels.items() if k != INSTANCE_LABEL}
        labels |= {key: self._labels[key] for key in _INHERITED if key in self._labels}
        metadata = {
            "name": self._child_name(),
            "labels": labels | {_CRON_LABEL: self._meta["name"]},
            "annotations": given.annotations | {names.SCHEDULED: stamp(self._last)},
            "finalizers": given.finalizers,
            "ownerReferences": [names.owner_reference(CRON_WORKFLOW, self._meta)],
        }
        api_version, body = self._plan.cron["apiVersion"], self._plan.cron["spec"]["workflowSpec"]
        return {"apiVersion": api_version, "kind": WORKFLOW, "metadata": metadata, "spec": body}
