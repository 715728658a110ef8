"""What history holds on a node around some time."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

from podwake.explain.answer import Fact, fact
from podwake.explain.pod.events import Events, events_about
from podwake.kinds.base import Object
from podwake.kinds.node import Node
from podwake.model.past import SKEW, Past, Track, Version, Where

LOOK_BACK = 900.0
"""Long enough for a node to fail, and for its pods' default toleration of 5 minutes to run out."""


class NodeHistory:
    """Every node of one name, from `LOOK_BACK` before `since`. Parts are fetched when needed."""

    def __init__(self, past: Past, name: str, since: float, until: float) -> None:
        self.name = name
        self._past, self._period = past, (since - LOOK_BACK, until + SKEW)

    @cached_property
    def track(self) -> Track[Node]:
        """Empty for a caller who may not see nodes, so an empty one proves nothing."""
        if not self._past.sees(Node):
            return Track([])
        found = self._past.tracks(Where(Node, names=[self.name]), *self._period)
        return Track(sorted((v for track in found for v in track.versions), key=lambda v: v.at))

    @cached_property
    def events(self) -> Events:
        # The kubelet gives its node's name in place of a UID.
        subjects = {self.name, *(version.state.uid for version in self.track.versions)}
        return events_about(self._past, "", subjects, *self._period)

    def last_state(self, when: Version[Object]) -> Node | None:
        """Its state before that change or, if it had been deleted, as it was last."""
        seen = self.track.until(when)
        return seen[-1].state if seen else None

    def since(self, when: Version[Object], describe: Callable[[Node], str]) -> list[Fact]:
        """What `describe` says of `last_state`, if anything, dated by when it became true."""
        seen = self.track.until(when)
        if not seen or not (text := describe(seen[-1].state)):
            return []
        changes = [new for old, new in pairwise(seen) if describe(old.state) != describe(new.state)]
        return [fact((changes or seen[:1])[-1], f"node {self.name} {text}")]
