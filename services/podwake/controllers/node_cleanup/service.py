"""The node-cleanup controller. Its keys are pods, cordoned nodes, and the pod threshold."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from podwake.controllers.node_cleanup import removal, rules
from podwake.controllers.node_cleanup.drains import LOOK_EVERY, Drains
from podwake.controllers.node_cleanup.index import Index
from podwake.errors import Outage
from podwake.kinds.budget import BUDGET, Budget
from podwake.kinds.node import NODE, Node
from podwake.kinds.pod import POD, Pod
from podwake.model.findings import Finding
from podwake.model.view import Change
from podwake.runtime.api import (
    Controller,
    Decision,
    Done,
    ExcessFinishedPods,
    Live,
    Output,
    Partition,
    Service,
    Verdict,
)

_CORDONED = "cordoned/"
_THRESHOLD = "finished-pod-threshold"
# The threshold is the whole cluster's, so all partitions count their finished pods in Postgres.
_READ_EXCESS = ExcessFinishedPods(shared=True, expects=(Outage,))
_ASK_OWNER_EVERY = 60.0
_ASK_NODE_EVERY = 5.0
_FINDING_DELAY = 3
"""The built-in collector can take 80 s, so a finding waits this many times as long as others."""


class Memory(NamedTuple):
    missing_since: float = 0
    """When this worker first found the pod's node missing."""
    spared_until: float = 0
    """The age limit, and no other rule, passes over the pod until then."""
    observed: bool = False
    """Whether the removal has been stored as a decision while observing."""


class NodeCleanup(Controller[Memory]):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._index = Index(partition.nodes.of(Node).values())
        self._drains = Drains()
        self._finished: set[str] = set()
        self._excess: set[str] = set()
        self._count_at = 0.0

    def changed(self, change: Change, out: Output) -> None:
        if isinstance(change.new, Budget):
            self._drains.apply(change.new, change.deleted)
            return
        out.mark(self._index.apply(change))
        if any(isinstance(one, Node) and one.unschedulable for one in (change.old, change.new)):
            out.mark((_CORDONED + change.new.name,))
        if isinstance(pod := change.new, Pod):
            if change.deleted or not rules.collectable(pod):
                self._finished.discard(pod.uid)
                self._excess.discard(pod.uid)
            elif pod.uid not in self._finished:
                self._finished.add(pod.uid)
                out.mark((_THRESHOLD,))

    def keys(self) -> Iterable[str]:
        yield from (_CORDONED + name for name, n in self._index.nodes.items() if n.unschedulable)
        yield from (uid for uid, p in self.partition.view.pods.items() if self._index.suspect(p))

    def decide(self, key: str, now: float, memory: Memory | None, live: Live) -> Verdict:
        if key == _THRESHOLD:
            return self._decide_count(now)
        if key.startswith(_CORDONED):
            return self._decide_drain(key.removeprefix(_CORDONED), now)
        if (pod := self.partition.view.pods.get(key)) is None:
            return Verdict()
        memory = self._recall(pod, memory or Memory(), live, now)
        # Ingest dates a node's deletion, and its clock may be wrong. So that date can only put off
        # the quarantine's start, as it must if the node came back and went between two decisions.
        deleted_at = self._index.missing_since.get(pod.node, 0)
        given = rules.Given(
            self.settings.node_quarantine,
            0 if memory.spared_until else self.settings.finished_pod_max_age,
            max(memory.missing_since, deleted_at if deleted_at <= now else 0),
            key in self._excess,
        )
        due = rules.due(pod, self._index.nodes.get(pod.node), given)
        rows = _rows(pod, due)
        if due is None or now < due.at:
            wake_at = min(filter(None, (due and due.at, memory.spared_until)), default=None)
            return Verdict(rows, wake_at=wake_at, memory=memory if any(memory) else None)
        found = []
        if due.rule not in (rules.OVER_THRESHOLD, rules.TOO_OLD):
            summary = f"should have been force-deleted ({due.rule})"
            after = _FINDING_DELAY * self.settings.finding_after
            found.append(Finding(pod, "pod-not-collected", summary, after))
        if not self.partition.enforcing:
            notes = [] if memory.observed else [Decision(pod, due.rule, now, given, {})]
            return Verdict(rows, found, notes=notes, memory=memory._replace(observed=True))
        if any(intent.counts for intent in self.partition.intents_of(key)):
            return Verdict(rows, found, memory=memory)
        read_owner = removal.read_owner(pod) if due.rule == rules.TOO_OLD else None
        if read_owner and live.missing(read_owner):
            return Verdict(rows, found, effects=[read_owner], memory=memory)
        effects = removal.effects(pod, due.rule, given, live, now)
        # If the live node differs from the logged one, no change in the log may ever show how.
        wake_at = now + _ASK_NODE_EVERY if due.rule in rules.NODE_RULES else None
        return Verdict(rows, found, wake_at, effects, memory=memory)

    def after(self, key: str, memory: Memory | None, done: Done, out: Output) -> Memory | None:
        if key == _THRESHOLD:
            ((_, outcome),) = done
            excess = (outcome.result or set()) & self._finished
            out.mark(excess ^ self._excess)
            # On the whole second, so that the worker's partitions share one query.
            self._excess, self._count_at = excess, math.floor(outcome.ended_at) + 1
        return memory

    def _decide_drain(self, name: str, now: float) -> Verdict:
        if (node := self._index.nodes.get(name)) is None or not node.unschedulable:
            return Verdict()
        pods = (self.partition.view.pods[uid] for uid in self._index.pods_on(name))
        found = self._drains.findings(pods, now, self.settings.stuck_after)
        return Verdict(findings=found, wake_at=now + LOOK_EVERY)

    def _decide_count(self, now: float) -> Verdict:
        if not self._finished or not self.settings.finished_pod_threshold:
            return Verdict()
        if now < self._count_at:
            return Verdict(wake_at=self._count_at)
        return Verdict(effects=[_READ_EXCESS])

    def _recall(self, pod: Pod, memory: Memory, live: Live, now: float) -> Memory:
        """The pod's memory, brought up to date."""
        missing = pod.node and pod.node not in self._index.nodes
        missing_since = (memory.missing_since or now) if missing else 0
        spared_until = memory.spared_until if memory.spared_until > now else 0
        read = removal.read_owner(pod) if live.outcomes else None
        if read and not live.missing(read) and removal.owner_is_unfinished(pod, live[read]):
            spared_until = now + min(_ASK_OWNER_EVERY, self.settings.finished_pod_max_age)
        return Memory(missing_since, spared_until, memory.observed)


def _rows(pod: Pod, due: rules.Due | None) -> dict[str, dict[str, Any]]:
    named = {"uid": pod.uid, "namespace": pod.namespace, "name": pod.name}
    rows: dict[str, dict[str, Any]] = {}
    if rules.collectable(pod):
        evicted = pod.phase == "Failed" and pod.reason == "Evicted"
        rows["finished_pods"] = {**named, "evicted": evicted, "finished_at": pod.finished_at}
    if due:
        rows["cleanups"] = {**named, "node": pod.node, "rule": due.rule, "due_at": due.at}
    return rows


SERVICE = Service(
    "node-cleanup",
    (POD, BUDGET),
    NodeCleanup,
    tables=("cleanups", "finished_pods"),
    shares_nodes=True,
    permissions=(("get", NODE), ("get", POD), ("patch", "Pod/status"), ("delete", POD)),
)
