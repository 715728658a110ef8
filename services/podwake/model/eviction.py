"""Predicts the Eviction API, which reads a budget's stored status and never counts its pods."""

from collections.abc import Sequence
from typing import NamedTuple

from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod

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
