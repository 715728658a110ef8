"""Where one partition stands in the log, and how fresh that makes its view."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from podwake.model.entries import KINDS_OF, Marker, Progress, Stream, Unreadable
from podwake.model.view import Change, Fold, View
from podwake.store.ownership import Offsets, StoredPartition


class Cursor:
    def __init__(self, left: StoredPartition, log_id: str, view: View) -> None:
        self.folds: dict[Stream, Fold] = {}
        self.fresh_at = 0.0
        """The view holds every change up to this time."""
        self.handled: dict[str, int] = {}
        """By topic: earlier owners have dealt with every record below this offset."""
        self.lost_since: dict[str, float] = {}
        """By topic: changes from this time on are missed, until its next snapshots."""
        self.blind_until: dict[str, float] = {}
        """By topic: before this time, an object may have come and gone unseen by every owner."""
        self.continuous = left.log_id == log_id
        """Whether reading resumes just where the last owner left off."""
        self._left = left
        self._view = view
        self._watched: dict[Stream, Fold] = {}
        self._ends: Mapping[Stream, int] = {}
        self._reached: Progress | None = None

    def open(
        self,
        starts: Mapping[Stream, int],
        defaults: Mapping[Stream, int],
        changed: Callable[[Change], None],
        noted: Callable[[str, Marker | Unreadable, int], None],
    ) -> None:
        """Start a fold for each stream in `defaults`, which apply if nothing else is known."""

        def note(topic: str, record: Marker | Unreadable, offset: int) -> None:
            lost = topic in self.lost_since
            if isinstance(record, Marker) and (lost or record.reason != "CHECKPOINT"):
                self.blind_until[topic] = max(self.blind_until[topic], record.at)
            noted(topic, record, offset)

        same_log = self.continuous
        for stream, default in defaults.items():
            topic = stream[0]
            stored = self._left.offsets.get(topic) if same_log else None
            begin = stored["restore"] if stored else default
            self.handled[topic] = stored["next"] if stored else 0
            self.blind_until[topic] = stored.get("blind_until", 0) if stored else 0
            if not stored or begin < starts[stream]:
                self.continuous = False
                self.lost_since[topic] = self._left.fresh_at
            fold = Fold(
                topic, self._view, changed, partial(note, topic), max(begin, starts[stream])
            )
            self.folds[stream] = fold

    def aim(self, ends: Mapping[Stream, int], shared: Mapping[Stream, Fold]) -> None:
        """Set where the log ended when the partition was taken, and others' folds to wait for."""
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
        return max(self.fresh_at, self._left.fresh_at)

    def advance(self, progress: Sequence[Progress]) -> None:
        """Take the freshness of the newest progress record that has been reached."""
        for record in reversed(progress):
            if record is self._reached:
                return
            if all(
                fold.loaded and fold.position >= record.topics[topic].ends[partition]
                for (topic, partition), fold in self._watched.items()
            ):
                self._reached = record
                self.fresh_at = proven_at(record, (topic for topic, _ in self._watched))
                self.lost_since.clear()
                return

    def position(self) -> dict[str, int]:
        return {topic: fold.position for (topic, _), fold in self._watched.items()}

    def offsets(self) -> dict[str, Offsets]:
        return {
            topic: Offsets(
                next=fold.position, restore=fold.restore_from, blind_until=self.blind_until[topic]
            )
            if fold.position >= self.handled[topic]
            else self._left.offsets[topic]
            for (topic, _), fold in self.folds.items()
        }


def proven_at(progress: Progress, topics: Iterable[str]) -> float:
    return min(progress.kinds[kind].proven_at for topic in topics for kind in KINDS_OF[topic])
