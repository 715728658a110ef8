"""DaemonSets."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Selecting
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, selecting
from podwake.kinds.template import TEMPLATE, PodTemplate, Template, images, project_template

DAEMON_SET = "DaemonSet"


class DaemonSet(Selecting, frozen=True, kw_only=True):
    kind = DAEMON_SET

    update_strategy: str = ""
    max_unavailable: int | str | None = None
    max_surge: int | str | None = None
    desired: int = 0
    current: int = 0
    updated: int = 0
    ready: int = 0
    available: int = 0
    misscheduled: int = 0
    template: Template | None = None
    """spec.template"""


class _Spec(shapes.Shape, frozen=True):
    selector: shapes.Selector | None = None
    updateStrategy: shapes.Strategy = shapes.Strategy()
    template: PodTemplate = PodTemplate()


class _Status(shapes.Shape, frozen=True):
    observedGeneration: int = 0
    desiredNumberScheduled: int = 0
    currentNumberScheduled: int = 0
    updatedNumberScheduled: int = 0
    numberReady: int = 0
    numberAvailable: int = 0
    numberMisscheduled: int = 0


class _DaemonSet(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_daemon_set(data: Data) -> DaemonSet:
    return bounded(DaemonSet, _project, data)


def _project(data: Data) -> DaemonSet:
    shape = msgspec.json.decode(data, type=_DaemonSet)
    strategy, status = shape.spec.updateStrategy, shape.status
    return DaemonSet(
        **selecting(shape.metadata, shape.spec.selector, status.observedGeneration),
        update_strategy=strategy.type,
        max_unavailable=strategy.rolling.maxUnavailable,
        max_surge=strategy.rolling.maxSurge,
        desired=status.desiredNumberScheduled,
        current=status.currentNumberScheduled,
        updated=status.updatedNumberScheduled,
        ready=status.numberReady,
        available=status.numberAvailable,
        misscheduled=status.numberMisscheduled,
        template=project_template(shape.spec.template, shape.metadata),
    )


def _columns(daemons: DaemonSet) -> Texts:
    return {
        "ready": f"{daemons.ready}/{daemons.desired}",
        "current": str(daemons.current),
        "up-to-date": str(daemons.updated),
        "available": str(daemons.available),
    }


def _traits(daemons: DaemonSet) -> Texts:
    return {
        "generation": f"generation {daemons.generation}",
        "image": images(daemons.template),
        "desired": f"wants {daemons.desired}",
        "ready": f"{daemons.ready} ready",
        "updated": f"{daemons.updated} up to date",
    }


KINDS = (
    Kind(
        record=DaemonSet,
        api_version="apps/v1",
        plural="daemonsets",
        short_names=("ds",),
        topic="daemonsets",
        schema="daemonset",
        project=project_daemon_set,
        template_path=TEMPLATE,
        columns=_columns,
        traits=_traits,
    ),
)
