"""A CronWorkflow's spec and status."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from podwake.controllers.workflow.engine.spec.base import Count, Json, SpecStruct


class WorkflowMetadata(Struct):
    """Argo ignores its other fields."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []


class StopStrategy(SpecStruct):
    expression: str


class CronSpec(SpecStruct):
    workflow_spec: Json
    schedules: Annotated[list[str], Meta(max_length=100)] = []
    schedule: str = ""
    timezone: str = ""
    concurrency_policy: Literal["", "Allow", "Forbid", "Replace"] = ""
    suspend: bool = False
    starting_deadline_seconds: Count | None = None
    successful_jobs_history_limit: Count = 3
    failed_jobs_history_limit: Count = 1
    workflow_metadata: WorkflowMetadata = field(default_factory=WorkflowMetadata)
    when: str = ""
    stop_strategy: StopStrategy | None = None

    @property
    def all_schedules(self) -> list[str]:
        return [*self.schedules, self.schedule] if self.schedule else self.schedules


class Reference(Struct, rename="camel", omit_defaults=True):
    kind: str = ""
    api_version: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class Condition(Struct):
    type: str
    message: str = ""
    status: str = "True"


class CronStatus(Struct, rename="camel"):
    active: list[Reference] = []
    last_scheduled_time: str | None = None
    conditions: list[Condition] = []
    succeeded: int = 0
    failed: int = 0
    phase: str = ""
