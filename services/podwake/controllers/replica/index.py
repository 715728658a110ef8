"""Running counts of each owner's pods, so that a decision does not have to iterate over them."""

from collections.abc import Iterable, Iterator, Mapping

from podwake.kinds.pod import Pod
from podwake.kinds.workload import REPLICA_SET, REPLICATION_CONTROLLER, Workload
from podwake.model import selectors
from podwake.model.canary import is_canary
from podwake.model.index import count, discard
from podwake.model.view import Change, View

KINDS = (REPLICA_SET, REPLICATION_CONTROLLER)

_ADMISSION_REASONS = ("OutOf", "NodeAffinity", "UnexpectedAdmissionError", "Evicted")


def rejected(pod: Pod) -> bool:
    """Whether a kubelet failed the pod without running it."""
    return (
        pod.phase == "Failed"
        and not pod.started
        # An eviction can wipe out the containers' start times. The kubelet then counts a restart.
        and not (pod.disruption_reason or pod.restarts)
        and (not pod.ready_at or pod.reason.startswith(_ADMISSION_REASONS))
    )


class Family:
    """An owner, with counts of the pods that name it as their controller."""

    __slots__ = (
        "_available_through",
        "_label_match",
        "_matched_labels",
        "_not_yet_available",
        "labeled",
        "members",
        "owner",
        "ran",
        "ready",
        "rejected",
        "strays",
        "terminating",
        "waiting",
    )

    def __init__(self, owner: Workload, pods: Iterable[Pod]) -> None:
        self.owner = owner
        self.members: dict[str, Pod] = {}
        """The active pods that match the selector, by UID."""
        self.strays: dict[str, Pod] = {}
        """The active pods that no longer match the selector, and so must be released."""
        self.rejected: dict[int, dict[str, int]] = {}
        """How many pods a kubelet has rejected, by creation second and then by reason."""
        self.ran: dict[int, int] = {}
        """How many pods have started, by creation second."""
        self.waiting: dict[int, int] = {}
        """How many members have not started, by creation second."""
        self._not_yet_available: dict[int, int] = {}
        """How many ready members may be within `minReadySeconds`, by the second they got ready."""
        self._available_through = 0.0
        self.labeled = self.ready = self.terminating = 0
        self._matched_labels: Mapping[str, str] | None = None
        self._label_match = False, False
        for pod in pods:
            self.tally(pod, 1)

    def tally(self, pod: Pod, delta: int) -> None:
        """Add a pod to the counts (`delta` is 1) or remove it (-1)."""
        if pod.namespace != self.owner.namespace:
            return
        if ran := pod.ready or pod.started:
            count(self.ran, pod.created_at, delta)
        if pod.terminal:
            if not pod.terminating and rejected(pod):
                count(reasons := self.rejected.setdefault(pod.created_at, {}), pod.reason, delta)
                if not reasons:
                    del self.rejected[pod.created_at]
            return
        if pod.labels is not self._matched_labels:
            self._matched_labels = pod.labels
            self._label_match = (
                selectors.matches(self.owner.selector, pod.labels),
                self.owner.template_labels.items() <= pod.labels.items(),
            )
        matching, labeled = self._label_match
        if pod.deletion_at:
            self.terminating += delta * matching
        elif not matching:
            _add_or_remove(self.strays, pod, delta)
        else:
            _add_or_remove(self.members, pod, delta)
            self.labeled += delta * labeled
            if not ran:
                count(self.waiting, pod.created_at, delta)
            elif pod.ready:
                self.ready += delta
                if self.owner.min_ready_seconds and not 0 < pod.ready_at <= self._available_through:
                    count(self._not_yet_available, pod.ready_at, delta)

    def available(self, now: float) -> tuple[int, float | None]:
        """How many members are available, and when the next one will be.

        The count never falls because of `now`, even if the clock steps back.
        """
        if not self._not_yet_available:
            return self.ready, None
        wait = self.owner.min_ready_seconds
        until = self._available_through = max(self._available_through, now - wait)
        self._not_yet_available = {
            at: pods for at, pods in self._not_yet_available.items() if not 0 < at <= until
        }
        next_at = min((at + wait for at in self._not_yet_available if at), default=None)
        return self.ready - sum(self._not_yet_available.values()), next_at


def _add_or_remove(pods: dict[str, Pod], pod: Pod, delta: int) -> None:
    if delta > 0:
        pods[pod.uid] = pod
    else:
        del pods[pod.uid]


class Index:
    def __init__(self, view: View) -> None:
        self.families: dict[str, Family] = {}
        self._view = view
        self._owned: dict[str, set[str]] = {}
        self._siblings: dict[str, set[str]] = {}
        self._orphans = selectors.Matcher()

    def apply(self, change: Change) -> list[str]:
        """Return the owners that the change affects."""
        old, new = change.old, change.new
        if isinstance(new, Pod):
            affected: list[str] = []
            if old is not None:
                assert isinstance(old, Pod)
                self._apply_pod(old, -1, affected)
            if not change.deleted:
                self._apply_pod(new, 1, affected)
            return affected
        if new.kind not in KINDS:
            return []
        assert isinstance(new, Workload)
        if old is not None:
            discard(self._siblings, old.owner_uid, old.uid)
        self._apply_owner(new, change.deleted or is_canary(new))
        return [new.uid]

    def orphans(self, owner: Workload) -> Iterator[Pod]:
        """The active pods with no controller that match the owner's selector."""
        return (self._view.pods[uid] for uid in self._orphans.selected(owner.uid))

    def related(self, owner: Workload) -> Iterator[Pod]:
        """The members of this ReplicaSet and of the others under the same Deployment or owner."""
        if owner.kind == REPLICA_SET:
            for uid in self._siblings.get(owner.owner_uid, ()):
                yield from self.families[uid].members.values()

    def _apply_pod(self, pod: Pod, delta: int, affected: list[str]) -> None:
        if owner := pod.owner_uid:
            if delta < 0:
                discard(self._owned, owner, pod.uid)
            else:
                self._owned.setdefault(owner, set()).add(pod.uid)
            if family := self.families.get(owner):
                family.tally(pod, delta)
                affected.append(owner)
        elif pod.active:
            move = self._orphans.add if delta > 0 else self._orphans.remove
            affected += move(pod.uid, pod.namespace, pod.labels).selected_by

    def _apply_owner(self, owner: Workload, deleted: bool) -> None:
        family = self.families.pop(owner.uid, None)
        if deleted or owner.selector is None or not selectors.valid(owner.selector):
            self._orphans.select(owner.uid, owner.namespace, None)
            return
        if family and _fields_that_affect_counts(family.owner) == _fields_that_affect_counts(owner):
            family.owner = owner
        else:
            pods = (self._view.pods[uid] for uid in self._owned.get(owner.uid, ()))
            family = Family(owner, pods)
            self._orphans.select(owner.uid, owner.namespace, owner.selector)
        self.families[owner.uid] = family
        if owner.owner_uid and owner.kind == REPLICA_SET:
            self._siblings.setdefault(owner.owner_uid, set()).add(owner.uid)


def _fields_that_affect_counts(owner: Workload) -> object:
    return owner.selector, owner.template_labels, owner.min_ready_seconds
