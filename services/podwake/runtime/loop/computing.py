"""Runs `Compute` effects in threads, only one of which runs at a time.

Threads share the interpreter lock, so more at once would finish no sooner, and the event loop would
queue behind all of them after each system call. At each checkpoint, the computation that has had
the least CPU time goes next, so a short one does not wait for a long one to end.
"""

import asyncio
import heapq
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from podwake.runtime.effects import Compute, Withheld
from podwake.runtime.fair import FairSlots

T = TypeVar("T")

_UNDER_WAY = 8
"""How many may have begun, and so hold memory."""


class _Abandoned(BaseException):
    """Not an `Exception`, so that no computation takes it for an error of its own."""


class _Turn:
    """A lock that goes to the waiter with the lowest rank."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[tuple[float, int]] = []
        self._tickets = itertools.count()
        self._taken = False

    def take(self, rank: float) -> None:
        with self._changed:
            heapq.heappush(self._waiting, ticket := (rank, next(self._tickets)))
            self._changed.wait_for(lambda: not self._taken and self._waiting[0] == ticket)
            heapq.heappop(self._waiting)
            self._taken = True

    def give_up(self) -> None:
        with self._changed:
            self._taken = False
            self._changed.notify_all()


class Computing:
    def __init__(self) -> None:
        self._slots = FairSlots(_UNDER_WAY)
        self._threads = ThreadPoolExecutor(_UNDER_WAY, "compute")
        self._turn = _Turn()

    async def run(self, compute: Compute[T], namespace: str, wanted: Callable[[], bool]) -> T:
        """Raise `Withheld` once `wanted`, which is called from another thread, returns False."""
        cancelled = threading.Event()
        async with self._slots.hold(namespace):
            try:
                return await asyncio.get_running_loop().run_in_executor(
                    self._threads, self._run, compute, lambda: wanted() and not cancelled.is_set()
                )
            finally:
                cancelled.set()

    def _run(self, compute: Compute[T], wanted: Callable[[], bool]) -> T:
        began = time.thread_time()

        def checkpoint() -> None:
            self._turn.give_up()
            self._turn.take(time.thread_time() - began)
            if not wanted():
                raise _Abandoned

        self._turn.take(0)
        try:
            checkpoint()
            return compute.function(checkpoint)
        except _Abandoned:
            raise Withheld from None
        finally:
            self._turn.give_up()
