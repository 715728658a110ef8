"""The JSON that the disruption controller sends."""

from podwake.controllers.disruption.rules import Status
from podwake.kinds.api_json import Json
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.times import stamp
from podwake.runtime.api import status_patch


def budget_status(budget: Budget, status: Status, now: float) -> Json:
    """After an error only the allowance and the condition change."""
    generation = budget.observed_generation if status.error else budget.generation
    condition = {
        "type": "DisruptionAllowed",
        "status": str(status.allowed > 0),
        "reason": status.reason,
        "message": status.error,
        "observedGeneration": generation,
    }
    was_allowed = budget.condition_reason == "SufficientPods"
    if not budget.condition_reason or was_allowed != (status.allowed > 0):
        condition["lastTransitionTime"] = stamp(now)
    patch: Json = {
        "observedGeneration": generation,
        "expectedPods": status.expected,
        "desiredHealthy": status.desired,
        "currentHealthy": status.healthy,
        "disruptionsAllowed": status.allowed,
        "conditions": [condition],
    }
    if dropped := budget.disrupted_pods.keys() - status.disrupted.keys():
        patch["disruptedPods"] = dict.fromkeys(dropped)
    return patch


def target_reset(pod: Pod, now: float) -> Json:
    condition = {
        "type": "DisruptionTarget",
        "status": "False",
        "reason": None,
        "message": None,
        "lastTransitionTime": stamp(now),
    }
    return status_patch(pod, {"conditions": [condition]})
