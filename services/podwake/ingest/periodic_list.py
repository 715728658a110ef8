"""The periodic list, which checks the log against the cluster while the watch goes on."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from podwake.ingest.publisher import Slot
from podwake.kinds.base import Object

Listing = tuple[int, dict[Slot, dict[str, Object]]]
"""A list's revision, and its objects by slot and UID."""


class PeriodicList:
    def __init__(self, list_all: Callable[[], Awaitable[Listing]]) -> None:
        async def timed() -> tuple[Listing, float]:
            return await list_all(), time.time()

        self.task = asyncio.create_task(timed())
        self.watched: set[str] = set()
        """The UIDs that the watch has reported since the list began."""


def merge(
    listed: dict[str, Object], logged: dict[str, Object], watched: set[str], widened: bool
) -> int:
    """Bring `listed` up to date with the watch, and count the changes that the watch lost.

    A difference in an object that the watch has not reported since the list began is a lost change,
    unless a new projection explains it. With `widened`, that projection keeps objects which the old
    one left out.
    """
    lost = 0
    for uid in listed.keys() | logged.keys():
        old, new = logged.get(uid), listed.get(uid)
        if uid in watched or (old and new and old.same_state(new)):
            if old:
                listed[uid] = old
            else:
                del listed[uid]
        elif not (new and (old.reprojected_as(new) if old else widened)):
            lost += 1
    return lost
