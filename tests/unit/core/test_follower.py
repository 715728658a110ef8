"""What a watch proves."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from podwake.ingest.follower import Follower
from podwake.model.entries import KindProgress
from podwake.settings import Settings

BOOKMARK = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}


@pytest.mark.parametrize(("stays_open", "kafka_takes", "proven"), [(1, 0, True), (0, 1, False)])
def test_a_dropped_watch_proves_nothing_though_its_end_is_read_on_time(
    stays_open, kafka_takes, proven
):
    async def lines(*_):
        yield [json.dumps(BOOKMARK).encode()]
        await asyncio.sleep(stays_open)

    state = KindProgress(revision=1)
    publisher = SimpleNamespace(
        kinds={"Pod": state},
        slots={"Pod": []},
        needs_list={},
        news=asyncio.Event(),
        writer=SimpleNamespace(room=lambda: asyncio.sleep(kafka_takes)),
    )
    asyncio.run(Follower("Pod", SimpleNamespace(lines=lines), publisher, Settings())._watch(1))
    assert bool(state.proven_at) == proven
