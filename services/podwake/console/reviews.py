"""Asks Kubernetes who a caller is and what it may list, and remembers that briefly."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Hashable
from typing import Generic, TypeVar

import structlog

from podwake.errors import CallError, Outage
from podwake.kinds.registry import KINDS
from podwake.kube.reviews import Reviewer, User
from podwake.runtime.fair import FairSlots

V = TypeVar("V")

REMEMBER = 30.0
"""The longest that a revoked token or role goes on working here."""
_MOST_TOKENS = 10_000
_MOST_VERDICTS = 100_000
_REVIEWS_AT_ONCE = 16

log = structlog.get_logger()


class Cache(Generic[V]):
    """Holds up to `size` values for `lasts` seconds. Those who want one at once share a call."""

    def __init__(self, size: int, lasts: float, clock: Callable[[], float] = time.monotonic):
        self._size, self._lasts, self._clock = size, lasts, clock
        self._entries: OrderedDict[Hashable, tuple[float, asyncio.Future[V]]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def peek(self, key: Hashable) -> V | None:
        """The value, if it is at hand. Any thread may call this."""
        future = self._current(key)
        return future.result() if future and future.done() else None

    async def get(self, key: Hashable, fetch: Callable[[], Awaitable[V]]) -> V:
        if (future := self._current(key)) is None:
            future = asyncio.ensure_future(fetch())
            self._entries.pop(key, None)
            self._entries[key] = self._clock() + self._lasts, future
            while len(self._entries) > self._size:
                self._entries.popitem(last=False)
        return await asyncio.shield(future)

    def _current(self, key: Hashable) -> asyncio.Future[V] | None:
        """A failure is not remembered."""
        expires, future = self._entries.get(key, (0.0, None))
        if future is None or expires <= self._clock():
            return None
        return None if future.done() and (future.cancelled() or future.exception()) else future


class Reviews:
    def __init__(self, reviewer: Reviewer, cluster: str) -> None:
        self.cluster = cluster
        """The UID of the cluster that does the reviews."""
        self.loop = asyncio.get_running_loop()
        self.verdicts = Cache[bool](_MOST_VERDICTS, REMEMBER)
        self._users = Cache[User | None](_MOST_TOKENS, REMEMBER)
        self._reviewer, self._slots = reviewer, FairSlots(_REVIEWS_AT_ONCE)

    async def user_of(self, token: str, address: str) -> User | None:
        key = hashlib.sha256(token.encode()).digest()
        return await self._users.get(
            key, lambda: self._call(address, lambda: self._reviewer.user_of(token))
        )

    async def may_list(self, user: User, kind: str, namespace: str) -> bool:
        def review() -> Awaitable[bool]:
            return self._reviewer.may_list(user, KINDS[kind].group, KINDS[kind].plural, namespace)

        return await self.verdicts.get(
            (user, kind, namespace), lambda: self._call(user.name, review)
        )

    async def _call(self, caller: str, review: Callable[[], Awaitable[V]]) -> V:
        async with self._slots.hold(caller):
            try:
                return await review()
            except CallError as error:
                log.warning("a review failed", error=str(error))
                raise Outage(
                    "Kubernetes could not be asked what you may see, so nothing is shown: "
                    "try again, or see the console's log"
                ) from None


class ReviewedRights:
    """A user's `explain.scoped.Rights`. Its methods block, so call them off the event loop.

    Namespaces are reviewed only as queries come to them, and not at all for a user who may list
    pods everywhere.
    """

    def __init__(self, reviews: Reviews, user: User) -> None:
        self._reviews, self._user = reviews, user

    def lists_everywhere(self, kind: str) -> bool:
        return bool(self._allowed(kind, [""]))

    def lists_pods_in(self, namespaces: Collection[str]) -> set[str]:
        return self._allowed("Pod", [name for name in namespaces if len(name) <= 63])

    def _allowed(self, kind: str, namespaces: Collection[str]) -> set[str]:
        reviews, user = self._reviews, self._user
        verdicts = {name: reviews.verdicts.peek((user, kind, name)) for name in namespaces}

        async def review(names: list[str]) -> list[bool]:
            found: list[bool] = []
            for start in range(0, len(names), _REVIEWS_AT_ONCE):  # so that a failure ends it
                batch = names[start : start + _REVIEWS_AT_ONCE]
                found += await asyncio.gather(*(reviews.may_list(user, kind, n) for n in batch))
            return found

        if missing := [name for name, verdict in verdicts.items() if verdict is None]:
            reviewed = asyncio.run_coroutine_threadsafe(review(missing), reviews.loop).result()
            verdicts.update(zip(missing, reviewed, strict=True))
        return {name for name, verdict in verdicts.items() if verdict}
