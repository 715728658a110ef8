"""Commits the partitions' journals and offsets to Postgres, several partitions at a time."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from podwake.runtime.loop.context import Context
from podwake.runtime.loop.shard import Shard
from podwake.runtime.supervise import retry_on_outage
from podwake.store.bulk import DOCUMENT_BYTES
from podwake.store.ownership import Ownership

_LINGER = 0.5
"""Rows that nothing waits for are committed this often."""
_HEARTBEAT = 2.0
"""An idle partition commits this often, or every `watch_time`, to show that it has its token."""
_FULL = 10_000
"""With this many rows waiting, or half of `DOCUMENT_BYTES`, reading stops until a commit begins."""


class Committer:
    def __init__(self, context: Context, store: Ownership, lost: Callable[[Shard], None]) -> None:
        self._context = context
        self._store = store
        self._lost = lost
        self._urgent = asyncio.Event()
        self._cut = asyncio.Event()
        self._lock = asyncio.Lock()

    def hurry(self) -> None:
        """Commit now, since something waits for it."""
        self._urgent.set()

    async def room(self) -> None:
        """Wait while too many rows are uncommitted."""
        while self._full():
            self.hurry()
            self._cut.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._cut.wait(), _LINGER)

    async def run(self) -> None:
        clock = self._context.clock
        flushed_at = clock()
        idle_for = min(_HEARTBEAT, self._context.settings.watch_time) - _LINGER / 2
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(0, flushed_at + _LINGER - clock())):
                    await self._urgent.wait()
            now, timed_out = clock(), not self._urgent.is_set()  # a timer can ring a little early
            self._urgent.clear()
            # A commit that a write waits for leaves out other partitions, to be quick.
            if flush_all := timed_out or now >= flushed_at + _LINGER or self._full():
                flushed_at = now
            shards = list(self._context.shards.values())
            if not flush_all or all(now - shard.confirmed_at < idle_for for shard in shards):
                shards = [
                    s for s in shards if s.journal.awaited or (flush_all and s.journal.writes)
                ]
            await self.commit(shards)

    async def commit(self, shards: Sequence[Shard]) -> None:
        async with self._lock:
            if not shards:
                return
            cuts = [shard.journal.cut() for shard in shards]
            self._cut.set()
            for shard, (batch, _) in zip(shards, cuts, strict=True):
                batch.head = shard.head()
            began = self._context.clock()
            batches = [batch for batch, _ in cuts]
            held = await retry_on_outage(partial(asyncio.to_thread, self._store.commit, batches))
            for shard, (batch, stored) in zip(shards, cuts, strict=True):
                if shard.partition not in held:
                    self._lost(shard)
                    continue
                shard.confirmed_at = began
                for refused in batch.refused:  # first, so that no write follows a lost intent
                    shard.aside.refused(refused)
                if stored:
                    stored.set_result(None)

    def _full(self) -> bool:
        journals = [shard.journal for shard in self._context.shards.values()]
        rows, size = sum(j.writes for j in journals), sum(j.size for j in journals)
        return rows > _FULL or size > DOCUMENT_BYTES // 2
