"""What a consistent read and the watch after it prove."""

import asyncio
import json
import selectors
import time
from types import SimpleNamespace

import pytest

from podwake.ingest.follower import Follower
from podwake.ingest.proof import Read
from podwake.model.entries import KindProgress
from podwake.settings import Settings


class Clock(selectors.SelectSelector):
    """Time passes only by sleeping, so that a pause of this process is no freeze to the watch."""

    now = 0.0

    def sleep(self, seconds):
        self.now += seconds

    def select(self, timeout):
        self.sleep(timeout)
        return super().select(0)


@pytest.fixture
def runner(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(time, "sleep", clock.sleep)
    return asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock))


def event(kind, revision):
    return json.dumps({"type": kind, "object": {"metadata": {"resourceVersion": str(revision)}}})


async def quiet(connection):
    await asyncio.sleep(1)
    yield [event("BOOKMARK", 2)]


async def passes_the_read(connection):
    yield [event("ADDED", 5)]


async def cut_with_events_queued(connection):
    yield [event("ADDED", 2)]
    await asyncio.sleep(1)


async def dropped(connection):
    yield [event("BOOKMARK", 2)]


async def reconnected(connection):
    connection.connects += 1
    await asyncio.sleep(1)
    yield []


async def ended_early_during_a_freeze(connection):
    await asyncio.sleep(0.01)
    time.sleep(1)  # noqa: ASYNC251
    await asyncio.sleep(0.01)
    yield []


@pytest.mark.parametrize(
    ("server", "proven"),
    [
        (quiet, True),
        (passes_the_read, True),
        (cut_with_events_queued, False),
        (dropped, False),
        (reconnected, False),
        (ended_early_during_a_freeze, False),
    ],
)
def test_a_watch_must_pass_the_read_or_stay_quiet_on_its_server(runner, server, proven):
    async def lines(*_):
        yield b""
        async for batch in server(connection):
            yield "\n".join(batch).encode()

    state, connection = KindProgress(revision=1), SimpleNamespace(lines=lines, connects=1)
    publisher = SimpleNamespace(
        kinds={"Event": state},
        slots={"Event": []},
        needs_list={},
        news=asyncio.Event(),
        writer=SimpleNamespace(room=lambda: asyncio.sleep(0)),
    )
    follower = Follower("Event", None, publisher, Settings())
    follower._project = lambda data: None
    follower._reads._read = lambda delay: asyncio.sleep(delay, Read(100, 5, False, connection, 1))

    async def follow():
        await follower._watches.follow(await follower._reads.next(), 1)

    with runner:
        runner.run(follow())
    assert state.proven_at == (100 if proven else 0)
