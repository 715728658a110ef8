"""The part of Argo's spec that podwake implements. Any other field is refused by name.

A feature declares its types in a module of this package, and adds its field to a struct here.
"""

from typing import Any, Literal

from msgspec import field

from podwake.controllers.workflow.engine.spec.artifacts import (
    Artifact,
    Location,
    RepositoryRef,
    WorkflowArtifactGC,
)
from podwake.controllers.workflow.engine.spec.base import (
    Count,
    Json,
    KeyRef,
    Metadata,
    Number,
    SpecStruct,
    parse,
    unsupported,
)
from podwake.controllers.workflow.engine.spec.claims import ClaimGC, ClaimTemplate
from podwake.controllers.workflow.engine.spec.locks import Synchronization
from podwake.controllers.workflow.engine.spec.memoize import Memoize
from podwake.controllers.workflow.engine.spec.metrics import Metrics
from podwake.controllers.workflow.engine.spec.pod_templates import (
    ContainerSet,
    Executor,
    Http,
    Resource,
)

__all__ = ["Json", "parse", "unsupported"]


class ValueFrom(SpecStruct):
    path: str = ""
    json_path: str = ""
    jq_filter: str = ""
    parameter: str = ""
    expression: str = ""
    config_map_key_ref: KeyRef | None = None
    supplied: Json | None = None
    default: Any = None


class Parameter(SpecStruct):
    name: str
    value: Any = None
    default: Any = None
    value_from: ValueFrom | None = None
    global_name: str = ""
    enum: list[Any] = []
    description: str = ""


class Parameters(SpecStruct):
    parameters: list[Parameter] = []
    artifacts: list[Artifact] = []


class LabelSource(SpecStruct):
    expression: str


class WorkflowMetadata(Metadata):
    labels_from: dict[str, LabelSource] = {}


class TemplateRef(SpecStruct):
    name: str
    template: str = ""
    cluster_scope: bool = False


class Invocation(SpecStruct):
    """Names a template and gives it arguments."""

    template: str = ""
    template_ref: TemplateRef | None = None
    arguments: Parameters = field(default_factory=Parameters)


class Hook(Invocation):
    expression: str = ""


class Sequence(SpecStruct):
    count: Number | None = None
    start: Number = 0
    end: Number | None = None
    format: str = "%d"


class ContinueOn(SpecStruct):
    error: bool = False
    failed: bool = False


class Step(Invocation, kw_only=True):
    """An entry of a steps template. A DAG's `Task` is a step with dependencies."""

    name: str
    inline: Json | None = None
    when: str = ""
    with_items: list[Any] | None = None
    with_param: str = ""
    with_sequence: Sequence | None = None
    continue_on: ContinueOn | None = None
    on_exit: str = ""
    hooks: dict[str, Hook] = {}

    @property
    def loops(self) -> bool:
        return self.with_items is not None or bool(self.with_param or self.with_sequence)

    def continues_after(self, phase: str) -> bool:
        on = self.continue_on
        return on is not None and (on.failed if phase == "Failed" else on.error)


class Task(Step, kw_only=True):
    dependencies: tuple[str, ...] = ()
    depends: str = ""


class Dag(SpecStruct):
    tasks: list[Task]
    target: str = ""
    fail_fast: bool = True


class Backoff(SpecStruct):
    duration: Number = 0
    factor: Number = 1
    cap: Number | None = None
    max_duration: Number | None = None


class RetryStrategy(SpecStruct):
    limit: Number | None = None
    retry_policy: Literal["", "OnFailure", "OnError", "OnTransientError", "Always"] = ""
    expression: str = ""
    backoff: Backoff | None = None


class Suspend(SpecStruct):
    duration: Number = ""


class Placement(SpecStruct):
    """Pod fields that both a workflow and a template can set."""

    node_selector: dict[str, str] | None = None
    affinity: Json | None = None
    tolerations: list[Json] | None = None
    scheduler_name: str | None = None
    service_account_name: str | None = None
    automount_service_account_token: bool | None = None
    security_context: Json | None = None
    host_aliases: list[Json] = []
    volumes: list[Json] = []
    pod_spec_patch: str = ""
    executor: Executor | None = None
    retry_strategy: RetryStrategy | None = None
    parallelism: Count = 0
    metrics: Metrics | None = None


class Template(Placement):
    name: str = ""
    inputs: Parameters = field(default_factory=Parameters)
    outputs: Parameters = field(default_factory=Parameters)
    metadata: Metadata = field(default_factory=Metadata)
    annotations: dict[str, str] = {}
    container: Json | None = None
    script: Json | None = None
    container_set: ContainerSet | None = None
    resource: Resource | None = None
    http: Http | None = None
    steps: list[list[Step]] | None = None
    dag: Dag | None = None
    suspend: Suspend | None = None
    init_containers: list[Json] = []
    sidecars: list[Json] = []
    daemon: bool = False
    archive_location: Location | None = None
    priority_class_name: str | None = None
    active_deadline_seconds: Number | None = None
    timeout: Number = ""
    synchronization: Synchronization | None = None
    memoize: Memoize | None = None
    fail_fast: bool = False

    @property
    def type(self) -> str:
        """The type of the node that runs it."""
        if self.steps is not None:
            return "Steps"
        return "DAG" if self.dag else "Pod" if self.suspend is None else "Suspend"

    @property
    def watched(self) -> bool:
        """Whether its node has more to do once it has a pod than to show that pod's state."""
        return bool(self.timeout or self.daemon or self.http)

    @property
    def main(self) -> Json:
        return self.container or self.script or {}

    @property
    def calls(self) -> list[Step]:
        """Its steps or its tasks."""
        return [*self.dag.tasks] if self.dag else [s for group in self.steps or () for s in group]


class Expression(SpecStruct):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(SpecStruct):
    match_labels: dict[str, str] = {}
    match_expressions: list[Expression] = []


class PodGC(SpecStruct):
    strategy: Literal[
        "", "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess"
    ] = ""
    label_selector: LabelSelector = field(default_factory=LabelSelector)
    delete_delay_duration: Number = 5


class TtlStrategy(SpecStruct):
    seconds_after_completion: Count | None = None
    seconds_after_success: Count | None = None
    seconds_after_failure: Count | None = None


class Spec(Placement):
    entrypoint: str = ""
    templates: list[Json] = []
    template_defaults: Json = {}
    workflow_template_ref: TemplateRef | None = None
    arguments: Parameters = field(default_factory=Parameters)
    on_exit: str = ""
    hooks: dict[str, Hook] = {}
    active_deadline_seconds: Count | None = None
    suspend: bool = False
    shutdown: Literal["", "Stop", "Terminate"] = ""
    priority: int = 0
    synchronization: Synchronization | None = None
    volume_claim_templates: list[ClaimTemplate] = []
    volume_claim_gc: ClaimGC = field(default_factory=ClaimGC, name="volumeClaimGC")
    pod_gc: PodGC = field(default_factory=PodGC, name="podGC")
    ttl_strategy: TtlStrategy = field(default_factory=TtlStrategy)
    pod_metadata: Metadata = field(default_factory=Metadata)
    workflow_metadata: WorkflowMetadata = field(default_factory=WorkflowMetadata)
    pod_priority_class_name: str | None = None
    image_pull_secrets: list[Json] | None = None
    host_network: bool | None = None
    dns_policy: str | None = None
    dns_config: Json | None = None
    archive_logs: bool = False
    artifact_gc: WorkflowArtifactGC = field(default_factory=WorkflowArtifactGC, name="artifactGC")
    artifact_repository_ref: RepositoryRef | None = None


def handlers(owner: Step | Spec) -> dict[str, Hook]:
    """Its hooks by name. `onExit` is the hook `exit`."""
    return ({"exit": Hook(template=owner.on_exit)} if owner.on_exit else {}) | owner.hooks
