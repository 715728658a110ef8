"""Creates and deletes pods, each call under an intent that is committed first."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec import structs

from podwake.errors import CallError
from podwake.kinds.paths import path
from podwake.kinds.pod import POD
from podwake.kube.watch import identity_of
from podwake.kube.writable import WritableClient
from podwake.model.intents import Intent, State, Verb
from podwake.runtime.api import AT_ONCE
from podwake.runtime.effects import CreatePods, Decision, DeletePods, Outcome
from podwake.runtime.writes.decisions import had_no_effect
from podwake.runtime.writes.permit import Permit

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_MAX_PREFIX = 58

_Call = Callable[[WritableClient, Intent], Awaitable[None]]
_Send = Callable[[], Awaitable[Outcome]]


class PodWrites:
    def __init__(self, permit: Permit) -> None:
        self._permit = permit
        self._owner = permit.owner
        self._intents = permit.owner.intents

    def prepare_creations(
        self, key: str, write: CreatePods, deadline: float
    ) -> tuple[_Send, Decision | None]:
        """Also return the write's decision, with the names that were chosen."""
        meta, decision = write.pod["metadata"], write.decision
        names = self._names(key, meta["namespace"], meta["generateName"], write.count)

        async def create(api: WritableClient, intent: Intent) -> None:
            body = write.pod | {"metadata": meta | {"name": intent.name}}
            made = await api.request("POST", path(POD, intent.namespace), body)
            self._intents.landed(intent, *identity_of(made))

        if decision:
            decision = structs.replace(decision, outcome=decision.outcome | {"names": names})
        targets = [(meta["namespace"], name, "") for name in names]
        return self._prepare(key, "create", targets, create, deadline), decision

    def prepare_deletions(self, key: str, write: DeletePods, deadline: float) -> _Send:
        options = {"gracePeriodSeconds": 0} if write.force else {}

        async def delete(api: WritableClient, intent: Intent) -> None:
            await api.delete(path(POD, intent.namespace, intent.name), intent.uid, **options)
            self._intents.landed(intent, intent.uid)

        verb: Verb = "force-delete" if write.force else "delete"
        targets = [(pod.namespace, pod.name, pod.uid) for pod in write.pods]
        return self._prepare(key, verb, targets, delete, deadline)

    def _names(self, key: str, namespace: str, prefix: str, count: int) -> list[str]:
        """Names as the API server would generate them.

        Those of missed creations are used again first, so that one that lands late adds no pod.
        """
        intents = self._intents.of(key)
        missed = [i.name for i in intents if i.verb == "create" and i.state is State.MISSED]
        names = dict.fromkeys(missed[:count])
        while len(names) < count:
            name = prefix[:_MAX_PREFIX] + "".join(random.choices(_NAME_LETTERS, k=5))
            if not self._intents.named(namespace, name):
                names[name] = None
        return list(names)

    def _prepare(
        self,
        key: str,
        verb: Verb,
        targets: Sequence[tuple[str, str, str]],
        call: _Call,
        deadline: float,
    ) -> _Send:
        now, attempts = self._permit.clock(), []
        for namespace, name, uid in targets:
            repeat = self._intents.named(namespace, name) is not None
            attempts.append((Intent(key, verb, namespace, name, uid, now), repeat))
            self._owner.add_intent(attempts[-1][0])
        return partial(self._send_all, attempts, call, deadline)

    async def _send_all(
        self, attempts: Sequence[tuple[Intent, bool]], call: _Call, deadline: float
    ) -> Outcome:
        began_at, slots = self._permit.clock(), asyncio.Semaphore(AT_ONCE)
        await self._owner.commit()

        async def in_turn(intent: Intent, repeat: bool) -> None:
            async with slots:
                await self._send(intent, repeat, call, deadline)

        results = await asyncio.gather(*(in_turn(*a) for a in attempts), return_exceptions=True)
        done, errors = [], []
        for (intent, _), result in zip(attempts, results, strict=True):
            if result is None:
                done.append(intent.name)
            elif isinstance(result, CallError):
                errors.append(result)
            else:
                raise result
        return Outcome(done, errors[0] if errors else None, began_at, self._permit.clock())

    async def _send(self, intent: Intent, repeat: bool, call: _Call, deadline: float) -> None:
        try:
            await self._permit.send(intent.key, deadline, lambda api: call(api, intent))
        except CallError as error:
            # An earlier call may yet land, and a repeat can be refused, by a quota for example,
            # just because it did. So only a first call is known to have had no effect.
            if not repeat and had_no_effect(error):
                self._intents.end(intent)
            raise
        finally:
            if intent.state is State.SENDING:
                intent.move(State.UNSURE)
                self._owner.mark((intent.key,))
