"""One interface to the simulation's `Worker` and to the real `Session`, for their contract tests.

Both use the in-memory API server. The real one has its log in Kafka and its state in Postgres.
"""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress

from podwake.log.reader import Reader
from podwake.log.topics import Topics
from podwake.log.writer import Writer
from podwake.model.entries import PROGRESS
from podwake.runtime.loop.session import Session
from podwake.store.ownership import Ownership
from tests.simulation.cluster import Cluster
from tests.simulation.workers import Loop, Store, Worker, new_context


class Rig:
    """A subclass has `cluster`, `store`, `start`, `stop`, `step` and `skip`."""

    context = None

    @property
    def shard(self):
        return self.context.shards.get(0)

    async def until(self, condition):
        for _ in range(1500):
            if condition():
                return
            await self.step()
        raise AssertionError("it never came to hold")

    async def commits(self, count):
        """Wait for that many more commits, each of which takes the worker through its loop."""
        await self.until(lambda: self.shard)
        shard, wanted = self.shard, self.shard.commits + count
        await self.until(lambda: shard.commits >= wanted)


class Simulated(Rig):
    loop_factory = Loop

    async def __aenter__(self):
        self._loop = asyncio.get_running_loop()
        self.cluster, self.store = Cluster(self._loop.time, lambda *_: None), Store()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self, service):
        self._worker = Worker(service, self.cluster, self.store)
        self.context = self._worker.context

    async def stop(self):
        self._worker.stop()

    async def step(self):
        self.skip(0.05)
        self.cluster.prove()
        for fold in self._worker.folds:
            self._worker.read(fold, 1)
        await self._loop.rest()
        while self._loop.calls:
            self._loop.calls.pop(0).reply()
            await self._loop.rest()

    def skip(self, seconds):
        self._loop.now += seconds


class Real(Rig):
    loop_factory = None

    def __init__(self, settings, database):
        self._settings, self._database, self._topics = settings, database, Topics(settings)
        self._stack, self._sent, self._skipped = AsyncExitStack(), Counter(), 0
        layout = self._topics.create()
        self.cluster = Cluster(self._clock, lambda *_: None, layout.id)
        self.store = Ownership(database, "replica", "another worker")

    def _clock(self):
        return time.time() + self._skipped

    async def __aenter__(self):
        self._writer = await self._stack.enter_async_context(Writer(self._topics))
        return self

    async def __aexit__(self, *_):
        await self.stop()
        await self._stack.aclose()

    async def start(self, service):
        async def run():
            async with Reader(self._topics) as reader:
                await Session(self.context, self._topics, reader, None).run()

        await self._ingest()
        given = self._clock, self._settings, self._database
        self.context = new_context(service, self.cluster, *given)
        self._session = asyncio.create_task(run())

    async def stop(self):
        self._session.cancel()
        with suppress(asyncio.CancelledError):
            await self._session

    async def step(self):
        assert not self._session.done(), self._session.result()
        await self._ingest()
        await asyncio.sleep(0.05)

    def skip(self, seconds):
        self._skipped += seconds

    async def _ingest(self):
        self.cluster.prove()
        for topic, log in {**self.cluster.log, PROGRESS: self.cluster.progress}.items():
            for record in log[self._sent[topic] :]:
                self._writer.send((topic, 0), record)
            self._sent[topic] = len(log)
        await self._writer.delivered()
