"""HorizontalPodAutoscalers."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Condition, Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import Data, common, conditions, seconds
from podwake.kinds.wording import listed

AUTOSCALER = "HorizontalPodAutoscaler"
_HEALTHY = {"AbleToScale": "True", "ScalingActive": "True", "ScalingLimited": "False"}


class Autoscaler(Object, frozen=True, kw_only=True):
    kind = AUTOSCALER

    target_api: str = ""
    target_kind: str = ""
    target_name: str = ""
    min_replicas: int = 0
    max_replicas: int = 0
    current_replicas: int = 0
    desired_replicas: int = 0
    last_scaled_at: int = 0
    conditions: tuple[Condition, ...] = ()


class _Spec(shapes.Shape, frozen=True):
    scaleTargetRef: shapes.Reference = shapes.Reference()
    minReplicas: int = 1
    maxReplicas: int = 0


class _Status(shapes.Shape, frozen=True):
    currentReplicas: int = 0
    desiredReplicas: int = 0
    lastScaleTime: shapes.Time = None
    conditions: tuple[shapes.Condition, ...] = ()


class _Autoscaler(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_autoscaler(data: Data) -> Autoscaler:
    return bounded(Autoscaler, _project, data)


def _project(data: Data) -> Autoscaler:
    shape = msgspec.json.decode(data, type=_Autoscaler)
    spec, target, status = shape.spec, shape.spec.scaleTargetRef, shape.status
    return Autoscaler(
        **common(shape.metadata),
        target_api=target.apiVersion,
        target_kind=target.kind,
        target_name=target.name,
        min_replicas=spec.minReplicas,
        max_replicas=spec.maxReplicas,
        current_replicas=status.currentReplicas,
        desired_replicas=status.desiredReplicas,
        last_scaled_at=seconds(status.lastScaleTime),
        conditions=conditions(status.conditions),
    )


def _columns(hpa: Autoscaler) -> Texts:
    return {
        "target": f"{hpa.target_kind.lower()}/{hpa.target_name}",
        "min": str(hpa.min_replicas),
        "max": str(hpa.max_replicas),
        "current": str(hpa.current_replicas),
        "desired": str(hpa.desired_replicas),
    }


def _traits(hpa: Autoscaler) -> Texts:
    limits = [
        c.reason or c.type for c in hpa.conditions if _HEALTHY.get(c.type, c.status) != c.status
    ]
    return {
        "target": f"scales {hpa.target_kind} {hpa.target_name}",
        "range": f"between {hpa.min_replicas} and {hpa.max_replicas}",
        "desired replicas": f"wants {hpa.desired_replicas}" if hpa.desired_replicas else "",
        "limit on scaling": f"limited by {listed(limits)}" if limits else "",
    }


KINDS = (
    Kind(
        record=Autoscaler,
        api_version="autoscaling/v2",
        plural="horizontalpodautoscalers",
        short_names=("hpa", "hpas"),
        topic="hpas",
        schema="autoscaler",
        project=project_autoscaler,
        columns=_columns,
        traits=_traits,
        may_be_absent=True,
    ),
)
