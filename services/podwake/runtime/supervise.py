"""Retrying through outages, and running tasks that all stop when one does."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import structlog

from podwake.errors import CallError, Outage
from podwake.log.topics import LogMoved

log = structlog.get_logger()

T = TypeVar("T")

_LOG_EVERY = 60.0
_TIMER_ERROR = 0.01
"""uvloop rounds timers down to milliseconds, and Retry-After is a minimum."""


class Pacer:
    """Spaces out retries, and logs an outage when it starts, every minute, and when it ends."""

    def __init__(self) -> None:
        self._failures = 0
        self._logged_at = 0.0

    async def failed(self, error: CallError) -> None:
        if not self._failures or time.monotonic() - self._logged_at > _LOG_EVERY:
            self._logged_at = time.monotonic()
            log.warning("waiting out an outage", error=str(error))
        self._failures += 1
        pause = min(0.1 * 2.0 ** min(self._failures, 8), 2.0)
        await asyncio.sleep(max(pause, error.retry_after + _TIMER_ERROR))

    def succeeded(self) -> None:
        if self._failures:
            log.info("the outage is over")
        self._failures = 0


async def retry_on_outage(
    call: Callable[[], Awaitable[T]], fatal: type[Outage] | None = LogMoved
) -> T:
    """Retry a call until it succeeds. An outage of the type `fatal` is raised instead."""
    pacer = Pacer()
    while True:
        try:
            result = await call()
        except Outage as error:
            if fatal and isinstance(error, fatal):
                raise
            await pacer.failed(error)
        else:
            pacer.succeeded()
            return result


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Run until one task ends. Then cancel the others, wait for them, and raise its error."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
