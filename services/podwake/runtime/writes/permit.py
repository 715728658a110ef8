"""The check that comes right before every write of a partition."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol, TypeVar

from podwake.kube.writable import WritableClient
from podwake.model.intents import Intent, Intents
from podwake.model.view import View
from podwake.runtime.calls import Calls
from podwake.runtime.effects import Decision, Withheld
from podwake.runtime.fair import FairSlots

T = TypeVar("T")


class Owner(Protocol):
    """The partition on whose behalf writes are made."""

    view: View
    intents: Intents

    def may_write(self, key: str) -> bool: ...

    def namespace_of(self, key: str) -> str: ...

    def mark(self, keys: Iterable[str]) -> None: ...

    def draft(self, decision: Decision) -> Callable[[], None]:
        """Take the view's position now. Return a function that stores the decision."""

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
        calls: Calls,
        owner: Owner,
        clock: Callable[[], float],
    ) -> None:
        self.owner = owner
        self.clock = clock
        self._api = api
        self._slots = slots
        self._calls = calls

    async def send(
        self, key: str, deadline: float, call: Callable[[WritableClient], Awaitable[T]]
    ) -> T:
        """Lend the client for one write, or raise `Withheld`."""

        async def attempt() -> T:
            async with self._slots.hold(self.owner.namespace_of(key)):
                await self.owner.confirm_ownership()
                if not self.owner.may_write(key) or self.clock() > deadline:
                    raise Withheld
                return await call(self._api)

        return await self._calls.make("write", attempt, deadline)
