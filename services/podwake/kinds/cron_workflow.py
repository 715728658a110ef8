"""Argo CronWorkflows, without the spec of the workflows that they create."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, common, seconds
from podwake.kinds.times import stamp

CRON_WORKFLOW = "CronWorkflow"


class CronWorkflow(Object, frozen=True, kw_only=True):
    kind = CRON_WORKFLOW

    schedules: tuple[str, ...] = ()
    """spec.schedules, and spec.schedule as older versions of Argo have it."""
    time_zone: str = ""
    """spec.timezone"""
    concurrency_policy: str = ""
    """spec.concurrencyPolicy"""
    suspended: bool = False
    """spec.suspend"""
    phase: str = ""
    """status.phase"""
    active: int = 0
    """The length of status.active."""
    last_scheduled_at: int = 0
    """status.lastScheduledTime"""


class _Spec(shapes.Shape, frozen=True):
    schedules: tuple[str, ...] | None = None
    schedule: str = ""
    timezone: str = ""
    concurrencyPolicy: str = ""
    suspend: bool = False


class _Status(shapes.Shape, frozen=True):
    phase: str = ""
    active: tuple[shapes.Shape, ...] | None = None
    lastScheduledTime: shapes.Time = None


class _CronWorkflow(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_cron_workflow(data: Data) -> CronWorkflow:
    return bounded(CronWorkflow, _project, data)


def _project(data: Data) -> CronWorkflow:
    shape = msgspec.json.decode(data, type=_CronWorkflow)
    spec, status = shape.spec, shape.status
    return CronWorkflow(
        **common(shape.metadata),
        schedules=tuple(filter(None, (*(spec.schedules or ()), spec.schedule))),
        time_zone=spec.timezone,
        concurrency_policy=spec.concurrencyPolicy,
        suspended=spec.suspend,
        phase=status.phase,
        active=len(status.active or ()),
        last_scheduled_at=seconds(status.lastScheduledTime),
    )


def _schedule(cron: CronWorkflow) -> str:
    return ", ".join(cron.schedules) + (f" ({cron.time_zone})" if cron.time_zone else "")


def _columns(cron: CronWorkflow) -> Texts:
    return {
        "schedule": _schedule(cron),
        "status": "Suspended" if cron.suspended else cron.phase,
        "active": str(cron.active),
        "scheduled": stamp(cron.last_scheduled_at) if cron.last_scheduled_at else "",
    }


def _traits(cron: CronWorkflow) -> Texts:
    return {
        "phase": cron.phase,
        "schedule": f"schedule {_schedule(cron)}",
        "concurrency": f"concurrency {cron.concurrency_policy or 'Allow'}",
        "suspension": "suspended" if cron.suspended else "",
        "active workflows": f"{cron.active} active" if cron.active else "",
    }


KINDS = (
    Kind(
        record=CronWorkflow,
        api_version="argoproj.io/v1alpha1",
        plural="cronworkflows",
        short_names=("cwf", "cronwf"),
        topic="cronworkflows",
        schema="cronworkflow",
        project=project_cron_workflow,
        columns=_columns,
        traits=_traits,
        may_be_absent=True,
        keeps_every_revision=True,
    ),
)
