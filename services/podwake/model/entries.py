"""What the log holds, and on which topic. Times are Unix seconds."""

from typing import Literal

from msgspec import Struct

from podwake.kinds.base import Object
from podwake.kinds.budget import BUDGET
from podwake.kinds.event import EVENT
from podwake.kinds.node import NODE
from podwake.kinds.pod import POD
from podwake.kinds.workflow import WORKFLOW
from podwake.kinds.workload import WORKLOAD_KINDS

PODS = "pods"
NODES = "nodes"
PROGRESS = "progress"

KINDS_OF: dict[str, tuple[str, ...]] = {
    PODS: (POD,),
    "pdbs": (BUDGET,),
    "workloads": WORKLOAD_KINDS,
    "workflows": (WORKFLOW,),
    "events": (EVENT,),
    NODES: (NODE,),
}
TOPIC_OF = {kind: topic for topic, kinds in KINDS_OF.items() for kind in kinds}
WHOLE_TOPICS = (NODES, PROGRESS)

Stream = tuple[str, int]
"""One partition of one topic."""

Op = Literal["CHANGED", "DELETED", "LISTED"]
Reason = Literal["FIRST", "EXPIRED", "RESTORED", "REPAIR", "CHECKPOINT"]


class Entry(Struct, gc=False):
    epoch: int
    at: float
    op: Op
    object: Object


class Fence(Struct):
    """Deposes every writer of a lower epoch."""

    epoch: int
    at: float


class Marker(Struct):
    """Brackets a snapshot of one kind in one partition."""

    epoch: int
    at: float
    edge: Literal["BEGIN", "END"]
    kind: str
    reason: Reason
    revision: int
    since: float = 0


class KindProgress(Struct):
    revision: int = 0
    proven_at: float = 0
    listed_at: float = 0
    absent: bool = False


class TopicProgress(Struct):
    """Offsets by partition: where it ends, and where its latest snapshots start."""

    ends: list[int]
    snapshots: list[int]


class Progress(Struct):
    """A reader at `ends` has every change to each kind up to that kind's `proven_at`."""

    epoch: int
    at: float
    log_id: str
    cluster: str
    writer: str
    kinds: dict[str, KindProgress]
    topics: dict[str, TopicProgress]


class Unreadable(Struct):
    """Stands for a record that could not be decoded."""

    problem: str


Record = Entry | Fence | Marker | Progress | Unreadable


class Claims:
    """Reads the progress topic, and tells which of its records to believe.

    A writer claims the log with a fence there. What an earlier writer reports from then on may
    vouch for records that the new one has voided. A writer that has yet to notice that the topics
    were recreated reports on the old ones.
    """

    def __init__(self, log_id: str) -> None:
        self.epoch = 0
        self.latest: Progress | None = None
        self._log_id = log_id

    def read(self, record: Record, offset: int = 0) -> None:
        if isinstance(record, Fence | Progress) and record.epoch >= self.epoch:
            self.epoch = record.epoch
            if isinstance(record, Progress) and record.log_id == self._log_id:
                self.latest = record
