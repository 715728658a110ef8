"""What the eviction API answers. It goes by a budget's stored status, never by the pods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.past import Past, Where

EVICTED = 201
MOST_DISRUPTED = 2000


class Ruling(NamedTuple):
    """On evicting this one pod."""

    pod: Pod
    budgets: Sequence[Budget]
    status: int
    reason: str
    charged: bool = False
    """Whether it uses up one of its budget's allowed disruptions."""


def rule(pod: Pod, budgets: Sequence[Budget]) -> Ruling:
    def ruling(status: int, reason: str, charged: bool = False) -> Ruling:
        return Ruling(pod, budgets, status, reason, charged)

    if not pod.active or pod.phase == "Pending":
        return ruling(EVICTED, "it is not running")
    if not budgets:
        return ruling(EVICTED, "no budget covers it")
    if budgets[1:]:
        return ruling(500, "several budgets cover it")
    budget = budgets[0]
    if not pod.ready and budget.unhealthy_policy == "AlwaysAllow":
        return ruling(EVICTED, "its budget always lets unready pods go")
    if not pod.ready and budget.current_healthy >= budget.desired_healthy > 0:
        return ruling(EVICTED, "it is not ready, and its budget is met without it")
    if budget.observed_generation < budget.generation:
        return ruling(429, "its budget's status is older than its spec")
    if budget.disruptions_allowed < 0 or len(budget.disrupted_pods) > MOST_DISRUPTED:
        return ruling(403, "its budget has too many unfinished evictions")
    if budget.disruptions_allowed == 0:
        return ruling(429, "its budget allows no disruption")
    return ruling(EVICTED, "its budget allows it", charged=True)


def left_alone(pod: Pod) -> bool:
    """Whether `kubectl drain --ignore-daemonsets` skips it."""
    return pod.mirror or (pod.owner_kind == "DaemonSet" and not pod.terminal)


def rulings(past: Past, pods: Sequence[Pod], at: float) -> list[Ruling]:
    matcher = selectors.Matcher()
    groups = [matcher.add(pod.uid, pod.namespace, pod.labels) for pod in pods]
    budgets = {}
    for budget in past.states(Where(Budget, {pod.namespace for pod in pods}), at):
        if CANARY_LABEL not in budget.labels:
            budgets[budget.uid] = budget
            matcher.select(budget.uid, budget.namespace, budget.selector)
    return [
        rule(pod, [budgets[uid] for uid in group.selected_by])
        for pod, group in zip(pods, groups, strict=True)
    ]


def contested(found: Iterable[Ruling]) -> list[list[Ruling]]:
    """By budget, the pods that cannot all go at once."""
    by_budget: defaultdict[str, list[Ruling]] = defaultdict(list)
    for one in found:
        if one.charged or one.status != EVICTED:
            by_budget[" ".join(budget.uid for budget in one.budgets)].append(one)
    return [
        group
        for group in by_budget.values()
        if not group[0].charged or len(group) > group[0].budgets[0].disruptions_allowed
    ]
