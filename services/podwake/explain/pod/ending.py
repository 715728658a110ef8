"""All that history holds around one pod's end. Each part is fetched when first needed."""

from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

from podwake.controllers.replica.index import Index
from podwake.kinds.base import Object
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import DEPLOYMENT, WORKLOAD_KINDS, ReplicaSet, Workload
from podwake.model.past import SKEW, Decision, Past, Track, Version, Where
from podwake.model.view import View

T = TypeVar("T", bound=Object)

_SUCCESSORS_WITHIN = 900.0


def logged_owner(thing: Object) -> bool:
    """Whether its controller is of a kind that history keeps, and not a CRD's namesake."""
    return thing.owner_kind in WORKLOAD_KINDS and thing.owner_api in ("v1", "apps/v1")


def indexed(states: Iterable[Object]) -> Index:
    """These objects, as the replica controller would tally them."""
    view = View()
    index = Index(view)
    for state in states:
        index.apply(view.apply(state))
    return index


class Departure:
    """`turn` is the version in which the pod's end began."""

    def __init__(self, past: Past, track: Track[Pod], turn: Version[Pod]) -> None:
        self.past, self.track, self.turn = past, track, turn
        self.pod = turn.state
        self.last = track.versions[-1]
        earlier = track.versions[: track.versions.index(turn)]
        self.before = earlier[-1].state if earlier else None
        """None if history first saw it when its end had begun."""
        self.asked_at = self.pod.deletion_at - self.pod.deletion_grace or turn.at
        """By the API server's clock where that tells, as ingest may have heard much later."""

    def around(self, where: Where[T], after: float = SKEW) -> list[Track[T]]:
        return self.past.tracks(
            where, (self.turn.since or self.turn.at) - SKEW, self.turn.at + after
        )

    @cached_property
    def node(self) -> Track[Node]:
        """The versions of every node of that name, until the pod was gone."""
        found = self.past.tracks(
            Where(Node, names=[self.pod.node]), self.turn.at - 10 * SKEW, self.last.at + SKEW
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
        """Those of its Deployment, with any that followed soon."""
        if self.deployment is None:
            return []
        where = Where(ReplicaSet, owners=[self.deployment.state.uid])
        return self.around(where, _SUCCESSORS_WITHIN)

    @cached_property
    def peers(self) -> list[Track[Pod]]:
        """The pods of its owner and of that one's siblings, with any that followed soon."""
        owners = {self.pod.owner_uid, *(track.state.uid for track in self.replica_sets)}
        return self.around(Where(Pod, owners=owners), _SUCCESSORS_WITHIN)

    def tally(self, moment: Version[Object]) -> Index:
        """The replica controller's view just before that change."""
        tracks = (*(self.replica_sets or filter(None, [self.owner])), *self.peers)
        return indexed(filter(None, (track.before(moment) for track in tracks)))

    @cached_property
    def events(self) -> list[Version[Event]]:
        """About the pod or its owner."""
        subjects = list(filter(None, (self.pod.uid, self.pod.owner_uid)))
        tracks = self.around(Where(Event, owners=subjects))
        return [version for track in tracks for version in track.versions if not version.deleted]

    @cached_property
    def decisions(self) -> list[Decision]:
        """podwake's own, about the pod or its owner."""
        where = Where(Object, uids=[self.pod.uid, self.pod.owner_uid])
        return self.past.decisions(where, self.asked_at - 2 * SKEW, self.last.at + 1)

    @cached_property
    def namesake(self) -> Track[Pod] | None:
        """The next pod of its name."""
        where = Where(Pod, [self.pod.namespace], [self.pod.name])
        tracks = self.past.tracks(where, self.last.at, self.last.at + _SUCCESSORS_WITHIN)
        later = (t for t in tracks if t.state.uid != self.pod.uid and self.last.deleted)
        return min(later, key=lambda track: track.versions[0].at, default=None)

    def _workload(self, owned: Object) -> Track[Workload] | None:
        if not logged_owner(owned):
            return None
        where = Where(Workload, uids=[owned.owner_uid])
        # One that went long before the pod has no version near it.
        return next(iter(self.around(where) or self.past.tracks(where, 0, self.turn.at)), None)
