"""ReplicaSets, ReplicationControllers, Deployments and StatefulSets."""

from functools import partial
from typing import Any

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Selecting
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, find_condition, selecting

REPLICA_SET = "ReplicaSet"
REPLICATION_CONTROLLER = "ReplicationController"
DEPLOYMENT = "Deployment"
STATEFUL_SET = "StatefulSet"
WORKLOAD_KINDS = (REPLICA_SET, REPLICATION_CONTROLLER, DEPLOYMENT, STATEFUL_SET)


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


class _Template(shapes.Shape, frozen=True):
    metadata: shapes.Meta = shapes.Meta()


class _WorkloadSpec(shapes.Shape, frozen=True):
    replicas: int = 0
    minReadySeconds: int = 0
    selector: dict[str, Any] | None = None  # a ReplicationController's is a plain label map
    template: _Template = _Template()


class _WorkloadStatus(shapes.Shape, frozen=True):
    observedGeneration: int = 0
    replicas: int = 0
    fullyLabeledReplicas: int = 0
    readyReplicas: int = 0
    availableReplicas: int = 0
    terminatingReplicas: int | None = None
    conditions: tuple[shapes.Condition, ...] = ()


class _Workload(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _WorkloadSpec = _WorkloadSpec()
    status: _WorkloadStatus = _WorkloadStatus()


_RECORDS: dict[str, type[Workload]] = {cls.kind: cls for cls in Workload.__subclasses__()}
_workload = msgspec.json.Decoder(_Workload).decode


def project_workload(kind: str, data: Data) -> Workload:
    shape = _workload(data)
    spec, status = shape.spec, shape.status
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
