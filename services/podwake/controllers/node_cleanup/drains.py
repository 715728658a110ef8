"""Finds cordoned nodes whose drain is stuck.

A cordoned node's pods are looked at once a minute, so a change to a pod costs nothing here.
"""

from collections.abc import Iterable

from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.wording import counted, listed
from podwake.model import selectors
from podwake.model.canary import is_canary
from podwake.model.eviction import EVICTED, predict
from podwake.model.findings import Finding

LOOK_EVERY = 60


class Drains:
    def __init__(self) -> None:
        self._budgets: dict[str, Budget] = {}
        self._matcher = selectors.Matcher()

    def apply(self, budget: Budget, deleted: bool) -> None:
        old, gone = self._budgets.pop(budget.uid, None), deleted or is_canary(budget)
        if not gone:
            self._budgets[budget.uid] = budget
        if gone or old is None or old.selector != budget.selector:
            self._matcher.select(budget.uid, budget.namespace, None if gone else budget.selector)

    def findings(self, pods: Iterable[Pod], now: float, after: float) -> list[Finding]:
        """For a cordoned node's pods. Of those that one thing holds, the first stands for all."""
        held: dict[tuple[str, str], list[Pod]] = {}
        for pod in sorted(pods, key=lambda pod: pod.name):
            if why := self._holder(pod, now):
                held.setdefault((pod.namespace, why), []).append(pod)
        found = []
        for (_, why), (pod, *more) in held.items():
            others = f", with {counted(len(more), 'other')}" if more else ""
            summary = f"halts a drain of the cordoned node {pod.node}{others}: {why}"
            found.append(Finding(pod, "drain-stuck", summary, after))
        return found

    def _holder(self, pod: Pod, now: float) -> str:
        if pod.mirror or pod.owner_kind == "DaemonSet":
            return ""
        if pod.terminating:
            return "it does not finish terminating" if now > pod.deletion_at else ""
        selected_by = self._matcher.add(pod.uid, pod.namespace, pod.labels).selected_by
        self._matcher.remove(pod.uid, pod.namespace, pod.labels)
        budgets = [self._budgets[uid] for uid in selected_by]
        if (prediction := predict(pod, budgets)).status == EVICTED:
            return ""
        return f"{prediction.reason} ({listed(sorted(budget.name for budget in budgets))})"
