"""Puts a stored decision's inputs to its controller's rules again."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec

from podwake.controllers.disruption import index as disruption_index
from podwake.controllers.disruption import rules as disruption
from podwake.controllers.node_cleanup import index as cleanup_index
from podwake.controllers.node_cleanup import rules as cleanup
from podwake.controllers.replica import index as replica_index
from podwake.controllers.replica import rules as replica
from podwake.kinds.base import Object
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Workload
from podwake.model import selectors
from podwake.model.past import Decision, Version
from podwake.model.view import View

Outcome = dict[str, Any]

_NOTHING: Outcome = {"rule": None}


class Deriver(ABC):
    reads: ClassVar[tuple[type[Object], ...]]
    view: View
    index: replica_index.Index | disruption_index.Index | cleanup_index.Index

    def apply(self, version: Version[Object]) -> None:
        self.index.apply(self.view.apply(version.state, version.deleted, version.at))

    @abstractmethod
    def compare(self, decision: Decision) -> tuple[Outcome, Outcome]:
        """What was stored, and what is derived now."""


class _Replica(Deriver):
    reads = Pod, Workload
    index: replica_index.Index

    def __init__(self) -> None:
        self.view = View()
        self.index = replica_index.Index(self.view)

    def compare(self, decision: Decision) -> tuple[Outcome, Outcome]:
        # New pods' names are drawn at random, and deleted ones' follow from their UIDs.
        stored = {"rule": decision.rule, **decision.outcome}
        stored.pop("names", None)
        if (family := self.index.families.get(decision.uid)) is None:
            return stored, _NOTHING
        if decision.rule in ("adopt", "release"):
            pod = msgspec.convert(decision.given, Pod)
            matching = selectors.matches(family.owner.selector, pod.labels)
            return stored, {"rule": "adopt" if matching else "release", "uids": [pod.uid]}
        given = msgspec.convert(decision.given, replica.Pending)
        plan = replica.plan(self.index, family, given, decision.at)
        derived: Outcome = {"rule": plan.rule or None, "pods": plan.pods}
        if "uids" in stored and plan.rule == "delete":
            victims = replica.victims(self.index, family, given, plan.pods, decision.at)
            derived["uids"] = [pod.uid for pod in victims]
        return stored, derived


class _Disruption(Deriver):
    reads = Pod, Workload, Budget
    index: disruption_index.Index

    def __init__(self) -> None:
        self.view = View()
        self.index = disruption_index.Index(self.view)

    def compare(self, decision: Decision) -> tuple[Outcome, Outcome]:
        stored = {"rule": decision.rule, **decision.outcome}
        if decision.rule == "reset-target":
            pod = msgspec.convert(decision.given["pod"], Pod)
            due = disruption.target_expires_at(pod, decision.given["timeout"])
            return stored, {"rule": "reset-target"} if due and due <= decision.at else _NOTHING
        if (tally := self.index.tallies.get(decision.uid)) is None:
            return stored, _NOTHING
        given = msgspec.convert(decision.given, disruption.Given)
        status = disruption.assess(self.index, tally, given, decision.at).status
        return stored, {"rule": "status", **msgspec.to_builtins(status)} if status else _NOTHING


class _Cleanup(Deriver):
    reads = Pod, Node
    index: cleanup_index.Index

    def __init__(self) -> None:
        self.view = View()
        self.index = cleanup_index.Index()

    def compare(self, decision: Decision) -> tuple[Outcome, Outcome]:
        pod, given = (
            self.view.pods.get(decision.uid),
            msgspec.convert(decision.given, cleanup.Given),
        )
        due = cleanup.due(pod, self.index.nodes.get(pod.node), given) if pod else None
        derived = {"rule": due.rule} if due and due.at <= decision.at else _NOTHING
        return {"rule": decision.rule}, derived


DERIVERS: dict[str, type[Deriver]] = {
    "replica": _Replica,
    "disruption": _Disruption,
    "node-cleanup": _Cleanup,
}
