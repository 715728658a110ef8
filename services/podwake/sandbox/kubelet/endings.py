"""The reasons for which a kubelet ends a pod of its own accord, in a real one's words."""

import math
from dataclasses import dataclass

from podwake.kinds.api_json import Json

NODE_SHUTDOWN = "NodeShutdown"


@dataclass(frozen=True, slots=True)
class Ending:
    reason: str
    message: str
    event_type: str = "Warning"
    """Of the Event that tells of it; empty if there is none."""
    max_grace: float = math.inf
    disruption: bool = False
    """Whether the pod gets a DisruptionTarget condition."""
    always_fails: bool = False
    """Otherwise a pod whose containers all exit 0 ends Succeeded, with no reason or message."""
    rejected: bool = False


DEADLINE = Ending(
    "DeadlineExceeded",
    "Pod was active on the node longer than the specified deadline",
    event_type="Normal",
    always_fails=True,
)
SHUTDOWN = Ending(
    "Terminated",
    "Pod was terminated in response to imminent node shutdown.",
    event_type="",
    max_grace=30,
    disruption=True,
)


def rejection(reason: str, message: str) -> Ending:
    return Ending(reason, message, always_fails=True, rejected=True)


def memory_pressure(container: Json) -> Ending:
    request = container.get("resources", {}).get("requests", {}).get("memory", "0")
    message = (
        "The node was low on resource: memory. Threshold quantity: 100Mi, available: 51200Ki. "
        f"Container {container['name']} was using 4194304Ki, request is {request}, "
        "has larger consumption of memory. "
    )
    return Ending("Evicted", message, max_grace=0, disruption=True)


def storage_limit(pod: Json, container: Json) -> Ending:
    """Over the limit of the pod's first emptyDir that has one, or else over the container's."""
    limit = container.get("resources", {}).get("limits", {}).get("ephemeral-storage", "1Gi")
    message = f"Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
    for volume in pod["spec"].get("volumes", ()):
        if limit := volume.get("emptyDir", {}).get("sizeLimit"):
            message = f'Usage of EmptyDir volume "{volume["name"]}" exceeds the limit "{limit}". '
            break
    return Ending("Evicted", message, max_grace=0)
