"""The node-cleanup controller. Its keys are pods."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from podwake.controllers.node_cleanup import live, rules
from podwake.controllers.node_cleanup.index import Index
from podwake.errors import Outage
from podwake.kinds.node import Node
from podwake.kinds.paths import path_of
from podwake.kinds.pod import POD, Pod
from podwake.model.findings import Finding
from podwake.model.view import Change
from podwake.runtime.api import Controller, Service, Verdict
from podwake.runtime.loop.context import Context
from podwake.runtime.loop.shard import Shard
from podwake.store import finished, tables
from podwake.store.bulk import Row, Table

_COUNT_EVERY = 1.0
_ASK_OWNER_EVERY = 60.0
_ASK_NODE_EVERY = 5.0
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
        """The age limit, and no other rule, passes over these pods until then."""
        self._reads = live.Reads(shard.context.api)

    def changed(self, change: Change) -> None:
        self.shard.queue.mark_all(self._index.apply(change))

    def keys(self) -> Iterable[str]:
        return (uid for uid, pod in self.shard.view.pods.items() if self._index.suspect(pod))

    def exceeding(self, excess: set[str]) -> None:
        """Take the pods that are over the cluster's threshold."""
        excess = excess & self.finished
        self.shard.queue.mark_all(excess ^ self._excess)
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
        if due is not None:
            row = {"node": pod.node, "rule": due.rule, "due_at": due.at}
            rows[tables.cleanups] = named | row
        if due is None or now < due.at:
            wake = filter(None, (due and due.at, self._spared_until.get(key)))
            return Verdict(rows, wake_at=min(wake, default=None))
        if not shard.enforcing and key not in self._observed:
            self._observed.add(key)
            shard.record(pod, due.rule, now, given, {})
        found = []
        if due.rule not in (rules.OVER_THRESHOLD, rules.TOO_OLD):
            summary = f"should have been force-deleted ({due.rule})"
            after = _PATIENCE * self.settings.finding_after
            found.append(Finding(pod, "pod-not-collected", summary, after))
        act = shard.enforcing and not any(intent.counts for intent in shard.intents.of(key))
        # If the live node differs from the logged one, the log may never show how.
        wake_at = now + _ASK_NODE_EVERY if act and due.rule in rules.NODE_RULES else None
        return Verdict(rows, found, wake_at, act)

    async def act(self, key: str) -> None:
        shard, clock = self.shard, self.shard.context.clock
        await shard.permit()
        if (pod := shard.view.pods.get(key)) is None:
            return
        now = clock()
        given, due = self._due(pod, now)
        if due is None or now < due.at:
            return
        node = None
        if due.rule in rules.NODE_RULES:
            node = await self._reads.node(pod.node)
            if rules.node_rule(node) != due.rule:
                return
        elif due.rule == rules.TOO_OLD and await self._reads.owner_needs(pod):
            self._spared_until[key] = clock() + min(_ASK_OWNER_EVERY, given.max_age)
        now = clock()
        if (pod := shard.view.pods.get(key)) is None or self._due(pod, now) != (given, due):
            shard.mark(key)
            return
        shard.record(pod, due.rule, now, given, {"node": node} if node else {})
        if pod.terminal or await self._fail(pod, due.rule, now):
            for failure in filter(None, await shard.pods.delete(key, [pod], force=True)):
                raise failure

    async def _fail(self, pod: Pod, rule: str, decided_at: float) -> bool:
        """End the pod, for whoever holds a finalizer on it. Return whether to go on."""
        shard = self.shard
        await shard.journal.durable()
        found = await shard.pods.read(pod.namespace, pod.name)
        if found is None or found.uid != pod.uid:
            return False
        await shard.permit(decided_at)
        if not found.terminal:
            failing = live.failing(found, rule, shard.context.clock())
            await shard.context.api.patch(path_of(pod, "status"), failing)
        return True

    def _due(self, pod: Pod, now: float) -> tuple[rules.Given, rules.Due | None]:
        node = self._index.nodes.get(pod.node)
        missing = pod.node and node is None
        if self._spared_until.get(pod.uid, now) <= now:
            self._spared_until.pop(pod.uid, None)
        given = rules.Given(
            self.settings.node_quarantine,
            0 if pod.uid in self._spared_until else self.settings.finished_pod_max_age,
            self._index.missing_since.setdefault(pod.node, now) if missing else 0,
            pod.uid in self._excess,
        )
        return given, rules.due(pod, node, given)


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
    (POD,),
    NodeCleanup,
    tables=(tables.cleanups, tables.finished_pods),
    shares_nodes=True,
    permissions=(("get", "Node"), ("get", "Pod"), ("patch", "Pod/status"), ("delete", "Pod")),
    background=_count_finished,
)
