"""Runs queries for pages and for the API: within limits, and on what the caller may see."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import structlog

from podwake import metrics
from podwake.console.guard import Caller
from podwake.errors import Denied, Outage, PodwakeError
from podwake.explain import queries
from podwake.explain.answer import QueryContext
from podwake.explain.scoped import ScopedPast, sees_everything
from podwake.log.topics import Topics
from podwake.model.cluster import Cluster
from podwake.model.health import Health
from podwake.model.past import Past
from podwake.runtime import health
from podwake.runtime.fair import FairSlots
from podwake.settings import Settings, variable
from podwake.store.database import Database
from podwake.store.past import snapshot
from podwake.store.past.reader import Limits

T = TypeVar("T")

MOST_ROWS = 100_000
"""Of one read of history, and so the greatest `limit`."""
_AT_ONCE = 8
"""One caller gets half. The rest wait, which leaves Postgres' connections to the services."""
_MOST_WAITING = 200
"""Requests of one caller."""


class Busy(Outage):
    """The request got no turn."""


def narrowed(context: QueryContext) -> bool:
    """Whether what was asked so far of every namespace covers only those that the caller sees."""
    return isinstance(context.past, ScopedPast) and context.past.narrowed


class Answering:
    def __init__(self, settings: Settings, database: Database, reviewed_by: str = "") -> None:
        """`reviewed_by` is the UID of the cluster whose roles decide what callers see."""
        self.cluster = Cluster("")
        """As of the latest answer, for errors to name."""
        self._settings, self._database, self._reviewed_by = settings, database, reviewed_by
        self._topics = Topics(settings) if settings.kafka else None
        self._slots, self._threads = FairSlots(_AT_ONCE), ThreadPoolExecutor(_AT_ONCE, "answer")
        self._pending: Counter[str] = Counter()

    async def run(self, caller: Caller, work: Callable[[QueryContext], T]) -> T:
        """Call `work` in a thread, with one snapshot of history."""
        if self._pending[caller.name] >= _MOST_WAITING:
            raise Busy(f"you have {_MOST_WAITING} requests waiting: send fewer at once")
        self._pending[caller.name] += 1
        deadline = time.monotonic() + self._settings.console_timeout
        try:
            async with self._slots.hold(caller.name):
                if time.monotonic() > deadline:
                    raise Busy("the console is too busy to answer: try again")
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._threads, self._run, caller, work)
        finally:
            self._pending[caller.name] -= 1
            if not self._pending[caller.name]:
                del self._pending[caller.name]

    async def health(self, caller: Caller, enforce: Collection[str] = ()) -> Health:
        def authorize(context: QueryContext) -> None:
            if caller.rights and not caller.rights.lists_everywhere("Pod"):
                raise Denied("podwake's health needs permission to list pods in every namespace")

        await self.run(caller, authorize)
        if self._topics is None:
            raise Outage(f"podwake's health is read from the log too: set {variable('kafka')}")
        settings = replace(self._settings, enforce=self._settings.enforce.union(enforce))
        return await health.check(settings, self._database, self._topics)

    async def start(self) -> None:
        """Raise if the database is unusable, and learn its cluster."""
        await asyncio.to_thread(self._database.check)
        await self.run(Caller(""), lambda context: None)

    def _run(self, caller: Caller, work: Callable[[QueryContext], T]) -> T:
        settings, rights = self._settings, caller.rights
        if rights and sees_everything(rights):
            rights = None
        try:
            with snapshot(self._database, Limits(settings.console_timeout, MOST_ROWS)) as stored:
                past: Past = ScopedPast(stored, rights) if rights else stored
                context = queries.new_context(past, time.time(), settings.stale_after)
                self._check(context.cluster)
                return work(context)
        except Outage as error:
            if not rights:
                raise
            # The message names Postgres' address, which may hold a namespace.
            structlog.get_logger().warning("cannot answer", error=str(error))
            raise Outage("podwake cannot answer just now: the console's log says why") from None

    def _check(self, cluster: Cluster) -> None:
        if self._reviewed_by and cluster.uid not in ("", self._reviewed_by):
            raise PodwakeError(
                "the console signs callers in with another cluster than its database is about: "
                "switch its kubeconfig's context"
            )
        self.cluster = cluster
        metrics.name_cluster(cluster.name)
