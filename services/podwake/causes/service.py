"""Works off the queue of causes. `podwake run history` runs this in a process of its own."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from podwake.explain.causes import examiner
from podwake.runtime.supervise import retry_on_outage
from podwake.settings import Settings
from podwake.store import cause_queue
from podwake.store.database import Database

_POLL = 3.0
_LOWEST_PRIORITY = 19


async def run(settings: Settings) -> None:
    _lower_priority()
    database = Database(settings, worker=True)
    await retry_on_outage(partial(asyncio.to_thread, database.check))
    while True:
        await retry_on_outage(partial(asyncio.to_thread, _work_off, database))
        await asyncio.sleep(_POLL)


def _work_off(database: Database) -> None:
    while cause_queue.has_work(database) and cause_queue.work(database, examiner):
        pass


def _lower_priority() -> None:
    """Call this before any thread starts: on Linux, a nice value is one thread's and its heirs'."""
    os.nice(_LOWEST_PRIORITY)
    # Outside a container, Linux first shares the CPU equally among sessions (autogroups), and a
    # nice value counts only within one. As history's child, this process has a session to itself.
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_LOWEST_PRIORITY))
