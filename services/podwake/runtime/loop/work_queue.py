"""Schedules a partition's keys: which to decide, when to wake them, and one act for each."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import structlog

from podwake.errors import CallError
from podwake.runtime.backoff import backoff
from podwake.telemetry import describe

log = structlog.get_logger()

_TURN = 0.02
"""Deciding stops after this many seconds, so that records are read and calls made meanwhile."""


class WorkQueue:
    """It starts paused. Keys that are marked while it is paused are decided when it resumes.

    Namespaces take turns, one key each, so a key does not wait for another namespace's backlog.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        decide: Callable[[str, float], bool],
        act: Callable[[str], Coroutine[Any, Any, None]],
        namespace_of: Callable[[str], str],
    ) -> None:
        """`decide` returns whether the key needs `act`. An error in `act` makes it back off."""
        self._clock = clock
        self._decide = decide
        self._act = act
        self._namespace_of = namespace_of
        self._loop = asyncio.get_running_loop()
        self._marked: set[str] = set()
        self._queued: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()
        """By namespace, the keys that a turn has taken from `_marked` and not yet decided."""
        self._paused = True
        self._scheduled = False
        self._timers: dict[str, tuple[float, asyncio.TimerHandle]] = {}
        self._acting: dict[str, asyncio.Task[None]] = {}
        self._again: set[str] = set()
        self._failures: dict[str, int] = {}

    def mark_all(self, keys: Iterable[str]) -> None:
        self._marked.update(keys)
        if not self._scheduled:
            self._schedule()

    def wake(self, key: str, at: float | None, now: float) -> None:
        """Mark the key at that time, instead of at any time that was asked for before."""
        if key in self._timers:
            if self._timers[key][0] == at:
                return
            self._timers.pop(key)[1].cancel()
        if at is not None:
            self._timers[key] = at, self._loop.call_later(at - now + 0.001, self._ring, key)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._schedule()

    def acts(self) -> list[asyncio.Task[None]]:
        return list(self._acting.values())

    def close(self) -> None:
        self._paused = True
        for _, timer in self._timers.values():
            timer.cancel()
        for task in self._acting.values():
            task.cancel()

    def _schedule(self) -> None:
        if (self._marked or self._queued) and not self._paused and not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._scheduled = False
        if self._paused:
            return
        for key in self._marked:
            if (keys := self._queued.get(namespace := self._namespace_of(key))) is None:
                keys = self._queued[namespace] = OrderedDict()
            keys[key] = None
        self._marked.clear()
        now, ends_at = self._clock(), time.perf_counter() + _TURN
        while self._queued and time.perf_counter() < ends_at:
            namespace, keys = self._queued.popitem(last=False)
            key, _ = keys.popitem(last=False)
            if keys:
                self._queued[namespace] = keys
            if key in self._acting:
                self._again.add(key)
            elif self._decide(key, now):
                self._acting[key] = self._loop.create_task(self._run(key))
            elif self._failures:
                self._failures.pop(key, None)
        self._schedule()

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self.mark_all((key,))

    async def _run(self, key: str) -> None:
        try:
            await self._act(key)
            self._failures.pop(key, None)
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if failures.bit_count() == 1:  # log the 1st, 2nd, 4th, 8th... failure
                say = log.warning if isinstance(error, CallError) else log.error
                say("will retry", key=key, failures=failures, error=describe(error))
            await asyncio.sleep(backoff(failures, getattr(error, "retry_after", 0)))
            self._again.add(key)
        finally:
            del self._acting[key]
        if key in self._again:
            self._again.remove(key)
            self.mark_all((key,))
