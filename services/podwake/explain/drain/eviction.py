"""Matches pods with their budgets, and predicts their evictions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from podwake.explain.placement.records import Records
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.canary import is_canary
from podwake.model.eviction import EVICTED, Prediction, predict


def predict_all(records: Records, pods: Sequence[Pod]) -> list[Prediction]:
    matcher = selectors.Matcher()
    groups = [matcher.add(pod.uid, pod.namespace, pod.labels) for pod in pods]
    budgets = {}
    for named in records.in_namespaces(Budget, {pod.namespace for pod in pods}).values():
        for budget in named.values():
            if not is_canary(budget):
                budgets[budget.uid] = budget
                matcher.select(budget.uid, budget.namespace, budget.selector)
    return [
        predict(pod, [budgets[uid] for uid in group.selected_by])
        for pod, group in zip(pods, groups, strict=True)
    ]


def by_budget(found: Iterable[Prediction]) -> list[list[Prediction]]:
    """The pods that a budget refuses or counts, grouped by the budgets that cover them."""
    groups: defaultdict[str, list[Prediction]] = defaultdict(list)
    for one in found:
        if one.charged or one.status != EVICTED:
            groups[" ".join(budget.uid for budget in one.budgets)].append(one)
    return list(groups.values())
