"""A pod's namespace was deleted.

For a time at which Namespaces were not recorded, that is inferred from how the objects in it went.
"""

from itertools import pairwise

from podwake.explain import format
from podwake.explain.answer import Fact, fact
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.pod import Pod
from podwake.model.past import SKEW, Track, Version, Where

_PAUSE = 4.0
"""The namespace controller waits 5 s and then deletes all pods in one call, so a pod that went
this many seconds before the next was deleted by someone else."""
_EVENTS_LAST = 3000
"""Events expire after an hour. Nothing else removes them as a rule."""
_SAMPLE = 20


def deleted(ending: Ending) -> Cause | None:
    text = f"was deleted with its namespace {ending.pod.namespace}"
    if not (known := ending.namespace.until(ending.start)):
        return _went_together(ending, text)
    asked = Track(known).deletion
    if asked is None or ending.start.at - asked.at < _PAUSE - 1:
        return None
    began = fact(asked, f"the deletion of namespace {ending.pod.namespace} was requested")
    return Cause("namespace-deleted", "inferred", text, [began])


def _went_together(ending: Ending, text: str) -> Cause | None:
    tracks = _deleted_together(ending)
    gone = {track.state.uid: track.deletion for track in tracks if track.deletion}
    signs = [sign for version in gone.values() if (sign := _sign(version, gone))]
    if not signs:
        return None
    first = min(gone.values(), key=lambda version: version.at)
    took = format.span(max(version.at for version in gone.values()) - first.at + 0.5)
    everything = fact(first, f"all {len(gone)} objects on record there were deleted within {took}")
    return Cause("namespace-deleted", "inferred", text, [everything, signs[0]])


def doubt(ending: Ending) -> list[Fact]:
    """Evidence to add to a cause that a deletion of the namespace would look the same as."""
    text = "nothing on record outlived it in its namespace, which may itself have been deleted"
    recorded = ending.namespace.until(ending.start)
    return [Fact(text)] if not recorded and _deleted_together(ending) else []


def _deleted_together(ending: Ending) -> list[Track[Object]]:
    """The namespace's objects, if all went with the pod and none was made meanwhile."""
    where = Where(Object, [ending.pod.namespace])
    later = ending.past.states(where, ending.start.at + SKEW, _SAMPLE)
    if any(not state.terminating and state.created_at < ending.asked_at for state in later):
        return []
    tracks = ending.around(where)
    made = [t for t in tracks if ending.start.precedes(t.versions[0])]
    present = [t for t in tracks if not ending.start.precedes(t.versions[0])]
    ends = [track.deletion for track in present if track.deletion]
    if len(ends) < len(present):
        return []
    ended_at = max(version.at for version in ends)
    if any(t.versions[0].at <= ended_at for t in made if t.state.kind != Event.kind):
        return []
    pods = sorted(v.at for v in ends if v.state.kind == Pod.kind and v.at >= ending.start.at)
    return [] if any(b - a > _PAUSE for a, b in pairwise(pods)) else present


def _sign(version: Version[Object], gone: dict[str, Version[Object]]) -> Fact | None:
    """A trace that neither the garbage collector nor `kubectl delete -f` would leave."""
    state = version.state
    if isinstance(state, Event):
        early = version.at - (state.last_at or state.created_at) < _EVENTS_LAST
        return fact(version, "its Events were deleted before they expired") if early else None
    owner = gone.get(state.owner_uid)
    if owner and version.precedes(owner):
        return fact(version, f"{format.titled(state)} went before its owner, and was not replaced")
    return None
