"""The log's reader, on a real broker."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from podwake.errors import Outage
from podwake.ingest.publisher import Publisher
from podwake.log import reader as module
from podwake.log.codec import Codec
from podwake.log.handoff import Handoff
from podwake.log.topics import TOPICS, TailLost, Topics
from podwake.log.writer import Writer
from podwake.model.entries import Fence

STREAM = ("pods", 0)


@pytest.fixture
def topics(install):
    return Topics(install().settings)


class Pair:
    """A writer and a reader in one process."""

    def __init__(self, writer, reader):
        self.writer, self.reader, self.epochs = writer, reader, []
        reader.follow({STREAM: module.Tap(0, lambda fence, _: self.epochs.append(fence.epoch))})

    async def write(self, *epochs, writer=None):
        for epoch in epochs:
            (writer or self.writer).send(STREAM, Fence(epoch, 0))
        await (writer or self.writer).delivered()

    async def read(self, last):
        async with asyncio.timeout(60):
            while last not in self.epochs:
                await self.reader.read()

    @property
    def fetching(self):
        return bool(self.reader._fetcher.assigned)


@asynccontextmanager
async def paired(topics, handoff):
    """Yields once the reader has fetched the record 0, and so is level with the writer."""
    async with Writer(topics, handoff) as writer, module.Reader(topics, handoff=handoff) as reader:
        pair = Pair(writer, reader)
        await pair.write(0)
        await pair.read(0)
        yield pair


def test_every_partition_has_a_leader_as_soon_as_the_topics_are_created(install):
    podwake = install()
    podwake.delete_topics()
    podwake.given["topic_prefix"] += "-new"
    topics = Topics(podwake.settings)
    layout = topics.create()
    streams = [stream for topic in TOPICS for stream in layout.streams(topic)]
    assert topics.ends(streams) == dict.fromkeys(streams, 0)


def test_a_partition_that_stops_being_fetched_fails_the_reader(topics, monkeypatch):
    monkeypatch.setattr(module, "_STALL", 1.0)

    async def run():
        async with paired(topics, None) as pair:
            consumer = pair.reader._fetcher._consumer
            consumer.pause(consumer.assignment())
            await pair.write(1)
            await pair.read(1)

    with pytest.raises(Outage, match="does not deliver"):
        asyncio.run(run())


def test_a_users_limit_on_messages_does_not_keep_a_reader_from_starting(install):
    settings = replace(install().settings, kafka_properties={"message.max.bytes": str(8 << 20)})

    async def run():
        async with paired(Topics(settings), None) as pair:
            return pair.epochs

    assert asyncio.run(run()) == [0]


def test_handoff_keeps_the_logs_order_through_other_writers_and_overflow(topics, monkeypatch):
    monkeypatch.setattr(module, "_INBOX_RECORDS", 3)
    handoff = Handoff()

    async def run():
        async with paired(topics, handoff) as pair, Writer(topics) as other:
            await pair.write(1, 2)
            await pair.read(2)
            assert not pair.fetching
            await pair.write(3, writer=other)
            await pair.write(4)
            await pair.read(4)
            await pair.write(*range(5, 15))
            await pair.read(14)
            await pair.write(15)
            await pair.read(15)
            assert not pair.fetching
            handoff.stop()
            await pair.write(16, writer=other)
            await pair.read(16)
            return pair.epochs

    assert asyncio.run(run()) == list(range(17))


def test_a_record_that_was_handed_off_and_then_lost_by_kafka_fails_the_reader(topics):
    handoff = Handoff()

    async def run():
        async with paired(topics, handoff) as pair, Writer(topics) as successor:
            lost = Fence(1, 0)
            handoff.give((topics.name("pods"), 0), 1, Codec().encode(lost), lost)
            await pair.read(1)
            handoff.stop()
            await pair.write(2, 3, writer=successor)
            await pair.read(3)

    with pytest.raises(TailLost):
        asyncio.run(run())


def test_another_writers_record_is_read_although_ingest_writes_no_more_there(topics):
    handoff = Handoff()

    async def run():
        async with Writer(topics, handoff) as writer, Writer(topics) as deposed:
            publisher = Publisher(topics, topics.layout(), writer, "cluster")
            await publisher.begin(relist_every=3600)
            async with module.Reader(topics, handoff=handoff) as reader:
                pair = Pair(writer, reader)
                await pair.read(publisher.epoch)
                assert not pair.fetching
                await pair.write(1, writer=deposed)
                await publisher.find_foreign_records()
                await pair.read(1)
                assert pair.epochs == [publisher.epoch, 1]

    asyncio.run(run())
