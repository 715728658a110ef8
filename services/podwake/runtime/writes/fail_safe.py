"""Applies a service's `FailSafe`, such as closing budgets, using the API server alone.

It is for when Kafka, Postgres or other workers have failed, so it needs no partition and no token.
"""

import asyncio
import time
from functools import partial
from typing import Protocol

import structlog

from podwake.errors import CallError, Outage, Refusal
from podwake.kinds.base import Object
from podwake.kinds.paths import path, path_of
from podwake.kube.watch import pages
from podwake.kube.writable import WritableClient
from podwake.log.topics import partition_of
from podwake.runtime.api import AT_ONCE, FailSafe
from podwake.runtime.calls import Calls, brief
from podwake.runtime.effects import PatchStatus
from podwake.runtime.fair import FairSlots
from podwake.runtime.writes.gate import Gate
from podwake.runtime.writes.status_writes import send_status
from podwake.telemetry import describe

log = structlog.get_logger()


class Freshness(Protocol):
    def by_partition(self) -> list[float]:
        """For every partition, up to when some worker is known to have kept it up to date."""


class FailSafeLoop:
    def __init__(
        self, rule: FailSafe, api: WritableClient, calls: Calls, gate: Gate, limit: float
    ) -> None:
        self.failure = ""
        """Why the latest attempt left some object unsafe. Empty while no partition is stale."""
        self._rule = rule
        self._api = api
        self._calls = calls
        self._gate = gate
        self._limit = limit
        self._slots = FairSlots(4 * AT_ONCE, reserve=4 * AT_ONCE)

    async def run(self, freshness: Freshness) -> None:
        while True:
            await asyncio.sleep(self._limit / 60)
            if not any(self._stale(freshness)) or self._gate.closed():
                self.failure = ""
                continue
            errors = await self._write_all(freshness)
            # After a conflict the object is read again at once. That is no failure.
            failed = [e for e in errors if not (isinstance(e, Refusal) and e.outdated)]
            self._report(failed)
            if len(failed) == len(errors):
                await asyncio.sleep(self._limit / (30 if failed else 6))

    def _report(self, failed: list[Exception]) -> None:
        """An outage fails `status` too, but ends by itself, so it is logged as a warning."""
        before, self.failure = self.failure, ""
        if failed:
            worst = min(failed, key=lambda error: isinstance(error, Outage))
            self.failure = f"cannot close budgets ({brief(worst)})"
            if self.failure != before:
                say = log.warning if isinstance(worst, Outage) else log.error
                say("cannot close budgets", count=len(failed), error=describe(worst))

    async def apply_to(self, subject: Object) -> None:
        """Make one object safe, however fresh its partition is."""
        found = await self._calls.make("read", partial(self._api.find, path_of(subject)), 0)
        write = self._rule.write(found, time.time()) if found else None
        if write and write.subject.uid == subject.uid and (error := await self._write(write)):
            raise error

    def _stale(self, freshness: Freshness) -> list[bool]:
        since = time.time() - self._limit
        return [at < since for at in freshness.by_partition()]

    async def _write_all(self, freshness: Freshness) -> list[Exception]:
        """Make every object of the stale partitions safe. No error or delay holds up the others."""
        errors: list[Exception] = []
        sending = []

        async def start_writes() -> None:
            async for _, items in pages(self._api, path(self._rule.kind)):
                stale, now = self._stale(freshness), time.time()
                for item in items:
                    try:
                        write = self._rule.write(item, now)
                    except Exception as error:
                        errors.append(error)
                        continue
                    if write and stale[partition_of(write.subject.namespace, len(stale))]:
                        sending.append(asyncio.create_task(self._write(write)))

        try:
            await self._calls.make("read", start_writes, 0)
        except CallError as error:
            errors.append(error)
        results = await asyncio.gather(*sending)
        if closed := results.count(None):
            log.warning("closed budgets, since the view of them is stale", count=closed)
        return [*errors, *filter(None, results)]

    async def _write(self, write: PatchStatus) -> CallError | None:
        try:
            async with self._slots.hold(write.subject.namespace):
                await self._calls.make("write", partial(send_status, self._api, write), 0)
        except CallError as error:
            return error
        return None
