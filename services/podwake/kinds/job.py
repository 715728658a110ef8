"""Jobs."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Condition, Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, common, conditions, duration, seconds
from podwake.kinds.template import PodTemplate, Template, project_template

JOB = "Job"


class Job(Object, frozen=True, kw_only=True):
    kind = JOB

    parallelism: int = 0
    completions: int | None = None
    backoff_limit: int | None = None
    active_deadline_seconds: int | None = None
    ttl_seconds: int | None = None
    suspended: bool = False
    active: int = 0
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    started_at: int = 0
    completed_at: int = 0
    conditions: tuple[Condition, ...] = ()
    template: Template | None = None
    """spec.template"""
    managed_by: str = ""
    """spec.managedBy"""
    replacement_policy: str = ""
    """spec.podReplacementPolicy"""
    ignores_disruptions: bool = False
    """Whether a rule of its podFailurePolicy ignores pods with a DisruptionTarget condition."""


class _Rule(shapes.Shape, frozen=True):
    action: str = ""
    onPodConditions: tuple[shapes.Condition, ...] | None = None


class _FailurePolicy(shapes.Shape, frozen=True):
    rules: tuple[_Rule, ...] | None = None


class _Spec(shapes.Shape, frozen=True):
    parallelism: int = 0
    completions: int | None = None
    backoffLimit: int | None = None
    activeDeadlineSeconds: int | None = None
    ttlSecondsAfterFinished: int | None = None
    suspend: bool = False
    template: PodTemplate = PodTemplate()
    managedBy: str = ""
    podReplacementPolicy: str = ""
    podFailurePolicy: _FailurePolicy = _FailurePolicy()


class _Status(shapes.Shape, frozen=True):
    active: int = 0
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    startTime: shapes.Time = None
    completionTime: shapes.Time = None
    conditions: tuple[shapes.Condition, ...] = ()


class _Job(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_job(data: Data) -> Job:
    return bounded(Job, _project, data)


def _project(data: Data) -> Job:
    shape = msgspec.json.decode(data, type=_Job)
    spec, status = shape.spec, shape.status
    return Job(
        **common(shape.metadata),
        parallelism=spec.parallelism,
        completions=spec.completions,
        backoff_limit=spec.backoffLimit,
        active_deadline_seconds=duration(spec.activeDeadlineSeconds),
        ttl_seconds=spec.ttlSecondsAfterFinished,
        suspended=spec.suspend,
        active=status.active,
        ready=status.ready,
        succeeded=status.succeeded,
        failed=status.failed,
        started_at=seconds(status.startTime),
        completed_at=seconds(status.completionTime),
        conditions=conditions(status.conditions),
        template=project_template(spec.template, shape.metadata),
        managed_by=spec.managedBy,
        replacement_policy=spec.podReplacementPolicy,
        ignores_disruptions=any(
            rule.action == "Ignore" and (on.type, on.status) == ("DisruptionTarget", "True")
            for rule in spec.podFailurePolicy.rules or ()
            for on in rule.onPodConditions or ()
        ),
    )


def job_state(job: Job) -> str:
    """Such as `Running` or `Failed (BackoffLimitExceeded)`."""
    holding = {c.type: c.reason for c in job.conditions if c.status == "True"}
    if "Complete" in holding:
        return "Complete"
    for condition, state in ("Failed", "Failed"), ("FailureTarget", "Failing"):
        if condition in holding:
            return f"{state} ({holding[condition]})" if holding[condition] else state
    if job.suspended:
        return "Suspended"
    return "Running" if job.started_at else "Pending"


def _columns(job: Job) -> Texts:
    return {
        "status": job_state(job),
        "completions": f"{job.succeeded}/{1 if job.completions is None else job.completions}",
        "active": str(job.active),
        "failed": str(job.failed),
    }


def _traits(job: Job) -> Texts:
    return {
        "state": job_state(job),
        "active pods": f"{job.active} active" if job.active else "",
        "successes": f"{job.succeeded} succeeded" if job.succeeded else "",
        "failures": f"{job.failed} failed" if job.failed else "",
    }


KINDS = (
    Kind(
        record=Job,
        api_version="batch/v1",
        plural="jobs",
        topic="jobs",
        schema="job",
        project=project_job,
        columns=_columns,
        traits=_traits,
    ),
)
