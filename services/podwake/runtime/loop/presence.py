"""A worker's heartbeat, and what it learns from it of the service's other workers."""

import asyncio
import time
from contextlib import suppress

import structlog

from podwake import metrics
from podwake.errors import Outage
from podwake.model.roster import SILENT_AFTER
from podwake.runtime.children import CRASHES
from podwake.runtime.loop.context import Context
from podwake.store.health import Heartbeat
from podwake.telemetry import PROCESS

log = structlog.get_logger()

_BEAT_EVERY = 2.5


class Presence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._enforce = context.gate.asked
        self._heartbeat = Heartbeat(context.database, context.service.name, PROCESS, self._enforce)
        self._beaten = asyncio.Condition()
        self._pause = min(_BEAT_EVERY, 1.5 * context.settings.watch_time)

    async def register(self) -> None:
        """Call this before any other method."""
        await asyncio.to_thread(self._heartbeat.register)
        await self._beat()

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(self._pause)
                with suppress(Outage):  # the session logs outages of Postgres
                    await self._beat()
        finally:
            with suppress(Outage, TimeoutError):
                await asyncio.wait_for(asyncio.to_thread(self._heartbeat.beat, stopped=True), 1)

    @property
    def standing_by(self) -> bool:
        """An observer takes no partition while an enforcer lives: nobody would enforce in it."""
        return not self._enforce and self._roster.has_enforcer()

    async def until_displaced(self) -> None:
        async with self._beaten:
            await self._beaten.wait_for(lambda: self.standing_by)

    async def until_needed(self) -> None:
        while self.standing_by:
            log.info("standing by while another worker is told to enforce")
            async with self._beaten:
                await self._beaten.wait_for(lambda: not self.standing_by)
            # After an outage of Postgres, an enforcer looks dead until its next heartbeat.
            await asyncio.sleep(2 * _BEAT_EVERY)

    def standing(self) -> metrics.Standing:
        context = self._context
        shards = context.shards.values()
        why_not_ready = self._why_not_ready()
        return metrics.Standing(
            partitions=len(shards),
            fresh_at=min((shard.cursor.fresh_at for shard in shards), default=None),
            ready=not why_not_ready,
            why_not_ready=why_not_ready,
            told_to_enforce=self._enforce,
            should_enforce=self._roster.should_enforce() and not self.standing_by,
            why_not_enforcing=self._why_not_enforcing() or why_not_ready,
            clock_offset=self._clock_offset,
        )

    async def _beat(self) -> None:
        self._roster = await asyncio.to_thread(self._heartbeat.beat, self._problem())
        self._beaten_at = time.monotonic()
        (own,) = (worker for worker in self._roster.workers if worker.worker == PROCESS)
        self._clock_offset = own.clock - own.seen_at
        async with self._beaten:
            self._beaten.notify_all()

    def _problem(self) -> str:
        """What is wrong that its partitions' rows do not show."""
        if crashes := CRASHES.get(self._context.service.name):
            return crashes.problem(time.monotonic())
        return self._context.enforcer.problem()

    def _why_not_ready(self) -> str:
        shards = self._context.shards.values()
        if time.monotonic() - self._beaten_at > SILENT_AFTER:
            return "cannot use Postgres"
        if not all(shard.ready for shard in shards):
            return "catching up"
        if not all(shard.fresh for shard in shards):
            return "the log is stale"
        if not shards and not self.standing_by:  # idle is fine only if others do the work
            others = [p for p in self._roster.served() if p.worker != PROCESS]
            if not others or len(others) < self._context.partitions:
                return "waiting for partitions"
        return ""

    def _why_not_enforcing(self) -> str:
        context = self._context
        if not self._enforce:
            return "no worker that is told to enforce is running"
        reasons = (shard.why_not_enforcing() for shard in context.shards.values())
        return context.gate.closed() or self._problem() or next(filter(None, reasons), "")
