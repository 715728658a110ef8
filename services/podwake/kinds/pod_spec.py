"""What is recorded of a pod's spec, or of a template: its images, resources and required rules."""

from podwake.kinds.base import Requirement, Value
from podwake.kinds.quantities import Resources


class ContainerSpec(Value, frozen=True):
    """A container, without its command, args and env."""

    name: str
    """Its name."""
    image: str = ""
    """Its image, if that is a well-formed reference."""
    init: bool = False
    """Whether it is an init container."""
    sidecar: bool = False
    """Whether it is an init container with restartPolicy Always."""
    requests: Resources = {}
    """resources.requests: CPU in millicores, all else in whole units."""
    limits: Resources = {}
    """resources.limits, in the same units."""


class HostPort(Value, frozen=True):
    """A port of the node that a container or sidecar takes."""

    port: int
    """hostPort"""
    protocol: str = "TCP"
    """TCP, UDP or SCTP."""
    ip: str = ""
    """hostIP"""


class Toleration(Value, frozen=True):
    """An entry of spec.tolerations."""

    key: str = ""
    """The taint's key. Empty matches every key."""
    operator: str = ""
    """Exists, or Equal, which is the same as empty."""
    value: str = ""
    """The taint's value."""
    effect: str = ""
    """The taint's effect. Empty matches every effect."""
    seconds: int | None = None
    """tolerationSeconds. Null is for ever."""


class NodeTerm(Value, frozen=True):
    """One of a node selector's alternatives. A term with no requirement matches no node."""

    labels: tuple[Requirement, ...] = ()
    """matchExpressions, whose operators include Gt and Lt."""
    fields: tuple[Requirement, ...] = ()
    """matchFields, whose key is metadata.name."""


class PodTerm(Value, frozen=True):
    """A required term of pod affinity or anti-affinity."""

    topology_key: str
    """topologyKey"""
    selector: tuple[Requirement, ...] | None = None
    """labelSelector. Null matches nothing, and an empty one everything."""
    namespaces: tuple[str, ...] = ()
    """namespaces. With none and no namespace selector, it is the pod's own."""
    namespace_selector: tuple[Requirement, ...] | None = None
    """namespaceSelector"""
    match_label_keys: tuple[str, ...] = ()
    """matchLabelKeys. In a pod, the API server has merged them into the selector."""
    mismatch_label_keys: tuple[str, ...] = ()
    """mismatchLabelKeys, merged likewise."""


class Spread(Value, frozen=True):
    """A topology spread constraint with whenUnsatisfiable DoNotSchedule."""

    topology_key: str
    """topologyKey"""
    max_skew: int = 1
    """maxSkew"""
    selector: tuple[Requirement, ...] | None = None
    """labelSelector"""
    min_domains: int = 1
    """minDomains"""
    match_label_keys: tuple[str, ...] = ()
    """matchLabelKeys"""
    honors_affinity: bool = True
    """Whether nodeAffinityPolicy is Honor."""
    honors_taints: bool = False
    """Whether nodeTaintsPolicy is Honor."""


class PodSpec(Value, frozen=True, kw_only=True):
    """The allowlisted parts of a pod's spec and annotations."""

    containers: tuple[ContainerSpec, ...] = ()
    """Init containers in their order, then the others."""
    requests: Resources = {}
    """Pod-level resources.requests."""
    limits: Resources = {}
    """Pod-level resources.limits."""
    overhead: Resources = {}
    """overhead"""
    resource_claims: tuple[str, ...] = ()
    """The names in resourceClaims."""
    priority: int = 0
    """priority"""
    priority_class: str = ""
    """priorityClassName"""
    never_preempts: bool = False
    """Whether preemptionPolicy is Never."""
    scheduler: str = ""
    """schedulerName, unless it is default-scheduler."""
    gates: tuple[str, ...] = ()
    """The names in schedulingGates."""
    restart_policy: str = "Always"
    """restartPolicy"""
    deadline: int | None = None
    """activeDeadlineSeconds"""
    grace_period: int = 30
    """terminationGracePeriodSeconds"""
    node_name: str = ""
    """A template's nodeName. It is empty in a pod, whose record has `node`."""
    node_selector: dict[str, str] = {}
    """nodeSelector"""
    node_affinity: tuple[NodeTerm, ...] | None = None
    """The terms of required node affinity, of which one must match. Null requires nothing."""
    tolerations: tuple[Toleration, ...] = ()
    """tolerations"""
    pod_affinity: tuple[PodTerm, ...] = ()
    """Required pod affinity."""
    pod_anti_affinity: tuple[PodTerm, ...] = ()
    """Required pod anti-affinity."""
    spread: tuple[Spread, ...] = ()
    """The topology spread constraints that are required."""
    host_ports: tuple[HostPort, ...] = ()
    """The host ports of its containers and sidecars."""
    empty_dir: bool = False
    """Whether it has an emptyDir volume."""
    claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims that its volumes name."""
    ephemeral_claims: int = 0
    """How many generic ephemeral volumes it has. The pod owns their claims."""
    inline_disks: bool = False
    """Whether a volume names a cloud, iSCSI or RBD disk directly, with no claim."""
    do_not_disrupt: bool = False
    """Whether the annotation karpenter.sh/do-not-disrupt is true."""
    safe_to_evict: bool | None = None
    """The annotation cluster-autoscaler.kubernetes.io/safe-to-evict, if it is true or false."""
    vertically_scaled: bool = False
    """Whether it has the annotation vpaUpdates: the Vertical Pod Autoscaler set its resources."""

    def container(self, name: str) -> ContainerSpec | None:
        return next((container for container in self.containers if container.name == name), None)
