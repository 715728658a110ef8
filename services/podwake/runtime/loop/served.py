"""Tracks how recently each of a service's partitions was kept up to date, by any worker."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from podwake.errors import Outage
from podwake.model.clock import in_future
from podwake.runtime.loop.context import Context
from podwake.store import ownership


class Served:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._started_at = context.clock()
        self._served_at: dict[int, float] = {}

    def by_partition(self) -> list[float]:
        """A partition of which nothing is known yet counts from this worker's start."""
        context = self._context
        self._note({p: min(s.fresh_at, s.confirmed_at) for p, s in context.shards.items()})
        return [self._served_at.get(p) or self._started_at for p in range(context.partitions)]

    async def follow_others(self) -> None:
        """Other workers' partitions count as served for as long as Postgres says so."""
        context = self._context
        while True:
            if len(context.shards) < context.partitions:
                with suppress(Outage):
                    asked = context.database, context.service.name
                    self._note(await asyncio.to_thread(ownership.freshness, *asked))
            await asyncio.sleep(context.settings.stale_after / 10)

    def _note(self, served_at: Mapping[int, float]) -> None:
        now = self._context.clock()
        self._started_at = min(self._started_at, now)
        for partition in served_at.keys() | self._served_at.keys():
            times = served_at.get(partition, 0), self._served_at.get(partition, 0)
            self._served_at[partition] = max(0 if in_future(at, now) else at for at in times)
