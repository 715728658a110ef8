"""Updates a Pod node's phase, message and outputs from the state of its pod."""

import math
from collections.abc import Collection, Iterator, Mapping

from msgspec import structs

from podwake.controllers.workflow.engine import names, outputs, parameters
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
from podwake.kinds.pod import OUTPUTS_PREFIX, Container, Pod
from podwake.kinds.times import stamp

POD_DELETED = "pod deleted"
_SIGNALLED = (137, 143)
_HELD_BACK = 64
"""The exit code of a containerSet's member whose dependency has failed."""
_KILLED = (128, 137)
"""The exit codes of a container that could not start, and of one that got SIGKILL."""
_STARTING = ("", "ContainerCreating", "PodInitializing")


def needs_status(pod: Pod) -> bool:
    """Whether the node's message quotes free text, which the log omits and a live read supplies."""
    if pod.phase == "Pending" and any(
        c.state == "waiting" and c.reason not in _STARTING for c in pod.containers
    ):
        return True
    return pod.phase == "Failed" or (not pod.terminal and any(map(_has_failed, pod.containers)))


def assess(node: Node, seen: ObservedPod, nodes: Nodes) -> None:
    """Update an unfinished node. The log may lag behind the node, so a phase never goes back."""
    pod = seen.pod
    node.host_node_name = pod.node or node.host_node_name
    node.pod_ip = pod.pod_ip or node.pod_ip
    if seen.failed_by_deletion:
        return  # Once the pod is gone, the step gets another.
    members = {member.display_name: member for member in nodes.by_boundary.get(node.id, ())}
    _assess_members(members, seen, nodes)
    mains = members.keys() or {names.MAIN}
    blocked = _blocked(members, nodes)
    killed = members and any(c.name in members and c.exit_code in _KILLED for c in pod.containers)
    if killed and node.outputs and _from_files(node.outputs):
        blocked.add(names.MAIN)  # it may wait for that container before it reads the outputs
    if pod.terminal or _only_sidecars_remain(pod, mains, blocked):
        phase, message = _outcome(node, seen, mains)
        response = node.outputs and any(p.name == names.RESPONSE for p in node.outputs.parameters)
        if phase != SUCCEEDED or not response:
            nodes.finish(node, phase, message, at=_finished_at(pod))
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
    return stamp(ended) if ended else None


def _has_failed(container: Container) -> bool:
    return container.state == "terminated" and container.exit_code != 0


def _assess_members(members: Mapping[str, Node], seen: ObservedPod, nodes: Nodes) -> None:
    """Update the nodes of a container set."""
    for container in seen.pod.containers:
        if (member := members.get(container.name)) is None or member.finished:
            continue
        if _has_failed(container):
            nodes.finish(member, FAILED, _exit_message(container, seen))
        elif container.state == "terminated":
            nodes.finish(member, SUCCEEDED)
        elif container.state == "running":
            member.phase = RUNNING


def _blocked(members: Mapping[str, Node], nodes: Nodes) -> set[str]:
    """The members that depend on one that has failed. If that was killed, they are never told."""
    blocked: set[str] = set()
    unvisited = [member for member in members.values() if member.phase == FAILED]
    while unvisited:
        for child in nodes.children(unvisited.pop()):
            if child.type == "Container" and child.display_name not in blocked:
                blocked.add(child.display_name)
                unvisited.append(child)
    return blocked


def _only_sidecars_remain(pod: Pod, mains: Collection[str], blocked: Collection[str]) -> bool:
    """Whether the step is over, although its pod will go on until it is stopped."""
    regular = {c.name: c for c in pod.containers if not c.init}
    left = {name for name, container in regular.items() if container.state != "terminated"}
    # A step that is being evicted may exit with 0, and only the pod's last status says why.
    if not left or pod.terminating or pod.disruption_reason or pod.reason:
        return False
    if any(name not in regular or (name in left and name not in blocked) for name in mains):
        return False
    # A helper that stores artifacts waits for the wrappers, unless one was killed.
    wrappers_finished = pod.outputs or all(regular[name].exit_code not in _KILLED for name in mains)
    return bool(blocked) or not (wrappers_finished and any(n.startswith(names.SAVER) for n in left))


def _outcome(node: Node, seen: ObservedPod, mains: Collection[str]) -> tuple[str, str]:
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
    problem = problem or next(_missing(values), "")
    values.artifacts = [artifact for artifact in values.artifacts if artifact.place]
    node.outputs = None if values == Values() else values
    if failure := pod.phase != "Succeeded" and _failure(seen, mains):
        return failure
    if node.daemoned:
        return FAILED, "the daemon exited"
    return (ERROR, problem) if problem else (SUCCEEDED, "")


def _from_files(declared: Values) -> bool:
    return bool(outputs.paths(declared.parameters)) or any(a.path for a in declared.artifacts)


def _collect(declared: Values, seen: ObservedPod) -> Values:
    from_files = _from_files(declared)
    if (declared.parameters or declared.artifacts) and not from_files and not seen.pod.outputs:
        return declared
    values = outputs.read(declared, seen.pod.outputs, seen.log)
    values.parameters = [
        structs.replace(output, value=parameters.output_value(output))
        for output in values.parameters
    ]
    return values


def _missing(values: Values) -> Iterator[str]:
    for output in values.parameters:
        if output.value is None and output.value_from:
            source = output.value_from.path or "the resource"
            yield f"outputs.parameters.{output.name}: cannot read {source}"
    for artifact in values.artifacts:
        if not artifact.place and not artifact.optional:
            yield f"outputs.artifacts.{artifact.name}: cannot read {artifact.path}"


def _failure(seen: ObservedPod, mains: Collection[str]) -> tuple[str, str] | None:
    pod = seen.pod
    if pod.terminal and (message := (seen.status or {}).get("message") or pod.reason):
        return FAILED, message
    stopped = False

    def precedence(container: Container) -> tuple[bool, bool, bool, float]:
        held_back, at = container.exit_code == _HELD_BACK, container.finished_at or math.inf
        return not container.init, container.name not in mains, held_back, at

    for container in sorted(pod.containers, key=precedence):
        helper = container.name.startswith(names.HELPER)
        sidecar = not helper and container.name not in mains
        if container.init and any(c.started_at for c in pod.containers if not c.init):
            continue  # it has succeeded, or is a sidecar that the kubelet stopped
        if container.state == "waiting" and (container.init or not sidecar):
            problem = f"Pod failed before {container.name} container starts due to "
            return ERROR, problem + container.reason + _message(container, seen)
        if sidecar and not container.init and container.exit_code in _SIGNALLED:
            stopped = True
        elif container.exit_code:
            return (
                ERROR if helper else FAILED,
                f"{container.name}: {_exit_message(container, seen)}",
            )
    ended = {c.name for c in pod.containers if c.state == "terminated"}
    explained = stopped and ended.issuperset(mains)
    return (FAILED, "pod failed") if pod.terminal and not explained else None


def _exit_message(container: Container, seen: ObservedPod) -> str:
    return f"{container.reason} (exit code {container.exit_code}){_message(container, seen)}"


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
            return f": {text}" if text and not text.startswith(OUTPUTS_PREFIX) else ""
    return ""
