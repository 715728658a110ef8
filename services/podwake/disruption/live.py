"""Reads owners' scales from the API server, and builds the patches that go to it."""

import msgspec

from podwake.disruption.rules import Status
from podwake.disruption.scale import DENIED, GONE, Reading, built_in
from podwake.kube import project
from podwake.kube.client import ApiError, Client, Json
from podwake.kube.paths import group_path, path, resource_path
from podwake.kube.times import stamp
from podwake.model import records
from podwake.model.records import Budget, Owner, Pod


async def read_scale(api: Client, namespace: str, owner: Owner) -> Reading:
    try:
        if not built_in(owner):
            where = await _scale_path(api, namespace, owner)
        elif owner.kind == records.REPLICA_SET:  # whole, to learn its controller
            found = await api.find(path(owner.kind, namespace, owner.name))
            live = project.workload(owner.kind, found) if found else None
            if live is None or live.uid != owner.uid:
                return Reading(problem=GONE)
            return Reading(live.replicas, live.owner)
        else:
            where = path(owner.kind, namespace, owner.name, "scale")
        if where is None:
            return Reading(problem="has no scale subresource")
        found = await api.find(where)
    except ApiError as error:
        return Reading(problem=DENIED if error.status == 403 else f"gave a {error.status}")
    scale = msgspec.json.decode(found) if found else None
    if scale is None or scale["metadata"].get("uid") != owner.uid:
        return Reading(problem=GONE)
    return Reading(scale.get("spec", {}).get("replicas", 0))


async def _scale_path(api: Client, namespace: str, owner: Owner) -> str | None:
    versions = ["v1"]
    if group := owner.api_version.rpartition("/")[0]:
        served = (await api.get(group_path(f"{group}/").rstrip("/")))["versions"]
        versions = [version["groupVersion"] for version in served]
    for version in versions:
        resources = (await api.get(group_path(version)))["resources"]
        names = {resource["name"] for resource in resources}
        for resource in resources:
            if resource["kind"] == owner.kind and f"{resource['name']}/scale" in names:
                scope = namespace if resource["namespaced"] else ""
                return resource_path(version, resource["name"], scope, owner.name, "scale")
    return None


def status_patch(budget: Budget, status: Status, now: float) -> Json:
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
    held = {"uid": pod.uid, "resourceVersion": str(pod.revision)}
    return {"metadata": held, "status": {"conditions": [condition]}}
