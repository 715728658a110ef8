"""Schedules a partition's keys: which to decide, when to wake them, and one act for each."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import structlog

from podwake.errors import CallError
from podwake.telemetry import describe

log = structlog.get_logger()

_PER_TURN = 2000
_FIRST_RETRY = 0.02
MAX_RETRY = 4.0


def backoff(failures: int, error: BaseException) -> float:
    asked: float = getattr(error, "retry_after", 0)
    return max(asked, min(_FIRST_RETRY * 2.0 ** min(failures, 16), MAX_RETRY))


class WorkQueue:
    """Marks gather while it is paused, as it is at first."""

    def __init__(
        self,
        clock: Callable[[], float],
        decide: Callable[[str, float], tuple[float | None, bool]],
        act: Callable[[str], Coroutine[Any, Any, None]],
    ) -> None:
        self._clock = clock
        self._decide = decide
        self._act = act
        self._loop = asyncio.get_running_loop()
        self._marked: set[str] = set()
        self._paused = True
        self._scheduled = False
        self._timers: dict[str, tuple[float, asyncio.TimerHandle]] = {}
        self._acting: dict[str, asyncio.Task[None]] = {}
        self._again: set[str] = set()
        self._failures: dict[str, int] = {}

    def mark(self, key: str) -> None:
        self._marked.add(key)
        if not self._scheduled:
            self._schedule()

    def mark_all(self, keys: Iterable[str]) -> None:
        self._marked.update(keys)
        if not self._scheduled:
            self._schedule()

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
        if self._marked and not self._paused and not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._scheduled = False
        if self._paused:
            return
        now = self._clock()
        for key in [self._marked.pop() for _ in range(min(len(self._marked), _PER_TURN))]:
            try:
                wake_at, act = self._decide(key, now)
            except Exception as error:
                log.error("cannot decide", key=key, error=describe(error))
                wake_at, act = now + MAX_RETRY, False
            if wake_at is not None or key in self._timers:
                self._wake(key, wake_at, now)
            if key in self._acting:
                self._again.add(key)
            elif act:
                self._acting[key] = self._loop.create_task(self._run(key))
            elif self._failures:
                self._failures.pop(key, None)
        self._schedule()

    def _wake(self, key: str, at: float | None, now: float) -> None:
        if key in self._timers:
            if self._timers[key][0] == at:
                return
            self._timers.pop(key)[1].cancel()
        if at is not None:
            self._timers[key] = at, self._loop.call_later(at - now + 0.001, self._ring, key)

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self.mark(key)

    async def _run(self, key: str) -> None:
        try:
            await self._act(key)
            self._failures.pop(key, None)
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if failures.bit_count() == 1:  # ever more rarely
                say = log.warning if isinstance(error, CallError) else log.error
                say("will retry", key=key, failures=failures, error=describe(error))
            await asyncio.sleep(backoff(failures, error))
            self._again.add(key)
        finally:
            del self._acting[key]
        if key in self._again:
            self._again.remove(key)
            self.mark(key)
