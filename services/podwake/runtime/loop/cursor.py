"""One partition's position in the log, and how fresh that makes its view."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from podwake.kinds.base import Object
from podwake.kinds.registry import KINDS
from podwake.model.clock import TOLERANCE
from podwake.model.entries import GAPLESS, Marker, Progress, Stream, Unreadable
from podwake.model.view import Change, Fold, Seen, View
from podwake.store.ownership import Offsets, StoredPartition


class Cursor:
    def __init__(self, stored: StoredPartition, log_id: str, view: View) -> None:
        self.folds: dict[Stream, Fold] = {}
        self.fresh_at = 0.0
        """The view holds every change up to this time."""
        self.handled: dict[str, int] = {}
        """By topic: earlier owners have dealt with every record below this offset."""
        self.lost_since: dict[str, float] = {}
        """By topic: changes from this time on are missed, until its next snapshots."""
        self.blind_until: dict[str, float] = {}
        """By topic: before this time, an object may have come and gone unseen by every owner."""
        self.continuous = stored.log_id == log_id
        """Whether reading resumes just where the last owner left off."""
        self.on_progress: Callable[[Progress], None] = lambda progress: None
        """Called with each progress record from which `fresh_at` is taken."""
        self.reached: Progress | None = None
        """The newest progress record whose offsets it has read up to."""
        self.ingest_is_ahead = False
        """Whether ingest has reported that its clock is ahead of the API server's."""
        self._stored = stored
        self._view = view
        self._kinds: Collection[str] = KINDS
        self._topic_ids: Mapping[str, str] = {}
        self._watched: dict[Stream, Fold] = {}
        self._ends: Mapping[Stream, int] = {}
        self._offsets_at: dict[Fold, tuple[tuple[int, int], Offsets]] = {}

    def select(self, kinds: Collection[str], topic_ids: Mapping[str, str]) -> None:
        """Before `open`: name the kinds to read, and the topics' present ids."""
        self._kinds, self._topic_ids = kinds, topic_ids

    def open(
        self,
        starts: Mapping[Stream, int],
        defaults: Mapping[Stream, int],
        changed: Callable[[Change], None],
        noted: Callable[[str, Marker | Unreadable, int], None],
    ) -> None:
        """Start a fold for each stream in `defaults`, at that offset unless one is stored."""

        def note(topic: str, record: Marker | Unreadable, offset: int) -> None:
            lost = topic in self.lost_since
            if isinstance(record, Marker) and (lost or record.reason not in GAPLESS):
                self.blind_until[topic] = max(self.blind_until[topic], record.at)
            noted(topic, record, offset)

        offsets = self._stored.offsets if self.continuous else {}
        for stream, default in defaults.items():
            topic = stream[0]
            stored, topic_id = offsets.get(topic), self._topic_ids.get(topic, "")
            if stored and stored.get("id", topic_id) != topic_id:
                stored = None  # this topic alone was recreated
            begin = stored["restore"] if stored else default
            self.handled[topic] = stored["next"] if stored else 0
            self.blind_until[topic] = stored.get("blind_until", 0) if stored else 0
            added_by_upgrade = bool(offsets) and topic not in offsets and begin == 0
            if not (stored or added_by_upgrade) or begin < starts[stream]:
                self.continuous = False
                self.lost_since[topic] = self._stored.fresh_at
            position = max(begin, starts[stream])
            self.folds[stream] = Fold(
                topic, self._view, changed, partial(note, topic), position, self._kinds
            )

    def seed(self, objects: Iterable[Object]) -> None:
        """After `open`: fill the view as the last owner left it, and skip the older records."""
        for obj in objects:
            self._view.apply(obj)
        for fold in self.folds.values():
            stored = self._stored.offsets.get(fold.topic)
            seen = stored.get("seen", {}) if stored else {}
            fold.seeded = {kind: Seen(*seen[kind]) for kind in fold.kinds if kind in seen}

    @property
    def rewritten(self) -> bool:
        """Whether Kafka lost records that the last owner had read, and reused their offsets."""
        return any(
            fold.epoch_from < self.handled[fold.topic]
            and fold.epoch > self._stored.offsets[fold.topic].get("epoch", fold.epoch)
            for fold in self.folds.values()
        )

    def aim(self, ends: Mapping[Stream, int], shared: Mapping[Stream, Fold]) -> None:
        """Set the offsets at which it has caught up, and the shared folds that must reach them."""
        self._watched = {**self.folds, **shared}
        self._ends = ends

    @property
    def caught_up(self) -> bool:
        if self._ends and all(f.position >= self._ends[s] for s, f in self._watched.items()):
            self._ends = {}
        return not self._ends and all(fold.loaded for fold in self._watched.values())

    @property
    def known_until(self) -> float:
        """Like `fresh_at`, but counting earlier owners."""
        return max(self.fresh_at, self._stored.fresh_at)

    def advance(self, progress: Sequence[Progress]) -> None:
        """Take the freshness of the newest progress record that has been reached."""
        if progress and progress[-1].clock_skew > TOLERANCE:
            self.ingest_is_ahead = True
        for record in reversed(progress):
            if record is self.reached:
                return
            if all(_has_reached(fold, p, record) for (_, p), fold in self._watched.items()):
                self.reached = record
                folds = self._watched.values()
                proven_at = record.proven_at(kind for fold in folds for kind in fold.kinds)
                self.fresh_at = proven_at or self.fresh_at
                for fold in folds:
                    for kind, seen in list(fold.seeded.items()):
                        if kind in record.kinds and record.kinds[kind].revision >= seen.revision:
                            del fold.seeded[kind]
                    if fold.topic in self.lost_since and all(map(fold.has, fold.kinds)):
                        del self.lost_since[fold.topic]
                self.on_progress(record)
                return

    def position(self) -> dict[str, int]:
        return {topic: fold.position for (topic, _), fold in self._watched.items()}

    def offsets(self) -> dict[str, Offsets]:
        for fold in self.folds.values():
            state = fold.position, len(fold.seeded)  # all else changes only with a record
            if fold not in self._offsets_at or self._offsets_at[fold][0] != state:
                self._offsets_at[fold] = state, self._offsets(fold)
        return {fold.topic: offsets for fold, (_, offsets) in self._offsets_at.items()}

    def _offsets(self, fold: Fold) -> Offsets:
        topic = fold.topic
        if fold.position < self.handled[topic]:
            return self._stored.offsets[topic]
        # While records are lost and a kind awaits its snapshot, the next owner must know that too.
        lost = self.lost_since.get(topic) and not all(map(fold.has, fold.kinds))
        return Offsets(
            next=fold.position,
            restore=-1 if lost else fold.restore_from,
            blind_until=self.blind_until[topic],
            id=self._topic_ids.get(topic, ""),
            epoch=fold.epoch,
            seen={kind: (revision, at) for kind, (revision, at) in fold.seen.items()},
        )


def _has_reached(fold: Fold, partition: int, progress: Progress) -> bool:
    """Whether the fold holds all that the progress record covers."""
    if not (awaited := progress.awaited(fold.kinds)):
        return True
    topic = progress.topics.get(fold.topic)
    if topic is None or fold.position < topic.ends[partition]:
        return False
    return all(map(fold.has, awaited))
