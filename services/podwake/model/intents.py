"""Creations and deletions of pods that are under way, and that the log has yet to show."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from podwake.kinds.pod import Pod
from podwake.model.lifecycle import Lifecycle
from podwake.model.view import Change, View

Verb = Literal["create", "delete", "force-delete"]

FORGET_MISSED = 120.0
"""Twice the API server's limit on a request, after which a lost call cannot land."""
DOUBT_LANDED = 120.0
"""A watch can lose both a pod's creation and its deletion, and no list would show that."""


class State(Enum):
    SENDING = auto()
    UNSURE = auto()
    """No answer came, or another worker made the call. Only a live read can tell."""
    MISSED = auto()
    """A live read showed no effect. The call may yet land, so a retry must be the same call."""
    LANDED = auto()


_LIFECYCLE = Lifecycle(
    {
        State.SENDING: (State.LANDED, State.UNSURE),
        State.UNSURE: (State.LANDED, State.MISSED),
        State.MISSED: (),  # a retry is a new intent of the same name
        State.LANDED: (State.UNSURE,),  # if the log does not show a creation in time
    }
)
"""An intent can end in any state."""


@dataclass(slots=True)
class Intent:
    key: str
    """The controller's key. For a creation, the UID of the pod's owner."""
    verb: Verb
    namespace: str
    name: str
    uid: str = ""
    at: float = 0
    """When the call was last sent, or its pod last read."""
    state: State = State.SENDING
    revision: int = 0
    seen: set[str] = field(default_factory=set)
    """The pods of this name that the log has shown meanwhile."""

    def move(self, state: State) -> None:
        self.state = _LIFECYCLE.move(self.state, state)

    @property
    def counts(self) -> bool:
        """Whether a controller must add its effect to what the view shows."""
        if self.state is State.MISSED:
            return False
        return self.verb != "create" or self.state is State.LANDED or not self.seen

    def shown_by(self, pod: Pod | None) -> bool:
        """Whether this state of the pod of that name shows a deletion done."""
        if pod is None or pod.uid != self.uid:
            return True
        return pod.terminating if self.verb == "delete" else pod.force_deleted


class Intents:
    """One partition's intents. `ended` is called with each one that ends."""

    def __init__(self, view: View, ended: Callable[[Intent], None]) -> None:
        self._view = view
        self._ended = ended
        self._named: dict[tuple[str, str], Intent] = {}
        self._keyed: dict[str, dict[str, Intent]] = {}

    def of(self, key: str) -> Collection[Intent]:
        return self._keyed[key].values() if key in self._keyed else ()

    def keys(self) -> Collection[str]:
        return self._keyed.keys()

    def named(self, namespace: str, name: str) -> Intent | None:
        return self._named.get((namespace, name))

    def add(self, intent: Intent) -> None:
        if earlier := self.named(intent.namespace, intent.name):
            self.end(earlier)
        self._named[intent.namespace, intent.name] = intent
        self._keyed.setdefault(intent.key, {})[intent.name] = intent

    def end(self, intent: Intent) -> None:
        if self.named(intent.namespace, intent.name) is not intent:
            return
        del self._named[intent.namespace, intent.name]
        del self._keyed[intent.key][intent.name]
        if not self._keyed[intent.key]:
            del self._keyed[intent.key]
        self._ended(intent)

    def landed(self, intent: Intent, uid: str, revision: int = 0) -> None:
        intent.move(State.LANDED)
        intent.uid, intent.revision = uid, revision
        if intent.verb == "create":
            shown = uid in intent.seen or uid in self._view.pods
        else:
            shown = intent.shown_by(self._view.pods.get(uid))
        if shown:
            self.end(intent)

    def read(self, intent: Intent, live: Pod | None, now: float) -> None:
        """Settle an unsure intent by a live read of the pod of its name."""
        intent.at = now
        if intent.verb != "create":
            if intent.shown_by(live):
                self.landed(intent, intent.uid)
                return
        elif live is not None and live.owner_uid == intent.key:
            self.landed(intent, live.uid, live.revision)
            return
        elif live is not None or intent.seen:
            self.end(intent)
            return
        intent.move(State.MISSED)

    def see(self, change: Change) -> None:
        pod = change.new
        intent = self._named.get((pod.namespace, pod.name))
        if intent is None:
            return
        if intent.verb == "create":
            intent.seen.add(pod.uid)
            if intent.state is State.MISSED or intent.uid == pod.uid:
                self.end(intent)
        elif intent.uid == pod.uid and intent.shown_by(self._view.pods.get(pod.uid)):
            self.end(intent)

    def listed(self, revision: int, restored: bool) -> None:
        """A list of pods covers every effect up to its revision; a restored etcd undoes them."""
        for intent in list(self._named.values()):
            if intent.state is State.LANDED and (restored or 0 < intent.revision <= revision):
                self.end(intent)

    def expire(self, now: float) -> list[str]:
        """Return the keys that have come to need a live read."""
        doubted = []
        for intent in list(self._named.values()):
            if intent.state is State.MISSED and now > intent.at + FORGET_MISSED:
                self.end(intent)
            landed = intent.state is State.LANDED and intent.verb == "create"
            if landed and now > intent.at + DOUBT_LANDED:
                intent.move(State.UNSURE)
                doubted.append(intent.key)
        return doubted
