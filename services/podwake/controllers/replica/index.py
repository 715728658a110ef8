"""Each owner's pods, tallied as they change so that no decision walks them."""

from collections.abc import Iterable, Iterator, Mapping

from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.pod import Pod
from podwake.kinds.workload import REPLICA_SET, REPLICATION_CONTROLLER, Workload
from podwake.model import selectors
from podwake.model.index import count, discard
from podwake.model.view import Change, View

KINDS = (REPLICA_SET, REPLICATION_CONTROLLER)

_ADMISSION_REASONS = ("OutOf", "NodeAffinity", "UnexpectedAdmissionError", "Evicted")


def rejected(pod: Pod) -> bool:
    """Whether a kubelet failed the pod without running it."""
    return (
        pod.phase == "Failed"
        and not pod.started
        and not pod.disruption_reason  # an eviction can wipe out the containers' start times
        and (not pod.ready_at or pod.reason.startswith(_ADMISSION_REASONS))
    )


class Family:
    """An owner, and the tally of the pods that name it as their controller."""

    __slots__ = (
        "_fit",
        "_fit_labels",
        "_warm_until",
        "_warming",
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
        """Active, and matching the selector."""
        self.strays: dict[str, Pod] = {}
        """Active, but no longer matching."""
        self.rejected: dict[int, dict[str, int]] = {}
        """By the second of their creation and by reason, how many pods a kubelet has refused."""
        self.ran: dict[int, int] = {}
        """By the second of their creation, how many pods have started."""
        self.waiting: dict[int, int] = {}
        """Likewise, the members that have not."""
        self._warming: dict[int, int] = {}
        """By the second since which they are ready, the members that may not be available yet."""
        self._warm_until = 0.0
        self.labeled = self.ready = self.terminating = 0
        self._fit_labels: Mapping[str, str] | None = None
        self._fit = False, False
        for pod in pods:
            self.tally(pod, 1)

    def tally(self, pod: Pod, step: int) -> None:
        if pod.namespace != self.owner.namespace:
            return
        if ran := pod.ready or pod.started:
            count(self.ran, pod.created_at, step)
        if pod.terminal:
            if not pod.terminating and rejected(pod):
                count(reasons := self.rejected.setdefault(pod.created_at, {}), pod.reason, step)
                if not reasons:
                    del self.rejected[pod.created_at]
            return
        if pod.labels is not self._fit_labels:
            self._fit_labels = pod.labels
            self._fit = (
                selectors.matches(self.owner.selector, pod.labels),
                self.owner.template_labels.items() <= pod.labels.items(),
            )
        matching, labeled = self._fit
        if pod.deletion_at:
            self.terminating += step * matching
        elif not matching:
            _file(self.strays, pod, step)
        else:
            _file(self.members, pod, step)
            self.labeled += step * labeled
            if not ran:
                count(self.waiting, pod.created_at, step)
            elif pod.ready:
                self.ready += step
                if self.owner.min_ready_seconds and not 0 < pod.ready_at <= self._warm_until:
                    count(self._warming, pod.ready_at, step)

    def available(self, now: float) -> tuple[int, float | None]:
        """How many are available, and when the next will be. None ever stops being so by time."""
        if not self._warming:
            return self.ready, None
        wait = self.owner.min_ready_seconds
        until = self._warm_until = max(self._warm_until, now - wait)
        self._warming = {at: pods for at, pods in self._warming.items() if not 0 < at <= until}
        next_at = min((at + wait for at in self._warming if at), default=None)
        return self.ready - sum(self._warming.values()), next_at


def _file(pods: dict[str, Pod], pod: Pod, step: int) -> None:
    if step > 0:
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
                self._pod(old, -1, affected)
            if not change.deleted:
                self._pod(new, 1, affected)
            return affected
        if new.kind not in KINDS:
            return []
        assert isinstance(new, Workload)
        if old is not None:
            discard(self._siblings, old.owner_uid, old.uid)
        self._owner(new, change.deleted or CANARY_LABEL in new.labels)
        return [new.uid]

    def orphans(self, owner: Workload) -> Iterator[Pod]:
        """The active pods with no controller that match the owner's selector."""
        return (self._view.pods[uid] for uid in self._orphans.selected(owner.uid))

    def related(self, owner: Workload) -> Iterator[Pod]:
        """The members of every ReplicaSet that has this one's controller."""
        if owner.kind == REPLICA_SET:
            for uid in self._siblings.get(owner.owner_uid, ()):
                yield from self.families[uid].members.values()

    def _pod(self, pod: Pod, step: int, affected: list[str]) -> None:
        if owner := pod.owner_uid:
            if step < 0:
                discard(self._owned, owner, pod.uid)
            else:
                self._owned.setdefault(owner, set()).add(pod.uid)
            if family := self.families.get(owner):
                family.tally(pod, step)
                affected.append(owner)
        elif pod.active:
            move = self._orphans.add if step > 0 else self._orphans.remove
            affected += move(pod.uid, pod.namespace, pod.labels).selected_by

    def _owner(self, owner: Workload, deleted: bool) -> None:
        family = self.families.pop(owner.uid, None)
        if deleted or owner.selector is None or not selectors.valid(owner.selector):
            self._orphans.select(owner.uid, owner.namespace, None)
            return
        if family and _tallied_by(family.owner) == _tallied_by(owner):
            family.owner = owner
        else:
            pods = (self._view.pods[uid] for uid in self._owned.get(owner.uid, ()))
            family = Family(owner, pods)
            self._orphans.select(owner.uid, owner.namespace, owner.selector)
        self.families[owner.uid] = family
        if owner.owner_uid and owner.kind == REPLICA_SET:
            self._siblings.setdefault(owner.owner_uid, set()).add(owner.uid)


def _tallied_by(owner: Workload) -> object:
    return owner.selector, owner.template_labels, owner.min_ready_seconds
