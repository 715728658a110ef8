"""The check that comes right before every write of a partition."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Protocol

from podwake.kube.writable import WritableClient
from podwake.model.intents import Intent, Intents
from podwake.model.view import View
from podwake.runtime.effects import Note, Withheld
from podwake.runtime.fair import FairSlots


class Owner(Protocol):
    """The partition on whose behalf writes are made."""

    view: View
    intents: Intents

    @property
    def enforcing(self) -> bool: ...

    def namespace_of(self, key: str) -> str: ...

    def mark(self, keys: Iterable[str]) -> None: ...

    def note(self, note: Note) -> None: ...

    def add_intent(self, intent: Intent) -> None:
        """Count the intent from now on, and store it with the next commit."""

    async def commit(self) -> None:
        """Wait until all noted so far is in Postgres, under this worker's token."""

    async def confirm_ownership(self) -> None:
        """Wait until a recent commit has found the token good."""


class Permit:
    """The only way from a partition to the writable client."""

    def __init__(
        self,
        api: WritableClient,
        slots: FairSlots,
        owner: Owner,
        clock: Callable[[], float],
    ) -> None:
        self.owner = owner
        self.clock = clock
        self._api = api
        self._slots = slots

    @asynccontextmanager
    async def until(self, key: str, deadline: float) -> AsyncIterator[WritableClient]:
        """Lend the client for one write, or raise `Withheld`."""
        async with self._slots.hold(self.owner.namespace_of(key)):
            await self.owner.confirm_ownership()
            if not self.owner.enforcing or self.clock() > deadline:
                raise Withheld
            yield self._api
