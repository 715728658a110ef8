"""The active ingest's copy of the log's state, and its writes to the log."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from msgspec import structs

from podwake.kinds.base import Object
from podwake.kinds.registry import KINDS
from podwake.log.reader import Reader, read_claims
from podwake.log.topics import Layout, TailLost, Topics, partition_of
from podwake.log.writer import Writer
from podwake.model.clock import in_future
from podwake.model.entries import (
    KINDS_OF,
    PROGRESS,
    TOPIC_OF,
    Entry,
    Fence,
    KindProgress,
    Marker,
    Op,
    Progress,
    Reason,
    Stream,
    TopicProgress,
)
from podwake.model.view import Fold, View
from podwake.telemetry import PROCESS

_SMALL_TAIL = 1000
_SNAPSHOT_CHUNK = 500


class Slot:
    """The objects of one kind in one partition, as the log has them."""

    __slots__ = (
        "delayed_since",
        "floor",
        "kind",
        "objects",
        "siblings",
        "snapshot",
        "stream",
        "tail_from",
    )

    def __init__(self, kind: str, stream: Stream, view: View, fold: Fold) -> None:
        self.kind = kind
        self.stream = stream
        self.objects = view.kinds[kind]
        self.siblings = [view.kinds[other] for other in KINDS_OF[stream[0]]]
        self.delayed_since = 0.0
        """The `since` of the DELAY marker that is in force, or 0."""
        self.floor = fold.revisions.get(kind, 0)
        """Earlier writers have published every revision up to this one."""
        self.snapshot = fold.snapshots.get(kind, -1)
        """Where its latest delivered snapshot begins."""
        self.tail_from = self.snapshot - fold.position if fold.has(kind) else None
        """The partition's count of sent records at its latest snapshot; None if one is due."""


class Publisher:
    def __init__(self, topics: Topics, layout: Layout, writer: Writer, cluster: str) -> None:
        self.writer = writer
        self.epoch = 0
        self.slots: dict[str, list[Slot]] = {}
        self.kinds = {kind: KindProgress() for kind in TOPIC_OF}
        self.needs_list: dict[str, Reason] = {}
        """The kinds that must be listed before they are watched again, and why."""
        self.news = asyncio.Event()
        """Set when there is a new proof to report."""
        self.clock_skew = 0.0
        self._topics = topics
        self._layout = layout
        self._cluster = cluster
        self._streams = [stream for topic in KINDS_OF for stream in layout.streams(topic)]
        self._bases: dict[Stream, int] = {}

    async def begin(self, relist_every: float) -> int:
        """Fence earlier writers and read their records. Return the progress topic's end."""
        writer, claims = self.writer, None
        while claims is None or claims.epoch > self.epoch:
            # An epoch is a time, so that it also exceeds the epochs in deleted topics.
            self.epoch = max(time.time_ns() // 1000, claims.epoch + 1 if claims else 0)
            writer.send((PROGRESS, 0), Fence(self.epoch, time.time()))
            await writer.delivered()
            claims, claims_end = await read_claims(self._topics, self._layout)
        previous = claims.latest
        for stream in self._streams:
            writer.send(stream, Fence(self.epoch, time.time()))
        await writer.delivered()
        ends = {stream: writer.tail(stream).end for stream in self._streams}
        self._bases = {stream: end - 1 for stream, end in ends.items()}
        begins = await asyncio.to_thread(self._topics.starts, self._streams)
        views = [View() for _ in range(self._layout.partitions)]
        folds, truncated = {}, set()
        for stream in self._streams:
            topic, p = stream
            reported = previous.topics.get(topic) if previous else None
            if reported and reported.ends[p] > self._bases[stream]:
                truncated.add(topic)
                reported = None
            begin = max(begins[stream], reported.snapshots[p] if reported else 0)
            folds[stream] = Fold(topic, views[p], lambda change: None, position=begin)
        async with Reader(self._topics) as reader:  # a reused reader would wait for its last fetch
            await reader.read_until(folds, ends)
        for kind, topic in TOPIC_OF.items():
            streams = self._layout.streams(topic)
            self.slots[kind] = [Slot(kind, s, views[s[1]], folds[s]) for s in streams]
            if previous and kind in previous.kinds:
                self.kinds[kind] = previous.kinds[kind]
                _undo_future_times(self.kinds[kind], previous.clock_skew, relist_every)
            if not all(folds[stream].has(kind) for stream in streams):
                self.kinds[kind].revision = 0
            if not self.kinds[kind].revision:
                self.needs_list[kind] = "FIRST"
            if topic in truncated and self.kinds[kind].proven_at:
                # What was lost may date from any time since the last list.
                self.needs_list[kind] = "REPAIR"
                self.kinds[kind].revision = 0
                self.kinds[kind].proven_at = self.kinds[kind].listed_at
        return claims_end

    def slot(self, obj: Object) -> Slot:
        slots = self.slots[obj.kind]
        return slots[partition_of(KINDS[obj.kind].partition_key(obj), len(slots))]

    def publish(self, slot: Slot, obj: Object, op: Op, now: float) -> None:
        if op == "DELETED":
            del slot.objects[obj.uid]
        else:
            slot.objects[obj.uid] = obj
        self.writer.send(slot.stream, Entry(self.epoch, now, op, obj))

    def mark_delay(self, slot: Slot, since: float, now: float) -> None:
        """Say that the slot's next changes may date from `since`. With 0, they are timely."""
        slot.delayed_since = since
        revision = self.kinds[slot.kind].revision
        marker = Marker(self.epoch, now, "DELAY", slot.kind, "DELAYED", revision, since)
        self.writer.send(slot.stream, marker)

    async def snapshot(
        self,
        slot: Slot,
        objects: Mapping[str, Object],
        reason: Reason,
        revision: int,
        since: float,
        at: float = 0,
    ) -> None:
        """Replace the slot's objects. Nothing else may be published to it meanwhile."""
        writer, now = self.writer, at or time.time()
        listed = list(objects.values())
        begun: list[int] = []

        def ended(offset: int) -> None:
            slot.snapshot = begun[0]

        slot.tail_from = writer.tail(slot.stream).sent
        slot.objects.clear()
        slot.delayed_since = 0
        writer.send(
            slot.stream,
            Marker(self.epoch, now, "BEGIN", slot.kind, reason, revision, since),
            begun.append,
        )
        for start in range(0, len(listed), _SNAPSHOT_CHUNK):
            for obj in listed[start : start + _SNAPSHOT_CHUNK]:
                self.publish(slot, obj, "LISTED", now)
            await writer.room()
        writer.send(
            slot.stream, Marker(self.epoch, now, "END", slot.kind, reason, revision, since), ended
        )
        await writer.room()

    async def checkpoint(self, slots: Iterable[Slot]) -> None:
        """Snapshot from memory each slot whose partition's tail has outgrown its live objects."""
        for slot in slots:
            if slot.tail_from is not None:
                since_snapshot = self.writer.tail(slot.stream).sent - slot.tail_from
                if since_snapshot < 2 * sum(map(len, slot.siblings)) + _SMALL_TAIL:
                    continue
            revision = max(self.kinds[slot.kind].revision, slot.floor)
            await self.snapshot(slot, slot.objects, "CHECKPOINT", revision, 0)

    async def report(self) -> bool:
        """Publish progress once all that it covers is delivered. Until the first lists, do not."""
        progress = self.progress()
        await self.writer.delivered()
        if not all(map(progress.records, progress.awaited(KINDS))):
            return False
        progress.at, progress.clock_skew = time.time(), self.clock_skew
        progress.topics = {topic: self._topic_progress(topic) for topic in KINDS_OF}
        self.writer.send((PROGRESS, 0), progress)
        await self.writer.room()
        return True

    def progress(self) -> Progress:
        """A copy of the kinds' progress, without offsets. It omits kinds yet to be listed."""
        kinds = {
            kind: structs.replace(state)
            for kind, state in self.kinds.items()
            if state.proven_at or state.forbidden
        }
        return Progress(self.epoch, time.time(), self._layout.id, self._cluster, PROCESS, kinds, {})

    def _topic_progress(self, topic: str) -> TopicProgress:
        ends, snapshots = [], []
        for stream in self._layout.streams(topic):
            begins = (self.slots[kind][stream[1]].snapshot for kind in KINDS_OF[topic])
            ends.append(self.writer.tail(stream).end)
            snapshots.append(min((begin for begin in begins if begin >= 0), default=0))
        return TopicProgress(ends, snapshots, self._layout.topic_ids[topic])

    async def find_foreign_records(self) -> None:
        """Make a snapshot due in each partition that another producer has written to.

        Its record may be unreadable, and readers then wait for a snapshot. Raise if a partition has
        become shorter instead.
        """
        delivered = {stream: self.writer.tail(stream).end for stream in self._streams}
        ends = await asyncio.to_thread(self._topics.ends, self._streams)
        for stream, end in ends.items():
            if end < delivered[stream]:
                raise TailLost
            foreign = end - self._bases[stream] - self.writer.tail(stream).sent
            if foreign > 0:
                self._bases[stream] += foreign
                self.writer.interrupt_handoff()
                for kind in KINDS_OF[stream[0]]:
                    self.slots[kind][stream[1]].tail_from = None


def _undo_future_times(state: KindProgress, skew: float, relist_every: float) -> None:
    """Move back the times that an earlier ingest took from a clock that was ahead."""
    now = time.time()

    def past(at: float) -> float:
        if not in_future(at, now):
            return at
        # The skew is known to a second. If it explains nothing, the true time is unknown.
        return at - skew - 1 if at - skew - 1 < now else now - relist_every

    state.proven_at, state.listed_at = past(state.proven_at), past(state.listed_at)
    state.since = past(state.since)
