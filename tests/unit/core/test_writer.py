"""The log's writer, on delivery reports that a real broker cannot be made to give at will."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from podwake.kinds.namespace import Namespace
from podwake.log import writer as module
from podwake.log.handoff import Handoff
from podwake.model.entries import Entry, Fence

STREAM = ("namespaces", 0)
TOPICS = SimpleNamespace(name=str, config=lambda fixed, **_: fixed, reaching=nullcontext)


@pytest.fixture
def acknowledge(monkeypatch):
    """Has the next records reported as delivered, at the given offsets."""
    waiting, offsets = [], []

    def poll(timeout):
        while waiting and offsets:
            waiting.pop(0)(None, SimpleNamespace(offset=lambda: offsets.pop(0)))

    producer = SimpleNamespace(produce=lambda *record: waiting.append(record[-1]), poll=poll)
    monkeypatch.setattr(module, "Producer", lambda config: producer)
    return lambda *given: offsets.extend(given)


def test_a_record_acknowledged_with_no_offset_is_counted_and_fetched(acknowledge):
    handoff, heard = Handoff(), []

    async def run():
        writer = module.Writer(TOPICS, handoff)
        acknowledge(7, None)
        for epoch in 1, 2:
            writer.send(STREAM, Fence(epoch, 0))
        await writer.delivered()
        return writer.tail(STREAM).end

    with handoff.listening(lambda delivered: heard.append(delivered and delivered.offset)):
        assert asyncio.run(run()) == 9
    assert heard == [7, None]
    assert not handoff.ends


def test_a_few_large_records_fill_the_queue(acknowledge, monkeypatch):
    monkeypatch.setattr(module, "_MAX_QUEUED_BYTES", 1500)
    large = Entry(1, 0, "CHANGED", Namespace(name="n", uid="u", labels={"a": "b" * 1000}))

    async def run():
        writer = module.Writer(TOPICS)
        writer.send(STREAM, large)
        await writer.room()
        writer.send(STREAM, large)
        room = asyncio.create_task(writer.room())
        assert not (await asyncio.wait([room], timeout=0.05))[0]
        acknowledge(0)
        await asyncio.wait_for(room, 60)

    asyncio.run(run())
