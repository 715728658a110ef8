"""The parts of a pod's JSON that its projection reads."""

from podwake.kinds import shapes
from podwake.kinds.pod_spec_projection import Spec


class Run(shapes.Shape, frozen=True):
    reason: str = ""
    message: str = ""
    exitCode: int = 0
    signal: int = 0
    startedAt: shapes.Time = None
    finishedAt: shapes.Time = None


class ContainerState(shapes.Shape, frozen=True):
    waiting: Run | None = None
    running: Run | None = None
    terminated: Run | None = None


class ContainerStatus(shapes.Shape, frozen=True):
    name: str = ""
    restartCount: int = 0
    ready: bool = False
    state: ContainerState = ContainerState()
    lastState: ContainerState = ContainerState()


class PodStatus(shapes.Shape, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    nominatedNodeName: str = ""
    podIP: str = ""
    conditions: tuple[shapes.Condition, ...] = ()
    containerStatuses: tuple[ContainerStatus, ...] = ()
    initContainerStatuses: tuple[ContainerStatus, ...] = ()


class ApiPod(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: Spec = Spec()
    status: PodStatus = PodStatus()
