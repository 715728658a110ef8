"""Tasks that make a service start again when the topics or the clock void the state it holds."""

import asyncio
import time
from functools import partial

from podwake.errors import Outage
from podwake.log.topics import Layout, LogMoved, Topics
from podwake.model.clock import TOLERANCE
from podwake.runtime.supervise import retry_on_outage

_CHECK_LOG_EVERY = 5.0


async def watch_layout(topics: Topics, layout: Layout) -> None:
    """Raise once the topics are no longer these."""
    while True:
        await asyncio.sleep(_CHECK_LOG_EVERY)
        if await retry_on_outage(partial(asyncio.to_thread, topics.layout)) != layout:
            raise LogMoved("the topics were recreated")


async def watch_clock() -> None:
    """Raise once the clock is set back, so that the caller starts again.

    Every time that the caller holds is then in the future: its proofs would not age, and its
    deadlines would not pass. A step forward only makes them expire early, which is safe.
    """
    offset = time.time() - time.monotonic()
    while True:
        await asyncio.sleep(0.5)
        # In this order, a pause between the two readings cannot pass for a step back now.
        elapsed, now = time.monotonic(), time.time()
        if (step := offset - (now - elapsed)) > TOLERANCE:
            raise Outage(f"this host's clock was set back by {step:.0f} s")
        offset = now - time.monotonic()
