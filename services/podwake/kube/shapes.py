"""The parts of the API's JSON that are decoded at all. The decoder skips everything else."""

from typing import Any

from msgspec import Struct, field

Time = str | None
"""Left as text, since the API accepts times that Python does not."""


class Shape(Struct, gc=False, frozen=True):
    pass


class Reference(Shape, frozen=True):
    apiVersion: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Annotations(Shape, frozen=True):
    deletion_cost: str = field(default="", name="controller.kubernetes.io/pod-deletion-cost")
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    rollout: str = field(default="", name="deployment.kubernetes.io/revision")
    workflow_node: str = field(default="", name="workflows.argoproj.io/node-id")
    outputs: str = field(default="", name="podwake.io/outputs")


class Meta(Shape, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resourceVersion: str = "0"
    generation: int = 0
    creationTimestamp: Time = None
    deletionTimestamp: Time = None
    deletionGracePeriodSeconds: int = 0
    labels: dict[str, str] = {}
    annotations: Annotations = Annotations()
    finalizers: tuple[str, ...] = ()
    ownerReferences: tuple[Reference, ...] = ()


class Manager(Shape, frozen=True):
    manager: str = ""
    subresource: str = ""
    time: Time = None


class ManagedMeta(Meta, frozen=True):
    managedFields: tuple[Manager, ...] = ()


class Condition(Shape, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    observedGeneration: int = 0
    lastTransitionTime: Time = None


class Run(Shape, frozen=True):
    reason: str = ""
    message: str = ""
    exitCode: int = 0
    startedAt: Time = None
    finishedAt: Time = None


class ContainerState(Shape, frozen=True):
    waiting: Run | None = None
    running: Run | None = None
    terminated: Run | None = None


class ContainerStatus(Shape, frozen=True):
    name: str = ""
    restartCount: int = 0
    state: ContainerState = ContainerState()


class InitContainer(Shape, frozen=True):
    name: str = ""
    restartPolicy: str = ""


class PodSpec(Shape, frozen=True):
    nodeName: str = ""
    initContainers: tuple[InitContainer, ...] = ()


class PodStatus(Shape, frozen=True):
    phase: str = ""
    reason: str = ""
    podIP: str = ""
    conditions: tuple[Condition, ...] = ()
    containerStatuses: tuple[ContainerStatus, ...] = ()
    initContainerStatuses: tuple[ContainerStatus, ...] = ()


class Pod(Shape, frozen=True):
    metadata: Meta
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Taint(Shape, frozen=True):
    key: str = ""
    effect: str = ""
    timeAdded: Time = None


class NodeSpec(Shape, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeInfo(Shape, frozen=True):
    kubeletVersion: str = ""


class NodeStatus(Shape, frozen=True):
    conditions: tuple[Condition, ...] = ()
    nodeInfo: NodeInfo = NodeInfo()


class Node(Shape, frozen=True):
    metadata: Meta
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Expression(Shape, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Selector(Shape, frozen=True):
    matchLabels: dict[str, str] = {}
    matchExpressions: tuple[Expression, ...] = ()


class BudgetSpec(Shape, frozen=True):
    selector: Selector | None = None
    minAvailable: int | str | None = None
    maxUnavailable: int | str | None = None
    unhealthyPodEvictionPolicy: str = ""


class BudgetStatus(Shape, frozen=True):
    observedGeneration: int = 0
    expectedPods: int = 0
    desiredHealthy: int = 0
    currentHealthy: int = 0
    disruptionsAllowed: int = 0
    disruptedPods: dict[str, Time] = {}
    conditions: tuple[Condition, ...] = ()


class Budget(Shape, frozen=True):
    metadata: ManagedMeta
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class Template(Shape, frozen=True):
    metadata: Meta = Meta()


class WorkloadSpec(Shape, frozen=True):
    replicas: int = 0
    minReadySeconds: int = 0
    selector: dict[str, Any] | None = None  # a ReplicationController's is a plain label map
    template: Template = Template()


class WorkloadStatus(Shape, frozen=True):
    observedGeneration: int = 0
    replicas: int = 0
    fullyLabeledReplicas: int = 0
    readyReplicas: int = 0
    availableReplicas: int = 0
    terminatingReplicas: int | None = None
    conditions: tuple[Condition, ...] = ()


class Workload(Shape, frozen=True):
    metadata: ManagedMeta
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


class Source(Shape, frozen=True):
    component: str = ""


class Series(Shape, frozen=True):
    count: int = 0
    lastObservedTime: Time = None


class Event(Shape, frozen=True):
    metadata: Meta
    reason: str = ""
    message: str = ""
    type: str = ""
    count: int = 0
    series: Series = Series()
    source: Source = Source()
    reportingComponent: str = ""
    involvedObject: Reference = Reference()
    related: Reference = Reference()
    eventTime: Time = None
    lastTimestamp: Time = None
