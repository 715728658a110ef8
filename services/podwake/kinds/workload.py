"""ReplicaSets, ReplicationControllers, Deployments and StatefulSets."""

from functools import partial
from typing import Any

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Condition, Selecting, Writer
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, conditions, find_condition, selecting
from podwake.kinds.template import TEMPLATE, PodTemplate, Template, images, project_template
from podwake.kinds.writers import writers

REPLICA_SET = "ReplicaSet"
REPLICATION_CONTROLLER = "ReplicationController"
DEPLOYMENT = "Deployment"
STATEFUL_SET = "StatefulSet"
WORKLOAD_KINDS = (REPLICA_SET, REPLICATION_CONTROLLER, DEPLOYMENT, STATEFUL_SET)


class Workload(Selecting, frozen=True, kw_only=True):
    essential = (*Selecting.essential, "replicas")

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
    template: Template | None = None
    """spec.template. Where this is null, no field that version 2 added was recorded."""
    scaled_by: tuple[Writer, ...] | None = None
    """The field managers of spec.replicas, the latest first."""
    conditions: tuple[Condition, ...] | None = None
    """The first 16 of status.conditions, such as Progressing and ReplicaFailure."""
    strategy: str | None = None
    """RollingUpdate, Recreate or OnDelete, for a Deployment or StatefulSet."""
    max_surge: int | str | None = None
    """The rolling update's maxSurge."""
    max_unavailable: int | str | None = None
    """The rolling update's maxUnavailable."""
    partition: int | None = None
    """A StatefulSet's partition."""
    pod_management: str | None = None
    """A StatefulSet's podManagementPolicy."""
    paused: bool | None = None
    """True if a Deployment is paused."""
    progress_deadline: int | None = None
    """A Deployment's progressDeadlineSeconds."""
    updated_replicas: int | None = None
    """status.updatedReplicas, for a Deployment or StatefulSet."""
    current_revision: str | None = None
    """A StatefulSet's status.currentRevision."""
    update_revision: str | None = None
    """A StatefulSet's status.updateRevision."""


class ReplicaSet(Workload, frozen=True, kw_only=True):
    kind = REPLICA_SET


class ReplicationController(Workload, frozen=True, kw_only=True):
    kind = REPLICATION_CONTROLLER


class Deployment(Workload, frozen=True, kw_only=True):
    kind = DEPLOYMENT


class StatefulSet(Workload, frozen=True, kw_only=True):
    kind = STATEFUL_SET


class _WorkloadSpec(shapes.Shape, frozen=True):
    replicas: int = 0
    minReadySeconds: int = 0
    selector: dict[str, Any] | None = None  # a ReplicationController's is a plain label map
    template: PodTemplate = PodTemplate()
    strategy: shapes.Strategy | None = None
    updateStrategy: shapes.Strategy = shapes.Strategy()
    podManagementPolicy: str | None = None
    paused: bool | None = None
    progressDeadlineSeconds: int | None = None


class _WorkloadStatus(shapes.Shape, frozen=True):
    observedGeneration: int = 0
    replicas: int = 0
    fullyLabeledReplicas: int = 0
    readyReplicas: int = 0
    availableReplicas: int = 0
    terminatingReplicas: int | None = None
    updatedReplicas: int = 0
    currentRevision: str | None = None
    updateRevision: str | None = None
    conditions: tuple[shapes.Condition, ...] = ()


class _Workload(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _WorkloadSpec = _WorkloadSpec()
    status: _WorkloadStatus = _WorkloadStatus()


_RECORDS: dict[str, type[Workload]] = {cls.kind: cls for cls in Workload.__subclasses__()}
_workload = msgspec.json.Decoder(_Workload).decode


def project_workload(kind: str, data: Data) -> Workload:
    return bounded(_RECORDS[kind], _project, data, kind)


def _project(data: Data, kind: str) -> Workload:
    shape = _workload(data)
    spec, status = shape.spec, shape.status
    strategy = spec.strategy or spec.updateStrategy
    given = spec.selector
    if given and kind == REPLICATION_CONTROLLER:
        given = {"matchLabels": given}
    selector = None if given is None else msgspec.convert(given, shapes.Selector)
    return _RECORDS[kind](
        **selecting(shape.metadata, selector, status.observedGeneration),
        replicas=spec.replicas,
        min_ready_seconds=spec.minReadySeconds,
        template_labels=spec.template.metadata.labels,
        rollout=shape.metadata.annotations.rollout[:20],
        status_replicas=status.replicas,
        fully_labeled_replicas=status.fullyLabeledReplicas,
        ready_replicas=status.readyReplicas,
        available_replicas=status.availableReplicas,
        terminating_replicas=status.terminatingReplicas,
        failure=find_condition(status.conditions, "ReplicaFailure").reason,
        template=project_template(spec.template, shape.metadata),
        scaled_by=writers(shape.metadata, "spec", "replicas"),
        conditions=conditions(status.conditions),
        strategy=strategy.type or None,
        max_surge=strategy.rolling.maxSurge,
        max_unavailable=strategy.rolling.maxUnavailable,
        partition=strategy.rolling.partition,
        pod_management=spec.podManagementPolicy,
        paused=spec.paused,
        progress_deadline=spec.progressDeadlineSeconds,
        updated_replicas=status.updatedReplicas if strategy.type else None,
        current_revision=status.currentRevision,
        update_revision=status.updateRevision,
    )


def _columns(workload: Workload) -> Texts:
    return {
        "ready": f"{workload.ready_replicas}/{workload.replicas}",
        "current": str(workload.status_replicas),
        "revision": workload.rollout,
    }


def _traits(workload: Workload) -> Texts:
    return {
        "replicas": f"wants {workload.replicas}",
        "ready": f"{workload.ready_replicas} ready",
        "revision": f"revision {workload.rollout}" if workload.rollout else "",
        "image": images(workload.template),
        "failure": workload.failure,
    }


KINDS = tuple(
    Kind(
        record=_RECORDS[kind],
        api_version=api_version,
        plural=f"{kind.lower()}s",
        short_names=(short_name,),
        topic="workloads",
        schema="workload",
        version=2,
        template_path=TEMPLATE if kind in (DEPLOYMENT, STATEFUL_SET) else (),
        explanatory=("template", "scaled_by", "conditions"),
        project=partial(project_workload, kind),
        columns=_columns,
        traits=_traits,
        required=True,
        keeps_every_revision=kind in (REPLICA_SET, REPLICATION_CONTROLLER),
    )
    for kind, api_version, short_name in (
        (REPLICA_SET, "apps/v1", "rs"),
        (REPLICATION_CONTROLLER, "v1", "rc"),
        (DEPLOYMENT, "apps/v1", "deploy"),
        (STATEFUL_SET, "apps/v1", "sts"),
    )
)
