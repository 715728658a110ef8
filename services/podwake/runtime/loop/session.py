"""The consumer loop: one worker's run on one log, from joining the group to leaving it."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

import structlog

from podwake import metrics
from podwake.errors import Outage
from podwake.kube.access import same_cluster
from podwake.log.membership import Membership
from podwake.log.reader import Reader, Tap, read_claims
from podwake.log.topics import Topics
from podwake.model.clock import in_future
from podwake.model.cluster import Cluster
from podwake.model.entries import (
    NODES,
    PODS,
    PROGRESS,
    Marker,
    Progress,
    Record,
    Stream,
    Unreadable,
)
from podwake.model.view import Change, Fold, View
from podwake.runtime.loop.committer import Committer
from podwake.runtime.loop.context import Context
from podwake.runtime.loop.shard import Shard
from podwake.runtime.supervise import retry_on_outage, together
from podwake.runtime.watchdogs import watch_clock, watch_layout
from podwake.store.ownership import Ownership, StoredPartition
from podwake.telemetry import PROCESS

log = structlog.get_logger()

_TICK = 1.5
_QUICK_TICK = 0.2
_DECIDE_WHILE_BEHIND = 1.0
_RETAKE_AFTER = 1.0
"""Time for the group to tell a deposed worker so, before it takes a partition back."""
_FINISH_ACTS = 0.3
_HAND_OVER_WITHIN = 3.0
_LOOK_FOR_ROOM_EVERY = 0.05


class Session:
    def __init__(self, context: Context, topics: Topics, reader: Reader, cluster: str | None):
        self._context = context
        self._service = context.service
        self._topics = topics
        self._reader = reader
        self._cluster = cluster
        self._store = Ownership(context.database, context.service.name, PROCESS)
        self._committer = Committer(context, self._store, self._lose)
        self._membership = Membership(topics, context.service.name, PODS)
        self._assigned: set[int] = set()
        self._rebalance = asyncio.Event()
        self._progress: deque[Progress] = deque(maxlen=256)
        self._look = asyncio.Event()
        """Set to have the partitions refreshed before the next tick."""
        self._shared: dict[Stream, Fold] = {}
        self._behind_since: float | None = None
        self._rewritten: set[int] = set()
        self._clocks_differ = False

    async def run(self) -> None:
        context, topics = self._context, self._topics
        self._layout = layout = await asyncio.to_thread(topics.layout)
        context.partitions, context.log_id = layout.partitions, layout.id
        context.gate.installation = layout.id
        context.nodes = View()
        self._claims, end = await read_claims(topics, layout)
        if self._claims.latest:
            self._heard(self._claims.latest, 0)
        else:
            log.info("waiting for ingest to write its first snapshots")
        self._reader.follow({(PROGRESS, 0): Tap(end, self._heard)})
        seat = asyncio.create_task(self._membership.hold(self._assign, self._revoke))
        committing = asyncio.create_task(self._committer.run())
        intact = False
        try:
            await together(
                self._read(),
                self._take_assigned(),
                self._tick(),
                watch_layout(topics, layout),
                watch_clock(),
                _first_failure(seat, committing),
            )
        except (asyncio.CancelledError, Outage):
            intact = True  # any other error may have lost something that the offsets cover
            raise
        finally:
            # The last commit comes before leaving the group, so that successors see all of it.
            with suppress(TimeoutError, Outage):
                if intact:
                    await asyncio.wait_for(self._hand_over(), _HAND_OVER_WITHIN)
            for shard in list(context.shards.values()):
                self._drop(shard)
            committing.cancel()
            seat.cancel()
            await asyncio.gather(seat, committing, return_exceptions=True)

    async def _read(self) -> None:
        counted = metrics.RECORDS.labels(self._service.name)
        looked_at = 0.0
        while True:
            if time.monotonic() > looked_at + _LOOK_FOR_ROOM_EVERY:
                await self._committer.room()
                looked_at = time.monotonic()
            counted.inc(await self._reader.read())
            catching_up = [shard for shard in self._context.shards.values() if not shard.ready]
            for shard in catching_up:
                if shard.cursor.rewritten:  # take it again, this time without its offsets
                    self._rewritten.add(shard.partition)
                    self._drop(shard)
                    self._rebalance.set()
            was_behind = self._behind_since
            if not self._reader.behind:
                self._behind_since = None
            elif was_behind is None:
                self._behind_since = self._context.clock()
                self._look.set()
            if self._behind_since != was_behind or catching_up:
                self._refresh()

    def _refresh(self) -> None:
        """With a backlog, deciding after every batch would decide most keys many times over."""
        since = self._behind_since
        if since is not None and self._context.clock() - since > _DECIDE_WHILE_BEHIND:
            self._behind_since = since = None
        shards = self._context.shards.values()
        was_ready = all(shard.ready for shard in shards)
        for shard in shards:
            shard.cursor.advance(self._progress)
            shard.refresh(behind=since is not None)
        if not was_ready and all(shard.ready for shard in shards):
            log.info("caught up", partitions=_listed(set(self._context.shards)))

    def _settled(self) -> bool:
        """Whether no partition is waiting for records, or for the right to enforce."""
        return self._behind_since is None and all(
            shard.cursor.reached is self._progress[-1] and shard.enforcing == shard.told_to_enforce
            for shard in self._context.shards.values()
        )

    async def _tick(self) -> None:
        """React to each progress record, and to the passing of time."""
        reported: dict[Stream, int] = {}
        reported_at = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK if self._settled() else _QUICK_TICK):
                    await self._look.wait()
            self._look.clear()
            self._refresh()
            shards = self._context.shards.values()
            for shard in shards:
                shard.mark(shard.intents.expire(self._context.clock()))
            if time.monotonic() < reported_at + _TICK:
                continue
            reported_at = time.monotonic()
            offsets = {s: f.position for shard in shards for s, f in shard.cursor.folds.items()}
            if offsets != reported:
                self._membership.report(reported := offsets)

    def _heard(self, record: Record, offset: int) -> None:
        self._claims.read(record)
        if record is not self._claims.latest:
            return
        same_cluster(self._cluster or record.cluster, record.cluster)
        differ = record.discard_future_proofs(self._context.clock())
        if differ and not self._clocks_differ:
            log.warning("ingest's clock is ahead of this host's, so the log cannot count as fresh")
        self._clocks_differ = differ
        if not self._progress:
            self._rebalance.set()
        self._progress.append(record)
        self._look.set()

    async def _assign(self, partitions: set[int]) -> None:
        self._assigned |= partitions
        self._rebalance.set()

    async def _revoke(self, partitions: set[int]) -> None:
        self._assigned -= partitions
        shards = [shard for p, shard in self._context.shards.items() if p in partitions]
        log.info("giving up partitions", partitions=_listed(partitions))
        for shard in shards:
            self._drop(shard)
        await self._committer.commit(shards)

    async def _hand_over(self) -> None:
        shards = list(self._context.shards.values())
        for shard in shards:
            shard.queue.pause(True)
        if acts := [act for shard in shards for act in shard.queue.acts()]:
            await asyncio.wait(acts, timeout=_FINISH_ACTS)
        for shard in shards:
            self._drop(shard)
        await self._committer.commit(shards)
        await asyncio.to_thread(self._store.release, [shard.token for shard in shards])

    def _lose(self, shard: Shard) -> None:
        if self._context.shards.get(shard.partition) is shard:
            log.warning("lost a partition to another worker", partition=shard.partition)
            self._drop(shard)
            asyncio.get_running_loop().call_later(_RETAKE_AFTER, self._rebalance.set)

    def _drop(self, shard: Shard) -> None:
        if self._context.shards.get(shard.partition) is shard:
            del self._context.shards[shard.partition]
            shard.queue.close()
            self._reader.drop(shard.cursor.folds)

    async def _take_assigned(self) -> None:
        while True:
            await self._rebalance.wait()
            self._rebalance.clear()
            await retry_on_outage(self._take)

    async def _take(self) -> None:
        context, service = self._context, self._service
        if not self._progress:
            return
        await asyncio.to_thread(context.database.check)
        cluster, name = self._progress[-1].cluster, context.settings.cluster_name
        await asyncio.to_thread(context.database.bind, cluster, name)
        metrics.name_cluster(Cluster.named(cluster, name).name)
        if not (wanted := sorted(self._assigned - set(context.shards))):
            return
        progress = self._progress[-1]
        streams = [s for t in service.topics for s in self._layout.streams(t) if s[1] in wanted]
        asked = [*streams, (NODES, 0)]
        taking = wanted, self._layout.partitions, context.tables
        inherited = await asyncio.to_thread(self._store.take, *taking)
        starts, ends = await asyncio.gather(
            asyncio.to_thread(self._topics.starts, asked),
            asyncio.to_thread(self._topics.ends, asked),
        )
        latest = {
            (topic, p): progress.topics[topic].snapshots[p] if topic in progress.topics else 0
            for topic, p in asked
        }
        if service.shares_nodes and not self._shared:
            begin = max(latest[NODES, 0], starts[NODES, 0])
            fold = Fold(NODES, context.nodes, self._node_changed, self._node_noted, begin)
            self._shared = {(NODES, 0): fold}
            self._reader.follow(self._shared)
        defaults = starts if context.hooks.from_start else latest
        for left in inherited:
            if left.partition in self._rewritten or self._beyond_the_log(left, ends):
                left.log_id = None  # Kafka has lost records, so the offsets mean nothing
            self._rewritten.discard(left.partition)
            if in_future(left.fresh_at, context.clock()):
                left.fresh_at = context.clock() - context.settings.relist_every
            shard = Shard(context, left, self._committer.hurry)
            shard.cursor.select(service.kinds, self._layout.topic_ids)
            shard.open(starts, {s: defaults[s] for s in streams if s[1] == left.partition})
            shard.cursor.aim(ends, self._shared)
            if (seed := context.hooks.seed) and not shard.cursor.continuous:
                shard.cursor.seed(await asyncio.to_thread(seed, context, left.partition))
            if left.partition in self._assigned:
                context.shards[left.partition] = shard
                self._reader.follow(shard.cursor.folds)
        self._look.set()
        log.info("took partitions", partitions=_listed(set(wanted)))

    def _beyond_the_log(self, stored: StoredPartition, ends: Mapping[Stream, int]) -> bool:
        """Whether an offset lies past the end of the very topic that it was stored for."""
        ids = self._layout.topic_ids
        return any(
            at["next"] > ends[topic, stored.partition]
            for topic, at in stored.offsets.items()
            if (topic, stored.partition) in ends and at.get("id", ids[topic]) == ids[topic]
        )

    def _node_changed(self, change: Change) -> None:
        for shard in self._context.shards.values():
            shard.changed(change)

    def _node_noted(self, record: Marker | Unreadable, offset: int) -> None:
        for shard in self._context.shards.values():
            shard.noted(NODES, record, offset)


async def _first_failure(*tasks: asyncio.Task[None]) -> None:
    """Wait for tasks without cancelling them when cancelled."""
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()


def _listed(partitions: set[int]) -> str:
    return ",".join(map(str, sorted(partitions)))
