"""Parts of the API's JSON that several kinds share. The decoder skips fields not named here."""

from msgspec import Struct, field

Time = str | None
"""Left as text, since the API accepts times that Python does not."""


class Shape(Struct, gc=False, frozen=True):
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


class ManagedMeta(Meta, frozen=True):
    managedFields: tuple[Manager, ...] = ()


class Condition(Shape, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    observedGeneration: int = 0
    lastTransitionTime: Time = None


class Expression(Shape, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class Selector(Shape, frozen=True):
    matchLabels: dict[str, str] = {}
    matchExpressions: tuple[Expression, ...] = ()
