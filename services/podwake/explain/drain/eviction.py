"""Predicts the Eviction API, which reads a budget's stored status and never counts its pods."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.past import Past, Where

EVICTED = 201
MOST_DISRUPTED = 2000


class Prediction(NamedTuple):
    """The API's answer if this pod were evicted first."""

    pod: Pod
    budgets: Sequence[Budget]
    status: int
    reason: str
    charged: bool = False
    """Whether it uses up one of its budget's allowed disruptions."""


def predict(pod: Pod, budgets: Sequence[Budget]) -> Prediction:
    def prediction(status: int, reason: str, charged: bool = False) -> Prediction:
        return Prediction(pod, budgets, status, reason, charged)

    if not pod.active or pod.phase == "Pending":
        return prediction(EVICTED, "it is not running")
    if not budgets:
        return prediction(EVICTED, "no budget covers it")
    if budgets[1:]:
        return prediction(500, "several budgets cover it")
    budget = budgets[0]
    if not pod.ready and budget.unhealthy_policy == "AlwaysAllow":
        return prediction(EVICTED, "its budget always lets unready pods go")
    if not pod.ready and budget.current_healthy >= budget.desired_healthy > 0:
        return prediction(EVICTED, "it is not ready, and its budget is met without it")
    if budget.observed_generation < budget.generation:
        return prediction(429, "its budget's status is older than its spec")
    if budget.disruptions_allowed < 0 or len(budget.disrupted_pods) > MOST_DISRUPTED:
        return prediction(403, "its budget has too many unfinished evictions")
    if budget.disruptions_allowed == 0:
        return prediction(429, "its budget allows no disruption")
    return prediction(EVICTED, "its budget allows it", charged=True)


def skipped_by_drain(pod: Pod) -> bool:
    """Whether `kubectl drain --ignore-daemonsets` skips it."""
    return pod.mirror or (pod.owner_kind == "DaemonSet" and not pod.terminal)


def predict_all(past: Past, pods: Sequence[Pod], at: float) -> list[Prediction]:
    matcher = selectors.Matcher()
    groups = [matcher.add(pod.uid, pod.namespace, pod.labels) for pod in pods]
    budgets = {}
    for budget in past.states(Where(Budget, {pod.namespace for pod in pods}), at):
        if CANARY_LABEL not in budget.labels:
            budgets[budget.uid] = budget
            matcher.select(budget.uid, budget.namespace, budget.selector)
    return [
        predict(pod, [budgets[uid] for uid in group.selected_by])
        for pod, group in zip(pods, groups, strict=True)
    ]


def pods_on(past: Past, nodes: Collection[str], at: float) -> list[Pod]:
    # History files a pod under the node that it got in the end. At `at` it may have had none yet.
    return [pod for pod in past.states(Where(Pod, nodes=nodes), at) if pod.node]


def held_back(found: Iterable[Prediction]) -> list[list[Prediction]]:
    """The pods that cannot all be evicted at once, grouped by the budgets that cover them."""
    by_budget: defaultdict[str, list[Prediction]] = defaultdict(list)
    for one in found:
        if one.charged or one.status != EVICTED:
            by_budget[" ".join(budget.uid for budget in one.budgets)].append(one)
    return [
        group
        for group in by_budget.values()
        if not group[0].charged or len(group) > group[0].budgets[0].disruptions_allowed
    ]
