"""A pod's restarts and its ending, and the cause of each."""

from typing import NamedTuple

from msgspec.structs import replace

from podwake.explain.pod import by_audit, by_kubelet, rules, runs
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.events import events_about
from podwake.explain.pod.node_history import LOOK_BACK, NodeHistory
from podwake.kinds.pod import Pod
from podwake.model.past import SKEW, Past, Track, Version


class Incident(NamedTuple):
    version: Version[Pod]
    """The first version that shows it."""
    restart: runs.Run | None = None
    """The run that ended before a restart. None for the pod's ending."""

    @property
    def at(self) -> float:
        return min(self.restart.ended_at, self.version.at) if self.restart else self.version.when[1]


def incidents(past: Past, track: Track[Pod]) -> list[Incident]:
    """Its restarts, oldest first, then its ending if it has ended. `track` must be whole."""
    found = [Incident(version, run) for version, run in runs.restarts(track)]
    start = start_of_ending(past, track)
    return [*found, Incident(start)] if start else found


def chain_of(past: Past, track: Track[Pod], incident: Incident) -> list[Cause]:
    """Its cause, then what led to that, and so on back to the root."""
    version, run = incident
    if run is None:
        ending = Ending(past, track, version)
        return by_audit.with_caller(ending, rules.chain(ending)).chain
    pod = version.state
    events = events_about(
        past, pod.namespace, [pod.uid], incident.at - LOOK_BACK, version.at + SKEW
    )
    node = NodeHistory(past, pod.node, incident.at, version.at)
    cause = runs.why_it_ended(pod, run, events, node)
    return [replace(cause, text=f"restarted: {cause.text}")]


def start_of_ending(past: Past, track: Track[Pod]) -> Version[Pod] | None:
    """A pod ends once: when it fails or its kubelet ends it, or else when it is to be deleted."""
    asked = track.deletion
    before = track.versions[: track.versions.index(asked)] if asked else track.versions
    ended = next((version for version in before if version.state.terminal), None)
    # The pod garbage collector fails a pod just before it deletes it.
    if ended is None or (asked and ended.state.disruption_reason == "DeletionByPodGC"):
        return asked
    pod = ended.state
    if pod.phase == "Failed" and (pod.reason or by_kubelet.failed_run(pod) or not asked):
        return ended
    return ended if by_kubelet.ended(Ending(past, track, ended)) else asked
