"""What a controller can ask of the runtime, as plain values.

Reads and writes take time, so the runtime carries them out and reports each `Outcome`. Notes are
taken down at once.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from msgspec import Struct

from podwake.errors import CallError
from podwake.kinds.api_json import STRATEGIC, Json
from podwake.kinds.base import Object, Selecting
from podwake.kinds.pod import Pod
from podwake.kinds.projection import Data

T = TypeVar("T")


class Decision(Struct, frozen=True):
    """A row of `decisions`. `given` is whatever the decision rests on that is not in the log."""

    subject: Object
    rule: str
    at: float
    given: Any
    outcome: Any


class Event(Struct, frozen=True):
    """A Kubernetes Event. It is sent in the background, and only while enforcing."""

    source: str
    subject: Object
    reason: str
    message: str
    warning: bool = False


class Keep(Struct, frozen=True):
    """Keep a deleted object's last state in `Partition.gone`, for later workers too."""

    deleted: Object


class Forget(Struct, frozen=True):
    """Undo a `Keep`."""

    uid: str


class Put(Struct, frozen=True):
    """Insert or replace a row that outlives its key, unlike the rows of a verdict."""

    table: str
    row: Mapping[str, Any]


Note = Decision | Event | Keep | Forget | Put


class Effect(Struct, frozen=True, kw_only=True):
    expects: tuple[type[CallError], ...] = ()
    """The errors that the controller handles itself. After any other, its key backs off."""


class Read(Effect, Generic[T], frozen=True, kw_only=True):
    """Its result is a `T`. Once it is made, the key is decided again with the result in `Live`."""

    valid_for: float = 10.0
    """For how many seconds from its start it can confirm a write."""
    reusable_for: float = 0
    """For how many seconds it stays in `Live` even after the key has written."""
    shared: bool = False
    """Whether an equal read that another key has under way will do."""


class Get(Read[bytes | None], frozen=True):
    """The body at an API path, or None if there is no such object."""

    path: str
    params: tuple[tuple[str, str | int], ...] = ()


class List(Read[list[T]], frozen=True):
    """The objects of a collection that match a label selector."""

    path: str
    selector: str
    project: Callable[[Data], T]
    fields: str = ""
    """A field selector."""


class ExcessFinishedPods(Read[set[str]], frozen=True):
    """The UIDs of the finished pods that are over the cluster's threshold, from Postgres."""


class Compute(Read[T], frozen=True):
    """The result of a pure function that is too slow for the event loop.

    The function is given a checkpoint to call every few milliseconds. There it gives way to other
    computations, and is abandoned, as `Withheld`, if its key's object has been deleted.
    """

    function: Callable[[Callable[[], None]], T]


class Write(Effect, frozen=True, kw_only=True):
    """The runtime stores its decision, checks that it may still write, and then sends it."""

    confirmed_by: Sequence[Read[Any]] = ()
    """The live reads that it rests on. It is withheld once one of them is no longer valid."""
    decision: Decision | None = None
    commit_first: bool = False
    """Whether the decision must be in Postgres before the call. It always is under an intent."""
    keeps_turn: bool = False
    """Whether the key is decided again at once, without waiting behind other keys."""
    then: "Write | None" = None
    """A write to send once this one has succeeded."""


class Call(Write, frozen=True):
    """One request, whose result is the answer's body. It must be harmless to repeat."""

    method: Literal["POST", "PUT", "PATCH", "DELETE"]
    path: str
    body: object
    content_type: str = "application/json"
    params: Mapping[str, str | int] | None = None


class PatchStatus(Write, frozen=True):
    """A status, conditional on the revision of `subject`. Its result is whether that changed.

    A conflict is no error: `Partition.latest` then gives the live object, and the key is decided
    again. So a status is never resent with a newer revision than it was computed from.
    """

    subject: Selecting
    status: Json
    project: Callable[[Data], Selecting]


class CreatePods(Write, frozen=True):
    """Copies of a pod whose controller is the key, each under an intent.

    The runtime names them from `generateName`, and adds the names to the decision's outcome. The
    result is the names of those that were made, even if others failed.
    """

    pod: Json
    count: int


class DeletePods(Write, frozen=True):
    """Deletions by UID, each under an intent. The result is the names of those that succeeded."""

    pods: Sequence[Pod]
    force: bool = False


class Withheld(CallError):
    """A write was not sent: the partition may not write, or the decision has grown too old."""


class Outcome(NamedTuple):
    result: Any
    error: CallError | None
    began_at: float
    ended_at: float


Done = Sequence[tuple[Effect, Outcome]]


class Live:
    """The reads that have been made for a key since it last wrote, the latest last."""

    def __init__(self, outcomes: Mapping[Read[Any], Outcome] | None = None) -> None:
        self.outcomes = outcomes or {}

    def missing(self, *reads: Read[Any]) -> list[Read[Any]]:
        return [read for read in reads if read not in self.outcomes]

    def __getitem__(self, read: Read[T]) -> T:
        """The read's result. It raises the error of one that failed as it `expects`."""
        outcome = self.outcomes[read]
        if outcome.error:
            raise outcome.error
        return cast(T, outcome.result)


def status_patch(subject: Object, status: Json) -> Json:
    """A patch that lands only on that very revision. Other writers' conditions survive it."""
    held = {"uid": subject.uid, "resourceVersion": str(subject.revision)}
    return {"metadata": held, "status": status}


def patch(path: str, body: Json, **options: Any) -> Call:
    """A strategic merge patch. `options` are the fields of `Write`."""
    return Call("PATCH", path, body, STRATEGIC, **options)
