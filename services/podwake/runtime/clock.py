"""Notices that this host's clock has been set back."""

import asyncio
import time

from podwake.errors import Outage
from podwake.model.clock import TOLERANCE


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
