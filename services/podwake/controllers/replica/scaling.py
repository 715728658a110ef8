"""The effects that bring one owner's pods into line, each confirmed by reading the owner live."""

from collections.abc import Collection, Sequence
from itertools import chain, islice
from typing import NamedTuple

import msgspec

from podwake.controllers.replica import bodies, rules
from podwake.controllers.replica.index import Family, Index
from podwake.controllers.replica.memory import Memory, failure_event
from podwake.errors import ApiError
from podwake.kinds.paths import path, path_of
from podwake.kinds.pod import POD, Pod, project_pod
from podwake.kinds.workload import project_workload
from podwake.model import selectors
from podwake.model.intents import Intent
from podwake.runtime.api import (
    AT_ONCE,
    CreatePods,
    Decision,
    DeletePods,
    Effect,
    Get,
    List,
    Live,
    Note,
    patch,
)

_RECHECK = 1.0
_NO_LABELS = "the template has no labels"
_NOTHING_PENDING = rules.Pending()


class Step(NamedTuple):
    memory: Memory
    effects: Sequence[Effect] = ()
    notes: Sequence[Note] = ()


def pending(intents: Collection[Intent]) -> rules.Pending:
    if not intents:
        return _NOTHING_PENDING
    counted = [intent for intent in intents if intent.counts]
    deleting = tuple(intent.uid for intent in counted if intent.verb != "create")
    return rules.Pending(len(counted) - len(deleting), deleting)


class Scaling:
    """The next step for one owner, given the live reads that have been made so far."""

    def __init__(
        self, index: Index, family: Family, intents: Collection[Intent], live: Live, now: float
    ) -> None:
        self._index = index
        self._family = family
        self._owner = owner = family.owner
        self._intents = intents
        self._live = live
        self._now = now
        self._read_owner = Get(path_of(owner), reusable_for=1.0)

    def step(self, plan: rules.Plan, memory: Memory) -> Step:
        if plan.rule == "claim":
            return self._claim(memory)
        return self._create(plan, memory) if plan.rule == "create" else self._delete(memory)

    def _claim(self, memory: Memory) -> Step:
        """Adopt and release a few pods at a time, each if it is live as the log shows it."""
        effects: list[Effect] = []
        pods = chain(self._family.strays.values(), self._index.orphans(self._owner))
        todo = (pod for pod in pods if (pod.uid, pod.revision) not in memory.claimed)
        while not effects and (wave := {Get(path_of(pod)): pod for pod in islice(todo, AT_ONCE)}):
            if waiting := self._confirm_owner("claim", memory):
                return waiting
            if reads := self._live.missing(*wave):
                return Step(memory, reads)
            for read, pod in wave.items():
                if live := self._claimable(pod, self._live[read]):
                    rule = "release" if live.owner_uid else "adopt"
                    outcome = {"names": [pod.name], "uids": [pod.uid]}
                    decision = Decision(self._owner, rule, self._now, live, outcome)
                    body, confirmed_by = bodies.claim(self._owner, live), (self._read_owner, read)
                    effects.append(
                        patch(read.path, body, confirmed_by=confirmed_by, decision=decision)
                    )
                else:
                    memory = memory._replace(claimed=memory.claimed | {(pod.uid, pod.revision)})
        return Step(memory, effects)

    def _create(self, plan: rules.Plan, memory: Memory) -> Step:
        """A batch goes in waves of 1, 2, 4 and so on, so that a refusal costs few calls."""
        owner = self._owner
        # A new owner may be meant to adopt pods whose release the log has yet to show. The list
        # comes first, since it can take longer than a read of the owner stays valid.
        new = not (owner.observed_generation or self._family.members or self._intents)
        if new and (reads := self._live.missing(self._list_pods)):
            return Step(memory, reads)
        if waiting := self._confirm_owner("create", memory):
            return waiting
        if not owner.template_labels:  # Kubernetes creates no pod from such a template
            memory = memory.refused("create", self._now).failed("create", _NO_LABELS)
            return Step(memory, notes=[failure_event(owner, "create", _NO_LABELS)])
        if new and self._live_pods():
            return self._wait_for_log("create", memory)
        template = msgspec.json.decode(self._live[self._read_owner] or b"")["spec"]["template"]
        made = len(memory.created)
        decision = Decision(owner, "create", self._now, pending(self._intents), {"pods": plan.pods})
        create = CreatePods(
            bodies.pod(owner, template),
            min(made + 1, plan.pods, rules.MAX_BATCH - made),
            confirmed_by=(self._read_owner,),
            decision=decision,
            expects=(ApiError,),
        )
        return Step(memory, [create])

    def _delete(self, memory: Memory) -> Step:
        """Pods that have left unseen count as deleted already, so that no other goes for them."""
        if reads := self._live.missing(self._list_pods):
            return Step(memory, reads)
        if waiting := self._confirm_owner("delete", memory):
            return waiting
        family, ours = self._family, pending(self._intents)
        leaving = {*ours.deleting, *(family.members.keys() - self._live_pods())}
        tried = {intent.uid for intent in self._intents if intent.verb == "delete"}
        given = rules.Pending(ours.creating, tuple(sorted(leaving)), tuple(sorted(tried - leaving)))
        plan = rules.plan(self._index, family, given, self._now)
        if plan.rule != "delete":
            return self._wait_for_log("delete", memory)
        pods = rules.victims(self._index, family, given, plan.pods, self._now)
        names, uids = [pod.name for pod in pods], [pod.uid for pod in pods]
        outcome = {"pods": plan.pods, "names": names, "uids": uids}
        delete = DeletePods(
            pods,
            confirmed_by=(self._list_pods, self._read_owner),
            decision=Decision(self._owner, "delete", self._now, given, outcome),
            expects=(ApiError,),
        )
        return Step(memory, [delete])

    def _confirm_owner(self, rule: str, memory: Memory) -> Step | None:
        """None once the owner has been read, and is live just as it is logged."""
        if reads := self._live.missing(self._read_owner):
            return Step(memory, reads)
        owner, found = self._owner, self._live[self._read_owner]
        live = project_workload(owner.kind, found) if found else None
        if live and (live.uid, live.generation) == (owner.uid, owner.generation):
            return self._wait_for_log(rule, memory) if live.terminating else None
        return self._wait_for_log(rule, memory)

    def _wait_for_log(self, rule: str, memory: Memory) -> Step:
        """A live read shows something that the log has yet to."""
        return Step(memory.postponed(rule, self._now + _RECHECK))

    @property
    def _list_pods(self) -> List[Pod]:
        selector = selectors.render(self._owner.selector or ())
        return List(path(POD, self._owner.namespace), selector, project_pod, valid_for=120)

    def _live_pods(self) -> set[str]:
        """The UIDs of the active pods that match the selector and have no other controller."""
        pods, ours = self._live[self._list_pods], ("", self._owner.uid)
        return {pod.uid for pod in pods if pod.active and pod.owner_uid in ours}

    def _claimable(self, logged: Pod, found: bytes | None) -> Pod | None:
        """The live pod, if it is still an orphan that matches or one of ours that does not."""
        live = project_pod(found) if found else None
        if live is None or live.uid != logged.uid or not live.active:
            return None
        matching = selectors.matches(self._owner.selector, live.labels)
        return live if live.owner_uid == ("" if matching else self._owner.uid) else None
