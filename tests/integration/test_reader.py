"""The log's reader, on a real broker."""

import asyncio
from dataclasses import replace

import pytest

from podwake.errors import Outage
from podwake.log import reader as module
from podwake.log.topics import Topics
from podwake.log.writer import Writer
from podwake.model.entries import Fence

STREAM = ("pods", 0)


def test_a_partition_that_stops_being_fetched_fails_the_reader(install, monkeypatch):
    monkeypatch.setattr(module, "_STALL", 1.0)
    topics, read = Topics(install().settings), []

    async def run():
        async with Writer(topics) as writer, module.Reader(topics) as reader:
            reader.follow({STREAM: module.Tap(0, lambda record, offset: read.append(record))})
            for epoch in 1, 2:
                writer.send(STREAM, Fence(epoch, 0))
                await writer.delivered()
                await reader.read()
                reader._consumer.pause(reader._consumer.assignment())

    with pytest.raises(Outage, match="does not deliver"):
        asyncio.run(run())
    assert read == [Fence(1, 0)]


def test_a_users_limit_on_messages_does_not_keep_a_reader_from_starting(install):
    settings = replace(install().settings, kafka_properties={"message.max.bytes": str(8 << 20)})

    async def run():
        async with module.Reader(Topics(settings)):
            pass

    asyncio.run(run())
