"""The view of the cluster that a reader builds from the log."""

from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar, cast

from msgspec import Struct

from podwake.kinds.base import Object
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.registry import KINDS
from podwake.kinds.workload import WORKLOAD_KINDS, Workload
from podwake.model.entries import GAPLESS, KINDS_OF, Entry, Fence, Marker, Record, Unreadable

T = TypeVar("T", bound=Object)


class Change(Struct, gc=False):
    """One object's step from `old` to `new`; on a deletion `new` is its last known state.

    Ingest saw it at `at`. With `since`, it happened between then and `at`: in a gap if it was
    `listed`, and otherwise while the watch was delayed.
    """

    old: Object | None
    new: Object
    deleted: bool = False
    at: float = 0
    offset: int = 0
    listed: bool = False
    since: float = 0

    @property
    def current(self) -> Object | None:
        return None if self.deleted else self.new


class Seen(NamedTuple):
    """How far one kind has been folded, in terms that outlast the topic's offsets."""

    revision: int
    snapshot_at: float


class View:
    """The live objects, by kind and UID."""

    def __init__(self) -> None:
        self.kinds: dict[str, dict[str, Object]] = {kind: {} for kind in KINDS}
        self.pods = self.of(Pod)
        self.budgets = self.of(Budget)

    def of(self, cls: type[T]) -> dict[str, T]:
        return cast(dict[str, T], self.kinds[cls.kind])

    def find(self, uid: str) -> Object | None:
        return next((objects[uid] for objects in self.kinds.values() if uid in objects), None)

    def workload(self, uid: str) -> Workload | None:
        for kind in WORKLOAD_KINDS:
            if found := self.kinds[kind].get(uid):
                return cast(Workload, found)
        return None

    def apply(self, new: Object, deleted: bool = False, at: float = 0, offset: int = 0) -> Change:
        objects = self.kinds[new.kind]
        if deleted:
            return Change(objects.pop(new.uid, None), new, True, at, offset)
        old = objects.get(new.uid)
        objects[new.uid] = new
        return Change(old, new, False, at, offset)


class Fold:
    """Folds one partition of one topic into a view.

    A kind is *loaded* once a whole snapshot of it has been read; until then its changes are
    ignored. It stops being loaded when a record may have been missed.
    """

    def __init__(
        self,
        topic: str,
        view: View,
        changed: Callable[[Change], None],
        noted: Callable[[Marker | Unreadable, int], None] = lambda record, offset: None,
        position: int = 0,
        kinds: Collection[str] = KINDS,
    ) -> None:
        """`noted` is called for each snapshot that replaced a kind, and each unreadable record."""
        self.topic = topic
        self.kinds = frozenset(kind for kind in KINDS_OF[topic] if kind in kinds)
        """The kinds that it folds. It skips the topic's other kinds, known or not."""
        self.position = position
        """The next offset to read."""
        self.revisions: dict[str, int] = {}
        self.snapshots: dict[str, int] = {}
        """By loaded kind, where its latest snapshot begins."""
        self.seeded: dict[str, Seen] = {}
        """The kinds whose objects came from elsewhere, and are newer than the records so far."""
        self.epoch = 0
        self.epoch_from = position
        """The offset of the first record of `epoch` that was read."""
        self._view = view
        self._changed = changed
        self._noted = noted
        self._snapshot_at: dict[str, float] = {}
        self._delayed_since: dict[str, float] = {}
        self._expected = {kind for kind in self.kinds if KINDS[kind].required}
        """An optional kind joins these with its first snapshot: the log may never carry it."""
        self._open: dict[str, tuple[int, dict[str, Object]]] = {}

    @property
    def loaded(self) -> bool:
        return len(self.snapshots) == len(self._expected)

    @property
    def restore_from(self) -> int:
        """The offset from which a new reader gets this same view, or -1."""
        if not self.loaded or self.seeded:
            return -1
        unfinished = (begin for begin, _ in self._open.values())
        return min([self.position, *self.snapshots.values(), *unfinished])

    @property
    def seen(self) -> dict[str, Seen]:
        folded = {kind: Seen(self.revisions[kind], at) for kind, at in self._snapshot_at.items()}
        return folded | self.seeded

    def has(self, kind: str) -> bool:
        return kind in self.snapshots

    def skips(self, kind: str) -> bool:
        """Whether this kind's entries need no decoding: unwanted, or in a redundant checkpoint."""
        return kind not in self.kinds or (kind in self._open and self._open[kind][1] is _SKIPPED)

    def apply(self, record: Record, offset: int) -> None:
        self.position = offset + 1
        if isinstance(record, Unreadable):
            self.unload()
            self._noted(record, offset)
            return
        if record.epoch != self.epoch:
            if record.epoch < self.epoch:
                return
            self.epoch, self.epoch_from = record.epoch, offset
            self._open.clear()
            self._delayed_since.clear()
            if not isinstance(record, Fence):
                self.unload()  # reading began after the fence, among a deposed writer's records
        if isinstance(record, Entry):
            new = record.object
            if record.op == "LISTED":
                if new.kind in self._open and not self.skips(new.kind):
                    self._open[new.kind][1][new.uid] = new
            elif new.kind in self.snapshots and not (self.seeded and self._before_seed(record)):
                self.revisions[new.kind] = new.revision
                change = self._view.apply(new, record.op == "DELETED", record.at, offset)
                if self._delayed_since:
                    change.since = self._delayed_since.get(new.kind, 0)
                self._changed(change)
        elif isinstance(record, Marker):
            self._mark(record, offset)

    def unload(self) -> None:
        """Distrust the view until the next snapshots."""
        self.snapshots.clear()
        self._open.clear()

    def _mark(self, marker: Marker, offset: int) -> None:
        kind = marker.kind
        if kind not in self.kinds:
            return
        self._delayed_since.pop(kind, None)
        if marker.edge == "DELAY":
            if marker.since:
                self._delayed_since[kind] = marker.since
        elif marker.edge == "BEGIN":
            known = marker.reason == "CHECKPOINT" and self.has(kind) and kind not in self.seeded
            self._open[kind] = (offset, _SKIPPED if known else {})
        elif kind in self._open:
            self.snapshots[kind], listed = self._open.pop(kind)
            self._expected.add(kind)
            self.revisions[kind], self._snapshot_at[kind] = marker.revision, marker.at
            if listed is not _SKIPPED and not self._before_seed(marker):
                self._swap(marker, listed, offset)

    def _before_seed(self, record: Entry | Marker) -> bool:
        """Whether applying the record would take a seeded kind back in time."""
        kind = record.object.kind if isinstance(record, Entry) else record.kind
        if (seen := self.seeded.get(kind)) is None:
            return False
        if isinstance(record, Entry):
            old = record.object.revision <= seen.revision
        else:  # A list that is new to us counts at any revision, since etcd may have been restored.
            new_list = record.at > seen.snapshot_at and record.reason not in GAPLESS
            old = record.revision < seen.revision and not new_list
        if old or record.at < seen.snapshot_at:
            return True
        del self.seeded[kind]
        return False

    def _swap(self, marker: Marker, listed: dict[str, Object], offset: int) -> None:
        held = self._view.kinds[marker.kind]
        # Deletions go first, so that a name is free before its namesake arrives.
        steps = [(old, True) for uid, old in held.items() if uid not in listed]
        steps += [(new, False) for uid, new in listed.items() if held.get(uid) != new]
        for state, deleted in steps:
            change = self._view.apply(state, deleted, marker.at, offset)
            change.listed, change.since = True, marker.since
            self._changed(change)
        self._noted(marker, offset)


_SKIPPED: dict[str, Object] = {}
