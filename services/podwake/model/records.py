"""The allowlisted state of Kubernetes objects: all that podwake keeps of them.

The Avro schemas document each field. Times are Unix seconds. As in the Kubernetes API, an unset
field holds its zero value.
"""

from typing import ClassVar

from msgspec import Struct, structs

POD = "Pod"
NODE = "Node"
BUDGET = "PodDisruptionBudget"
REPLICA_SET = "ReplicaSet"
REPLICATION_CONTROLLER = "ReplicationController"
DEPLOYMENT = "Deployment"
STATEFUL_SET = "StatefulSet"
WORKFLOW = "Workflow"
EVENT = "Event"
WORKLOAD_KINDS = (REPLICA_SET, REPLICATION_CONTROLLER, DEPLOYMENT, STATEFUL_SET)

CANARY_LABEL = "podwake.io/canary"
INSTANCE_LABEL = "workflows.argoproj.io/controller-instanceid"


class Value(Struct, frozen=True, gc=False, omit_defaults=True):
    """An immutable part of a record."""


class Owner(Value, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Object(Value, frozen=True, kw_only=True):
    kind: ClassVar[str]

    namespace: str = ""
    name: str
    uid: str
    revision: int = 0
    created_at: int = 0
    deletion_at: int = 0
    labels: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_api: str = ""
    owner_kind: str = ""
    owner_name: str = ""
    owner_uid: str = ""

    @property
    def terminating(self) -> bool:
        return self.deletion_at != 0

    @property
    def owner(self) -> Owner | None:
        """The controlling owner."""
        if not self.owner_uid:
            return None
        return Owner(self.owner_api, self.owner_kind, self.owner_name, self.owner_uid)

    def same_state(self, other: "Object") -> bool:
        """Whether the two differ in nothing but their revision."""
        return structs.replace(self, revision=other.revision) == other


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


class Taint(Value, frozen=True):
    key: str
    effect: str = ""
    added_at: int = 0


class Node(Object, frozen=True, kw_only=True):
    kind = NODE

    ready: bool = False
    ready_at: int = 0
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    pressures: tuple[str, ...] = ()
    kubelet_version: str = ""


class Selecting(Object, frozen=True, kw_only=True):
    """An object that selects pods, and whose status a controller keeps."""

    generation: int = 0
    observed_generation: int = 0
    selector: tuple[Requirement, ...] | None = None
    builtin_wrote_at: int = 0


class Budget(Selecting, frozen=True, kw_only=True):
    kind = BUDGET

    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_policy: str = ""
    expected_pods: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, int] = {}
    condition_reason: str = ""
    condition_generation: int = 0


class Workload(Selecting, frozen=True, kw_only=True):
    replicas: int = 0
    min_ready_seconds: int = 0
    template_labels: dict[str, str] = {}
    rollout: str = ""
    status_replicas: int = 0
    fully_labeled_replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    terminating_replicas: int | None = None
    failure: str = ""


class ReplicaSet(Workload, frozen=True, kw_only=True):
    kind = REPLICA_SET


class ReplicationController(Workload, frozen=True, kw_only=True):
    kind = REPLICATION_CONTROLLER


class Deployment(Workload, frozen=True, kw_only=True):
    kind = DEPLOYMENT


class StatefulSet(Workload, frozen=True, kw_only=True):
    kind = STATEFUL_SET


class WorkflowNode(Value, frozen=True):
    id: str
    type: str = ""
    phase: str = ""
    template: str = ""
    boundary: str = ""
    children: tuple[str, ...] = ()
    started_at: int = 0
    finished_at: int = 0
    pod_deleted: bool = False


class Workflow(Object, frozen=True, kw_only=True):
    kind = WORKFLOW

    phase: str = ""
    started_at: int = 0
    finished_at: int = 0
    suspended: bool = False
    shutdown: str = ""
    node_count: int = 0
    nodes: tuple[WorkflowNode, ...] = ()


class Event(Object, frozen=True, kw_only=True):
    kind = EVENT

    reason: str = ""
    warning: bool = False
    source: str = ""
    count: int = 0
    last_at: int = 0
    subject_kind: str = ""
    subject_name: str = ""
    subject_uid: str = ""
    related_kind: str = ""
    related_name: str = ""
    related_uid: str = ""
    pods: tuple[str, ...] = ()


TYPES: dict[str, type[Object]] = {
    cls.kind: cls
    for cls in (
        Pod,
        Node,
        Budget,
        ReplicaSet,
        ReplicationController,
        Deployment,
        StatefulSet,
        Workflow,
        Event,
    )
}
