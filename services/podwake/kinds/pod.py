"""Pods."""

import re

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import INSTANCE_LABEL, Object, Value
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import NO_CONDITION, Data, common, find_condition, seconds
from podwake.kinds.sharing import text
from podwake.kinds.wording import counted

POD = "Pod"


class Container(Value, frozen=True):
    name: str
    init: bool = False
    state: str = ""
    reason: str = ""
    exit_code: int = 0
    started_at: int = 0
    finished_at: int = 0


class Pod(Object, frozen=True, kw_only=True):
    kind = POD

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

    @property
    def terminal(self) -> bool:
        return self.phase == "Succeeded" or self.phase == "Failed"

    @property
    def active(self) -> bool:
        return not self.deletion_at and self.phase != "Succeeded" and self.phase != "Failed"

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


class _Run(shapes.Shape, frozen=True):
    reason: str = ""
    message: str = ""
    exitCode: int = 0
    startedAt: shapes.Time = None
    finishedAt: shapes.Time = None


class _ContainerState(shapes.Shape, frozen=True):
    waiting: _Run | None = None
    running: _Run | None = None
    terminated: _Run | None = None


class _ContainerStatus(shapes.Shape, frozen=True):
    name: str = ""
    restartCount: int = 0
    state: _ContainerState = _ContainerState()


class _InitContainer(shapes.Shape, frozen=True):
    name: str = ""
    restartPolicy: str = ""


class _PodSpec(shapes.Shape, frozen=True):
    nodeName: str = ""
    initContainers: tuple[_InitContainer, ...] = ()


class _PodStatus(shapes.Shape, frozen=True):
    phase: str = ""
    reason: str = ""
    podIP: str = ""
    conditions: tuple[shapes.Condition, ...] = ()
    containerStatuses: tuple[_ContainerStatus, ...] = ()
    initContainerStatuses: tuple[_ContainerStatus, ...] = ()


class _Pod(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()


OUTPUTS_PREFIX = "podwake1:"
_COST = re.compile(r"0|-?[1-9][0-9]{0,9}|-0[0-9]{0,9}")
_pod = msgspec.json.Decoder(_Pod).decode


def project_pod(data: Data, instance: str | None = None) -> Pod:
    """Outputs are copied only for steps of the workflow instance `instance`."""
    shape = _pod(data)
    meta, status, notes = shape.metadata, shape.status, shape.metadata.annotations
    ready = find_condition(status.conditions, "Ready")
    target = find_condition(status.conditions, "DisruptionTarget")
    if target.status != "True":
        target = NO_CONDITION
    containers = []
    restarts = sidecar_restarts = 0
    for c in status.initContainerStatuses:
        containers.append(_container(c, True))
        if c.restartCount and _InitContainer(c.name, "Always") in shape.spec.initContainers:
            sidecar_restarts = max(sidecar_restarts, c.restartCount)
    for c in status.containerStatuses:
        containers.append(_container(c, False))
        restarts = max(restarts, c.restartCount)
    ours = notes.outputs == "true" and meta.labels.get(INSTANCE_LABEL, "") == instance
    return Pod(
        **common(meta),
        deletion_grace=meta.deletionGracePeriodSeconds,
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
    )


def _container(status: _ContainerStatus, init: bool) -> Container:
    name, state = text(status.name), status.state
    if run := state.running:
        return Container(name, init, "running", "", 0, seconds(run.startedAt))
    if run := state.terminated:
        times = seconds(run.startedAt), seconds(run.finishedAt)
        return Container(name, init, "terminated", run.reason, run.exitCode, *times)
    return Container(name, init, "waiting", state.waiting.reason if state.waiting else "")


def _cost(given: str) -> int:
    cost = int(given) if _COST.fullmatch(given) else 0
    return cost if -(2**31) <= cost < 2**31 else 0


def _outputs(status: _PodStatus) -> str:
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
        project=project_pod,
        options=lambda settings: {"instance": settings.workflow_instance},
        columns=_columns,
        traits=_traits,
        required=True,
    ),
)
