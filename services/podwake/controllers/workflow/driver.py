"""Runs one workflow: passes of the engine, each saved before the calls that it asks for."""

import math
from collections import defaultdict
from collections.abc import Sequence

import structlog

from podwake.controllers.workflow.engine.advance import Plan, is_completed
from podwake.controllers.workflow.engine.assessment import POD_DELETED
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ObservedPod, run_number
from podwake.controllers.workflow.engine.names import pod_name
from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.launches import Launch, Launches, State
from podwake.controllers.workflow.pacing import Pacing
from podwake.controllers.workflow.pod_calls import PodCalls, each
from podwake.controllers.workflow.sightings import Sightings
from podwake.controllers.workflow.workflow_store import WorkflowStore
from podwake.errors import CallError
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow
from podwake.model.entries import PODS
from podwake.runtime.loop.shard import Shard
from podwake.runtime.loop.work_queue import MAX_RETRY

log = structlog.get_logger()

_SLICE = 0.25
"""How long calls are made before looking up, to notice a shutdown for one."""
_CONFIRMATION_LASTS = 1.0
_REFUSALS_PER_ROUND = 16
_REST_AFTER_REFUSALS = 1.0
_DELETES_PER_ROUND = 128


class Driver:
    def __init__(self, shard: Shard, family: Family, workflow: Workflow) -> None:
        self.settled: set[str] = set()
        """The live pods on which no decision depends any more."""
        self.store = WorkflowStore(shard, workflow)
        self._shard = shard
        self._clock = shard.context.clock
        self._family = family
        self._subject = workflow
        self._calls = PodCalls(shard, workflow)
        self._sightings = Sightings(family, self._calls)
        self._pacing = Pacing()
        self._launches = Launches()
        self._launch_at = self._tidy_at = math.inf
        self._rest_until = 0.0
        self._to_complete: dict[str, Pod] = {}
        self._completed: set[str] = set()
        self._to_delete: list[Pod] = []

    def saw(self, pod: Pod, deleted: bool) -> None:
        self._launches.shown(ObservedPod(pod, deleted))
        if pod.uid not in self.settled:
            note = self._pacing.progress if pod.active and not deleted else self._pacing.outcome
            note(self._clock())

    def due_at(self) -> float:
        return min(self._pass_at(), self._launch_at, self._tidy_at)

    async def act(self) -> None:
        if self._pass_at() <= self._clock():
            await self._pass()
        if self._launch_at <= self._clock():
            await self._launch()
        if self._tidy_at <= self._clock():
            await self._tidy()

    @property
    def _logged(self) -> int:
        return self._family.workflow.revision if self._family.workflow else 0

    def _pass_at(self) -> float:
        if self._logged > self.store.revision:
            return 0
        return self._pacing.due_at(busy=bool(self._family.unfinished or self._launches))

    async def _pass(self) -> None:
        self._pacing.begin(self._clock())
        self._launch_at = self._tidy_at = math.inf
        workflow = await self.store.load(self._logged)
        if workflow is None:
            self._pacing.end(self._clock(), math.inf)
            return
        run = run_number(workflow["metadata"].get("annotations", {}))
        if run != self._launches.run:
            self._launches = Launches(run)
        pods, waiting = await self._sightings.gather(self.settled, self._clock())
        image = self._shard.context.settings.workflow_busybox_image
        cluster = ClusterState(
            image, pods, self._launches.awaited() | waiting, self._launches.refusals()
        )
        now = self._clock()
        plan = await self.store.advance(workflow, cluster, now)
        if plan is None:
            return
        self._take_up(plan, now)
        if plan.changed and is_completed(plan.workflow):
            self._record("end", now, {"phase": plan.workflow["status"]["phase"]})
        if plan.cleanup.expire:
            self._record("expire", now, {})
            await self.store.delete()
        wake_at = math.inf if is_completed(plan.workflow) else self._sightings.wake_at
        self._pacing.end(self._clock(), min(plan.wake_at, wake_at))

    def _take_up(self, plan: Plan, now: float) -> None:
        self._launches.follow(plan.nodes.by_id, plan.pod_requests)
        if self._launches:
            for seen in self._family.sightings():  # some may have come during the pass
                self._launches.shown(seen)
        for pod in plan.cleanup.settled:
            if pod.uid in self._family.live:
                self.settled.add(pod.uid)
            elif self._family.gone.pop(pod.uid, None):
                self._shard.forget(pod.uid)
        self._to_complete = {p.uid: p for p in plan.cleanup.label if p.uid not in self._completed}
        self._to_delete = plan.cleanup.delete
        self._launch_at, self._tidy_at = self._rest_until, 0
        ended: defaultdict[str, list[str]] = defaultdict(list)
        for node in plan.nodes.newly_finished:
            if node.type == "Pod":
                why = "pod-deleted" if node.message == POD_DELETED else node.phase.lower()
                ended[f"step-{why}"].append(pod_name(self._subject.name, node.id, node.template))
        for rule, names in ended.items():
            self._record(rule, now, {"pods": len(names), "names": names})

    async def _launch(self) -> None:
        launches, cursor, now = self._launches, self._shard.cursor, self._clock()
        if launches.settle(cursor.fresh_at, cursor.blind_until[PODS], self._is_void):
            self._pacing.outcome(now)
        due = launches.due(now)
        stale = now > self.store.confirmed_at + _CONFIRMATION_LASTS
        if due and stale and not await self.store.confirm():
            return
        created: list[str] = []
        refused: list[Launch] = []

        async def call(launch: Launch) -> None:
            if launch.state is State.UNSURE:
                await self._calls.look(launch, launches.run)
            else:
                await self._calls.create(launch, launches.run)
                if launch.state is State.PRESENT:
                    created.append(launch.pod)
            if launch.state is State.FAILED:
                self._pacing.outcome(self._clock())
            elif launch.message:
                self._pacing.progress(self._clock())
                refused.append(launch)

        until = self._clock() + _SLICE
        try:
            await each(
                due, call, lambda: self._clock() < until and len(refused) < _REFUSALS_PER_ROUND
            )
        finally:
            if created:
                self._record("create", now, {"pods": len(created), "names": created})
        if len(refused) >= _REFUSALS_PER_ROUND:
            self._rest_until = self._clock() + _REST_AFTER_REFUSALS
        self._launch_at = max(launches.wake_at(self._clock()), self._rest_until)

    async def _tidy(self) -> None:
        """A failure here must not hold up the workflow's steps."""
        until = self._clock() + _SLICE

        async def complete(pod: Pod) -> None:
            await self._calls.complete(pod)
            self._completed.add(pod.uid)
            del self._to_complete[pod.uid]
            if not pod.terminal:
                self._record_pods("stop", [pod])

        try:
            # Pods that are still running go first.
            pods = sorted(self._to_complete.values(), key=lambda pod: pod.terminal)
            await each(pods, complete, lambda: self._clock() < until)
            await self._delete_some()
        except CallError as error:
            log.warning("will retry", key=self._subject.uid, error=str(error))
            self._tidy_at = self._clock() + MAX_RETRY
        else:
            self._tidy_at = 0 if self._to_complete or self._to_delete else math.inf

    async def _delete_some(self) -> None:
        shard, key = self._shard, self._subject.uid
        under_way = {intent.uid for intent in shard.intents.of(key) if intent.counts}
        live = (self._family.live.get(pod.uid) for pod in self._to_delete)
        pods = [pod for pod in live if pod and not pod.terminating and pod.uid not in under_way]
        if batch := pods[:_DELETES_PER_ROUND]:
            self._record_pods("delete", batch)
            for error in filter(None, await shard.pods.delete(key, batch)):
                raise error
        self._to_delete = pods[_DELETES_PER_ROUND:]

    def _is_void(self, uid: str) -> bool:
        return (
            uid in self._family.gone
            and ObservedPod(self._family.gone[uid], gone=True).gone_before_start
        )

    def _record_pods(self, rule: str, pods: Sequence[Pod]) -> None:
        outcome = {"names": [pod.name for pod in pods], "uids": [pod.uid for pod in pods]}
        self._record(rule, self._clock(), {"pods": len(pods), **outcome})

    def _record(self, rule: str, now: float, outcome: object) -> None:
        given = {"revision": self.store.revision, "run": self._launches.run}
        self._shard.record(self._subject, rule, now, given, outcome)
