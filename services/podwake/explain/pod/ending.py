"""All that history holds around one pod's end. Each part is fetched when first needed."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import TypeVar, cast

from podwake.controllers.replica.index import Index
from podwake.explain import format
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.pod.events import events_about
from podwake.explain.pod.node_history import NodeHistory
from podwake.explain.workload.owners import replica_index
from podwake.kinds.base import Object
from podwake.kinds.daemon_set import DAEMON_SET
from podwake.kinds.event import Event
from podwake.kinds.namespace import Namespace
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Deployment, ReplicaSet, Workload
from podwake.model.past import SKEW, Decision, Past, Track, Version, Where

T = TypeVar("T", bound=Object)

SUCCESSORS_WITHIN = 900.0
_MOST_OWNERS = 4
_LONGEST_STOP = 600.0
"""How long before a pod shows as ended the Event may come that announces it."""


def finish(pod: Pod) -> Fact:
    return Fact(f"it had finished: {format.running_state(pod)}", moment(pod.finished_at))


class Ending:
    """`start` is the first version that shows the pod being deleted, or ended on its node."""

    def __init__(self, past: Past, track: Track[Pod], start: Version[Pod]) -> None:
        self.past, self.track, self.start = past, track, start
        self.pod = start.state
        self.last = track.versions[-1]
        earlier = track.versions[: track.versions.index(start)]
        self.before = earlier[-1].state if earlier else None
        """The pod's state before `start`. None if history has no earlier version."""
        self.had_finished = self.before is not None and self.before.terminal
        self.asked_at = self.pod.deletion_requested_at or start.at
        """When its deletion was requested. The API server's time is preferred: ingest can lag."""
        self._indexes: dict[tuple[str, int], Index] = {}

    def tracks(self, where: Where[T], since: float, until: float) -> list[Track[T]]:
        """Of its own namespace or of none. Kubernetes ignores an owner in another namespace."""
        return self.past.tracks(replace(where, namespaces=[self.pod.namespace, ""]), since, until)

    def around(self, where: Where[T], after: float = SKEW) -> list[Track[T]]:
        """The versions of these objects near `start`."""
        return self.tracks(where, (self.start.since or self.start.at) - SKEW, self.start.at + after)

    @cached_property
    def node(self) -> NodeHistory:
        """Its node, until the pod was gone."""
        return NodeHistory(self.past, self.pod.node, self.start.at, self.last.at)

    @cached_property
    def namespace(self) -> Track[Namespace]:
        """It has no versions if Namespaces were not being recorded."""
        forbidden = [
            r.projection is None
            for r in self.past.recordings()
            if r.kind == Namespace.kind and r.since <= self.start.at
        ]
        found = (
            [] if any(forbidden[-1:]) else self.around(Where(Namespace, names=[self.pod.namespace]))
        )
        return Track(sorted((v for track in found for v in track.versions), key=lambda v: v.at))

    @cached_property
    def lineage(self) -> list[Track[Object]]:
        """Its controller, that one's controller and so on, as far as they are on record."""
        found: list[Track[Object]] = []
        uid = self.pod.owner_uid
        while uid and len(found) < _MOST_OWNERS:
            where = Where(Object, uids=[uid])
            # An owner that was deleted long before the pod has no version near `start`.
            if not (tracks := self.around(where) or self.tracks(where, 0, self.start.at)):
                break
            found.append(tracks[0])
            uid = tracks[0].state.owner_uid
        return found

    def ancestor(self, kind: type[T], depth: int = 0) -> Track[T] | None:
        """Its controller, or at depth 1 that one's controller, if it is of this kind."""
        tracks = self.lineage[depth : depth + 1]
        return cast(Track[T], tracks[0]) if tracks and isinstance(tracks[0].state, kind) else None

    @property
    def owner(self) -> Track[Workload] | None:
        return self.ancestor(Workload)

    @property
    def deployment(self) -> Track[Deployment] | None:
        return self.ancestor(Deployment, 1)

    @cached_property
    def replica_sets(self) -> list[Track[ReplicaSet]]:
        """Those that share a controller with its own, including those created soon after."""
        own = self.ancestor(ReplicaSet)
        if own is None or not own.state.owner_uid:
            return []
        return self.around(Where(ReplicaSet, owners=[own.state.owner_uid]), SUCCESSORS_WITHIN)

    @cached_property
    def peers(self) -> list[Track[Pod]]:
        """The pods of its owner, including those created soon after."""
        nodes = [self.pod.node] if self.pod.owner_kind == DAEMON_SET else None
        return self.around(Where(Pod, owners=[self.pod.owner_uid], nodes=nodes), SUCCESSORS_WITHIN)

    def index_before(self, change: Version[Object]) -> Index:
        """The replica controller's view of the pod's workload just before that change."""
        if (key := (change.state.uid, change.state.revision)) not in self._indexes:
            owners: list[Track[Object]] = [*(self.replica_sets or self.lineage[:1])]
            where = Where(Pod, owners={self.pod.owner_uid, *(t.state.uid for t in owners)})
            # Pods share one watch, so among them the order of arrival is exact.
            slack = 1 if isinstance(change.state, Pod) else SKEW
            pods = self.tracks(where, change.at - slack, change.at + slack)
            states = (track.before(change) for track in (*owners, *pods))
            self._indexes[key] = replica_index(filter(None, states))
        return self._indexes[key]

    @cached_property
    def events(self) -> list[Version[Event]]:
        """Events about the pod, oldest first."""
        since = (self.start.since or self.start.at) - _LONGEST_STOP
        return self._events_about([self.pod.uid], since)

    @cached_property
    def owner_events(self) -> list[Version[Event]]:
        """Events about its controller and about that one's, whether or not they are on record."""
        owners = {self.pod.owner_uid, *(track.state.owner_uid for track in self.lineage)} - {""}
        since = (self.start.since or self.start.at) - SKEW
        return self._events_about(owners, since) if owners else []

    def _events_about(self, uids: Collection[str], since: float) -> list[Version[Event]]:
        return events_about(self.past, self.pod.namespace, uids, since, self.start.at + SKEW)

    @cached_property
    def decisions(self) -> list[Decision]:
        """podwake's decisions about the pod or its owner."""
        where = Where(Object, [self.pod.namespace], uids=[self.pod.uid, self.pod.owner_uid])
        return self.past.decisions(where, self.asked_at - 2 * SKEW, self.last.at + 1)

    @cached_property
    def namesake(self) -> Track[Pod] | None:
        """The next pod of its name."""
        where = Where(Pod, [self.pod.namespace], [self.pod.name])
        tracks = self.past.tracks(where, self.last.at, self.last.at + SUCCESSORS_WITHIN)
        later = (t for t in tracks if t.state.uid != self.pod.uid and self.last.deleted)
        return min(later, key=lambda track: track.versions[0].at, default=None)

    def disruption_mark(self, version: Version[Pod]) -> Fact:
        """When the pod got the DisruptionTarget condition that it has in that version."""
        reason = version.state.disruption_reason
        first = next(v for v in self.track.versions if v.state.disruption_reason == reason)
        return fact(first, f"it was marked DisruptionTarget, with the reason {reason}")
