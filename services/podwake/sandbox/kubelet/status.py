"""A pod's phase and status, derived from its containers as a real kubelet derives them."""

import math
from collections.abc import Sequence

from podwake.kinds.api_json import Json
from podwake.sandbox.kubelet.container import ContainerRuns
from podwake.sandbox.kubelet.endings import Ending

Containers = Sequence[ContainerRuns]

_NEVER_STARTED = {
    "terminated": {
        "exitCode": 137,
        "reason": "ContainerStatusUnknown",
        "message": "The container could not be located when the pod was terminated",
    }
}


def has_ended(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def work_is_over(containers: Containers) -> bool:
    """Whether an init container has failed for good, or every regular one has exited for good."""

    def over(container: ContainerRuns) -> bool:
        return not container.process and container.start_at == math.inf

    init_failed = any(c.init and not c.sidecar and c.exit_code and over(c) for c in containers)
    return init_failed or all(over(c) for c in containers if not c.init)


def phase(containers: Containers, ending: Ending | None) -> str:
    regular = [c for c in containers if not c.init]
    if work_is_over(containers) and not any(c.process for c in containers):
        failed = (ending and ending.always_fails) or any(c.exit_code != 0 for c in regular)
        return "Failed" if failed else "Succeeded"
    return "Running" if all(c.starts for c in regular) else "Pending"


def status(containers: Containers, ending: Ending | None) -> Json:
    """Without times and addresses, which the caller adds."""
    now = phase(containers, ending)
    if ending and ending.rejected:
        message = f"Pod was rejected: {ending.message}"
        return {"phase": now, "reason": ending.reason, "message": message}
    result: Json = {"phase": now, "conditions": _conditions(containers, now, ending)}
    if ending and now == "Failed":
        result |= {"reason": ending.reason, "message": ending.message}
    given_up = now == "Failed" and not _uninitialized(containers)
    for c in containers:
        result.setdefault("initContainerStatuses" if c.init else "containerStatuses", []).append(
            {
                "name": c.name,
                "image": c.spec["image"],
                "imageID": "",
                "state": _NEVER_STARTED if given_up and "waiting" in c.state else c.state,
                "lastState": c.last_state,
                "started": c.started,
                "ready": c.ready,
                "restartCount": max(0, c.starts - 1),
            }
        )
    return result


def _uninitialized(containers: Containers) -> list[str]:
    if any(c.starts for c in containers if not c.init):
        return []
    return [c.name for c in containers if c.init and not c.ready]


def _conditions(containers: Containers, now: str, ending: Ending | None) -> list[Json]:
    ended = now in ("Succeeded", "Failed")
    initialized, ready = _condition(True), _condition(True)
    if names := _uninitialized(containers):
        message = f"containers with incomplete status: [{' '.join(names)}]"
        initialized = _condition(False, "ContainersNotInitialized", message)
    if names := [c.name for c in containers if (c.sidecar or not c.init) and not c.ready]:
        message = f"containers with unready status: [{' '.join(names)}]"
        ready = _condition(False, "ContainersNotReady", message)
    if now == "Succeeded":
        initialized, ready = _condition(True, "PodCompleted"), _condition(False, "PodCompleted")
    elif now == "Failed" and any(c.starts for c in containers):
        ready = _condition(False, "PodFailed")
    has_sandbox = not ended and not any(c.unmounted for c in containers)
    conditions = {
        "PodReadyToStartContainers": _condition(has_sandbox),
        "Initialized": initialized,
        "ContainersReady": ready,
        "Ready": ready,
        "PodScheduled": _condition(True),
    }
    if ending and ending.disruption and ended:
        conditions["DisruptionTarget"] = _condition(True, "TerminationByKubelet", ending.message)
    return [{"type": kind, **condition} for kind, condition in conditions.items()]


def _condition(holds: bool, reason: str | None = None, message: str | None = None) -> Json:
    # In a patch, None removes the earlier reason and message.
    return {"status": str(holds), "reason": reason, "message": message}
