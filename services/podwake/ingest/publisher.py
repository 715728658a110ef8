"""One writer's term: what the log holds, and how to add to it."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from podwake.kinds.base import Object
from podwake.log.reader import Reader, read_claims
from podwake.log.topics import Layout, Topics, partition_of
from podwake.log.writer import Writer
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
    """One kind in one partition, as the log has it."""

    __slots__ = ("floor", "kind", "objects", "siblings", "snapshot", "stream", "tail_from")

    def __init__(self, kind: str, stream: Stream, view: View, fold: Fold) -> None:
        self.kind = kind
        self.stream = stream
        self.objects = view.kinds[kind]
        self.siblings = [view.kinds[other] for other in KINDS_OF[stream[0]]]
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
        self._topics = topics
        self._layout = layout
        self._cluster = cluster
        self._streams = [stream for topic in KINDS_OF for stream in layout.streams(topic)]
        self._bases: dict[Stream, int] = {}

    async def begin(self) -> int:
        """Depose earlier writers and read back their records. Return where later claims begin."""
        writer, claims = self.writer, None
        while claims is None or claims.epoch > self.epoch:
            # By the clock, so that it also exceeds the epochs of topics that have been deleted.
            self.epoch = max(time.time_ns() // 1000, claims.epoch + 1 if claims else 0)
            writer.send((PROGRESS, 0), Fence(self.epoch, time.time()))
            await writer.delivered()
            claims, claims_end = await read_claims(self._topics, self._layout.id)
        previous = claims.latest
        for stream in self._streams:
            writer.send(stream, Fence(self.epoch, time.time()))
        await writer.delivered()
        ends = {stream: writer.tail(stream).end for stream in self._streams}
        self._bases = {stream: end - 1 for stream, end in ends.items()}
        begins = await asyncio.to_thread(self._topics.starts, self._streams)
        views = [View() for _ in range(self._layout.partitions)]
        folds = {}
        for stream in self._streams:
            topic, p = stream
            begin = max(begins[stream], previous.topics[topic].snapshots[p] if previous else 0)
            folds[stream] = Fold(topic, views[p], lambda change: None, position=begin)
        async with Reader(self._topics) as reader:  # a used one would first wait out its fetch
            await reader.read_until(folds, ends)
        for kind, topic in TOPIC_OF.items():
            streams = self._layout.streams(topic)
            self.slots[kind] = [Slot(kind, s, views[s[1]], folds[s]) for s in streams]
            if previous:
                self.kinds[kind] = previous.kinds[kind]
            if not all(folds[stream].has(kind) for stream in streams):
                self.kinds[kind].revision = 0
            if not self.kinds[kind].revision:
                self.needs_list[kind] = "FIRST"
        return claims_end

    def slot(self, obj: Object) -> Slot:
        slots = self.slots[obj.kind]
        return slots[partition_of(obj.namespace, len(slots))]

    def publish(self, slot: Slot, obj: Object, op: Op, now: float) -> None:
        if op == "DELETED":
            del slot.objects[obj.uid]
        else:
            slot.objects[obj.uid] = obj
        self.writer.send(slot.stream, Entry(self.epoch, now, op, obj))

    async def snapshot(
        self, slot: Slot, objects: Mapping[str, Object], reason: Reason, revision: int, since: float
    ) -> None:
        """Replace the slot's objects. Nothing else may be published to it meanwhile."""
        writer, now = self.writer, time.time()
        listed = list(objects.values())
        begun: list[int] = []

        def ended(offset: int) -> None:
            slot.snapshot = begun[0]

        slot.tail_from = writer.tail(slot.stream).sent
        slot.objects.clear()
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

    async def report(self) -> None:
        """Publish progress, once all that it vouches for has been delivered."""
        kinds = {
            kind: KindProgress(k.revision, k.proven_at, k.listed_at, k.absent)
            for kind, k in self.kinds.items()
        }
        await self.writer.delivered()
        if not all(kind.proven_at for kind in kinds.values()):
            return
        topics = {
            topic: TopicProgress(
                [self.writer.tail(stream).end for stream in self._layout.streams(topic)],
                [
                    min(self.slots[kind][p].snapshot for kind in KINDS_OF[topic])
                    for _, p in self._layout.streams(topic)
                ],
            )
            for topic in KINDS_OF
        }
        whose = self._layout.id, self._cluster, PROCESS
        self.writer.send((PROGRESS, 0), Progress(self.epoch, time.time(), *whose, kinds, topics))
        await self.writer.room()

    async def find_foreign_records(self) -> None:
        """Owe a snapshot to each partition that another has written to: readers may need one."""
        ends = await asyncio.to_thread(self._topics.ends, self._streams)
        for stream, end in ends.items():
            foreign = end - self._bases[stream] - self.writer.tail(stream).sent
            if foreign > 0:
                self._bases[stream] += foreign
                for kind in KINDS_OF[stream[0]]:
                    self.slots[kind][stream[1]].tail_from = None
