"""Closes the budgets that no worker is keeping up to date, using the API server alone."""

import asyncio
from contextlib import suppress

import structlog

from podwake.controllers.disruption import live
from podwake.controllers.disruption.rules import Status
from podwake.errors import ApiError, CallError
from podwake.kinds.budget import BUDGET, Budget, project_budget
from podwake.kinds.paths import path, path_of
from podwake.kube.watch import pages
from podwake.log.topics import partition_of
from podwake.runtime.loop.context import Context
from podwake.runtime.supervise import together
from podwake.runtime.writes.pod_writes import AT_ONCE
from podwake.runtime.writes.status_writes import conditional
from podwake.store import ownership

log = structlog.get_logger()

_WHY = "podwake's view of the cluster is stale"


async def run(context: Context) -> None:
    if not context.gate.asked:
        await asyncio.Future()
    closer = Closer(context)
    await together(closer.follow_others(), closer.guard())


class Closer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._limit = context.settings.stale_after
        self._started_at = context.clock()
        self._served_at: dict[int, float] = {}

    async def follow_others(self) -> None:
        """Other workers' partitions count as served for as long as Postgres says so."""
        context = self._context
        while True:
            if len(context.shards) < context.partitions:
                with suppress(CallError):
                    asked = asyncio.to_thread(ownership.freshness, context.database, "disruption")
                    self._note(await asked)
            await asyncio.sleep(self._limit / 10)

    async def guard(self) -> None:
        context = self._context
        while True:
            await asyncio.sleep(self._limit / 60)
            self._note(
                {p: min(s.cursor.fresh_at, s.confirmed_at) for p, s in context.shards.items()}
            )
            if self._stale() and not context.gate.closed():
                try:
                    if await self._close_all():
                        await asyncio.sleep(self._limit / 6)
                except CallError as error:
                    log.warning("cannot close the budgets", error=str(error))

    def _note(self, served_at: dict[int, float]) -> None:
        for partition, at in served_at.items():
            self._served_at[partition] = max(at, self._served_at.get(partition, 0))

    def _stale(self) -> set[int]:
        since = self._context.clock() - self._limit
        return {
            partition
            for partition in range(self._context.partitions)
            if (self._served_at.get(partition) or self._started_at) < since
        }

    async def _close_all(self) -> bool:
        """Return whether every one is now closed."""
        done = []
        async for _, items in pages(self._context.api, path(BUDGET)):
            stale = self._stale()
            # With healthy pods on record, the eviction API would still let unready ones go.
            budgets = [
                budget
                for budget in map(project_budget, items)
                if (budget.disruptions_allowed or budget.current_healthy)
                and partition_of(budget.namespace, self._context.partitions) in stale
            ]
            for start in range(0, len(budgets), AT_ONCE):
                done += await asyncio.gather(*map(self._close, budgets[start : start + AT_ONCE]))
        if done:
            log.warning("closed budgets, since the view of them is stale", count=sum(done))
        return all(done)

    async def _close(self, budget: Budget) -> bool:
        closed = Status(
            budget.expected_pods, budget.desired_healthy, 0, 0, budget.disrupted_pods, _WHY
        )
        body = conditional(budget, live.status_patch(budget, closed, self._context.clock()))
        try:
            await self._context.api.patch(path_of(budget, "status"), body)
        except ApiError:
            return False
        return True
