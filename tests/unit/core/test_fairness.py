"""Slots and CPU time are shared among namespaces."""

import asyncio
import threading
import time

import pytest

from podwake.runtime.effects import Compute, Withheld
from podwake.runtime.fair import FairSlots
from podwake.runtime.loop.computing import Computing
from podwake.runtime.loop.work_queue import WorkQueue


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


def test_busy_namespaces_leave_room_and_cancelled_waiters_leak_no_slot():
    async def story():
        slots, holding = FairSlots(16), []

        async def hold(namespace):
            async with slots.hold(namespace):
                holding.append(namespace)
                await asyncio.Event().wait()

        for _ in range(2):
            holding.clear()
            tasks = [asyncio.create_task(hold(n)) for n in "a" * 50 + "b" * 50 + "c"]
            await settle()
            assert "".join(holding) == "a" * 8 + "b" * 4 + "c"
            for task in tasks:
                task.cancel()
            await settle()

    asyncio.run(story())


def test_slow_namespaces_that_arrive_in_turn_leave_the_reserve_to_others():
    async def story():
        slots, holding, tasks = FairSlots(16, reserve=16), [], []

        async def hold(namespace):
            async with slots.hold(namespace):
                holding.append(namespace)
                await asyncio.Event().wait()

        for namespace in range(30):
            tasks += [asyncio.create_task(hold(namespace)) for _ in range(20)]
            await settle()
        assert holding == [0] * 8 + [1] * 4 + [2] * 2 + [*range(3, 21)]

    asyncio.run(story())


def test_a_key_is_decided_before_another_namespaces_backlog_of_slow_keys():
    async def story():
        decided = []

        def decide(key, now):
            decided.append(key)
            time.sleep(0.001)

        queue = WorkQueue(time.time, decide, None, lambda key: key.partition("/")[0])
        queue.pause(False)
        queue.mark_all(f"busy/{n}" for n in range(100_000))
        await asyncio.sleep(0)
        before = len(decided)
        assert before < 100
        queue.mark_all(["quiet/1"])
        await settle()
        queue.close()
        assert decided.index("quiet/1") <= before + 1

    asyncio.run(story())


def test_waiting_namespaces_are_served_in_turn():
    async def story():
        slots, served = FairSlots(1), []

        async def use(namespace):
            async with slots.hold(namespace):
                served.append(namespace)
                await asyncio.sleep(0)

        await asyncio.gather(*map(use, "aaaabbc"))
        assert "".join(served) == "aabcaba"

    asyncio.run(story())


def test_endless_computations_give_way_and_end_with_their_objects():
    async def story():
        computing, began, deleted = Computing(), threading.Event(), threading.Event()

        def endless(checkpoint):
            began.set()
            while True:
                checkpoint()

        hogs = [
            asyncio.create_task(computing.run(Compute(endless), "a", lambda: not deleted.is_set()))
            for _ in range(32)
        ]
        await asyncio.to_thread(began.wait)
        assert await computing.run(Compute(lambda _: 42), "b", lambda: True) == 42
        deleted.set()
        for hog in hogs:
            with pytest.raises(Withheld):
                await hog

    asyncio.run(asyncio.wait_for(story(), 60))
