"""All of the runtime that a controller may import.

A controller does no I/O. It works on *keys*, which are the UIDs of the objects that it looks after:

1. `changed` hears of each change in the log, updates the controller's indexes, and marks the keys
   that the change affects.
2. `decide` is called for each marked key. It is a pure function of the view, the key's memory, the
   live reads made so far and the time, and it returns a `Verdict`.
3. The runtime carries out the verdict's effects, concurrently, and tells `after` their outcomes.
   After reads, it calls `decide` again with their results. So a controller asks for the reads that
   must confirm a write, and asks for the write only once it has seen them agree.

A key is not decided while its effects are under way, and none are carried out while it has an
intent whose outcome is unknown. An error that an effect does not expect, or that `after` raises,
makes the key back off. An exception in the controller sets that one key aside, as a finding.
If it comes from `changed`, `listed` or `proven`, a new controller also takes the old one's place,
and hears of the rest of the view again, in changes for which `is_new` is False. The last two are
given no key, so they name one with `working_on`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from podwake.kinds.base import Object, Selecting
from podwake.kinds.projection import Data
from podwake.model.entries import TOPIC_OF, Marker
from podwake.model.findings import Finding
from podwake.model.intents import Intent
from podwake.model.view import Change, View
from podwake.runtime.backoff import MAX_BACKOFF, backoff
from podwake.runtime.effects import (
    Call,
    Compute,
    CreatePods,
    Decision,
    DeletePods,
    Done,
    Effect,
    Event,
    ExcessFinishedPods,
    Forget,
    Get,
    Keep,
    List,
    Live,
    Note,
    Outcome,
    PatchStatus,
    Put,
    Read,
    Withheld,
    Write,
    patch,
    status_patch,
)
from podwake.settings import Settings

__all__ = [
    "AT_ONCE",
    "MAX_BACKOFF",
    "Call",
    "Compute",
    "Controller",
    "CreatePods",
    "Decision",
    "DeletePods",
    "Done",
    "Effect",
    "Event",
    "ExcessFinishedPods",
    "FailSafe",
    "Forget",
    "Get",
    "Keep",
    "List",
    "Live",
    "Note",
    "Outcome",
    "Output",
    "Partition",
    "PatchStatus",
    "Put",
    "Read",
    "Service",
    "Verdict",
    "Withheld",
    "Write",
    "backoff",
    "patch",
    "status_patch",
    "working_on",
]

AT_ONCE = 16
"""How many calls one key has in flight, so that a slow key leaves room for the others."""

M = TypeVar("M")
S = TypeVar("S", bound=Selecting)


class Partition(Protocol):
    """What a controller may read of its partition."""

    @property
    def settings(self) -> Settings: ...

    @property
    def view(self) -> View: ...

    @property
    def nodes(self) -> View:
        """Every node, for a service that `shares_nodes`."""

    @property
    def gone(self) -> Mapping[str, Object]:
        """The deleted objects that the controller has asked to `Keep`, by UID."""

    @property
    def fresh_at(self) -> float:
        """The view holds every change up to this time."""

    @property
    def told_to_enforce(self) -> bool: ...

    @property
    def enforcing(self) -> bool:
        """Whether it may write now. Every key is decided again when this changes."""

    @property
    def knows_its_writes(self) -> bool:
        """Whether every earlier creation and deletion of a pod is in the view or an intent."""

    def why_not_enforcing(self) -> str: ...

    def intents_of(self, key: str) -> Collection[Intent]: ...

    def latest(self, logged: S) -> S:
        """The object as a `PatchStatus` last saw it, if that is ahead of the log."""

    def blind_until(self, kind: str) -> float:
        """Before this time, an object of the kind may have come and gone unseen."""

    def is_new(self, change: Change) -> bool:
        """False for a change that an earlier owner of the partition has dealt with."""


class Output(Protocol):
    """Takes what follows from a change or an outcome."""

    def mark(self, keys: Iterable[str]) -> None: ...

    def note(self, note: Note) -> None: ...


class Fault(Exception):
    """An exception that arose while working on one key."""

    def __init__(self, key: str, cause: Exception) -> None:
        self.key = key
        self.cause = cause


@contextmanager
def working_on(key: str) -> Iterator[None]:
    """In `listed` or `proven`, have an exception set this key aside."""
    try:
        yield
    except Exception as error:
        raise Fault(key, error) from error


class Verdict(NamedTuple):
    """All that holds for a key now. A row or finding that it no longer has is removed."""

    rows: Mapping[str, dict[str, Any]] = {}
    """Derived state, by table. The runtime adds the partition."""
    findings: Sequence[Finding] = ()
    wake_at: float | None = None
    effects: Sequence[Effect] = ()
    notes: Sequence[Note] = ()
    memory: Any = None
    """Handed to the key's next `decide` and `after`. It is lost with the partition."""


class Controller(ABC, Generic[M]):
    """One partition's logic. `M` is the type of a key's memory, which must be immutable."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.settings = partition.settings

    @abstractmethod
    def changed(self, change: Change, out: Output) -> None:
        """Update indexes, and mark every key that the old or the new state affects."""

    def listed(self, marker: Marker, offset: int, out: Output) -> None:
        """A snapshot has replaced a kind in the view, and `changed` has heard of its changes."""

    def proven(self, out: Output) -> None:
        """The partition's `fresh_at` has advanced."""

    def forgotten(self, deleted: Object) -> None:
        """A `Forget` has taken this object out of the partition's `gone`."""

    def keys(self) -> Iterable[str]:
        """Every key that may need deciding."""
        return ()

    def decide(self, key: str, now: float, memory: M | None, live: Live) -> Verdict:
        """Called once the view has caught up. It must change nothing."""
        return Verdict()

    def after(self, key: str, memory: M | None, done: Done, out: Output) -> M | None:
        """Take in the outcomes of a verdict's effects. A new memory has the key decided again."""
        return memory


class FailSafe(NamedTuple):
    """What to write to an object that is set aside, or of which no worker has a fresh view."""

    kind: str
    write: Callable[[Data, float], PatchStatus | None]
    """From an object's JSON and the time. None if the object is safe as it is."""


P_contra = TypeVar("P_contra", bound=Partition, contravariant=True)


@dataclass(frozen=True)
class Service(Generic[P_contra]):
    name: str
    kinds: tuple[str, ...]
    """The kinds that its view holds."""
    controller: Callable[[P_contra], Controller[Any]]
    tables: tuple[str, ...] = ()
    """The tables of its verdicts' rows. In each, the `uid` column holds the key."""
    shares_nodes: bool = False
    """Whether every partition's controller sees every node."""
    urgent: bool = False
    """Whether, when it enforces, each record is worth a fetch of its own."""
    canaries: tuple[str, ...] = ()
    """The kinds on which the built-in controller shows that it is still running."""
    permissions: tuple[tuple[str, str], ...] = ()
    """What enforcing needs: a verb, and a kind that may be followed by /subresource."""
    fail_safe: FailSafe | None = None

    @property
    def topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(TOPIC_OF[kind] for kind in self.kinds))
