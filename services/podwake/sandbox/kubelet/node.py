"""A node's object, as its kubelet and the node lifecycle controller would keep it."""

from collections.abc import Mapping

from podwake.errors import ApiError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet.pod import HOST_IP, timestamp

_UNREACHABLE = "node.kubernetes.io/unreachable"
_NOT_READY = "node.kubernetes.io/not-ready"
_CAPACITY = {"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "100Ti", "pods": "20000"}


async def register(
    client: WritableClient, name: str, port: int, labels: Mapping[str, str], version: str
) -> None:
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    deprecated = {f"beta.{key}": value for key, value in platform.items()}
    labels = {"kubernetes.io/hostname": name, **platform, **deprecated, **labels}
    try:
        await client.post(path("Node"), {"metadata": {"name": name, "labels": labels}})
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
    status = {
        "capacity": _CAPACITY,
        "allocatable": _CAPACITY,
        "addresses": [{"type": "InternalIP", "address": HOST_IP}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        "nodeInfo": {"kubeletVersion": version},
        "conditions": [_ready("True", "KubeletReady")],
    }
    await _taint(client, await client.patch(path("Node", "", name, "status"), {"status": status}))


async def mark_lost(client: WritableClient, name: str) -> None:
    status = {"conditions": [_ready("Unknown", "NodeStatusUnknown")]}
    node = await client.patch(path("Node", "", name, "status"), {"status": status})
    await _taint(client, node, "NoSchedule", "NoExecute")


async def mark_pod_unready(client: WritableClient, pod: Json) -> None:
    meta = pod["metadata"]
    condition = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp()}
    patch = {"metadata": {"uid": meta["uid"]}, "status": {"conditions": [condition]}}
    try:
        await client.patch(path("Pod", meta["namespace"], meta["name"], "status"), patch)
    except ApiError as error:
        if error.status not in (404, 422):
            raise


def _ready(status: str, reason: str) -> Json:
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp())
    return {"type": "Ready", "status": status, "reason": reason, **times}


async def _taint(client: WritableClient, node: Json, *effects: str) -> None:
    taints = [
        t for t in node["spec"].get("taints", ()) if t["key"] not in (_UNREACHABLE, _NOT_READY)
    ]
    taints += ({"key": _UNREACHABLE, "effect": e, "timeAdded": timestamp()} for e in effects)
    await client.patch(path("Node", "", node["metadata"]["name"]), {"spec": {"taints": taints}})
