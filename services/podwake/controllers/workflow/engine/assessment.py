"""Updates a Pod node's phase, message and outputs from the state of its pod."""

from msgspec import structs

from podwake.controllers.workflow.engine import names, outputs, parameters, times
from podwake.controllers.workflow.engine.cluster_state import ObservedPod
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    PENDING,
    RUNNING,
    SUCCEEDED,
    Node,
    Nodes,
    Values,
)
from podwake.controllers.workflow.engine.spec import Json
from podwake.kinds.pod import Container, Pod

POD_DELETED = "pod deleted"
_STARTING = ("", "ContainerCreating", "PodInitializing")


def needs_status(pod: Pod) -> bool:
    """Whether the node's message quotes free text, which the log omits and a live read supplies."""
    if pod.phase == "Pending":
        return any(c.state == "waiting" and c.reason not in _STARTING for c in pod.containers)
    return pod.phase == "Failed"


def assess(node: Node, seen: ObservedPod, nodes: Nodes) -> None:
    """Update an unfinished node. The log may lag behind the node, so a phase never goes back."""
    pod = seen.pod
    node.host_node_name = pod.node or node.host_node_name
    node.pod_ip = pod.pod_ip or node.pod_ip
    if seen.failed_by_deletion:
        return  # Once the pod is gone, the step gets another.
    if pod.terminal:
        nodes.finish(node, *_outcome(node, seen), at=_finished_at(pod))
    elif seen.gone or (pod.started and pod.terminating and not pod.deletion_grace):
        # A force-deleted pod gets no more status from its kubelet, so it counts as deleted even
        # while a finalizer keeps the object.
        nodes.finish(node, ERROR, POD_DELETED)
    elif pod.phase == "Running":
        node.phase, node.message = RUNNING, ""
    elif pod.phase not in ("", "Pending"):
        nodes.finish(node, ERROR, f"Unexpected pod phase for {pod.name}: {pod.phase}")
    elif node.phase == PENDING:
        node.message = _waiting_for(seen)


def _finished_at(pod: Pod) -> str | None:
    ended = max((container.finished_at for container in pod.containers), default=0)
    return times.format_time(ended) if ended else None


def _outcome(node: Node, seen: ObservedPod) -> tuple[str, str]:
    pod = seen.pod
    values = node.outputs or Values()
    problem = ""
    if node.outputs is not None or pod.outputs:
        try:
            values = _collect(values, seen)
        except Invalid as error:
            problem = str(error)
    for container in pod.containers:
        if container.name == names.MAIN and container.state == "terminated":
            values.exit_code = str(container.exit_code)
    node.outputs = None if values == Values() else values
    if pod.phase == "Failed":
        return _failure(seen)
    for output in values.parameters:
        if not problem and output.value is None and output.value_from:
            problem = f"outputs.parameters.{output.name}: cannot read {output.value_from.path}"
    return (ERROR, problem) if problem else (SUCCEEDED, "")


def _collect(declared: Values, seen: ObservedPod) -> Values:
    if declared.parameters and not outputs.paths(declared.parameters) and not seen.pod.outputs:
        return declared
    values = outputs.read(declared.parameters, seen.pod.outputs, seen.log)
    values.parameters = [
        structs.replace(output, value=parameters.output_value(output))
        for output in values.parameters
    ]
    return values


def _failure(seen: ObservedPod) -> tuple[str, str]:
    pod = seen.pod
    if message := (seen.status or {}).get("message") or pod.reason:
        return FAILED, message
    for container in sorted(pod.containers, key=lambda c: not c.init):
        detail = _message(container, seen)
        if container.state == "waiting":
            problem = f"Pod failed before {container.name} container starts due to "
            return ERROR, problem + container.reason + detail
        if container.exit_code:
            code = f"(exit code {container.exit_code})"
            return FAILED, f"{container.name}: {container.reason} {code}{detail}"
    return FAILED, "pod failed"


def _waiting_for(seen: ObservedPod) -> str:
    for container in seen.pod.containers:
        if container.state == "waiting" and container.reason:
            return container.reason + _message(container, seen)
    for condition in (seen.status or {}).get("conditions", ()):
        if condition.get("reason") == "Unschedulable":
            return f"Unschedulable: {condition.get('message', '')}"
    return ""


def _message(container: Container, seen: ObservedPod) -> str:
    live: Json = seen.status or {}
    for status in live.get("initContainerStatuses" if container.init else "containerStatuses", ()):
        if status["name"] == container.name:
            text = status.get("state", {}).get(container.state, {}).get("message", "")
            return f": {text}" if text and not text.startswith(outputs.PREFIX) else ""
    return ""
