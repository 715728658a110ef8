"""All that history holds around one pod's end. Each part is fetched when first needed."""

from functools import cached_property
from typing import TypeVar

from podwake.controllers.replica.index import Index
from podwake.explain import format
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.workload.owners import owner_is_recorded, replica_index
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import DEPLOYMENT, ReplicaSet, Workload
from podwake.model.past import SKEW, Decision, Past, Track, Version, Where

T = TypeVar("T", bound=Object)

_SUCCESSORS_WITHIN = 900.0


def finish(pod: Pod) -> Fact:
    return Fact(f"it had finished: {format.running_state(pod)}", moment(pod.finished_at))


class Ending:
    """`start` is the first version that shows the pod being deleted, or failed by its kubelet."""

    def __init__(self, past: Past, track: Track[Pod], start: Version[Pod]) -> None:
        self.past, self.track, self.start = past, track, start
        self.pod = start.state
        self.last = track.versions[-1]
        earlier = track.versions[: track.versions.index(start)]
        self.before = earlier[-1].state if earlier else None
        """The pod's state before `start`. None if history has no earlier version."""
        self.had_finished = self.before is not None and self.before.terminal
        self.asked_at = self.pod.deletion_at - self.pod.deletion_grace or start.at
        """When its deletion was requested. The API server's time is preferred: ingest can lag."""

    def around(self, where: Where[T], after: float = SKEW) -> list[Track[T]]:
        """The versions of these objects near `start`."""
        return self.past.tracks(
            where, (self.start.since or self.start.at) - SKEW, self.start.at + after
        )

    @cached_property
    def node(self) -> Track[Node]:
        """The versions of every node of that name, until the pod was gone."""
        found = self.past.tracks(
            Where(Node, names=[self.pod.node]), self.start.at - 10 * SKEW, self.last.at + SKEW
        )
        return Track(sorted((v for track in found for v in track.versions), key=lambda v: v.at))

    @cached_property
    def owner(self) -> Track[Workload] | None:
        return self._workload(self.pod)

    @cached_property
    def deployment(self) -> Track[Workload] | None:
        owned = self.owner and self.owner.state.owner_kind == DEPLOYMENT
        return self._workload(self.owner.state) if self.owner and owned else None

    @cached_property
    def replica_sets(self) -> list[Track[ReplicaSet]]:
        """The ReplicaSets of its Deployment, including those created soon after."""
        if self.deployment is None:
            return []
        where = Where(ReplicaSet, owners=[self.deployment.state.uid])
        return self.around(where, _SUCCESSORS_WITHIN)

    @cached_property
    def peers(self) -> list[Track[Pod]]:
        """The pods of its owner and of `replica_sets`, including those created soon after."""
        owners = {self.pod.owner_uid, *(track.state.uid for track in self.replica_sets)}
        return self.around(Where(Pod, owners=owners), _SUCCESSORS_WITHIN)

    def index_before(self, change: Version[Object]) -> Index:
        """The replica controller's view just before that change."""
        tracks = (*(self.replica_sets or filter(None, [self.owner])), *self.peers)
        return replica_index(filter(None, (track.before(change) for track in tracks)))

    @cached_property
    def events(self) -> list[Version[Event]]:
        """Events about the pod or its owner."""
        subjects = list(filter(None, (self.pod.uid, self.pod.owner_uid)))
        tracks = self.around(Where(Event, owners=subjects))
        return [version for track in tracks for version in track.versions if not version.deleted]

    @cached_property
    def decisions(self) -> list[Decision]:
        """podwake's decisions about the pod or its owner."""
        where = Where(Object, uids=[self.pod.uid, self.pod.owner_uid])
        return self.past.decisions(where, self.asked_at - 2 * SKEW, self.last.at + 1)

    @cached_property
    def namesake(self) -> Track[Pod] | None:
        """The next pod of its name."""
        where = Where(Pod, [self.pod.namespace], [self.pod.name])
        tracks = self.past.tracks(where, self.last.at, self.last.at + _SUCCESSORS_WITHIN)
        later = (t for t in tracks if t.state.uid != self.pod.uid and self.last.deleted)
        return min(later, key=lambda track: track.versions[0].at, default=None)

    def disruption_mark(self, version: Version[Pod]) -> Fact:
        """When the pod got the DisruptionTarget condition that it has in that version."""
        reason = version.state.disruption_reason
        first = next(v for v in self.track.versions if v.state.disruption_reason == reason)
        return fact(first, f"it was marked DisruptionTarget, with the reason {reason}")

    def _workload(self, owned: Object) -> Track[Workload] | None:
        if not owner_is_recorded(owned):
            return None
        where = Where(Workload, uids=[owned.owner_uid])
        # An owner that was deleted long before the pod has no version near `start`.
        return next(iter(self.around(where) or self.past.tracks(where, 0, self.start.at)), None)
