"""Whether a workload's rollout is under way, held or stuck."""

from podwake.explain import format
from podwake.explain.workload.owners import revision_of
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.workload import Deployment, ReplicaSet, StatefulSet, Workload

_ON_DELETE = "its strategy is OnDelete, so a pod is updated only when you delete it"


def in_progress(workload: Workload | DaemonSet, replica_sets: list[ReplicaSet]) -> str:
    """A clause on a rollout that its controller is working on, or "" if there is none."""
    if isinstance(workload, Deployment):
        return _of_deployment(workload, replica_sets)
    updated, wanted = _updated(workload)
    if updated >= wanted or held(workload):
        return ""
    return f"its rollout has updated {updated} of {format.counted(wanted, 'pod')}"


def held(workload: Workload | DaemonSet) -> str:
    """A clause on why its controller deliberately leaves pods outdated, or "" if it does not."""
    if isinstance(workload, Deployment):
        return "it is paused, so changes to its template do not roll out" if workload.paused else ""
    updated, wanted = _updated(workload)
    outdated = f"{wanted - updated} of its pods {'is' if wanted - updated == 1 else 'are'} outdated"
    strategy = workload.update_strategy if isinstance(workload, DaemonSet) else workload.strategy
    partition = (workload.partition if isinstance(workload, StatefulSet) else 0) or 0
    if updated < wanted and strategy == "OnDelete":
        return f"{outdated}: {_ON_DELETE}"
    if wanted - partition <= updated < wanted:
        return f"{outdated}: its partition keeps ordinals below {partition} as they are"
    return ""


def _updated(workload: Workload | DaemonSet) -> tuple[int, int]:
    """How many of its pods have the latest template, out of how many."""
    if isinstance(workload, DaemonSet):
        return workload.updated, workload.current
    if isinstance(workload, StatefulSet) and workload.update_revision != workload.current_revision:
        return workload.updated_replicas or 0, workload.replicas
    return 0, 0


def _of_deployment(deployment: Deployment, replica_sets: list[ReplicaSet]) -> str:
    newest = max(replica_sets, key=revision_of, default=None)
    rollout = (
        f"its rollout to revision {newest.rollout}" if newest and newest.rollout else "its rollout"
    )
    if any(c.reason == "ProgressDeadlineExceeded" for c in deployment.conditions or ()):
        deadline = format.span(deployment.progress_deadline or 0)
        return f"{rollout} is stuck, and has passed its progress deadline of {deadline}"
    if any(one.replicas or one.status_replicas for one in replica_sets if one is not newest):
        return f"{rollout} is {'paused' if deployment.paused else 'under way'}"
    return ""
