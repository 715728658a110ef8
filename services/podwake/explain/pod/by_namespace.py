"""Tells a namespace's deletion by its traces, since Namespaces themselves are not in the log."""

from itertools import pairwise

from podwake.explain import format
from podwake.explain.answer import Fact, fact
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Departure
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.pod import Pod
from podwake.model.past import SKEW, Track, Version, Where

_PAUSE = 4.0
"""The namespace controller waits 5 s, and deletes all its pods in one call."""
_EVENTS_LAST = 3000
"""Events expire after an hour. Nothing else removes them as a rule."""
_SAMPLE = 20


def by_namespace(d: Departure) -> Cause | None:
    tracks = _swept(d)
    gone = {track.state.uid: track.deletion for track in tracks if track.deletion}
    signs = [sign for version in gone.values() if (sign := _sign(version, gone))]
    if not signs:
        return None
    first = min(gone.values(), key=lambda version: version.at)
    took = format.span(max(version.at for version in gone.values()) - first.at + 0.5)
    everything = fact(first, f"all {len(gone)} objects on record there were deleted within {took}")
    told = f"was deleted with its namespace {d.pod.namespace}"
    return Cause("namespace-deleted", "inferred", told, [everything, signs[0]])


def doubt(d: Departure) -> list[Fact]:
    """For a cause that would look just the same if the namespace had been deleted."""
    text = "nothing on record outlived it in its namespace, which may itself have been deleted"
    return [Fact(text)] if _swept(d) else []


def _swept(d: Departure) -> list[Track[Object]]:
    """The namespace's objects, if all went with the pod and none was made meanwhile."""
    where = Where(Object, [d.pod.namespace])
    later = d.past.states(where, d.turn.at + SKEW, _SAMPLE)
    if any(not state.terminating and state.created_at < d.asked_at for state in later):
        return []
    tracks = d.around(where)
    made = [t for t in tracks if d.turn.precedes(t.versions[0])]
    present = [t for t in tracks if not d.turn.precedes(t.versions[0])]
    ends = [track.deletion for track in present if track.deletion]
    if len(ends) < len(present):
        return []
    ended_at = max(version.at for version in ends)
    if any(t.versions[0].at <= ended_at for t in made if t.state.kind != Event.kind):
        return []
    pods = sorted(v.at for v in ends if v.state.kind == Pod.kind and v.at >= d.turn.at)
    return [] if any(b - a > _PAUSE for a, b in pairwise(pods)) else present


def _sign(version: Version[Object], gone: dict[str, Version[Object]]) -> Fact | None:
    """What neither the garbage collector nor `kubectl delete -f` does."""
    state = version.state
    if isinstance(state, Event):
        early = version.at - (state.last_at or state.created_at) < _EVENTS_LAST
        return fact(version, "its Events were deleted before they expired") if early else None
    owner = gone.get(state.owner_uid)
    if owner and version.precedes(owner):
        return fact(version, f"{format.titled(state)} went before its owner, and was not replaced")
    return None
