"""CronJobs."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, common, duration, seconds
from podwake.kinds.template import TEMPLATE, PodTemplate, Template, images, project_template
from podwake.kinds.times import stamp

CRON_JOB = "CronJob"
_TEMPLATE = ("spec", "jobTemplate", *TEMPLATE)


class CronJob(Object, frozen=True, kw_only=True):
    kind = CRON_JOB

    schedule: str = ""
    time_zone: str = ""
    concurrency_policy: str = ""
    starting_deadline_seconds: int | None = None
    successful_history_limit: int | None = None
    failed_history_limit: int | None = None
    suspended: bool = False
    active: int = 0
    last_scheduled_at: int = 0
    last_succeeded_at: int = 0
    generation: int = 0
    """metadata.generation"""
    template: Template | None = None
    """spec.jobTemplate.spec.template"""


class _JobSpec(shapes.Shape, frozen=True):
    template: PodTemplate = PodTemplate()


class _JobTemplate(shapes.Shape, frozen=True):
    spec: _JobSpec = _JobSpec()


class _Spec(shapes.Shape, frozen=True):
    schedule: str = ""
    timeZone: str = ""
    concurrencyPolicy: str = ""
    startingDeadlineSeconds: int | None = None
    successfulJobsHistoryLimit: int | None = None
    failedJobsHistoryLimit: int | None = None
    suspend: bool = False
    jobTemplate: _JobTemplate = _JobTemplate()


class _Status(shapes.Shape, frozen=True):
    active: tuple[shapes.Shape, ...] = ()
    lastScheduleTime: shapes.Time = None
    lastSuccessfulTime: shapes.Time = None


class _CronJob(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_cron_job(data: Data) -> CronJob:
    return bounded(CronJob, _project, data)


def _project(data: Data) -> CronJob:
    shape = msgspec.json.decode(data, type=_CronJob)
    spec, status = shape.spec, shape.status
    return CronJob(
        **common(shape.metadata),
        schedule=spec.schedule,
        time_zone=spec.timeZone,
        concurrency_policy=spec.concurrencyPolicy,
        starting_deadline_seconds=duration(spec.startingDeadlineSeconds),
        successful_history_limit=spec.successfulJobsHistoryLimit,
        failed_history_limit=spec.failedJobsHistoryLimit,
        suspended=spec.suspend,
        active=len(status.active),
        last_scheduled_at=seconds(status.lastScheduleTime),
        last_succeeded_at=seconds(status.lastSuccessfulTime),
        generation=shape.metadata.generation,
        template=project_template(spec.jobTemplate.spec.template, shape.metadata, _TEMPLATE),
    )


def _schedule(cron: CronJob) -> str:
    return f"{cron.schedule} ({cron.time_zone})" if cron.time_zone else cron.schedule


def _columns(cron: CronJob) -> Texts:
    return {
        "schedule": _schedule(cron),
        "suspend": str(cron.suspended).lower(),
        "active": str(cron.active),
        "scheduled": stamp(cron.last_scheduled_at) if cron.last_scheduled_at else "",
    }


def _traits(cron: CronJob) -> Texts:
    return {
        "schedule": f"schedule {_schedule(cron)}",
        "concurrency": f"concurrency {cron.concurrency_policy}",
        "image": images(cron.template),
        "suspension": "suspended" if cron.suspended else "",
        "active Jobs": f"{cron.active} active" if cron.active else "",
    }


KINDS = (
    Kind(
        record=CronJob,
        api_version="batch/v1",
        plural="cronjobs",
        short_names=("cj",),
        topic="cronjobs",
        schema="cronjob",
        project=project_cron_job,
        template_path=_TEMPLATE,
        columns=_columns,
        traits=_traits,
    ),
)
