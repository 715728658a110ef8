"""Whether a node accepts a pod that is bound to it."""

from podwake.kinds.api_json import Json
from podwake.kinds.quantities import amount
from podwake.sandbox.kubelet.endings import NODE_SHUTDOWN, Ending, rejection
from podwake.sandbox.kubelet.node import CPUS
from podwake.sandbox.kubelet.status import has_ended

_CAPACITY = CPUS * 1000


class Admission:
    def __init__(self) -> None:
        self.rejects = ""
        """The reason for which every new pod is rejected, if any."""
        self._requests: dict[str, int] = {}  # Millicores by uid.
        self._used = 0

    def admit(self, pod: Json) -> Ending | None:
        """Reserve the CPU that the pod requests, or return its rejection."""
        if has_ended(pod):
            return None
        requested = sum(map(_cpu_request, pod["spec"]["containers"]))
        reason = self.rejects or ("OutOfcpu" if self._used + requested > _CAPACITY else "")
        if reason == NODE_SHUTDOWN:
            return rejection(reason, "Pod was rejected as the node is shutting down.")
        if reason.startswith("OutOf"):
            return rejection(
                reason,
                f"Node didn't have enough resource: {reason.removeprefix('OutOf')}, "
                f"requested: {requested}, used: {self._used}, capacity: {_CAPACITY}",
            )
        if reason:
            return rejection(reason, f"Predicate {reason} failed")
        self._requests[pod["metadata"]["uid"]] = requested
        self._used += requested
        return None

    def release(self, uid: str) -> None:
        self._used -= self._requests.pop(uid, 0)


def _cpu_request(container: Json) -> int:
    return amount("cpu", container.get("resources", {}).get("requests", {}).get("cpu", "0"))
