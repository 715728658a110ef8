"""Creates and deletes pods, each call under a committed intent."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from podwake.errors import ApiError, CallError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kinds.pod import POD, Pod, project_pod
from podwake.kube.watch import identity_of
from podwake.model.intents import Intent, State, Verb
from podwake.store import tables

if TYPE_CHECKING:
    from podwake.runtime.loop.shard import Shard

AT_ONCE = 16
"""Calls in flight for one key, so that a slow one leaves room for the others."""


class Withheld(Exception):
    """The write may not be made. Its key is decided again, once the partition may write."""


class PodWrites:
    """Each method returns, call by call, the error or None."""

    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        self._api = shard.context.api

    async def create(self, owner_uid: str, pods: Sequence[Json]) -> list[CallError | None]:
        """Each pod has its name and namespace set, and `owner_uid` as its controller."""
        bodies = {pod["metadata"]["name"]: pod for pod in pods}

        async def send(intent: Intent) -> None:
            made = await self._api.request("POST", path(POD, intent.namespace), bodies[intent.name])
            self._shard.intents.landed(intent, *identity_of(made))

        targets = [(pod["metadata"]["namespace"], name, "") for name, pod in bodies.items()]
        return await self._perform(owner_uid, "create", targets, send)

    async def delete(
        self, key: str, pods: Sequence[Pod], force: bool = False
    ) -> list[CallError | None]:
        options = {"gracePeriodSeconds": 0} if force else {}

        async def send(intent: Intent) -> None:
            await self._api.delete(path(POD, intent.namespace, intent.name), intent.uid, **options)
            self._shard.intents.landed(intent, intent.uid)

        targets = [(pod.namespace, pod.name, pod.uid) for pod in pods]
        return await self._perform(key, "force-delete" if force else "delete", targets, send)

    async def read(self, namespace: str, name: str) -> Pod | None:
        """The live pod of that name."""
        found = await self._api.find(path(POD, namespace, name))
        return None if found is None else project_pod(found)

    def unsure(self, key: str) -> list[Intent]:
        return [intent for intent in self._shard.intents.of(key) if intent.state is State.UNSURE]

    async def settle(self, key: str) -> None:
        for intent in self.unsure(key):
            live = await self.read(intent.namespace, intent.name)
            self._shard.intents.read(intent, live, self._shard.context.clock())
        self._shard.mark(key)

    async def _perform(
        self,
        key: str,
        verb: Verb,
        targets: Sequence[tuple[str, str, str]],
        send: Callable[[Intent], Awaitable[None]],
    ) -> list[CallError | None]:
        shard = self._shard
        if not shard.enforcing:
            raise Withheld
        now = shard.context.clock()
        calls = []
        for namespace, name, uid in targets:
            repeat = shard.intents.named(namespace, name) is not None
            intent = Intent(key, verb, namespace, name, uid, now)
            shard.intents.add(intent)
            row = {"key": key, "verb": verb, "namespace": namespace, "name": name, "uid": uid}
            shard.journal.put(tables.intents, {**row, "at": now})
            calls.append((intent, repeat))
        await shard.journal.durable()
        slots = asyncio.Semaphore(AT_ONCE)

        async def attempt(intent: Intent, repeat: bool) -> CallError | None:
            try:
                async with slots, shard.context.calls:
                    await shard.permit(now)
                    await send(intent)
            except Withheld:
                if not repeat:
                    shard.intents.end(intent)
                raise
            except ApiError as error:
                # A repeat can be refused, by a quota say, just because the first call landed.
                if error.definite and not repeat and error.status != 409:
                    shard.intents.end(intent)
                return error
            except CallError as error:
                return error
            finally:
                if intent.state is State.SENDING:
                    intent.state = State.UNSURE
                    shard.mark(key)
            return None

        results = await asyncio.gather(*(attempt(*c) for c in calls), return_exceptions=True)
        errors = []
        for result in results:
            if result is not None and not isinstance(result, CallError):
                raise result
            errors.append(result)
        return errors
