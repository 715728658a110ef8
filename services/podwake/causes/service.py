"""Works off the queue of causes. `podwake run history` runs this in a process of its own."""

import asyncio
import os
from functools import partial

from podwake.explain.causes import examine
from podwake.runtime.supervise import retry_on_outage
from podwake.settings import Settings
from podwake.store import cause_queue
from podwake.store.database import Database

_POLL = 2.0


async def run(settings: Settings) -> None:
    os.nice(10)
    database = Database(settings, worker=True)
    await retry_on_outage(partial(asyncio.to_thread, database.check))
    while True:
        if not await retry_on_outage(
            partial(asyncio.to_thread, cause_queue.work, database, examine)
        ):
            await asyncio.sleep(_POLL)
