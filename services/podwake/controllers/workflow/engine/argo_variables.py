"""The `ARGO_*` variables that Argo gives a step's own containers.

Add no others lightly: the API server tracks the ownership of each, in every write to the pod.
"""

from podwake.controllers.workflow.engine.pod_draft import PodDraft
from podwake.kinds.times import stamp

_NO_DEADLINE = "0001-01-01T00:00:00Z"


def add(pod: PodDraft) -> None:
    """They come first, so that a container's own variables can use or replace them."""
    seconds = pod.spec.get("activeDeadlineSeconds")
    shared = {
        "ARGO_NODE_ID": pod.execution.node.id,
        "ARGO_DEADLINE": stamp(pod.evaluator.now + seconds) if seconds else _NO_DEADLINE,
        "ARGO_INCLUDE_SCRIPT_OUTPUT": str(pod.execution.call.result).lower(),
        # Steps write to this file without checking that the variable is set.
        "ARGO_PROGRESS_FILE": "/dev/null",
    }
    for container in (*pod.spec["initContainers"], *pod.spec["containers"]):
        own = container.get("env", [])
        taken = {entry.get("name") for entry in own}
        values = shared | {"ARGO_CONTAINER_NAME": container["name"]}
        added = [{"name": name, "value": v} for name, v in values.items() if name not in taken]
        container["env"] = added + own
