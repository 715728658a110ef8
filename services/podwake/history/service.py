"""The history service: every changed version of every object, and every gap."""

from functools import partial

from prometheus_client import Counter

from podwake.history import cause_queue, cluster_metrics, late_changes
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.pod import Pod
from podwake.log.topics import partition_of
from podwake.model.clock import in_future
from podwake.model.entries import TOPIC_OF, Marker, Progress
from podwake.model.view import Change
from podwake.runtime.api import Controller, Output, Service
from podwake.runtime.loop import worker
from podwake.runtime.loop.context import Context, Hooks
from podwake.runtime.loop.shard import Shard
from podwake.settings import Settings
from podwake.store import history, tables
from podwake.store.packing import Packer

_GAPS = Counter("podwake_history_gaps", "Gaps recorded, one per kind and partition.")


class History(Controller[None]):
    """It decides nothing, and writes straight to its partition's journal."""

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self.shard = shard
        store_part = partial(shard.journal.put, tables.parts)
        self._packer = Packer(shard.context.log_id, shard.partition, store_part)
        self._recordings: set[tuple[str, float]] = set()
        if shard.partition == 0:  # every partition would store the same rows
            shard.cursor.on_progress = self._store_recordings

    def changed(self, change: Change, out: Output) -> None:
        shard, old, new = self.shard, change.old, change.new
        topic = TOPIC_OF[new.kind]
        if change.offset < shard.cursor.handled[topic]:
            return
        if not change.deleted and old is not None and old.same_state(new):
            return
        now = shard.context.clock()
        at = self._not_in_future(change.at, now)
        node = new.node if isinstance(new, Pod) else ""
        owner = new.subject_uid if isinstance(new, Event) else new.owner_uid
        if owner and (old is None or old.owner_uid != new.owner_uid):
            shard.journal.append(tables.owners, {"owner_uid": owner, "uid": new.uid})
        if old is None or change.deleted or node != getattr(old, "node", ""):
            row = {
                "uid": new.uid,
                "kind": new.kind,
                "namespace": new.namespace,
                "name": new.name,
                "node": node,
                "created_at": new.created_at,
                "deleted_at": at if change.deleted else None,
            }
            shard.journal.put(tables.objects, row)
        if isinstance(new, Pod):
            self._note_readiness(change, new)
        version = self._packer.pack(new, now)
        version["at"], version["deleted"], version["offset"] = at, change.deleted, change.offset
        since = None
        if old is not None and not change.deleted and old.reprojected_as(new):
            version["reprojected"] = True
        elif change.listed:
            version["since"] = since = self._since(topic, change.since, at)
        if not change.listed and 0 < change.since < at:
            version["delayed_since"] = late_changes.earliest(change)
            version["happened_at"] = late_changes.own_time(change)
        shard.journal.append(tables.changes, version)
        if queued := cause_queue.row(change, at, since):
            shard.journal.append(tables.cause_queue, queued)

    def listed(self, marker: Marker, offset: int, out: Output) -> None:
        topic = TOPIC_OF[marker.kind]
        until = self._not_in_future(marker.at, self.shard.context.clock())
        since = self._since(topic, marker.since, until)
        if since and offset >= self.shard.cursor.handled[topic]:
            reason = marker.reason.lower() if since == marker.since else "unread"
            row = {"kind": marker.kind, "since": since, "until": until, "reason": reason}
            self.shard.journal.append(tables.gaps, row)
            _GAPS.inc()

    def _note_readiness(self, change: Change, pod: Pod) -> None:
        was = isinstance(change.old, Pod) and change.old.unready
        if not change.deleted and pod.unready:
            if not was:
                self.shard.journal.put(tables.unready_pods, {"uid": pod.uid})
        elif was:
            self.shard.journal.delete(tables.unready_pods, {"uid": pod.uid})

    def _not_in_future(self, at: float, now: float) -> float:
        """A version that a fast clock stamped would sort after those that replace it."""
        shard = self.shard
        # If our own clock were the slow one, it would have no recent proof that it could accept.
        if in_future(at, now) and (shard.cursor.ingest_is_ahead or shard.fresh):
            return now
        return at

    def _store_recordings(self, progress: Progress) -> None:
        for kind, state in progress.kinds.items():
            if kind in TOPIC_OF and (kind, state.since) not in self._recordings:
                self._recordings.add((kind, state.since))
                projection = None if state.forbidden else state.projection
                row = {"kind": kind, "since": state.since, "projection": projection}
                self.shard.journal.append(tables.recordings, row)

    def _since(self, topic: str, unwatched: float, at: float) -> float | None:
        """The start of the gap that a snapshot closes: in ingest's watch, or in our reading."""
        cursor = self.shard.cursor
        unread = cursor.lost_since.get(topic, 0)
        # An ingest that finds its log expired lists as if for the first time, and knows of no gap.
        if not unwatched and not unread and at > cursor.known_until + self.settings.relist_every:
            unread = cursor.known_until
        return min((t for t in (unwatched, unread) if 0 < t < at), default=None)


def _stored(context: Context, partition: int) -> list[Object]:
    """Select by namespace: recreated topics may have another number of partitions."""

    def ours(namespace: str) -> bool:
        return partition == (partition_of(namespace, context.partitions) if namespace else 0)

    return history.live_objects(context.database, ours)


async def run(settings: Settings) -> None:
    hooks = Hooks(
        from_start=True,
        seed=_stored,
        background=cluster_metrics.keep_counting,
    )
    await worker.run(Service("history", tuple(TOPIC_OF), History), settings, hooks)
