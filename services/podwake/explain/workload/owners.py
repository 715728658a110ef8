"""Workloads as the owners of pods."""

from collections.abc import Iterable

from podwake.controllers.replica.index import Index
from podwake.kinds.base import Object
from podwake.kinds.workload import WORKLOAD_KINDS, Workload
from podwake.model.view import View


def owner_is_recorded(thing: Object) -> bool:
    """Whether its controller is a built-in workload. A CRD can have the same kind name as one."""
    return thing.owner_kind in WORKLOAD_KINDS and thing.owner_api in ("v1", "apps/v1")


def replica_index(states: Iterable[Object]) -> Index:
    """The replica controller's index of these objects."""
    view = View()
    index = Index(view)
    for state in states:
        index.apply(view.apply(state))
    return index


def revision_of(workload: Workload) -> int:
    """Its Deployment revision, or 0 if it has none."""
    return int(workload.rollout) if workload.rollout.isdecimal() else 0
