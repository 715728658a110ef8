"""Running counts of each budget's pods and of their owners."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from podwake.controllers.disruption.scale import Reading, Scale, resolve
from podwake.kinds.base import Owner
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Workload
from podwake.model import selectors
from podwake.model.canary import is_canary
from podwake.model.index import count, discard
from podwake.model.view import Change, View

_SCALE_FIELDS = attrgetter("replicas", "owner_uid", "set_aside")


class Tally:
    """A budget, with counts of the pods that it selects."""

    __slots__ = ("budget", "healthy", "matched", "owners", "scale", "staying", "unmanaged")

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.matched = self.healthy = self.unmanaged = 0
        self.owners: dict[Owner, int] = {}
        self.staying: dict[str, int] = {}
        """How many selected pods are not terminating, by owner UID."""
        self.scale: Scale | None = None
        """A cache, cleared when the set of owners or an owner's replica count changes."""


def healthy(pod: Pod) -> bool:
    return pod.ready and not pod.deletion_at


class Index:
    def __init__(self, view: View) -> None:
        self.view = view
        self.tallies: dict[str, Tally] = {}
        self.pods_owned: dict[str, int] = {}
        """How many pods each controller owns, by its UID."""
        self._matcher = selectors.Matcher()
        self._uid_by_name: dict[str, dict[str, str]] = {}
        self._budgets_by_owner: dict[str, set[str]] = {}
        self._children: dict[str, set[str]] = {}

    def apply(self, change: Change) -> Iterable[str]:
        """Return the budgets that the change affects."""
        old, new = change.old, change.new
        if isinstance(new, Pod):
            assert old is None or isinstance(old, Pod)
            return self._apply_pod(old, None if change.deleted else new)
        if isinstance(new, Workload):
            assert old is None or isinstance(old, Workload)
            return self._apply_workload(old, new, change.deleted)
        if isinstance(new, Budget):
            return {new.uid, *self._apply_budget(new, change.deleted or is_canary(new))}
        return ()

    def scale(self, tally: Tally, readings: Mapping[str, Reading] | None = None) -> Scale:
        """How many pods the selected pods' owners want. Live `readings` override the log."""
        if readings:
            return resolve(self.view, tally.owners, tally.staying, readings)
        if tally.scale is None:
            tally.scale = resolve(self.view, tally.owners, tally.staying, {})
        return tally.scale

    def pod_named(self, namespace: str, name: str) -> Pod | None:
        return self.view.pods.get(self._uid_by_name.get(namespace, {}).get(name, ""))

    def budgets_of(self, pod: Pod) -> tuple[str, ...]:
        """The budgets that select a pod of the view."""
        return self._matcher.group(pod.namespace, pod.labels).selected_by

    def overlaps(self, budget: Budget) -> bool:
        return budget.uid in self._matcher.overlapping

    def pods_of(self, budget: Budget) -> list[Pod]:
        return [self.view.pods[uid] for uid in self._matcher.selected(budget.uid)]

    def _apply_pod(self, old: Pod | None, new: Pod | None) -> tuple[str, ...]:
        if old is not None and new is not None and old.labels == new.labels:
            budgets = self.budgets_of(new)
            if old.deletion_at != new.deletion_at or old.owner != new.owner:
                self._count(new, 1, budgets)
                return self._count(old, -1, budgets)
            if not (delta := healthy(new) - healthy(old)):
                return ()
            for uid in budgets:
                self.tallies[uid].healthy += delta
            return budgets
        budgets = ()
        if old is not None:
            group = self._matcher.remove(old.uid, old.namespace, old.labels)
            budgets += self._count(old, -1, group.selected_by)
            names = self._uid_by_name.setdefault(old.namespace, {})
            if names.get(old.name) == old.uid:
                del names[old.name]
            if not names:
                del self._uid_by_name[old.namespace]
        if new is not None:
            group = self._matcher.add(new.uid, new.namespace, new.labels)
            budgets += self._count(new, 1, group.selected_by)
            self._uid_by_name.setdefault(new.namespace, {})[new.name] = new.uid
        return budgets

    def _count(self, pod: Pod, delta: int, budgets: tuple[str, ...]) -> tuple[str, ...]:
        if pod.owner_uid:
            count(self.pods_owned, pod.owner_uid, delta)
        for uid in budgets:
            self._tally(self.tallies[uid], pod, delta)
        return budgets

    def _tally(self, tally: Tally, pod: Pod, delta: int) -> None:
        tally.matched += delta
        tally.healthy += delta * healthy(pod)
        if (owner := pod.owner) is None:
            tally.unmanaged += delta
            return
        pods = count(tally.owners, owner, delta)
        if not pod.deletion_at:
            count(tally.staying, owner.uid, delta)
        if pods == 0:
            discard(self._budgets_by_owner, owner.uid, tally.budget.uid)
            tally.scale = None
        elif pods == delta:
            self._budgets_by_owner.setdefault(owner.uid, set()).add(tally.budget.uid)
            tally.scale = None

    def _apply_budget(self, budget: Budget, deleted: bool) -> set[str]:
        """Return the budgets whose overlap with it may have begun or ended."""
        if tally := self.tallies.get(budget.uid):
            if not deleted and tally.budget.selector == budget.selector:
                tally.budget = budget
                return set()
            for owner in self.tallies.pop(budget.uid).owners:
                discard(self._budgets_by_owner, owner.uid, budget.uid)
        before = self._matcher.paired_with(budget.uid)
        self._matcher.select(budget.uid, budget.namespace, None if deleted else budget.selector)
        if not deleted:
            tally = self.tallies[budget.uid] = Tally(budget)
            for pod in self.pods_of(budget):
                self._tally(tally, pod, 1)
        return before | self._matcher.paired_with(budget.uid)

    def _apply_workload(self, old: Workload | None, new: Workload, deleted: bool) -> set[str]:
        if old and not deleted and _SCALE_FIELDS(old) == _SCALE_FIELDS(new):
            return set()
        if old:
            discard(self._children, old.owner_uid, old.uid)
        if new.owner_uid and not deleted:
            self._children.setdefault(new.owner_uid, set()).add(new.uid)
        owners = (new.uid, *self._children.get(new.uid, ()))
        budgets = {uid for owner in owners for uid in self._budgets_by_owner.get(owner, ())}
        for uid in budgets:
            self.tallies[uid].scale = None
        return budgets
