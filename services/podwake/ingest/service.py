"""The ingest service. One process is active; the others stand by in its consumer group."""

import asyncio
import time
from functools import partial

import structlog

from podwake import metrics
from podwake.errors import ApiError
from podwake.ingest.follower import Follower
from podwake.ingest.proof import probe_path
from podwake.ingest.publisher import Publisher
from podwake.kinds.registry import KINDS
from podwake.kube import access
from podwake.kube.client import Client
from podwake.log.handoff import IN_PROCESS
from podwake.log.membership import Membership
from podwake.log.reader import Reader, Tap, read_claims
from podwake.log.topics import Layout, Topics
from podwake.log.writer import Writer
from podwake.model.cluster import Cluster
from podwake.model.entries import PROGRESS, Fence, Record
from podwake.runtime.supervise import retry_on_outage, together
from podwake.runtime.watchdogs import watch_clock, watch_layout
from podwake.settings import Settings

log = structlog.get_logger()

_REPORTS_A_WATCH = 5
_LOOK_FOR_FOREIGN_EVERY = 5.0


async def run(settings: Settings) -> None:
    topics = Topics(settings)
    await asyncio.to_thread(topics.layout)
    async with Client(settings.kubeconfig or None, settings.context or None) as api:
        cluster = Cluster.named(await access.cluster_uid(api), settings.cluster_name)
        metrics.name_cluster(cluster.name)
        ingest = Ingest(settings, topics, api, cluster.uid)
        await _check_permissions(api)
        metrics.STANDINGS["ingest"] = ingest.standing
        log.info("started")
        await retry_on_outage(ingest.session, fatal=None)


async def _check_permissions(api: Client) -> None:
    """Probe each required kind with a GET, because an access review would be a write."""
    for kind in (name for name, declared in KINDS.items() if declared.required):
        try:
            await access.when_served(api, partial(api.find, probe_path(kind)))
        except ApiError as error:
            if error.status in (401, 403):
                raise


class Ingest:
    def __init__(self, settings: Settings, topics: Topics, api: Client, cluster: str) -> None:
        self._settings = settings
        self._topics = topics
        self._api = api
        self._cluster = cluster
        self._publisher: Publisher | None = None
        self._allowed: set[str] = set()
        self._chosen = asyncio.Event()
        self._deposed = asyncio.Event()

    def standing(self) -> metrics.Standing:
        if self._publisher is None:
            return metrics.Standing(0, None, ready=True)
        fresh_at = self._publisher.progress().proven_at(KINDS)
        return metrics.Standing(
            partitions=1,
            fresh_at=fresh_at,
            ready=time.time() - fresh_at < self._settings.fresh_within,
            clock_offset=self._publisher.clock_skew,
            clock_reference="the API server",
        )

    async def session(self) -> None:
        layout = await asyncio.to_thread(self._topics.layout)
        if previous := (await read_claims(self._topics, layout))[0].latest:
            access.same_cluster(self._cluster, previous.cluster)
        self._chosen.clear()

        async def assigned(partitions: set[int]) -> None:
            self._chosen.set()

        async def revoked(partitions: set[int]) -> None:
            self._chosen.clear()
            self._deposed.set()

        membership = Membership(self._topics, "ingest", PROGRESS)
        await together(
            membership.hold(assigned, revoked),
            self._serve(layout),
            watch_layout(self._topics, layout),
            watch_clock(),
        )

    async def _serve(self, layout: Layout) -> None:
        async def until_deposed() -> None:
            await self._deposed.wait()

        while True:
            await self._chosen.wait()
            self._deposed.clear()
            try:
                await together(self._term(layout), until_deposed())
            finally:
                self._publisher = None
            log.warning("no longer the active ingest")
            await asyncio.sleep(1)  # give the consumer group time to settle who is active

    async def _term(self, layout: Layout) -> None:
        async with Writer(self._topics, IN_PROCESS) as writer, Reader(self._topics) as reader:
            publisher = Publisher(self._topics, layout, writer, self._cluster)
            claims_from = await publisher.begin(self._settings.relist_every)
            self._publisher = publisher
            log.info("active", epoch=publisher.epoch)
            followers = [Follower(k, self._api, publisher, self._settings) for k in KINDS]
            await together(
                *(follower.run(self._allowed) for follower in followers),
                self._report(publisher),
                self._look_for_foreign(publisher),
                self._look_for_claims(reader, publisher.epoch, claims_from),
            )

    async def _report(self, publisher: Publisher) -> None:
        while True:
            await publisher.news.wait()
            publisher.news.clear()
            if await publisher.report():
                await asyncio.sleep(self._settings.watch_time / _REPORTS_A_WATCH)

    async def _look_for_foreign(self, publisher: Publisher) -> None:
        while True:
            await asyncio.sleep(_LOOK_FOR_FOREIGN_EVERY)
            await retry_on_outage(publisher.find_foreign_records)

    async def _look_for_claims(self, reader: Reader, epoch: int, begin: int) -> None:
        def check(record: Record, offset: int) -> None:
            if isinstance(record, Fence) and record.epoch > epoch:
                self._deposed.set()

        reader.follow({(PROGRESS, 0): Tap(begin, check)})
        while True:
            await reader.read()
