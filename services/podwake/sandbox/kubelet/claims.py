"""Binds volume claims, without which the scheduler would not place their pods."""

import time

from podwake.errors import ApiError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import resource_path
from podwake.kube.writable import WritableClient


def named_by(pod: Json) -> list[str]:
    volumes = pod["spec"].get("volumes", ())
    return [
        v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v
    ]


def path(namespace: str, name: str) -> str:
    return resource_path("v1", "persistentvolumeclaims", namespace, name)


async def bind(client: WritableClient, namespace: str, name: str) -> None:
    claim = await client.get(path(namespace, name))
    if claim["spec"].get("volumeName"):
        # The scheduler can retry a pod before its own cache has the binding, and then parks the
        # pod until the claim changes again.
        touch = {"annotations": {"sandbox.podwake.io/seen": str(time.time())}}
        await client.patch(path(namespace, name), {"metadata": touch})
        return
    uid = claim["metadata"]["uid"]
    volume = f"pvc-{uid}"
    size = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
    }
    # The API wants a source. Nothing reads it: the runtime gives each claim a directory.
    spec = size | {
        "claimRef": {"namespace": namespace, "name": name, "uid": uid},
        "hostPath": {"path": "/nonexistent"},
    }
    try:
        volumes = resource_path("v1", "persistentvolumes")
        await client.post(volumes, {"metadata": {"name": volume}, "spec": spec})
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
    await client.patch(f"{path(namespace, name)}/status", {"status": size | {"phase": "Bound"}})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    await client.patch(path(namespace, name), {"metadata": bound, "spec": {"volumeName": volume}})
