"""PersistentVolumeClaims and PersistentVolumes, as far as they tie a pod to nodes."""

from functools import partial

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Scope
from podwake.kinds.pod_spec import NodeTerm
from podwake.kinds.pod_spec_projection import NodeSelector, node_terms
from podwake.kinds.projection import Data, common

VOLUME_CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"


class VolumeClaim(Object, frozen=True, kw_only=True):
    kind = VOLUME_CLAIM

    phase: str = ""
    """status.phase"""
    volume: str = ""
    """spec.volumeName"""
    storage_class: str = ""
    """spec.storageClassName"""
    access_modes: tuple[str, ...] = ()
    """spec.accessModes"""


class Volume(Object, frozen=True, kw_only=True):
    kind = VOLUME

    phase: str = ""
    """status.phase"""
    storage_class: str = ""
    """spec.storageClassName"""
    driver: str = ""
    """spec.csi.driver"""
    node_affinity: tuple[NodeTerm, ...] | None = None
    """The terms of spec.nodeAffinity.required, of which one must match. Null requires nothing."""


class _Affinity(shapes.Shape, frozen=True):
    required: NodeSelector | None = None


class _Csi(shapes.Shape, frozen=True):
    driver: str = ""


class _Spec(shapes.Shape, frozen=True):
    volumeName: str = ""
    storageClassName: str = ""
    accessModes: tuple[str, ...] = ()
    csi: _Csi = _Csi()
    nodeAffinity: _Affinity = _Affinity()


class _Status(shapes.Shape, frozen=True):
    phase: str = ""


class _Either(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _project_claim(data: Data) -> VolumeClaim:
    shape = msgspec.json.decode(data, type=_Either)
    return VolumeClaim(
        **common(shape.metadata),
        phase=shape.status.phase,
        volume=shape.spec.volumeName,
        storage_class=shape.spec.storageClassName,
        access_modes=shape.spec.accessModes,
    )


def _project_volume(data: Data) -> Volume:
    shape = msgspec.json.decode(data, type=_Either)
    return Volume(
        **common(shape.metadata),
        phase=shape.status.phase,
        storage_class=shape.spec.storageClassName,
        driver=shape.spec.csi.driver,
        node_affinity=node_terms(shape.spec.nodeAffinity.required),
    )


KINDS = (
    Kind(
        record=VolumeClaim,
        api_version="v1",
        plural="persistentvolumeclaims",
        short_names=("pvc", "pvcs"),
        topic="pvcs",
        schema="volumeclaim",
        project=partial(bounded, VolumeClaim, _project_claim),
        columns=lambda c: {"status": c.phase, "volume": c.volume, "class": c.storage_class},
        traits=lambda c: {"phase": c.phase, "volume": f"volume {c.volume}" if c.volume else ""},
    ),
    Kind(
        record=Volume,
        api_version="v1",
        plural="persistentvolumes",
        short_names=("pv", "pvs"),
        scope=Scope.CLUSTER,
        topic="pvs",
        schema="volume",
        project=partial(bounded, Volume, _project_volume),
        columns=lambda volume: {"status": volume.phase, "class": volume.storage_class},
        traits=lambda volume: {"phase": volume.phase},
    ),
)
