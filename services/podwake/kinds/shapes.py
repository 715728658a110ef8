"""Parts of the API's JSON that several kinds share. The decoder skips fields not named here."""

from msgspec import Raw, Struct, field

Time = str | None
"""Left as text, since the API accepts times that Python does not."""


class Shape(Struct, gc=False, frozen=True, omit_defaults=True):
    pass


class Reference(Shape, frozen=True):
    apiVersion: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Annotations(Shape, frozen=True):
    deletion_cost: str = field(default="", name="controller.kubernetes.io/pod-deletion-cost")
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    rollout: str = field(default="", name="deployment.kubernetes.io/revision")
    workflow_node: str = field(default="", name="workflows.argoproj.io/node-id")
    outputs: str = field(default="", name="podwake.io/outputs")
    do_not_disrupt: str = field(default="", name="karpenter.sh/do-not-disrupt")
    safe_to_evict: str = field(default="", name="cluster-autoscaler.kubernetes.io/safe-to-evict")
    vpa_updates: str = field(default="", name="vpaUpdates")


class Meta(Shape, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resourceVersion: str = "0"
    generation: int = 0
    creationTimestamp: Time = None
    deletionTimestamp: Time = None
    deletionGracePeriodSeconds: int = 0
    labels: dict[str, str] = {}
    annotations: Annotations = Annotations()
    finalizers: tuple[str, ...] = ()
    ownerReferences: tuple[Reference, ...] = ()


class Manager(Shape, frozen=True):
    manager: str = ""
    subresource: str = ""
    time: Time = None
    fieldsV1: Raw = Raw(b"{}")


class ManagedMeta(Meta, frozen=True):
    managedFields: tuple[Manager, ...] = ()


class Condition(Shape, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    observedGeneration: int = 0
    lastTransitionTime: Time = None


class Expression(Shape, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Selector(Shape, frozen=True):
    matchLabels: dict[str, str] = {}
    matchExpressions: tuple[Expression, ...] = ()


class RollingUpdate(Shape, frozen=True):
    maxUnavailable: int | str | None = None
    maxSurge: int | str | None = None
    partition: int | None = None


class Strategy(Shape, frozen=True):
    type: str = ""
    rollingUpdate: RollingUpdate = RollingUpdate()

    @property
    def rolling(self) -> RollingUpdate:
        """The API server does not validate rollingUpdate under another strategy."""
        return self.rollingUpdate if self.type == "RollingUpdate" else RollingUpdate()
