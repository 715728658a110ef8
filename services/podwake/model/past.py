"""The stored past, and the questions that can be put to it. Floats are Unix seconds."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.model.audit import Call, Minute, RefusedEvictions
from podwake.model.causes import CauseCount, CauseFilter, StoredCause, Unexamined
from podwake.model.roster import Roster
from podwake.model.selectors import Selector

T = TypeVar("T", bound=Object)
T_co = TypeVar("T_co", bound=Object, covariant=True)

FOREVER = 2.0**33
SKEW = 60.0
"""How far one kind's watch is taken to trail another's."""
SETTLED_AFTER = SKEW + 1
"""How long after a change all the evidence for its cause is in."""


class Version(Struct, Generic[T_co], frozen=True, gc=False):
    """One state of an object. With `since`, it arose unwatched between then and `at`."""

    state: T_co
    at: float
    deleted: bool = False
    since: float | None = None
    log_id: str = ""
    offset: int = 0
    delayed_since: float | None = None
    """If set, the watch reported it late: it arose between then and `at`."""
    happened_at: float | None = None
    """For a change that was reported late, the time that the object itself gives for it."""

    @property
    def when(self) -> tuple[float | None, float]:
        """When it arose: the start of a range, or None if the time is known, and the end."""
        if self.happened_at:
            return None, self.happened_at
        return self.since or self.delayed_since, self.at

    def precedes(self, other: "Version[Object]") -> bool:
        """Each kind has its own watch, so only etcd's revisions order changes that are close.

        A deletion found by a list has no revision of its own.
        """
        if abs(self.at - other.at) > SKEW or any(v.deleted and v.since for v in (self, other)):
            return self.at < other.at
        return self.state.revision < other.state.revision


@dataclass(frozen=True, slots=True)
class Track(Generic[T_co]):
    """Consecutive versions of one object, oldest first."""

    versions: list[Version[T_co]]

    @property
    def state(self) -> T_co:
        return self.versions[-1].state

    @property
    def deletion(self) -> Version[T_co] | None:
        """The first to show that someone asked for its deletion."""
        asked = None
        for version in reversed(self.versions):  # a restored etcd can undo a deletion
            if not version.deleted and not version.state.terminating:
                break
            asked = version
        return asked

    def until(self, moment: Version[Object]) -> list[Version[T_co]]:
        return [version for version in self.versions if version.precedes(moment)]

    def before(self, moment: Version[Object]) -> T_co | None:
        """Its state just before that change, if it existed."""
        earlier = self.until(moment)
        return earlier[-1].state if earlier and not earlier[-1].deleted else None


@dataclass(frozen=True, slots=True)
class Where(Generic[T_co]):
    """Selects objects of these classes that meet every condition that is set."""

    kind: type[T_co] | tuple[type[T_co], ...]
    namespaces: Collection[str] | None = None
    names: Collection[str] | None = None
    uids: Collection[str] | None = None
    owners: Collection[str] | None = None
    """UIDs that have ever controlled it or, for an Event, that it is about."""
    nodes: Collection[str] | None = None
    containing: str = ""
    """A part of its name."""
    after: str = ""
    """A name that its own sorts after."""
    repelling: bool = False
    """Pods that have had a required anti-affinity whose topology is wider than the hostname."""
    beyond: tuple[str, str] | None = None
    """A namespace and name that its own sort after."""
    labelled: Selector = ()
    """A selector that it has matched at some time."""


class Known(NamedTuple):
    """An object that history has seen."""

    uid: str
    kind: str
    namespace: str
    name: str
    node: str
    created_at: float
    deleted_at: float | None


class Transition(NamedTuple):
    """One change to an object. `old` is None for its first recorded version."""

    old: Version[Object] | None
    new: Version[Object]


class Decision(NamedTuple):
    id: int
    service: str
    partition: int
    at: float
    kind: str
    namespace: str
    name: str
    uid: str
    rule: str
    enforced: bool
    given: Any
    outcome: Any
    log_id: str
    position: dict[str, int]


class StoredFinding(Struct):
    uid: str
    kind: str
    namespace: str
    name: str
    service: str
    rule: str
    summary: str
    opened_at: datetime
    closed_at: datetime | None


class Gap(NamedTuple):
    since: float
    until: float
    reason: str
    kinds: list[str]


class Recording(NamedTuple):
    """How a kind was recorded, from `since` until its next recording."""

    kind: str
    since: float
    projection: int | None
    """None while ingest had no permission to read the kind."""


class Extent(NamedTuple):
    """What history covers. Zero stands for nothing yet."""

    begins_at: float
    fresh_at: float
    read: dict[tuple[str, str, int], int]
    """By log, topic and partition, the next offset."""


class Past(Protocol):
    """Results by name are in order of namespace and name. A limit of None is no limit.

    A new method needs a counterpart in `explain.scoped.ScopedPast`, which enforces access.
    """

    def cluster(self) -> str:
        """The UID of the cluster that this history belongs to. Empty until a service has run."""

    def cluster_name(self) -> str:
        """Empty unless one was set."""

    def sees(self, kind: type[Object]) -> bool:
        """Whether the caller may see every object of that kind, in every namespace."""

    def namespaces(self, where: Where[Object]) -> list[str]:
        """Those of the objects, live or deleted. Cluster-scoped objects are in the empty one."""

    def extent(self) -> Extent: ...

    def rosters(self) -> dict[str, Roster]:
        """The present workers and partitions of each service that has ever started."""

    def gaps(self, since: float, until: float) -> list[Gap]: ...

    def recordings(self) -> list[Recording]:
        """Oldest first. A kind was not recorded before its first."""

    def known(self, where: Where[Object], limit: int | None = None) -> list[Known]:
        """Live or deleted, by name alone, and the newest namesake first."""

    def existing(
        self, where: Where[Object], since: float, until: float, skip: int, limit: int | None
    ) -> tuple[list[str], int]:
        """A page of the UIDs of those that existed in that time, and how many there are in all.

        Those that went in that time come first, then those that changed, each by name.
        """

    def unready_pods(self, where: Where[Pod]) -> list[Pod]:
        """The live pods that are terminating, or are neither ready nor finished."""

    def neighbours(self, where: Where[Object], name: str) -> list[Known]:
        """Some of those whose names sort on either side of this one."""

    def states(
        self,
        where: Where[T],
        at: float = FOREVER,
        limit: int | None = None,
        selectors: Collection[Selector] = ((),),
    ) -> list[T]:
        """Those that existed then and matched one of the selectors, by name."""

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        """For each that existed in that time, its state at the start and every change."""

    def transitions(
        self, where: Where[Object], since: float, until: float, limit: int | None
    ) -> list[Transition]:
        """The latest changes in that time, oldest first."""

    def decisions(self, where: Where[Object], since: float, until: float) -> list[Decision]:
        """In the order in which they were stored."""

    def calls(self, where: Where[Object], since: float, until: float) -> list[Call]:
        """The audited calls that were received then and not refused, oldest first.

        `where` gives kinds, namespaces and names. A call on a whole collection has an empty name.
        """

    def refused_evictions(
        self, where: Where[Object], since: float, until: float, budget: str | None = None
    ) -> list[RefusedEvictions]:
        """By the pods' namespaces and names, and by the budget that refused. Latest first."""

    def audited(self, since: float, until: float) -> list[Minute]:
        """The minutes of that time for which the audit log had entries, oldest first."""

    def causes(
        self, which: CauseFilter, limit: int | None, before: tuple[float, str] | None = None
    ) -> list[StoredCause]:
        """The latest first. `before` is the `at` and `id` of the row to continue after."""

    def cause_counts(self, which: CauseFilter) -> list[CauseCount]:
        """The commonest first."""

    def unexamined(self, which: CauseFilter, limit: int) -> Unexamined:
        """Of the filter, only the time, namespace, name and node apply."""

    def findings(
        self, where: Where[Object], open_since: float = FOREVER, limit: int | None = None
    ) -> list[StoredFinding]:
        """Those that are open or were closed after that time, the open and the newest first."""
