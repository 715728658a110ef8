"""CronJobs."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, common, seconds
from podwake.kinds.times import stamp

CRON_JOB = "CronJob"
_LONGEST_SCHEDULE = 256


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


class _Spec(shapes.Shape, frozen=True):
    schedule: str = ""
    timeZone: str = ""
    concurrencyPolicy: str = ""
    startingDeadlineSeconds: int | None = None
    successfulJobsHistoryLimit: int | None = None
    failedJobsHistoryLimit: int | None = None
    suspend: bool = False


class _Status(shapes.Shape, frozen=True):
    active: tuple[shapes.Shape, ...] = ()
    lastScheduleTime: shapes.Time = None
    lastSuccessfulTime: shapes.Time = None


class _CronJob(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_cron_job(data: Data) -> CronJob:
    shape = msgspec.json.decode(data, type=_CronJob)
    spec, status = shape.spec, shape.status
    return CronJob(
        **common(shape.metadata),
        schedule=spec.schedule[:_LONGEST_SCHEDULE],
        time_zone=spec.timeZone[:_LONGEST_SCHEDULE],
        concurrency_policy=spec.concurrencyPolicy,
        starting_deadline_seconds=spec.startingDeadlineSeconds,
        successful_history_limit=spec.successfulJobsHistoryLimit,
        failed_history_limit=spec.failedJobsHistoryLimit,
        suspended=spec.suspend,
        active=len(status.active),
        last_scheduled_at=seconds(status.lastScheduleTime),
        last_succeeded_at=seconds(status.lastSuccessfulTime),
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
        columns=_columns,
        traits=_traits,
    ),
)
