"""A budget's *scale*: how many pods the owners of its pods want in total.

Percentages and `maxUnavailable` are calculated from it.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from podwake.kinds.base import Owner
from podwake.kinds.workload import DEPLOYMENT, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET
from podwake.model.view import View

GONE = "is gone"
DENIED = "may not be read"

_GROUPS = {
    REPLICATION_CONTROLLER: ("",),
    REPLICA_SET: ("apps", "extensions"),
    DEPLOYMENT: ("apps", "extensions"),
    STATEFUL_SET: ("apps",),
}


class Reading(Struct, frozen=True, omit_defaults=True):
    """An owner's replica count or, in `problem`, why it could not be read."""

    replicas: int = 0
    parent: Owner | None = None
    """A ReplicaSet's controller. For a deleted ReplicaSet, the last one that it had."""
    problem: str = ""


class Scale(NamedTuple):
    total: int
    sources: Mapping[Owner, int]
    """The owners whose replicas make up the total."""
    unread: tuple[Owner, ...]
    """Owners that the log does not hold. The total means nothing until they are read live."""
    error: str


def built_in(owner: Owner) -> bool:
    return owner.api_version.rpartition("/")[0] in _GROUPS.get(owner.kind, ())


def logged(view: View, owner: Owner) -> Reading | None:
    """The owner's scale from the log, or None unless its UID, kind and name all match there."""
    found = view.workload(owner.uid)
    if found and (found.kind, found.name) == (owner.kind, owner.name) and built_in(owner):
        return Reading(found.replicas, found.owner, "is set aside" if found.set_aside else "")
    return None


def resolve(
    view: View, owners: Iterable[Owner], staying: Container[str], readings: Mapping[str, Reading]
) -> Scale:
    """Add up the owners' replicas, counting a Deployment in place of its ReplicaSets.

    `staying` holds the UIDs of the owners that have a pod which is not terminating.
    """
    sources: dict[str, tuple[Owner, int]] = {}
    unread: list[Owner] = []
    errors: list[str] = []

    def look(owner: Owner) -> Reading | None:
        if (reading := readings.get(owner.uid) or logged(view, owner)) is None:
            unread.append(owner)
        return reading

    for owner in owners:
        if (reading := look(owner)) is None:
            continue
        parent = reading.parent if owner.kind == REPLICA_SET else None
        # The terminating pods of a deleted ReplicaSet still count toward its Deployment. Skipping
        # them would shrink the scale, and open a budget that spans several Deployments.
        attributable = not reading.problem or (reading.problem == GONE and owner.uid not in staying)
        if attributable and parent and parent.kind == DEPLOYMENT and built_in(parent):
            if (above := look(parent)) is None:
                continue
            if above.problem != GONE:
                owner, reading = parent, above
        if reading.problem:
            errors.append(f"{owner.kind} {owner.name} {reading.problem}")
        else:
            sources[owner.uid] = owner, reading.replicas
    by_owner = dict(sources.values())
    return Scale(sum(by_owner.values()), by_owner, tuple(unread), min(errors, default=""))
