"""Namespaces."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Condition, Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Scope, Texts
from podwake.kinds.projection import Data, common, conditions
from podwake.kinds.wording import listed

NAMESPACE = "Namespace"


class Namespace(Object, frozen=True, kw_only=True):
    kind = NAMESPACE

    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class _Status(shapes.Shape, frozen=True):
    phase: str = ""
    conditions: tuple[shapes.Condition, ...] = ()


class _Namespace(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    status: _Status = _Status()


def project_namespace(data: Data) -> Namespace:
    return bounded(Namespace, _project, data)


def _project(data: Data) -> Namespace:
    shape = msgspec.json.decode(data, type=_Namespace)
    status = shape.status
    return Namespace(
        **common(shape.metadata), phase=status.phase, conditions=conditions(status.conditions)
    )


def _traits(namespace: Namespace) -> Texts:
    holding = [c.reason or c.type for c in namespace.conditions if c.status == "True"]
    return {
        "phase": namespace.phase,
        "obstacle to deletion": f"held up by {listed(holding)}" if holding else "",
    }


KINDS = (
    Kind(
        record=Namespace,
        api_version="v1",
        plural="namespaces",
        short_names=("ns",),
        scope=Scope.NAMESPACE,
        topic="namespaces",
        schema="namespace",
        project=project_namespace,
        columns=lambda namespace: {"status": namespace.phase},
        traits=_traits,
    ),
)
