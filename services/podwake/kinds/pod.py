"""Pods."""

import re

import msgspec
from msgspec import structs

from podwake.kinds import shapes
from podwake.kinds.base import INSTANCE_LABEL, Condition, Detail, Object, Value
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.messages import kubelet, scheduler
from podwake.kinds.pod_shapes import ApiPod, ContainerStatus, PodStatus, Run
from podwake.kinds.pod_spec import PodSpec
from podwake.kinds.pod_spec_projection import project_spec
from podwake.kinds.projection import (
    NO_CONDITION,
    Data,
    common,
    condition,
    duration,
    identifier,
    seconds,
)
from podwake.kinds.sharing import text
from podwake.kinds.wording import counted

POD = "Pod"


class Termination(Value, frozen=True):
    """How a container's previous run ended."""

    reason: str = ""
    """Such as OOMKilled, Error or Completed."""
    exit_code: int = 0
    """Its exit code."""
    signal: int = 0
    """The signal that ended it. Most runtimes report none, and add it to 128 in the exit code."""
    started_at: int = 0
    """When it started."""
    finished_at: int = 0
    """When it ended."""
    detail: Detail | None = None
    """The runtime's message, parsed, if the container could not be started."""


class Container(Value, frozen=True):
    name: str
    init: bool = False
    state: str = ""
    reason: str = ""
    exit_code: int = 0
    started_at: int = 0
    finished_at: int = 0
    restarts: int | None = None
    """restartCount"""
    ready: bool | None = None
    """Whether it is ready."""
    last: Termination | None = None
    """lastState.terminated, if any."""
    detail: Detail | None = None
    """Why it waits or could not be started, if the message has a known form."""


class Pod(Object, frozen=True, kw_only=True):
    kind = POD
    essential = ("deletion_grace", "node", "phase", "ready_at", "mirror", "workflow_node")

    deletion_grace: int = 0
    node: str = ""
    phase: str = ""
    reason: str = ""
    ready: bool = False
    ready_at: int = 0
    restarts: int = 0
    sidecar_restarts: int = 0
    deletion_cost: int = 0
    mirror: bool = False
    disruption_reason: str = ""
    disruption_at: int = 0
    pod_ip: str = ""
    containers: tuple[Container, ...] = ()
    workflow_node: str = ""
    outputs: str = ""
    detail: Detail | None = None
    """status.message, if it has a known form."""
    disruption_detail: Detail | None = None
    """The DisruptionTarget condition's message, if it has a known form."""
    unscheduled: Condition | None = None
    """The PodScheduled condition, while that is False."""
    nominated_node: str | None = None
    """status.nominatedNodeName, if any."""
    unmet_gates: tuple[str, ...] | None = None
    """The readiness gates whose conditions are not True, if any."""
    resizing: bool | None = None
    """True while a resize is pending or in progress: it may not hold what its spec requests."""
    spec: PodSpec | None = None
    """Its spec. Where this is null, no field that version 2 added was recorded."""

    @property
    def terminal(self) -> bool:
        return self.phase == "Succeeded" or self.phase == "Failed"

    @property
    def active(self) -> bool:
        return not self.deletion_at and self.phase != "Succeeded" and self.phase != "Failed"

    @property
    def unready(self) -> bool:
        """Whether it is terminating, or is neither ready nor finished."""
        return self.deletion_at != 0 or not (self.ready or self.terminal)

    @property
    def deletion_requested_at(self) -> int:
        return self.deletion_at - self.deletion_grace

    @property
    def force_deleted(self) -> bool:
        """Whether nothing but its finalizers keeps it."""
        return self.terminating and not self.deletion_grace and self.terminal

    @property
    def started(self) -> bool:
        """Whether any container has run."""
        return self.phase == "Running" or any(c.started_at for c in self.containers)

    @property
    def finished_at(self) -> int:
        """When a finished pod ended, as nearly as its status tells."""
        ended = max((c.finished_at for c in self.containers), default=0)
        return ended or self.ready_at or self.created_at


OUTPUTS_PREFIX = "podwake1:"
_COST = re.compile(r"0|-?[1-9][0-9]{0,9}|-0[0-9]{0,9}")
_RESIZING = ("PodResizePending", "PodResizeInProgress")
_NOT_STARTED = ("StartError", "ContainerCannotRun")
"""With any other reason, a termination message is what the container itself wrote."""
_pod = msgspec.json.Decoder(ApiPod).decode


def project_pod(data: Data, instance: str | None = None) -> Pod:
    """Outputs are copied only for steps of the workflow instance `instance`."""
    return bounded(Pod, _project, data, instance)


def _project(data: Data, instance: str | None) -> Pod:
    shape = _pod(data)
    meta, status, notes = shape.metadata, shape.status, shape.metadata.annotations
    spec = project_spec(structs.replace(shape.spec, nodeName=""), notes)
    ready = target = scheduled = NO_CONDITION
    resizing = None
    for one in reversed(status.conditions):  # of two with one type, the first counts
        if one.type == "Ready":
            ready = one
        elif one.type == "PodScheduled":
            scheduled = one
        elif one.type == "DisruptionTarget":
            target = one if one.status == "True" else NO_CONDITION
        elif one.type in _RESIZING and one.status == "True":
            resizing = True
    containers = []
    restarts = sidecar_restarts = 0
    if status.initContainerStatuses:
        sidecars = {c.name for c in spec.containers if c.sidecar}
        for c in status.initContainerStatuses:
            containers.append(_container(c, True))
            if c.name in sidecars:
                sidecar_restarts = max(sidecar_restarts, c.restartCount)
    for c in status.containerStatuses:
        containers.append(_container(c, False))
        restarts = max(restarts, c.restartCount)
    ours = notes.outputs == "true" and meta.labels.get(INSTANCE_LABEL, "") == instance
    return Pod(
        **common(meta),
        deletion_grace=duration(meta.deletionGracePeriodSeconds),
        node=text(shape.spec.nodeName),
        phase=text(status.phase),
        reason=status.reason,
        ready=ready.status == "True",
        ready_at=seconds(ready.lastTransitionTime),
        restarts=restarts,
        sidecar_restarts=sidecar_restarts,
        deletion_cost=_cost(notes.deletion_cost) if notes.deletion_cost else 0,
        mirror=notes.mirror is not None,
        disruption_reason=target.reason or target.type,
        disruption_at=seconds(target.lastTransitionTime),
        pod_ip=status.podIP,
        containers=tuple(containers),
        workflow_node=notes.workflow_node,
        outputs=_outputs(status) if ours else "",
        detail=kubelet.POD_STATUS.parse(status.message) if status.message else None,
        disruption_detail=kubelet.DISRUPTION.parse(target.message) if target.message else None,
        unscheduled=_unscheduled(scheduled) if scheduled.status == "False" else None,
        nominated_node=status.nominatedNodeName or None,
        unmet_gates=_unmet_gates(shape) if shape.spec.readinessGates else None,
        resizing=resizing,
        spec=spec,
    )


def _container(status: ContainerStatus, init: bool) -> Container:
    name, state, last = text(status.name), status.state, status.lastState.terminated
    more = status.restartCount, status.ready, _termination(last) if last else None
    if run := state.running:
        return Container(name, init, "running", "", 0, seconds(run.startedAt), 0, *more)
    if run := state.terminated:
        end = _termination(run)
        outcome = run.reason, run.exitCode, end.started_at, end.finished_at
        return Container(name, init, "terminated", *outcome, *more, end.detail)
    run = state.waiting or Run()
    detail = kubelet.CONTAINER.parse(run.message)
    return Container(name, init, "waiting", run.reason, 0, 0, 0, *more, detail)


def _termination(run: Run) -> Termination:
    detail = kubelet.CONTAINER.parse(run.message) if run.reason in _NOT_STARTED else None
    times = seconds(run.startedAt), seconds(run.finishedAt)
    return Termination(identifier(run.reason), run.exitCode, run.signal, *times, detail)


def _unscheduled(scheduled: shapes.Condition) -> Condition:
    return condition(scheduled, scheduler.unschedulable(scheduled.message))


def _unmet_gates(pod: ApiPod) -> tuple[str, ...] | None:
    met = {one.type for one in pod.status.conditions if one.status == "True"}
    gates = (gate.conditionType for gate in pod.spec.readinessGates)
    return tuple(gate for gate in gates if gate not in met) or None


def _cost(given: str) -> int:
    cost = int(given) if _COST.fullmatch(given) else 0
    return cost if -(2**31) <= cost < 2**31 else 0


def _outputs(status: PodStatus) -> str:
    for c in status.containerStatuses:
        ended = c.state.terminated
        if c.name == "main" and ended and ended.message.startswith(OUTPUTS_PREFIX):
            return ended.message
    return ""


_STARTING = ("", "ContainerCreating", "PodInitializing", "Completed")


def trouble(pod: Pod) -> str:
    """What its status says is wrong, if anything."""
    reasons = (pod.reason, *(container.reason for container in pod.containers))
    return next((reason for reason in reasons if reason not in _STARTING), "")


def running_state(pod: Pod) -> str:
    """Such as `Running, not ready (CrashLoopBackOff)`."""
    state = pod.phase or "Pending"
    if not pod.node and not pod.terminal:
        state += ", unscheduled"
    elif state == "Running":
        state += ", ready" if pod.ready else ", not ready"
    return f"{state} ({reason})" if (reason := trouble(pod)) else state


def pod_state(pod: Pod) -> str:
    return "Terminating" if pod.terminating else running_state(pod)


def _columns(pod: Pod) -> Texts:
    return {"status": pod_state(pod), "restarts": str(pod.restarts), "node": pod.node}


def _traits(pod: Pod) -> Texts:
    return {
        "node": f"on {pod.node}" if pod.node else "",
        "state": running_state(pod),
        "restarts": counted(pod.restarts, "restart") if pod.restarts else "",
        "disruption": pod.disruption_reason,
    }


KINDS = (
    Kind(
        record=Pod,
        api_version="v1",
        plural="pods",
        short_names=("po",),
        topic="pods",
        schema="pod",
        version=2,
        explanatory=("spec",),
        project=project_pod,
        options=lambda settings: {"instance": settings.workflow_instance},
        columns=_columns,
        traits=_traits,
        required=True,
    ),
)
