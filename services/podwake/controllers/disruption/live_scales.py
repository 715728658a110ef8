"""Finds an owner's scale among the live reads made so far, or else the read that it needs next."""

from typing import Any

import msgspec

from podwake.controllers.disruption.scale import DENIED, GONE, Reading, built_in
from podwake.errors import ApiError, CallError
from podwake.kinds.base import Owner
from podwake.kinds.paths import group_path, path, resource_path
from podwake.kinds.workload import REPLICA_SET, project_workload
from podwake.runtime.api import Get, Live

_UNKNOWN_KIND = "is of an unknown kind"
_PROBLEMS = {403: DENIED, 404: _UNKNOWN_KIND}


def scale_of(owner: Owner, namespace: str, live: Live) -> Reading | Get:
    try:
        if built_in(owner):
            # A ReplicaSet is read whole, to learn its controller.
            part = () if owner.kind == REPLICA_SET else ("scale",)
            return _read_scale(owner, path(owner.kind, namespace, owner.name, *part), live)
        return _discover(owner, namespace, live)
    except ApiError as error:
        return Reading(problem=_PROBLEMS.get(error.status, f"cannot be read ({error.status})"))
    except CallError:  # perhaps only the server of that one kind is down
        return Reading(problem="cannot be read (no answer)")


def _discover(owner: Owner, namespace: str, live: Live) -> Reading | Get:
    """Look through each served version of the owner's group for its scale subresource."""
    versions = ["v1"]
    if group := owner.api_version.rpartition("/")[0]:
        served = _document(group_path(f"{group}/").rstrip("/"), live)
        if not isinstance(served, dict):
            return served
        versions = [version["groupVersion"] for version in served["versions"]]
    for version in versions:
        listed = _document(group_path(version), live)
        if not isinstance(listed, dict):
            return listed
        names = {resource["name"] for resource in listed["resources"]}
        for resource in listed["resources"]:
            if resource["kind"] == owner.kind and f"{resource['name']}/scale" in names:
                scope = namespace if resource["namespaced"] else ""
                where = resource_path(version, resource["name"], scope, owner.name, "scale")
                return _read_scale(owner, where, live)
    return Reading(problem="has no scale subresource")


def _document(where: str, live: Live) -> dict[str, Any] | Reading | Get:
    if live.missing(read := Get(where, expects=(CallError,))):
        return read
    found = live[read]
    return msgspec.json.decode(found, type=dict) if found else Reading(problem=_UNKNOWN_KIND)


def _read_scale(owner: Owner, where: str, live: Live) -> Reading | Get:
    if live.missing(read := Get(where, expects=(CallError,))):
        return read
    data = live[read]
    found = msgspec.json.decode(data) if data else None
    if not data or not found or found["metadata"].get("uid") != owner.uid:
        return Reading(problem=GONE)
    parent = project_workload(owner.kind, data).owner if found["kind"] != "Scale" else None
    return Reading(found.get("spec", {}).get("replicas", 0), parent)
