"""The calls that bring one owner's pods into line, each confirmed by reading the owner live."""

import asyncio
from collections.abc import Sequence
from itertools import islice

import msgspec

from podwake.controllers.replica import bodies, rules
from podwake.controllers.replica.index import Family, Index
from podwake.errors import CallError
from podwake.kinds.api_json import STRATEGIC, Json
from podwake.kinds.paths import path, path_of
from podwake.kinds.pod import POD, Pod, project_pod
from podwake.kinds.workload import REPLICA_SET, REPLICATION_CONTROLLER, project_workload
from podwake.kube.watch import pages
from podwake.model import selectors
from podwake.model.intents import State
from podwake.runtime.loop.shard import Shard
from podwake.runtime.writes.pod_writes import AT_ONCE

_OWNER_READ_LASTS = 1.0
_NAMES_IN_EVENT = 20
_SOURCES = {
    REPLICA_SET: "replicaset-controller",
    REPLICATION_CONTROLLER: "replication-controller",
}


class Unconfirmed(Exception):
    """A live read shows something that the log has yet to."""


class Unlabelled(Exception):
    """Kubernetes creates no pod from a template without labels."""

    message = "the template has no labels"


def pending(shard: Shard, key: str) -> rules.Pending:
    if not (intents := shard.intents.of(key)):
        return _NOTHING
    counted = [intent for intent in intents if intent.counts]
    deleting = tuple(intent.uid for intent in counted if intent.verb != "create")
    return rules.Pending(len(counted) - len(deleting), deleting)


_NOTHING = rules.Pending()


class Scaling:
    """One act for one owner. A call that the server refuses raises its ApiError."""

    def __init__(self, shard: Shard, index: Index, family: Family) -> None:
        self._shard = shard
        self._api = shard.context.api
        self._now = shard.context.clock
        self._index = index
        self._owner = family.owner
        self._template: Json = {}
        self._read_at = 0.0

    async def claim(self, claimed: set[tuple[str, int]]) -> bool:
        """Adopt and release some pods; return whether any were left to try.

        `claimed` holds the logged states that have been dealt with, while the log catches up.
        """
        family = await self._confirm()
        pods = (*family.strays.values(), *self._index.orphans(self._owner))
        todo = list(
            islice((p for p in pods if (p.uid, p.revision) not in claimed), rules.MAX_BATCH)
        )
        for start in range(0, len(todo), AT_ONCE):
            await self._confirm()
            wave = todo[start : start + AT_ONCE]
            await asyncio.gather(*map(self._claim, wave))
            claimed.update((pod.uid, pod.revision) for pod in wave)
        return bool(todo)

    async def create(self) -> None:
        """In waves of 1, 2, 4 and so on, so that a refusal costs few calls."""
        shard, owner = self._shard, self._owner
        family = await self._confirm()
        if not owner.template_labels:
            raise Unlabelled
        # A new owner may be meant to adopt pods whose release the log has yet to show.
        new = not (owner.observed_generation or family.members or shard.intents.of(owner.uid))
        if new and await self._live_pods():
            raise Unconfirmed
        made: list[str] = []
        wave = 1
        try:
            while len(made) < rules.MAX_BATCH:
                family = await self._confirm()
                given, now = pending(shard, owner.uid), self._now()
                plan = rules.plan(self._index, family, given, now)
                if plan.rule != "create":
                    return
                names = self._names(min(wave, plan.pods, rules.MAX_BATCH - len(made)))
                shard.record(owner, "create", now, given, {"pods": plan.pods, "names": names})
                pods = [bodies.pod(owner, self._template, name) for name in names]
                errors = await shard.pods.create(owner.uid, pods)
                made += _succeeded(names, errors)
                _raise_first(errors)
                wave *= 2
        finally:
            self._tell("SuccessfulCreate", "Created", made)

    async def delete(self) -> None:
        """Pods that have left unseen count as deleted already, so that no other goes for them."""
        shard, owner = self._shard, self._owner
        live = await self._live_pods()
        family = await self._confirm()
        ours, now = pending(shard, owner.uid), self._now()
        leaving = {*ours.deleting, *(family.members.keys() - live)}
        tried = {intent.uid for intent in shard.intents.of(owner.uid) if intent.verb == "delete"}
        given = rules.Pending(ours.creating, tuple(sorted(leaving)), tuple(sorted(tried - leaving)))
        plan = rules.plan(self._index, family, given, now)
        if plan.rule != "delete":
            raise Unconfirmed
        pods = rules.victims(self._index, family, given, plan.pods, now)
        names = [pod.name for pod in pods]
        outcome = {"pods": plan.pods, "names": names, "uids": [pod.uid for pod in pods]}
        shard.record(owner, "delete", now, given, outcome)
        errors = await shard.pods.delete(owner.uid, pods)
        self._tell("SuccessfulDelete", "Deleted", _succeeded(names, errors))
        _raise_first(errors)

    def warn(self, reason: str, message: str) -> None:
        source = _SOURCES[self._owner.kind]
        self._shard.context.events.emit(source, self._owner, reason, message, warning=True)

    async def _confirm(self) -> Family:
        """The owner's family, if the owner is live just as it is logged."""
        owner = self._owner
        if self._now() - self._read_at > _OWNER_READ_LASTS:
            await self._shard.permit()
            self._read_at = self._now()
            found = await self._api.find(path_of(owner))
            if found is None:
                raise Unconfirmed
            live = project_workload(owner.kind, found)
            if (live.uid, live.generation, live.deletion_at) != (owner.uid, owner.generation, 0):
                raise Unconfirmed
            self._template = msgspec.json.decode(found)["spec"]["template"]
        family = self._index.families.get(owner.uid)
        if family is None or family.owner.generation != owner.generation:
            raise Unconfirmed
        return family

    async def _live_pods(self) -> set[str]:
        """The active pods that match the selector and have no other controller, by UID."""
        owner, found = self._owner, set[str]()
        selector = selectors.render(owner.selector or ())
        listing = pages(self._api, path(POD, owner.namespace), labelSelector=selector)
        async for _, items in listing:
            pods = map(project_pod, items)
            found.update(pod.uid for pod in pods if pod.active and pod.owner_uid in ("", owner.uid))
        return found

    async def _claim(self, pod: Pod) -> None:
        shard, owner = self._shard, self._owner
        live = await shard.pods.read(pod.namespace, pod.name)
        if live is None or live.uid != pod.uid or not live.active:
            return
        matching = selectors.matches(owner.selector, live.labels)
        if live.owner_uid != ("" if matching else owner.uid):
            return
        await shard.permit()
        outcome = {"names": [pod.name], "uids": [pod.uid]}
        shard.record(owner, "adopt" if matching else "release", self._now(), live, outcome)
        await self._api.request(
            "PATCH", path_of(pod), bodies.claim(owner, live), content_type=STRATEGIC
        )

    def _names(self, count: int) -> list[str]:
        """Names of missed creations come first: should one land late, it is no extra pod."""
        intents = self._shard.intents.of(self._owner.uid)
        missed = [i.name for i in intents if i.verb == "create" and i.state is State.MISSED]
        names = dict.fromkeys(missed[:count])
        while len(names) < count:
            name = bodies.new_name(self._owner)
            if not self._shard.intents.named(self._owner.namespace, name):
                names[name] = None
        return list(names)

    def _tell(self, reason: str, verb: str, names: list[str]) -> None:
        if names:
            rest = len(names) - _NAMES_IN_EVENT
            listed = ", ".join(names[:_NAMES_IN_EVENT]) + (f" and {rest} more" if rest > 0 else "")
            message = f"{verb} pod{'s' if names[1:] else ''}: {listed}"
            source = _SOURCES[self._owner.kind]
            self._shard.context.events.emit(source, self._owner, reason, message)


def _succeeded(names: Sequence[str], errors: Sequence[CallError | None]) -> list[str]:
    return [name for name, error in zip(names, errors, strict=True) if error is None]


def _raise_first(errors: Sequence[CallError | None]) -> None:
    for error in filter(None, errors):
        raise error
