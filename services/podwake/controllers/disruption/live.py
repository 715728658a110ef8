"""Reads owners' scales from the API server, and builds the patches that go to it."""

import asyncio
from collections.abc import Iterable

import msgspec

from podwake.controllers.disruption.rules import Status
from podwake.controllers.disruption.scale import DENIED, GONE, Reading, built_in
from podwake.errors import ApiError, Unreachable
from podwake.kinds.api_json import Json
from podwake.kinds.base import Owner
from podwake.kinds.budget import Budget
from podwake.kinds.paths import group_path, path, resource_path
from podwake.kinds.pod import Pod
from podwake.kinds.times import stamp
from podwake.kinds.workload import REPLICA_SET, project_workload
from podwake.kube.client import Client
from podwake.runtime.writes.pod_writes import AT_ONCE
from podwake.runtime.writes.status_writes import conditional

_PROBLEMS = {403: DENIED, 404: "is of an unknown kind"}


async def read_scales(api: Client, namespace: str, owners: Iterable[Owner]) -> dict[Owner, Reading]:
    slots, discovering = asyncio.Semaphore(AT_ONCE), asyncio.Lock()
    discovered: dict[str, Json] = {}

    async def discover(where: str) -> Json:
        async with discovering:
            if where not in discovered:
                discovered[where] = await api.get(where)
        return discovered[where]

    async def locate(owner: Owner) -> str | None:
        if built_in(owner):
            # A ReplicaSet is read whole, to learn its controller.
            part = () if owner.kind == REPLICA_SET else ("scale",)
            return path(owner.kind, namespace, owner.name, *part)
        versions = ["v1"]
        if group := owner.api_version.rpartition("/")[0]:
            served = (await discover(group_path(f"{group}/").rstrip("/")))["versions"]
            versions = [version["groupVersion"] for version in served]
        for version in versions:
            resources = (await discover(group_path(version)))["resources"]
            names = {resource["name"] for resource in resources}
            for resource in resources:
                if resource["kind"] == owner.kind and f"{resource['name']}/scale" in names:
                    scope = namespace if resource["namespaced"] else ""
                    return resource_path(version, resource["name"], scope, owner.name, "scale")
        return None

    async def read(owner: Owner) -> tuple[Owner, Reading]:
        try:
            async with slots:
                if (where := await locate(owner)) is None:
                    return owner, Reading(problem="has no scale subresource")
                return owner, _reading(owner, await api.find(where))
        except ApiError as error:
            problem = _PROBLEMS.get(error.status, f"cannot be read ({error.status})")
            return owner, Reading(problem=problem)
        except Unreachable:  # perhaps only the server of that kind
            return owner, Reading(problem="cannot be read (no answer)")

    return dict(await asyncio.gather(*map(read, set(owners))))


def _reading(owner: Owner, data: bytes | None) -> Reading:
    found = msgspec.json.decode(data) if data else None
    if not data or not found or found["metadata"].get("uid") != owner.uid:
        return Reading(problem=GONE)
    parent = project_workload(owner.kind, data).owner if found["kind"] != "Scale" else None
    return Reading(found.get("spec", {}).get("replicas", 0), parent)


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
    return conditional(pod, {"conditions": [condition]})
