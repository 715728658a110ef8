"""A node's object, as its kubelet and the node lifecycle controller would keep it."""

from collections.abc import Mapping

from podwake.errors import ApiError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet.events import Events, timestamp

HOST_IP = "127.0.0.1"
CPUS = 1000

_UNREACHABLE = "node.kubernetes.io/unreachable"
_NOT_READY = "node.kubernetes.io/not-ready"
_CAPACITY = {"cpu": str(CPUS), "memory": "4Ti", "ephemeral-storage": "100Ti", "pods": "20000"}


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
        "conditions": [
            _condition("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
            _memory(False),
        ],
    }
    await _taint(client, await client.patch(path("Node", "", name, "status"), {"status": status}))


async def mark_lost(client: WritableClient, name: str) -> None:
    lost = _condition(
        "Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."
    )
    await _taint(client, await _set(client, name, lost), _UNREACHABLE)


async def mark_shutting_down(client: WritableClient, name: str, events: Events) -> None:
    events.add("Normal", "Shutdown", "Shutdown manager detected shutdown event")
    events.add("Normal", "NodeNotReady", f"Node {name} status is now: NodeNotReady")
    await events.send()
    down = _condition("Ready", "False", "KubeletNotReady", "node is shutting down")
    await _taint(client, await _set(client, name, down), _NOT_READY)


async def set_memory_pressure(
    client: WritableClient, name: str, events: Events, pressure: bool
) -> None:
    if pressure:
        events.add("Warning", "EvictionThresholdMet", "Attempting to reclaim memory")
    reason = "NodeHasInsufficientMemory" if pressure else "NodeHasSufficientMemory"
    events.add("Normal", reason, f"Node {name} status is now: {reason}")
    await events.send()
    await _set(client, name, _memory(pressure))


async def mark_pod_unready(client: WritableClient, pod: Json) -> None:
    meta = pod["metadata"]
    condition = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp()}
    patch = {"metadata": {"uid": meta["uid"]}, "status": {"conditions": [condition]}}
    try:
        await client.patch(path("Pod", meta["namespace"], meta["name"], "status"), patch)
    except ApiError as error:
        if error.status not in (404, 422):
            raise


def _memory(pressure: bool) -> Json:
    amount = "insufficient" if pressure else "sufficient"
    message = f"kubelet has {amount} memory available"
    return _condition("MemoryPressure", str(pressure), f"KubeletHas{amount.title()}Memory", message)


def _condition(kind: str, status: str, reason: str, message: str) -> Json:
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp())
    return {"type": kind, "status": status, "reason": reason, "message": message, **times}


async def _set(client: WritableClient, name: str, condition: Json) -> Json:
    patch = {"status": {"conditions": [condition]}}
    return await client.patch(path("Node", "", name, "status"), patch)


async def _taint(client: WritableClient, node: Json, key: str = "") -> None:
    taints = [
        t for t in node["spec"].get("taints", ()) if t["key"] not in (_UNREACHABLE, _NOT_READY)
    ]
    if key:
        effects = "NoSchedule", "NoExecute"
        taints += ({"key": key, "effect": e, "timeAdded": timestamp()} for e in effects)
    await client.patch(path("Node", "", node["metadata"]["name"]), {"spec": {"taints": taints}})
