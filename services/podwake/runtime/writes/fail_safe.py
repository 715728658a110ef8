"""Applies a service's `FailSafe`, such as closing budgets, using the API server alone.

It is for when Kafka, Postgres or other workers have failed, so it needs no partition and no token.
"""

import asyncio
import time
from typing import Protocol

import structlog

from podwake.errors import ApiError, CallError
from podwake.kinds.paths import path
from podwake.kube.watch import pages
from podwake.kube.writable import WritableClient
from podwake.log.topics import partition_of
from podwake.runtime.api import AT_ONCE, FailSafe
from podwake.runtime.effects import PatchStatus
from podwake.runtime.writes.gate import Gate
from podwake.runtime.writes.status_writes import send_status

log = structlog.get_logger()


class Freshness(Protocol):
    def by_partition(self) -> list[float]:
        """For every partition, up to when some worker is known to have kept it up to date."""


class FailSafeLoop:
    def __init__(
        self, rule: FailSafe, api: WritableClient, gate: Gate, freshness: Freshness, limit: float
    ) -> None:
        self._rule = rule
        self._api = api
        self._gate = gate
        self._freshness = freshness
        self._limit = limit

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._limit / 60)
            if any(self._stale()) and not self._gate.closed():
                try:
                    if await self._write_all():
                        await asyncio.sleep(self._limit / 6)
                except CallError as error:
                    log.warning("cannot close the budgets", error=str(error))

    def _stale(self) -> list[bool]:
        since = time.time() - self._limit
        return [at < since for at in self._freshness.by_partition()]

    async def _write_all(self) -> bool:
        """Return whether every object of the stale partitions is now safe."""
        landed: list[bool] = []
        async for _, items in pages(self._api, path(self._rule.kind)):
            stale, now = self._stale(), time.time()
            writes = [
                write
                for write in filter(None, (self._rule.write(item, now) for item in items))
                if stale[partition_of(write.subject.namespace, len(stale))]
            ]
            for start in range(0, len(writes), AT_ONCE):
                landed += await asyncio.gather(*map(self._write, writes[start : start + AT_ONCE]))
        if landed:
            log.warning("closed budgets, since the view of them is stale", count=sum(landed))
        return all(landed)

    async def _write(self, write: PatchStatus) -> bool:
        try:
            await send_status(self._api, write)
        except ApiError:
            return False
        return True
