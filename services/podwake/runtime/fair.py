"""A semaphore that is shared fairly among namespaces."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from podwake.model.index import count


class FairSlots:
    """A namespace may take a slot while it holds fewer than are free.

    So one namespace gets half of the slots at most, and n busy ones settle at a share of 1/(n+1)
    each, which leaves room for one more. Namespaces that wait are served in turn.

    Slow namespaces that arrive one after another each take half of what is left, so a few can take
    all. `reserve` adds that many slots which only a namespace that holds none may take.
    """

    def __init__(self, total: int, reserve: int = 0) -> None:
        self._reserve = reserve
        self._free = total
        self._held: dict[str, int] = {}
        self._waiting: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()

    @asynccontextmanager
    async def hold(self, namespace: str) -> AsyncIterator[None]:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(namespace, deque()).append(granted)
        self._grant()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():
                self._add(namespace, -1)
                self._grant()

    def _grant(self) -> None:
        while self._free + self._reserve:
            # Only holders are passed over, so the search is no longer than there are slots.
            entitled = (n for n in self._waiting if self._held.get(n, 0) < max(self._free, 1))
            if (namespace := next(entitled, None)) is None:
                return
            waiters = self._waiting.pop(namespace)
            if not (granted := waiters.popleft()).cancelled():
                self._add(namespace, 1)
                granted.set_result(None)
            if waiters:
                self._waiting[namespace] = waiters

    def _add(self, namespace: str, slots: int) -> None:
        self._free -= slots
        count(self._held, namespace, slots)
