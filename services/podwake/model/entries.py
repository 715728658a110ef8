"""What the log holds, and on which topic. Times are Unix seconds."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from podwake.kinds.base import Object
from podwake.kinds.declaration import Scope
from podwake.kinds.registry import KINDS
from podwake.model.clock import in_future

PODS = "pods"
NODES = "nodes"
PROGRESS = "progress"

TOPIC_OF = {name: kind.topic for name, kind in KINDS.items()}
KINDS_OF = {
    topic: tuple(kind for kind in TOPIC_OF if TOPIC_OF[kind] == topic)
    for topic in TOPIC_OF.values()
}
UNPARTITIONED = {PROGRESS, *(kind.topic for kind in KINDS.values() if kind.scope is Scope.CLUSTER)}
"""The topics that have one partition."""

Stream = tuple[str, int]
"""One partition of one topic."""

Op = Literal["CHANGED", "DELETED", "LISTED"]
Reason = Literal["FIRST", "EXPIRED", "RESTORED", "REPAIR", "CHECKPOINT", "REPROJECTED", "DELAYED"]
GAPLESS: tuple[Reason, ...] = ("CHECKPOINT", "REPROJECTED")
"""The reasons of snapshots that follow on from the log with no change missed."""


class Entry(Struct, frozen=True, gc=False):
    """The services of one process share an entry, so its object's maps must not be changed."""

    epoch: int
    at: float
    op: Op
    object: Object


class Fence(Struct):
    """Starts a writer's term. Readers ignore later records of a lower epoch."""

    epoch: int
    at: float


class Marker(Struct):
    """Begins or ends a snapshot of one kind in one partition.

    A `DELAY` instead says that the kind's next changes were seen late, and may date from `since`.
    That holds until the kind's next marker or a new epoch. A `since` of 0 ends it.
    """

    epoch: int
    at: float
    edge: Literal["BEGIN", "END", "DELAY"]
    kind: str
    reason: Reason
    revision: int
    since: float = 0


class KindProgress(Struct):
    revision: int = 0
    proven_at: float = 0
    listed_at: float = 0
    absent: bool = False
    projection: int = 1
    """The version of the projection that every live object's record has."""
    forbidden: bool = False
    """Whether ingest lacks permission to read the kind. `proven_at` then stands still."""
    since: float = 0
    """When `projection` and `forbidden` took their present values."""


class TopicProgress(Struct):
    """Offsets by partition: where it ends, and where its latest snapshots start."""

    ends: list[int]
    snapshots: list[int]
    id: str = ""
    """Kafka's id of the topic. Version 1 records lack it; the log id covers all their topics."""


class Progress(Struct):
    """A reader at `ends` has every change to each kind up to that kind's `proven_at`."""

    epoch: int
    at: float
    log_id: str
    cluster: str
    writer: str
    kinds: dict[str, KindProgress]
    topics: dict[str, TopicProgress]
    clock_skew: float = 0
    """How many seconds ingest's clock is ahead of the API server's. Negative if it is behind."""

    def discard_future_proofs(self, now: float) -> bool:
        """Call on receipt: such a proof would otherwise come true by waiting. Return if any was."""
        future = [state for state in self.kinds.values() if in_future(state.proven_at, now)]
        for state in future:
            state.proven_at = 0
        return bool(future)

    def records(self, kind: str) -> bool:
        """Whether ingest is recording this kind."""
        return kind in self.kinds and not self.kinds[kind].forbidden

    def awaited(self, kinds: Iterable[str]) -> list[str]:
        """Those of `kinds` on which freshness depends: all but optional ones not being recorded."""
        return [kind for kind in kinds if KINDS[kind].required or self.records(kind)]

    def proven_at(self, kinds: Iterable[str]) -> float:
        """The time up to which the log is complete for these kinds."""
        states = (self.kinds.get(kind, KindProgress()) for kind in self.awaited(kinds))
        return min((state.proven_at for state in states), default=0)


class Unreadable(Struct):
    """Stands for a record that could not be decoded."""

    problem: str


Record = Entry | Fence | Marker | Progress | Unreadable


class Claims:
    """Reads the progress topic, and keeps the latest progress record that can be trusted.

    A writer claims the log by appending a fence to that topic. Progress of an earlier epoch is
    ignored from then on, since it may count records that readers drop. Offsets in topics that have
    since been recreated are ignored too.
    """

    def __init__(self, log_id: str, topic_ids: Mapping[str, str] | None = None) -> None:
        self.epoch = 0
        self.latest: Progress | None = None
        self._log_id = log_id
        self._topic_ids = topic_ids or {}

    def read(self, record: Record, offset: int = 0) -> None:
        if isinstance(record, Fence | Progress) and record.epoch >= self.epoch:
            self.epoch = record.epoch
            if isinstance(record, Progress) and record.log_id == self._log_id:
                record.topics = {
                    name: topic
                    for name, topic in record.topics.items()
                    if topic.id in ("", self._topic_ids.get(name))
                }
                self.latest = record
