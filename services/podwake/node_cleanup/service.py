"""The node-cleanup controller. Its keys are pods."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from podwake.errors import Outage
from podwake.kube import project, project_workflow
from podwake.kube.client import ApiError, Json
from podwake.kube.paths import path, path_of
from podwake.kube.times import stamp
from podwake.model import records
from podwake.model.entries import PODS
from podwake.model.findings import Finding
from podwake.model.records import Node, Pod
from podwake.model.view import Change
from podwake.node_cleanup import rules
from podwake.node_cleanup.index import Index
from podwake.runtime.contract import Context, Controller, Service, Verdict
from podwake.runtime.shard import Shard
from podwake.store import finished, tables
from podwake.store.bulk import Row, Table

_COUNT_EVERY = 1.0
_ASK_OWNER_EVERY = 60.0
_PATIENCE = 3
"""The built-in collector can take 80 s, so a finding waits this many times as long as others."""


class NodeCleanup(Controller):
    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self.finished: set[str] = set()
        self._index = Index(shard.context.nodes.of(Node).values())
        self._excess: set[str] = set()
        self._observed: set[str] = set()
        self._spared_until: dict[str, float] = {}

    def changed(self, change: Change) -> None:
        self.shard.agenda.mark_all(self._index.apply(change))

    def keys(self) -> Iterable[str]:
        return (uid for uid, pod in self.shard.view.pods.items() if self._index.suspect(pod))

    def exceeding(self, excess: set[str]) -> None:
        """Take the pods that are over the cluster's threshold."""
        excess = excess & self.finished
        self.shard.agenda.mark_all(excess ^ self._excess)
        self._excess = excess

    def decide(self, key: str, now: float) -> Verdict:
        shard = self.shard
        self.finished.discard(key)
        if (pod := shard.view.pods.get(key)) is None:
            self._observed.discard(key)
            self._spared_until.pop(key, None)
            return Verdict()
        named = {"uid": key, "namespace": pod.namespace, "name": pod.name}
        rows: dict[Table, Row] = {}
        if rules.collectable(pod):
            self.finished.add(key)
            evicted = pod.phase == "Failed" and pod.reason == "Evicted"
            rows[tables.finished_pods] = {
                **named,
                "evicted": evicted,
                "finished_at": pod.finished_at,
            }
        given, due = self._due(pod, now)
        if due is None:
            return Verdict(rows)
        rows[tables.cleanups] = {**named, "node": pod.node, "rule": due.rule, "due_at": due.at}
        at = max(due.at, self._spared_until.get(key, 0) if due.rule == rules.TOO_OLD else 0)
        if now < at:
            return Verdict(rows, wake_at=at)
        if not shard.enforcing and key not in self._observed:
            self._observed.add(key)
            shard.record(pod, due.rule, now, given, {})
        found = []
        if due.rule not in (rules.OVER_THRESHOLD, rules.TOO_OLD):
            summary = f"should have been force-deleted ({due.rule})"
            after = _PATIENCE * self.settings.finding_after
            found.append(Finding(pod, "pod-not-collected", summary, after))
        under_way = any(intent.counts for intent in shard.intents.of(key))
        return Verdict(rows, found, act=shard.enforcing and not under_way)

    async def act(self, key: str) -> None:
        shard, api, clock = self.shard, self.shard.context.api, self.shard.context.clock
        await shard.permit()
        if (pod := shard.view.pods.get(key)) is None:
            return
        now = clock()
        given, due = self._due(pod, now)
        if due is None or now < due.at:
            return
        node = None
        if due.rule in rules.NODE_RULES:
            found = await api.find(path(records.NODE, "", pod.node))
            node = project.node(found) if found else None
            if rules.node_rule(node) != due.rule:
                return  # the log will show what has become of the node
        elif due.rule == rules.TOO_OLD and await self._owner_needs(pod):
            self._spared_until[key] = clock() + min(_ASK_OWNER_EVERY, given.max_age)
            shard.mark(key)
            return
        now = clock()
        if (pod := shard.view.pods.get(key)) is None or self._due(pod, now) != (given, due):
            shard.mark(key)
            return
        shard.record(pod, due.rule, now, given, {"node": node} if node else {})
        if not pod.terminal:
            await shard.journal.durable()
            if clock() - now > self.settings.fresh_within:  # the node was read too long ago
                shard.mark(key)
                return
            await shard.permit()
            try:
                await api.patch(path_of(pod, "status"), _failing(pod, due.rule, now))
            except ApiError as error:
                if error.status == 404:
                    return
                raise
        for failure in filter(None, await shard.pods.delete(key, [pod], force=True)):
            raise failure

    def _due(self, pod: Pod, now: float) -> tuple[rules.Given, rules.Due | None]:
        node = self._index.nodes.get(pod.node)
        missing = pod.node and node is None
        given = rules.Given(
            self.settings.node_quarantine,
            self.settings.finished_pod_max_age,
            self._index.missing_since.setdefault(pod.node, now) if missing else 0,
            pod.uid in self._excess,
        )
        return given, rules.due(pod, node, given)

    async def _owner_needs(self, pod: Pod) -> bool:
        """Whether the pod's Job or Workflow is unfinished."""
        group = pod.owner_api.rpartition("/")[0]
        if (group, pod.owner_kind) not in (("batch", "Job"), ("argoproj.io", records.WORKFLOW)):
            return False
        found = await self.shard.context.api.find(
            path(pod.owner_kind, pod.namespace, pod.owner_name)
        )
        if found is None:
            return False
        if pod.owner_kind == records.WORKFLOW:
            workflow = project_workflow.workflow(found)
            return workflow.uid == pod.owner_uid and not workflow.finished_at
        job = msgspec.json.decode(found)
        conditions = job["status"].get("conditions", ())
        ended = any(
            c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions
        )
        return job["metadata"]["uid"] == pod.owner_uid and not ended


def _failing(pod: Pod, rule: str, now: float) -> Json:
    """Fails the pod first, so that whoever holds a finalizer on it sees it end."""
    status: Json = {"phase": "Failed"}
    if rule == rules.NODE_MISSING:
        status["conditions"] = [
            {
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "DeletionByPodGC",
                "message": "The pod's node no longer exists.",
                "lastTransitionTime": stamp(now),
            }
        ]
    return {"metadata": {"uid": pod.uid}, "status": status}


async def _count_finished(context: Context) -> None:
    """The threshold is the whole cluster's, so workers meet in Postgres to apply it."""
    settings = context.settings
    while True:
        await asyncio.sleep(_COUNT_EVERY)
        controllers = [
            shard.controller
            for shard in context.shards.values()
            if isinstance(shard.controller, NodeCleanup) and shard.controller.finished
        ]
        if controllers and settings.finished_pod_threshold:
            excess: set[str] = set()
            with suppress(Outage):
                limits = settings.finished_pod_threshold, settings.stale_after
                excess = await asyncio.to_thread(finished.excess, context.database, *limits)
            for controller in controllers:
                controller.exceeding(excess)


SERVICE = Service(
    "node-cleanup",
    (PODS,),
    NodeCleanup,
    tables=(tables.cleanups, tables.finished_pods),
    shares_nodes=True,
    permissions=(("get", "Node"), ("get", "Pod"), ("patch", "Pod/status"), ("delete", "Pod")),
    background=_count_finished,
)
