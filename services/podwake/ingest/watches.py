"""The watches of one kind, and what their ends show. `proof` explains the rules."""

import asyncio
import time
from collections.abc import Callable
from enum import Enum, auto

from podwake.errors import Unreachable
from podwake.ingest.proof import Read, Reads
from podwake.ingest.publisher import Publisher
from podwake.kinds.paths import path
from podwake.kube.connection import Connection
from podwake.kube.watch import WatchEvent, watch

_READ_AHEAD = 0.25
"""How long before a watch ends the next consistent read begins."""
_EMPTY_ANSWERS = 3
"""After this many watches that end at once, their revision counts as expired."""
_BURST = 12
_SPACING = 0.008
"""After a burst, a watch is read at this spacing, since a batch costs as much as many events."""
_MOST_SPACING = 0.06
_LARGE_BATCH = 100


class _Ended(Enum):
    QUIET = auto()
    """The watch ran its full time without an event."""
    ON_TIME = auto()
    DROPPED = auto()
    """The server ended it early, as a busy one does in a burst."""


class Watches:
    def __init__(
        self,
        kind: str,
        publisher: Publisher,
        reads: Reads,
        ingest: Callable[[list[WatchEvent]], None],
        prove: Callable[[float], None],
    ) -> None:
        self._kind = kind
        self._path = path(kind)
        self._publisher = publisher
        self._state = publisher.kinds[kind]
        self._reads = reads
        self._ingest = ingest
        self._prove = prove
        self._bookmarked = False
        self._quiet_revision = 0
        self._empty_answers = 0

    async def follow(self, read: Read, seconds: int) -> None:
        """Watch for a second, to prove the read, and if that does, for the rest of `seconds`."""
        rest = seconds - 1
        if not rest:
            self._reads.schedule(1 - _READ_AHEAD)
        ended = await self._watch(read.connection, 1)
        if ended is _Ended.QUIET and read.same_server:
            self._prove(read.at)
            self._skip_quiet_revisions(read)
        if rest and ended is not _Ended.DROPPED and self._state.proven_at >= read.at:
            self._reads.schedule(rest - _READ_AHEAD)
            ended = await self._watch(read.connection, rest)
        if ended is _Ended.DROPPED:
            await self._reads.unschedule()

    def _skip_quiet_revisions(self, read: Read) -> None:
        """Keep the revision ahead of etcd's compaction, for a kind that gets no bookmarks.

        Events get none, as they have no watch cache. The revision stays one proof behind, so that a
        cache that is briefly late loses nothing, even on a server whose reads bypass that cache.
        """
        if not self._bookmarked and self._state.revision < self._quiet_revision <= read.revision:
            self._state.revision = self._quiet_revision
        self._quiet_revision = read.revision

    async def _watch(self, connection: Connection, seconds: int) -> _Ended:
        began, revision, next_at, quiet = time.monotonic(), self._state.revision, 0.0, True
        awake: asyncio.Task[None] | None = None
        try:
            async for events in watch(connection, self._path, revision, seconds):
                awake = awake or asyncio.create_task(_stay_awake())
                bookmarks = sum(event.type == "BOOKMARK" for event in events)
                self._bookmarked |= bookmarks > 0
                quiet &= bookmarks == len(events)
                next_at = max(next_at, time.monotonic() - _BURST * _SPACING) + _spacing(len(events))
                self._ingest(events)
                self._prove(self._reads.passed(self._state.revision))
                await self._publisher.writer.room()
                if (early := next_at - time.monotonic()) > 0:
                    await asyncio.sleep(early)
            seen_open = awake is not None and awake.done()
        finally:
            if awake:
                awake.cancel()
        if time.monotonic() - began >= seconds - 0.1:
            self._empty_answers = 0
            return _Ended.QUIET if quiet and seen_open else _Ended.ON_TIME
        if self._state.revision == revision:
            self._count_empty_answer()
            raise Unreachable(f"the API server ended the watch on {self._path} early")
        self._empty_answers = 0
        return _Ended.DROPPED

    def _count_empty_answer(self) -> None:
        """Some servers answer an expired watch with 200 and no body, instead of a 410."""
        self._empty_answers += 1
        rounds, rest = divmod(self._empty_answers, _EMPTY_ANSWERS)
        if not rest and rounds.bit_count() == 1:  # If lists do not help, they become ever rarer.
            self._publisher.needs_list.setdefault(self._kind, "EXPIRED")


def _spacing(batch: int) -> float:
    """It widens while over two events come in each `_SPACING`, until a batch is large anyway."""
    if not 2 < batch < _LARGE_BATCH:
        return _SPACING
    return min(batch / 2 * _SPACING, _MOST_SPACING)


async def _stay_awake() -> None:
    """Take half a second in which this process runs.

    A watch whose end is read on time may have ended long before, if the process was frozen. One
    that outlasts this was seen to be open: a freeze can use up one of these sleeps, but not all.
    """
    for _ in range(3):
        await asyncio.sleep(0.15)
