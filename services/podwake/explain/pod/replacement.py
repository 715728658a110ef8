"""Finds the pod that took another's place."""

from bisect import bisect

from podwake.controllers.replica.index import KINDS
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import SUCCESSORS_WITHIN, Ending
from podwake.explain.workload.owners import revision_of
from podwake.kinds.base import Object
from podwake.kinds.daemon_set import DAEMON_SET
from podwake.kinds.job import JOB
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET, ReplicaSet
from podwake.model.past import SKEW, Track, Version, Where

_UNREPLACED = (
    "scale-down",
    "owner-deleted",
    "namespace-deleted",
    "finished-pod-cleanup",
    "node-ineligible",
    "job-failed",
    "job-succeeded",
    "job-suspended",
    "workflow-ended",
)


def replacement(ending: Ending, cause: Cause) -> Version[Pod] | None:
    kept_on = cause.mechanism == "finished-pod-cleanup" and ending.pod.owner_kind != JOB
    if cause.mechanism in _UNREPLACED and not kept_on:
        return None
    if cause.mechanism == "rollout" and ending.replica_sets:
        return _counterpart(ending)
    # A controller replaces a pod once it stops being active, which may be long before it goes.
    left = _left(ending.track) or ending.start
    if left is not ending.start and ending.pod.owner_kind != STATEFUL_SET and ending.pod.owner_uid:
        ending = Ending(ending.past, ending.track, left)
    return successor(ending)


def successor(ending: Ending) -> Version[Pod] | None:
    """The first version of the pod that took its place."""
    if ending.pod.owner_kind == DAEMON_SET:
        # With maxSurge, the new pod starts before the old one goes.
        peers = (t for t in ending.peers if t.state.uid != ending.pod.uid)
        first = ending.track.versions[0]
        newer = (
            t
            for t in peers
            if first.precedes(t.versions[0])
            and t.state.created_at >= first.state.created_at
            and not (t.deletion and t.deletion.precedes(ending.start))
        )
        return min((t.versions[0] for t in newer), key=lambda v: v.state.revision, default=None)
    if ending.pod.owner_kind in (*KINDS, JOB):
        later = (t for t in ending.peers if ending.start.precedes(t.versions[0]))
        born = sorted(later, key=lambda track: track.versions[0].state.revision)
        born = [track for track in born if track.state.owner_uid == ending.pod.owner_uid]
        if family := ending.index_before(ending.start).families.get(ending.pod.owner_uid):
            # Pods that went before it are replaced before it.
            born = born[max(0, family.owner.replicas - len(family.members)) :]
        return born[0].versions[0] if born else None
    return ending.namesake.versions[0] if ending.namesake else None


def rollout_target(ending: Ending) -> Version[ReplicaSet] | None:
    """The version with which the ReplicaSet that took over from the pod's own began to."""
    own = ending.owner.before(ending.start) if ending.owner else None
    others = [t for t in ending.replica_sets if t.state.uid != ending.pod.owner_uid]
    if own is None:
        return None
    if ending.deployment is None:
        wanted = [
            v
            for t in others
            for v in t.until(ending.start)[-1:]
            if v.state.replicas and not v.deleted
        ]
        return max(wanted, key=lambda version: version.state.created_at, default=None)
    newer = [v for t in others for v in t.versions if revision_of(v.state) > revision_of(own)]
    begun = [version for version in newer if version.precedes(ending.start)]
    # With the Recreate strategy, the new ReplicaSet comes only after the old pods have gone.
    revisions = {revision_of(version.state) for version in begun or newer}
    revision = max(revisions) if begun else min(revisions, default=0)
    return next((version for version in newer if revision_of(version.state) == revision), None)


def _counterpart(ending: Ending) -> Version[Pod] | None:
    """The nth old pod to go is paired with the nth pod that the new revision gains."""
    target = rollout_target(ending)
    if target is None or ending.deployment is None:
        return None
    revision, until = revision_of(target.state), ending.start.at + SUCCESSORS_WITHIN
    # A slow rollout began before the versions that `ending` holds.
    (whole,) = ending.past.tracks(Where(ReplicaSet, uids=[target.state.uid]), 0, until)
    began = next(v for v in whole.versions if revision_of(v.state) == revision)
    versions = (v for track in ending.replica_sets for v in track.versions)
    ended = min((v for v in versions if revision_of(v.state) > revision), key=_order, default=None)
    since: Version[Object] = began
    if ending.start.precedes(began) and ending.owner:
        wanted = [v for v in ending.owner.until(ending.start) if v.state.replicas]
        since = (wanted or ending.owner.versions)[-1 if wanted else 0]

    def in_rollout(version: Version[Pod]) -> bool:
        return since.precedes(version) and not (ended and ended.precedes(version))

    owners = [track.state.uid for track in ending.replica_sets]
    pods = ending.tracks(Where(Pod, owners=owners), since.at - SKEW, until)
    new = [track for track in pods if track.state.owner_uid == target.state.uid]
    old = (t.deletion for t in pods if t.state.owner_uid != target.state.uid and _was_surplus(t))
    ahead = sum(v is not None and in_rollout(v) and v.precedes(ending.start) for v in old)
    gained = [t for t in _growth(new, began) if in_rollout(t.versions[0])][ahead:]
    if not gained or (gained[0].deletion and gained[0].deletion.precedes(ending.start)):
        return None
    return gained[0].versions[0]


def _growth(pods: list[Track[Pod]], since: Version[ReplicaSet]) -> list[Track[Pod]]:
    """The pods that added to their ReplicaSet since then, and did not just refill it."""
    born = sorted(pods, key=lambda track: _order(track.versions[0]))
    left = sorted(_order(end) for t in pods if (end := _left(t)))
    found, most = [], 0
    for number, track in enumerate(born, 1):
        active = number - bisect(left, _order(track.versions[0]))
        if not since.precedes(track.versions[0]):
            most = number - bisect(left, _order(since))
        elif active > most:
            found.append(track)
            most = active
    return found


def _was_surplus(track: Track[Pod]) -> bool:
    left = _left(track)
    return left is not None and left is track.deletion and not left.state.disruption_reason


def _left(track: Track[Pod]) -> Version[Pod] | None:
    """The first version in which it no longer counted for its controller."""
    return next((v for v in track.versions if v.deleted or not v.state.active), None)


def _order(version: Version[Object]) -> int:
    return version.state.revision
