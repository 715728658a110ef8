"""Runs one workflow: passes of the engine, each saved before the calls that its plan asks for.

`effects` only reads the driver's state. That changes in `saw`, `proven` and `after`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import structlog

from podwake.controllers.workflow import custom_metrics, launcher
from podwake.controllers.workflow.engine.advance import Plan, is_completed
from podwake.controllers.workflow.engine.assessment import POD_DELETED
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ObservedPod, run_number
from podwake.controllers.workflow.engine.lock_state import LockUse
from podwake.controllers.workflow.engine.names import pod_name
from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.launcher import Create, Look
from podwake.controllers.workflow.launches import Launch, Launches, State
from podwake.controllers.workflow.live_copy import CONFIRMATION_LASTS, Load
from podwake.controllers.workflow.lock_queue import LockQueues
from podwake.controllers.workflow.object_writes import ObjectWrites, WriteObject
from podwake.controllers.workflow.pacing import Pacing
from podwake.controllers.workflow.passes import Evaluate, ListHolders, ListLockedPods, Passes, Save
from podwake.controllers.workflow.pod_cleanup import Complete, PodCleanup
from podwake.controllers.workflow.pod_details import PodDetails, ReadLog, ReadStatus
from podwake.controllers.workflow.references import Defaults, Fetch, FetchDefault
from podwake.controllers.workflow.step_settings import step_settings
from podwake.errors import Refusal
from podwake.kinds.paths import path_of
from podwake.kinds.pod import POD, Pod
from podwake.kinds.workflow import Workflow
from podwake.runtime.api import (
    AT_ONCE,
    Call,
    Decision,
    DeletePods,
    Done,
    Effect,
    Forget,
    Live,
    Outcome,
    Output,
    Partition,
    Withheld,
)

log = structlog.get_logger()

_LAUNCHES_PER_ROUND = 2 * AT_ONCE
"""Between rounds the driver can notice a change, such as a shutdown."""
_REST_AFTER_REFUSALS = 1.0
_CREATION_LANDS = 6.0
"""By then, a pod that was decided on has been created or withheld."""


class Expire(Call, frozen=True):
    """Deletes the workflow, unless it has changed, as it does when it is retried."""


class Driver:
    def __init__(
        self,
        partition: Partition,
        family: Family,
        workflow: Workflow,
        locks: LockQueues,
        defaults: Defaults,
    ) -> None:
        self.settled: set[str] = set()
        """The live pods on which no decision depends any more."""
        self.passes = Passes(workflow, partition.settings.workflow_instance)
        self.launches = Launches()
        self._partition = partition
        self._family = family
        self._subject = workflow
        self._details = PodDetails(family, self.settled)
        self._cleanup = PodCleanup(family)
        self._objects = ObjectWrites(workflow.namespace)
        self._locks: LockQueues | None = locks
        self._defaults, self._arrival = defaults, defaults.arrive()
        self._passed = False
        self._pacing = Pacing()
        self._gauges = custom_metrics.Source()
        self._planned = 0
        """The revision that the launches and the cleanup follow."""
        self._details_read = False
        """Whether the present pass has made its reads of pods."""
        self._calls_next = False
        """Whether calls go before another pass, so that frequent passes cannot starve them."""
        self._expired = False
        self._rest_until = 0.0

    def saw(self, pod: Pod, deleted: bool) -> None:
        self.launches.shown(ObservedPod(pod, deleted))
        if pod.uid not in self.settled:
            note = self._pacing.progress if pod.active and not deleted else self._pacing.outcome
            note()

    def wake(self) -> None:
        self._pacing.outcome()

    def retire(self, now: float) -> None:
        """Leave the locks' queues for good, although effects may still be under way."""
        if self._locks:
            self._locks.leave(self._subject.uid, now + _CREATION_LANDS if self.launches else 0)
        self._locks = None

    def proven(self) -> None:
        fresh_at, blind_until = self._partition.fresh_at, self._partition.blind_until(POD)
        if self.launches.settle(fresh_at, blind_until, self._never_ran):
            self._pacing.outcome()

    def effects(self, now: float, live: Live) -> Sequence[Effect]:
        if continuation := self.passes.continuation(live):
            return continuation
        pass_due = self._pass_at() <= now
        calls = self._calls(now) if self._calls_next or not pass_due else ()
        return calls or (self._pass(now) if pass_due else ())

    def wake_at(self, now: float) -> float:
        due = self._pass_at(), max(self.launches.due_at(), self._rest_until), self._objects.due_at()
        return min((at for at in (*due, self._cleanup.wake_at(now)) if at > now), default=math.inf)

    def after(self, done: Done, out: Output) -> None:
        launches: list[Launch] = []
        for effect, outcome in done:
            match effect:
                case Load():
                    self._loaded(effect, outcome)
                case FetchDefault():
                    self._defaults.after(effect, outcome)
                case Fetch():
                    self.passes.fetched(effect, outcome)
                case ListHolders() | ListLockedPods():
                    self.passes.listed(effect, outcome)
                case WriteObject():
                    self._calls_next = False
                    if self._objects.after(effect, outcome):
                        self._pacing.outcome()
                case ReadStatus() | ReadLog():
                    self._details.after(effect, outcome)
                    self._details_read = True
                case Evaluate() if isinstance(outcome.result, Plan) and not outcome.result.changed:
                    self._follow(outcome.result, effect, outcome.ended_at, out)
                case Save() if self.passes.saved(outcome):
                    self._follow(effect.plan, effect.evaluation, outcome.ended_at, out)
                case Create():
                    launcher.created(effect.launch, outcome)
                    launches.append(effect.launch)
                case Look():
                    launcher.looked(effect.launch, outcome, self._subject, self.launches.run)
                    launches.append(effect.launch)
                case Complete() | DeletePods():
                    self._cleaned_up(effect, outcome, out)
                case Expire():
                    self.passes.distrust()
                    if isinstance(error := outcome.error, Refusal) and not error.outdated:
                        raise error
        if launches:
            self._launched(launches, done, out)

    @property
    def _logged(self) -> int:
        return self._family.workflow.revision if self._family.workflow else 0

    def _pass_at(self) -> float:
        if self._logged > self.passes.revision or self._planned != self.passes.revision:
            return 0
        busy = bool(self._family.unfinished or self.launches)
        return self._pacing.due_at(busy, backlog=self.launches.due_at() == 0)

    def _pass(self, now: float) -> Sequence[Effect]:
        """The next step of a pass, up to its evaluation."""
        new = not self._passed and not self._subject.phase
        asker = self._subject.namespace, self._arrival
        if self.passes.copy is None or self._logged > self.passes.revision:
            return [self.passes.load(self._logged), *(self._defaults.reads(*asker) if new else ())]
        if not self._details_read and (reads := self._details.reads(now)):
            return reads
        pods, waiting, wake_at = self._details.snapshot(now)
        image = self._partition.settings.workflow_busybox_image
        launching, problems = self.launches.awaited() | waiting, self.launches.refusals()
        cluster = ClusterState(
            image,
            pods,
            launching,
            problems,
            self._defaults.known(*asker) if new else {},
            unsent_bytes=self.launches.unsent_bytes(),
            transient_pattern=self._partition.settings.workflow_transient_pattern,
            write_problems=dict(self._objects.problems),
            lock_places=self._locks.places(self._subject.uid) if self._locks else {},
            lock_use_known=self._passed,
            step_settings=step_settings(self._partition.settings),
        )
        return [self.passes.evaluate(cluster, now, self._pacing.news, wake_at)]

    def _calls(self, now: float) -> Sequence[Effect]:
        """The next calls that the saved plan asks for."""
        if self._planned != self.passes.revision or not self._planned:
            return ()
        if self._expired:
            held = {"uid": self._subject.uid, "resourceVersion": str(self._planned)}
            where, decision = path_of(self._subject), self._decision("expire", now, {})
            body = {"preconditions": held}
            return [Expire("DELETE", where, body, decision=decision, expects=(Refusal,))]
        due = self.launches.due(now)[:_LAUNCHES_PER_ROUND] if now >= self._rest_until else []
        if due and now > self.passes.confirmed_at + CONFIRMATION_LASTS:
            return [self.passes.load(self._logged)]
        calls: list[Effect] = [launcher.call_for(launch, self._subject) for launch in due]
        calls += self._objects.calls(now)
        intents = self._partition.intents_of(self._subject.uid)
        calls += self._cleanup.calls(now, intents, lambda rule, pods: self._about(rule, now, pods))
        return calls

    def _loaded(self, load: Load, outcome: Outcome) -> None:
        self.passes.loaded(load, outcome)
        if outcome.error:
            return
        if (workflow := self.passes.copy) is None:  # it is gone, or no longer podwake's to run
            self.launches, self._expired = Launches(), False
            self._cleanup = PodCleanup(self._family)
            self._objects.follow(())
            self._use_locks(LockUse())
            self._planned = self.passes.revision
            self._pacing.passed(self._pacing.news, outcome.began_at, outcome.ended_at, math.inf)
        elif (run := run_number(workflow["metadata"].get("annotations", {}))) != self.launches.run:
            self.launches = Launches(run)

    def _follow(self, plan: Plan, evaluation: Evaluate, now: float, out: Output) -> None:
        """End a pass whose plan is saved, or needed no saving."""
        completed = is_completed(plan.workflow)
        self.passes.ended(plan)
        custom_metrics.SERVED.record(self._subject.namespace, self._gauges, plan.samples)
        if completed:
            self._gauges = custom_metrics.Source()
        self._planned, self._details_read, self._calls_next = self.passes.revision, False, True
        self._expired = plan.cleanup.expire
        wake_at = min(plan.wake_at, math.inf if completed else evaluation.wake_at)
        self._pacing.passed(evaluation.news, evaluation.at, now, wake_at)
        self.launches.follow(plan.nodes.by_id, plan.pod_requests)
        self._objects.follow(plan.object_writes)
        self._use_locks(plan.lock_use)
        self._passed = True
        if self.launches:
            for seen in self._family.observed():  # some may have come during the pass
                self.launches.shown(seen)
        for pod in plan.cleanup.settled:
            if pod.uid in self._family.live:
                self.settled.add(pod.uid)
            else:
                out.note(Forget(pod.uid))
        self._cleanup.follow(plan.cleanup, now, completed)
        self._details.prune()
        for rule, names in self._ended_steps(plan).items():
            out.note(self._decision(rule, evaluation.at, {"pods": len(names), "names": names}))
        if plan.changed and completed:
            phase = plan.workflow["status"]["phase"]
            out.note(self._decision("end", evaluation.at, {"phase": phase}))

    def _use_locks(self, use: LockUse) -> None:
        if self._locks:
            self._locks.update(self._subject.uid, use)

    def _ended_steps(self, plan: Plan) -> dict[str, list[str]]:
        """The names of the pods whose steps this plan ends, by the rule to record."""
        ended: defaultdict[str, list[str]] = defaultdict(list)
        for node in plan.nodes.newly_finished:
            if node.type == "Pod":
                why = "pod-deleted" if node.message == POD_DELETED else node.phase.lower()
                ended[f"step-{why}"].append(pod_name(self._subject.name, node.id, node.template))
        return ended

    def _launched(self, launches: Sequence[Launch], done: Done, out: Output) -> None:
        now, self._calls_next = max(outcome.ended_at for _, outcome in done), False
        refused = sum(bool(launch.message) for launch in launches)
        if any(launch.state is State.FAILED for launch in launches):
            self._pacing.outcome()
        elif refused:
            self._pacing.progress()
        if refused >= AT_ONCE:
            self._rest_until = now + _REST_AFTER_REFUSALS
        made = [e.launch.pod for e, outcome in done if isinstance(e, Create) and outcome.result]
        if made:
            outcome = {"pods": len(made), "names": made}
            out.note(self._decision("create", done[0][1].began_at, outcome))

    def _cleaned_up(self, write: Complete | DeletePods, outcome: Outcome, out: Output) -> None:
        self._calls_next = False
        if isinstance(outcome.error, Withheld):
            return
        if not self._cleanup.after(write, outcome):
            log.warning("will retry", key=self._subject.uid, error=str(outcome.error))
        elif isinstance(write, Complete) and not write.pod.terminal:
            out.note(self._about("stop", outcome.ended_at, [write.pod]))

    def _never_ran(self, uid: str) -> bool:
        gone = self._family.gone
        return uid in gone and ObservedPod(gone[uid], gone=True).gone_before_start

    def _about(self, rule: str, now: float, pods: Sequence[Pod]) -> Decision:
        outcome = {"names": [pod.name for pod in pods], "uids": [pod.uid for pod in pods]}
        return self._decision(rule, now, {"pods": len(pods), **outcome})

    def _decision(self, rule: str, now: float, outcome: object) -> Decision:
        given = {"revision": self.passes.revision, "run": self.launches.run}
        return Decision(self._subject, rule, now, given, outcome)
