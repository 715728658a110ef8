"""Runs one CronWorkflow: passes of `firing`, each saved before the calls that its plan asks for.

`effects` only reads the driver's state.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from podwake.controllers.workflow import launcher
from podwake.controllers.workflow.cron import firing
from podwake.controllers.workflow.cron.firing import Children, CronPlan
from podwake.controllers.workflow.engine.assessment import POD_DELETED
from podwake.controllers.workflow.engine.cluster_state import LaunchProblem
from podwake.controllers.workflow.launcher import Create, Look
from podwake.controllers.workflow.launches import UNKNOWABLE, Launch, Launches, State
from podwake.controllers.workflow.live_copy import CONFIRMATION_LASTS, LiveCopy, Load
from podwake.errors import ApiError, Refusal
from podwake.kinds.api_json import MERGE
from podwake.kinds.cron_workflow import CronWorkflow
from podwake.kinds.paths import path_of
from podwake.kinds.workflow import WORKFLOW, Workflow, project_workflow
from podwake.runtime.api import (
    AT_ONCE,
    Call,
    Compute,
    Decision,
    Done,
    Effect,
    Forget,
    Live,
    Outcome,
    Output,
    Partition,
)

_REWORDED = {
    POD_DELETED: "it was deleted before podwake saw it",
    UNKNOWABLE: "a gap in podwake's log hides whether it was already submitted",
}


@dataclass(slots=True)
class Owned:
    """A CronWorkflow's Workflows as the log shows them, by UID."""

    live: dict[str, Workflow] = field(default_factory=dict)
    gone: dict[str, Workflow] = field(default_factory=dict)


class Begin(Load, frozen=True, kw_only=True):
    """Starts a pass."""

    news: int
    gone: tuple[str, ...]
    """The Workflows that were deleted before this read, so whose firings it is sure to show."""


class Evaluate(Compute[CronPlan], frozen=True, kw_only=True):
    begin: Begin


class Save(Call, frozen=True, kw_only=True):
    begin: Begin
    plan: CronPlan


class Dismiss(Call, frozen=True, kw_only=True):
    """Terminates or deletes a Workflow."""

    child: Workflow


class CronDriver:
    def __init__(self, partition: Partition, cron: CronWorkflow, owned: Owned) -> None:
        self.cron = LiveCopy(cron, partition.settings.workflow_instance)
        self.launches = Launches()
        self.news = 1
        """Raised by whatever calls for another pass."""
        self.denied = False
        """Whether podwake's role does not let it read or save the CronWorkflow."""
        self._partition = partition
        self._subject = cron
        self._owned = owned
        self._plan = CronPlan({})
        self._handled = self._planned = 0

    def proven(self) -> None:
        fresh_at, blind_until = self._partition.fresh_at, self._partition.blind_until(WORKFLOW)
        self.news += self.launches.settle(fresh_at, blind_until, lambda uid: False)

    def effects(self, now: float, live: Live, logged: int) -> Sequence[Effect]:
        last = next(reversed(list(live.outcomes)), None)
        if isinstance(last, Begin) and self.cron.copy:
            function = partial(firing.plan, self.cron.copy, self._children(), now)
            return [Evaluate(function, begin=last, valid_for=math.inf)]
        if isinstance(last, Evaluate) and (plan := live[last]).changed:
            where, begin = self.cron.path, last.begin
            return [Save("PUT", where, plan.cron, begin=begin, plan=plan, expects=(Refusal,))]
        current = self._planned == self.cron.revision
        if current and (calls := self._calls(now, logged)):
            return calls
        outdated = logged > self.cron.revision or self.news != self._handled
        if not current or outdated or self._plan.wake_at <= now:
            gone = tuple(self._owned.gone)
            return [Begin(self.cron.path, logged=logged, news=self.news, gone=gone)]
        return ()

    def wake_at(self) -> float:
        return min(self._plan.wake_at, self.launches.due_at())

    def after(self, done: Done, out: Output) -> None:
        for effect, outcome in done:
            error = outcome.error
            if isinstance(effect, Load | Save) and isinstance(error, ApiError):
                self.denied = error.denied_by_rbac
            match effect:
                case Load():
                    self.cron.loaded(effect, outcome)
                    if isinstance(effect, Begin) and not error and not self.cron.copy:
                        self._follow(CronPlan({}), effect, out)
                case Evaluate() if not error and not outcome.result.changed:
                    self._follow(outcome.result, effect.begin, out)
                case Save() if not error:
                    self.cron.adopt(outcome)
                    self._follow(effect.plan, effect.begin, out)
                case Save():
                    self._planned = -1
                    _raise_unless_outdated(outcome)
                case Create():
                    before = effect.launch.message
                    launcher.created(effect.launch, outcome)
                    self.news += effect.launch.message != before
                    if not error:
                        out.note(self._decision("submit", outcome.began_at, effect.launch.pod))
                case Look() if not error:
                    self._looked(effect.launch, outcome)
                case Dismiss() if not error or isinstance(error, Refusal):
                    _raise_unless_outdated(outcome)
                    (self._plan.terminate or self._plan.delete).remove(effect.child)

    def _children(self) -> Children:
        problems = {
            name: LaunchProblem(_REWORDED.get(message, message), final)
            for name, (message, final) in self.launches.refusals().items()
        }
        return Children([*self._owned.live.values()], [*self._owned.gone.values()], problems)

    def _calls(self, now: float, logged: int) -> Sequence[Effect]:
        plan, due = self._plan, self.launches.due(now)[:AT_ONCE]
        if (due or plan.terminate) and now > self.cron.confirmed_at + CONFIRMATION_LASTS:
            return [self.cron.load(logged)]
        if plan.terminate:
            return [self._dismiss("replace", child, now) for child in plan.terminate[:AT_ONCE]]
        calls: list[Effect] = [launcher.call_for(one, self._subject, WORKFLOW) for one in due]
        return calls or [self._dismiss("expire", child, now) for child in plan.delete[:AT_ONCE]]

    def _dismiss(self, rule: str, child: Workflow, now: float) -> Dismiss:
        decision = self._decision(rule, now, child.name)
        call = partial(Dismiss, child=child, decision=decision, expects=(Refusal,))
        if rule == "replace":
            patch = {"metadata": {"uid": child.uid}, "spec": {"shutdown": "Terminate"}}
            return call("PATCH", path_of(child), patch, MERGE)
        held = {"uid": child.uid, "resourceVersion": str(child.revision)}
        return call("DELETE", path_of(child), {"preconditions": held})

    def _follow(self, plan: CronPlan, begin: Begin, out: Output) -> None:
        self._plan, self._planned, self._handled = plan, self.cron.revision, begin.news
        self.denied = False
        # The log may have shown some during the pass.
        shown = {child.name for child in (*self._owned.live.values(), *self._owned.gone.values())}
        self.launches.replace(
            Launch(name, name, manifest, at, State.CLEAR if new else State.UNSURE)
            for name, manifest, at, new in plan.awaited
            if name not in shown
        )
        for uid in begin.gone:
            out.note(Forget(uid))

    def _looked(self, launch: Launch, outcome: Outcome) -> None:
        found = project_workflow(outcome.result) if outcome.result else None
        if found is None:
            launch.move(State.ABSENT, outcome.ended_at)
        elif found.owner_uid == self._subject.uid:
            launch.move(State.PRESENT, outcome.ended_at)
            launch.uid = found.uid
        else:
            launch.move(State.FAILED, message="another workflow has that name")
            self.news += 1

    def _decision(self, rule: str, now: float, workflow: str) -> Decision:
        given = {"revision": self.cron.revision}
        return Decision(self._subject, rule, now, given, {"workflow": workflow})


def _raise_unless_outdated(outcome: Outcome) -> None:
    """A refusal for any other reason makes the key back off."""
    if isinstance(error := outcome.error, Refusal) and not error.outdated:
        raise error
