"""Turns what the rules find of a pod into rows of the table of causes."""

from collections.abc import Callable
from functools import partial
from typing import cast

from podwake.errors import Outage
from podwake.explain.pod.cause import Cause, actor_of, sentence
from podwake.explain.pod.incidents import Incident, chain_of, incidents
from podwake.explain.shared_reads import SharedReads
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.job import JOB
from podwake.kinds.pod import Pod
from podwake.kinds.workload import REPLICA_SET
from podwake.model.causes import StoredCause
from podwake.model.past import SKEW, Past, Track, Where

_MOST_TIMES = 2**31 - 1
"""What the column holds. The API server accepts a restartCount that was negative before."""


def examiner(past: Past) -> Callable[[str, float], list[StoredCause]]:
    """`examine`, for many pods in one snapshot."""
    return partial(examine, cast(Past, SharedReads(past)))


def examine(past: Past, uid: str, since: float) -> list[StoredCause]:
    """The pod's ending, and the restarts that history saw since that time."""
    where = Where(Pod, uids=[uid])
    # A pod in a crash loop has many versions, and only its ending needs them all.
    tracks = past.tracks(where, max(0, since - 1))
    if not tracks or tracks[0].deletion or tracks[0].state.terminal:
        tracks = past.tracks(where)
    if not tracks or CANARY_LABEL in tracks[0].state.labels:
        return []
    track = tracks[0]
    found = [one for one in _incidents(past, track) if not one.restart or one.version.at >= since]
    if not found:
        return []
    begins_at, fresh_at, _ = past.extent()
    workload = _workload(past, found[-1].version.state, found[-1].version.at)
    rows = (_row(past, track, one, workload, fresh_at) for one in found)
    # A pod's status can list one container twice.
    return [*{row.id: row for row in rows if row.at >= int(begins_at)}.values()]


def _row(
    past: Past, track: Track[Pod], incident: Incident, workload: tuple[str, str], fresh_at: float
) -> StoredCause:
    (version, run), chain = incident, _chain(past, track, incident)
    pod, (since, at) = version.state, _when(track, incident)
    # The restarts that a pod had before its first version may lie before history.
    earlier = version is track.versions[0] and pod.created_at < version.at - SKEW
    return StoredCause(
        id=f"{pod.uid}/{run.container}/{pod.revision}" if run else pod.uid,
        at=at,
        since=since,
        namespace=pod.namespace,
        name=pod.name,
        uid=pod.uid,
        node=pod.node,
        labels=pod.labels,
        owner_kind=pod.owner_kind,
        owner_name=pod.owner_name,
        workload_kind=workload[0],
        workload_name=workload[1],
        restart=run is not None,
        container=run.container if run else "",
        times=min(run.times, _MOST_TIMES) if run and not earlier else 1,
        cause=chain[0].mechanism,
        chain=[link.mechanism for link in chain],
        confidence=chain[0].confidence,
        actor=actor_of(chain),
        summary=sentence(chain),
        settled=version.at + SKEW < fresh_at,
    )


def _when(track: Track[Pod], incident: Incident) -> tuple[float | None, float]:
    version, run = incident
    pod = version.state
    if run:
        return (None, incident.at) if run.ended_at != version.at else version.when
    if version is track.versions[0] and not pod.active:  # it had ended when first seen
        asked_at = pod.deletion_requested_at
        return None, min(version.at, asked_at if pod.terminating else pod.finished_at)
    return version.when


def _incidents(past: Past, track: Track[Pod]) -> list[Incident]:
    try:
        return incidents(past, track)
    except Outage:
        raise
    except Exception:  # `_chain` will say so, if it fails too
        failed = next((v for v in track.versions if v.state.phase == "Failed"), None)
        return [Incident(end)] if (end := failed or track.deletion) else []


def _chain(past: Past, track: Track[Pod], incident: Incident) -> list[Cause]:
    try:
        return chain_of(past, track, incident)
    except Outage:  # such as an access review that failed
        raise
    except Exception as error:
        verb = "restarted" if incident.restart else "ended"
        text = f"{verb}, and podwake's rules failed on it ({type(error).__name__}): this is a bug"
        return [Cause("unknown", "unknown", text)]


def _workload(past: Past, pod: Pod, at: float) -> tuple[str, str]:
    """The kind and name of its controller or, for a ReplicaSet or Job, of that one's."""
    if pod.owner_kind in (REPLICA_SET, JOB):
        where = Where(Object, [pod.namespace], uids=[pod.owner_uid])
        for track in past.tracks(where, at - SKEW, at + SKEW) or past.tracks(where, 0, at):
            if owner := track.versions[0].state.owner:
                return owner.kind, owner.name
    return pod.owner_kind, pod.owner_name
