"""Projects a pod's spec. Pods and templates with equal specs share one `PodSpec`."""

import re

import msgspec

from podwake.kinds import shapes
from podwake.kinds.pod_spec import (
    ContainerSpec,
    HostPort,
    NodeTerm,
    PodSpec,
    PodTerm,
    Spread,
    Toleration,
)
from podwake.kinds.projection import duration, expressions, requirements
from podwake.kinds.quantities import resources
from podwake.kinds.shapes import Shape
from podwake.kinds.sharing import Cache, text

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_IMAGE = re.compile(
    r"(?:[-\w.]+(?::[0-9]+)?/)?[a-z0-9][-a-z0-9_./]*(?::\w[-\w.]*)?(?:@\w+:[0-9a-f]{32,})?",
    re.ASCII,
)
_LONGEST_IMAGE = 600


class _Resources(Shape, frozen=True):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class _Port(Shape, frozen=True):
    hostPort: int = 0
    hostIP: str = ""
    protocol: str = "TCP"


class _Container(Shape, frozen=True):
    name: str = ""
    image: str = ""
    restartPolicy: str = ""
    resources: _Resources = _Resources()
    ports: tuple[_Port, ...] = ()


class _Named(Shape, frozen=True):
    name: str = ""


class _ReadinessGate(Shape, frozen=True):
    conditionType: str = ""


class _Toleration(Shape, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    tolerationSeconds: int | None = None


class _NodeTerm(Shape, frozen=True):
    matchExpressions: tuple[shapes.Expression, ...] = ()
    matchFields: tuple[shapes.Expression, ...] = ()


class NodeSelector(Shape, frozen=True):
    nodeSelectorTerms: tuple[_NodeTerm, ...] | None = None


class _NodeAffinity(Shape, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)


class _PodTerm(Shape, frozen=True):
    topologyKey: str = ""
    labelSelector: shapes.Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespaceSelector: shapes.Selector | None = None
    matchLabelKeys: tuple[str, ...] = ()
    mismatchLabelKeys: tuple[str, ...] = ()


class _PodAffinity(Shape, frozen=True):
    required: tuple[_PodTerm, ...] = msgspec.field(default=(), name=_REQUIRED)


class _Affinity(Shape, frozen=True):
    nodeAffinity: _NodeAffinity = _NodeAffinity()
    podAffinity: _PodAffinity = _PodAffinity()
    podAntiAffinity: _PodAffinity = _PodAffinity()


class _Spread(Shape, frozen=True):
    topologyKey: str = ""
    maxSkew: int = 1
    whenUnsatisfiable: str = ""
    labelSelector: shapes.Selector | None = None
    minDomains: int = 1
    matchLabelKeys: tuple[str, ...] = ()
    nodeAffinityPolicy: str = "Honor"
    nodeTaintsPolicy: str = "Ignore"


class _Claim(Shape, frozen=True):
    claimName: str = ""


class _Volume(Shape, frozen=True):
    """Without its name: that of the service account's token differs from pod to pod."""

    emptyDir: Shape | None = None
    persistentVolumeClaim: _Claim | None = None
    ephemeral: Shape | None = None
    awsElasticBlockStore: Shape | None = None
    azureDisk: Shape | None = None
    gcePersistentDisk: Shape | None = None
    iscsi: Shape | None = None
    rbd: Shape | None = None


class Spec(Shape, frozen=True):
    nodeName: str = ""
    initContainers: tuple[_Container, ...] = ()
    containers: tuple[_Container, ...] | None = None
    resources: _Resources = _Resources()
    overhead: dict[str, str] = {}
    resourceClaims: tuple[_Named, ...] = ()
    priority: int = 0
    priorityClassName: str = ""
    preemptionPolicy: str = ""
    schedulerName: str = ""
    schedulingGates: tuple[_Named, ...] = ()
    readinessGates: tuple[_ReadinessGate, ...] = ()
    restartPolicy: str = "Always"
    activeDeadlineSeconds: int | None = None
    terminationGracePeriodSeconds: int = 30
    nodeSelector: dict[str, str] = {}
    affinity: _Affinity = _Affinity()
    tolerations: tuple[_Toleration, ...] = ()
    topologySpreadConstraints: tuple[_Spread, ...] = ()
    volumes: tuple[_Volume, ...] = ()


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[Spec, str, str, bool]).decode


def project_spec(spec: Spec, notes: shapes.Annotations) -> PodSpec:
    return _SPECS[_pack((spec, notes.do_not_disrupt, notes.safe_to_evict, bool(notes.vpa_updates)))]


def node_terms(selector: NodeSelector | None) -> tuple[NodeTerm, ...] | None:
    if selector is None:
        return None
    terms = selector.nodeSelectorTerms or ()
    return tuple(
        NodeTerm(expressions(t.matchExpressions), expressions(t.matchFields)) for t in terms
    )


def _project(packed: bytes) -> PodSpec:
    spec, do_not_disrupt, safe_to_evict, vertically_scaled = _unpack(packed)
    main, affinity, volumes = spec.containers or (), spec.affinity, spec.volumes
    sidecars = [c for c in spec.initContainers if c.restartPolicy == "Always"]
    return PodSpec(
        containers=(
            *(_container(c, True) for c in spec.initContainers),
            *(_container(c, False) for c in main),
        ),
        requests=resources(spec.resources.requests),
        limits=resources(spec.resources.limits),
        overhead=resources(spec.overhead),
        resource_claims=tuple(claim.name for claim in spec.resourceClaims),
        priority=spec.priority,
        priority_class=text(spec.priorityClassName),
        never_preempts=spec.preemptionPolicy == "Never",
        scheduler="" if spec.schedulerName == "default-scheduler" else spec.schedulerName,
        gates=tuple(gate.name for gate in spec.schedulingGates),
        restart_policy=text(spec.restartPolicy),
        deadline=duration(spec.activeDeadlineSeconds),
        grace_period=duration(spec.terminationGracePeriodSeconds),
        node_name=spec.nodeName,
        node_selector=spec.nodeSelector,
        node_affinity=node_terms(affinity.nodeAffinity.required),
        tolerations=tuple(
            Toleration(
                text(t.key),
                text(t.operator),
                t.value,
                text(t.effect),
                duration(t.tolerationSeconds),
            )
            for t in spec.tolerations
        ),
        pod_affinity=tuple(map(_pod_term, affinity.podAffinity.required)),
        pod_anti_affinity=tuple(map(_pod_term, affinity.podAntiAffinity.required)),
        spread=tuple(
            _spread(one)
            for one in spec.topologySpreadConstraints
            if one.whenUnsatisfiable == "DoNotSchedule"
        ),
        host_ports=tuple(
            HostPort(port.hostPort, port.protocol, port.hostIP)
            for container in (*sidecars, *main)
            for port in container.ports
            if port.hostPort
        ),
        empty_dir=any(volume.emptyDir for volume in volumes),
        claims=tuple(v.persistentVolumeClaim.claimName for v in volumes if v.persistentVolumeClaim),
        ephemeral_claims=sum(volume.ephemeral is not None for volume in volumes),
        inline_disks=any(
            v.awsElasticBlockStore or v.azureDisk or v.gcePersistentDisk or v.iscsi or v.rbd
            for v in volumes
        ),
        do_not_disrupt=do_not_disrupt == "true",
        safe_to_evict={"true": True, "false": False}.get(safe_to_evict),
        vertically_scaled=vertically_scaled,
    )


def _container(given: _Container, init: bool) -> ContainerSpec:
    # The API server accepts any text as an image, such as a URL with a password in it.
    well_formed = len(given.image) <= _LONGEST_IMAGE and _IMAGE.fullmatch(given.image)
    return ContainerSpec(
        text(given.name),
        text(given.image) if well_formed else "",
        init,
        init and given.restartPolicy == "Always",
        resources(given.resources.requests),
        resources(given.resources.limits),
    )


def _pod_term(term: _PodTerm) -> PodTerm:
    return PodTerm(
        text(term.topologyKey),
        requirements(term.labelSelector),
        term.namespaces,
        requirements(term.namespaceSelector),
        term.matchLabelKeys,
        term.mismatchLabelKeys,
    )


def _spread(given: _Spread) -> Spread:
    return Spread(
        text(given.topologyKey),
        given.maxSkew,
        requirements(given.labelSelector),
        given.minDomains,
        given.matchLabelKeys,
        given.nodeAffinityPolicy == "Honor",
        given.nodeTaintsPolicy == "Honor",
    )


_SPECS = Cache(_project, megabytes=32)
