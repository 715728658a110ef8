"""What podwake keeps of the API server's audit log. Floats are Unix seconds."""

from typing import Literal, NamedTuple

from msgspec import Struct

Verb = Literal["create", "update", "patch", "scale", "delete", "deletecollection", "evict"]
DELETING: tuple[Verb, ...] = ("delete", "deletecollection", "evict")


class Call(Struct, frozen=True, gc=False, kw_only=True):
    """One request to the API server. schemas/audit.v1.avsc documents each field."""

    at: float
    done_at: float
    verb: Verb
    kind: str
    namespace: str = ""
    name: str = ""
    uid: str = ""
    revision: int = 0
    selective: bool = False
    username: str = ""
    impersonated: str = ""
    user_agent: str = ""
    code: int = 200
    budget: str = ""
    cluster: str = ""


class Minute(Struct, gc=False):
    """The first and last audit entry, kept or not, of one minute of one cluster's log."""

    cluster: str
    minute: float
    first_at: float
    last_at: float


class Batch(Struct):
    """What a part of an audit log adds to the store."""

    calls: list[Call]
    minutes: list[Minute]


class RefusedEvictions(NamedTuple):
    """One caller's attempts to evict one pod that were refused in the same way."""

    namespace: str
    name: str
    username: str
    impersonated: str
    code: int
    budget: str
    """The PodDisruptionBudget that the refusal named, if any."""
    user_agent: str
    attempts: int
    first_at: float
    last_at: float


class Feed(Struct):
    """What the stored audit log covers."""

    first_at: float
    last_at: float
    silent_minutes: int
    """Minutes between the two for which it has no entry."""
    clusters: list[str]
    """The names that a provider gave its clusters. More than one is a mistake."""
