"""Finds the pod that took another's place."""

from podwake.controllers.replica.index import KINDS
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.workload.owners import revision_of
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET
from podwake.model.past import Version

_UNREPLACED = ("scale-down", "owner-deleted", "namespace-deleted")


def replacement(ending: Ending, cause: Cause) -> Version[Pod] | None:
    if cause.mechanism in _UNREPLACED:
        return None
    if cause.mechanism == "rollout" and ending.deployment:
        return _counterpart(ending)
    # A controller replaces a pod once it stops being active, which may be long before it goes.
    left = next(v for v in ending.track.versions if v.deleted or not v.state.active)
    if left is not ending.start and ending.pod.owner_kind != STATEFUL_SET and ending.pod.owner_uid:
        ending = Ending(ending.past, ending.track, left)
    return successor(ending)


def successor(ending: Ending) -> Version[Pod] | None:
    """The first version of the pod that took its place."""
    if ending.pod.owner_kind in (*KINDS, "DaemonSet", "Job"):
        later = (t for t in ending.peers if ending.start.precedes(t.versions[0]))
        born = sorted(later, key=lambda track: track.versions[0].state.revision)
        born = [track for track in born if track.state.owner_uid == ending.pod.owner_uid]
        if ending.pod.owner_kind == "DaemonSet":
            born = [track for track in born if track.state.node == ending.pod.node]
        elif family := ending.index_before(ending.start).families.get(ending.pod.owner_uid):
            # Pods that went before it are replaced before it.
            born = born[max(0, family.owner.replicas - len(family.members)) :]
        return born[0].versions[0] if born else None
    return ending.namesake.versions[0] if ending.namesake else None


def _counterpart(ending: Ending) -> Version[Pod] | None:
    """In a Deployment's rollout, the nth old pod to go is paired with the nth new pod."""
    own = ending.index_before(ending.start).families.get(ending.pod.owner_uid)
    wanted = ending.deployment
    if own is None or wanted is None:
        return None
    newest = max((track.state for track in ending.replica_sets), key=revision_of)
    born = [t.versions[0] for t in ending.peers if t.state.owner_uid == newest.uid != own.owner.uid]
    born.sort(key=lambda version: (version.state.created_at, version.state.revision))
    return next(iter(born[max(0, wanted.state.replicas - len(own.members)) :]), None)
