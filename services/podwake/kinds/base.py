"""What the records of all kinds share.

A record is the allowlisted state of a Kubernetes object: all that podwake keeps of it. The Avro
schemas document each field. Times are Unix seconds. As in the Kubernetes API, an unset field holds
its zero value. None in a field that a later projection added means that it was not recorded.
"""

from typing import Any, ClassVar

from msgspec import Struct, structs

CANARY_LABEL = "podwake.io/canary"
INSTANCE_LABEL = "workflows.argoproj.io/controller-instanceid"


class Value(Struct, frozen=True, gc=False, omit_defaults=True):
    """An immutable part of a record."""


class Owner(Value, frozen=True):
    """An owner reference."""

    api_version: str
    """Its apiVersion."""
    kind: str
    """Its kind."""
    name: str
    """Its name."""
    uid: str
    """Its UID."""


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Detail(Value, frozen=True):
    """What is kept of a message. The tables in kinds/messages list each category's keys."""

    category: str
    """Which known form the message has."""
    names: dict[str, str] = {}
    """The names of objects and resources in it, and quantities as written."""
    numbers: dict[str, int] = {}
    """The numbers in it."""


class Condition(Value, frozen=True):
    """An entry of status.conditions."""

    type: str
    """Its type."""
    status: str = ""
    """True, False or Unknown."""
    reason: str = ""
    """Its reason, if that is an identifier."""
    at: int = 0
    """Its lastTransitionTime."""
    details: tuple[Detail, ...] = ()
    """Its message, parsed."""


class Writer(Value, frozen=True):
    """An entry of managedFields. A client chooses its own name, so this is no proof of identity."""

    manager: str
    """The field manager, such as kubectl-set or helm."""
    at: int = 0
    """When it last changed any of its fields. A write to /scale has no time."""
    subresource: str = ""
    """The subresource that it wrote through, such as scale."""


class Object(Value, frozen=True, kw_only=True):
    kind: ClassVar[str]
    essential: ClassVar[tuple[str, ...]] = ()
    """The fields, besides those of `Object`, that a record keeps when it is set aside."""
    largest: ClassVar[int] = 256 << 10
    """The size in bytes above which it is set aside."""

    namespace: str = ""
    name: str
    uid: str
    revision: int = 0
    created_at: int = 0
    deletion_at: int = 0
    labels: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_api: str = ""
    owner_kind: str = ""
    owner_name: str = ""
    owner_uid: str = ""
    projection: int = 1
    """The version of the projection that made this record."""
    set_aside: str | None = None
    """If set, why only the object's identity, labels and a few essentials are recorded."""

    @property
    def terminating(self) -> bool:
        return self.deletion_at != 0

    @property
    def deletion_requested_at(self) -> int:
        """0 unless it is terminating."""
        return self.deletion_at

    @property
    def owner(self) -> Owner | None:
        """The controlling owner."""
        if not self.owner_uid:
            return None
        return Owner(self.owner_api, self.owner_kind, self.owner_name, self.owner_uid)

    def same_state(self, other: "Object") -> bool:
        """Whether the two differ in nothing but their revision."""
        return structs.replace(self, revision=other.revision) == other

    def reprojected_as(self, new: "Object") -> bool:
        """Whether `new` is this same state, recorded by another version of the projection."""
        if self.projection == new.projection:
            # How deep a decoder can go depends on the depth of its caller's stack.
            return self.revision == new.revision and self.set_aside != new.set_aside
        comparable = structs.replace(self, revision=new.revision, projection=new.projection)
        return self.revision == new.revision or _agree(comparable, new)


class Selecting(Object, frozen=True, kw_only=True):
    """An object that selects pods, and whose status a controller keeps."""

    essential: ClassVar[tuple[str, ...]] = ("generation", "observed_generation", "selector")

    generation: int = 0
    observed_generation: int = 0
    selector: tuple[Requirement, ...] | None = None
    builtin_wrote_at: int = 0


def _agree(old: Any, new: Any) -> bool:
    """Whether the values are equal wherever `old` is not None."""
    if isinstance(old, Value) and isinstance(new, Value):
        old, new = structs.astuple(old), structs.astuple(new)
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(map(_agree, old, new))
    return old is None or bool(old == new)
