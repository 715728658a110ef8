"""The pods that compete for places while a cluster is drained."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from podwake.explain.placement.cluster import SURE_ATTACHMENTS, Cluster
from podwake.explain.placement.demand import ATTACHMENTS, Demand, spread_selector
from podwake.explain.placement.fit import Fit
from podwake.explain.placement.labels import ByLabels, BySelector
from podwake.kinds.quantities import Resources


class Rival(NamedTuple):
    """Pods that are alike, and that the scheduler may put anywhere that they fit."""

    pod: Demand
    number: int
    home: str
    """The drained node that they are on. Empty if they have none, or may be on any by now."""
    budget: str
    """The UID of the budget that their evictions use up, if any."""
    lingers: bool
    """Whether they may still be on a drained node when the drain comes to a halt."""
    replaced: bool = True
    """If not, they take no other node."""
    certain: bool = False
    """Whether their replacements are sure to be made, and the filter knows all their rules."""


class Rivals:
    def __init__(self, cluster: Cluster, rivals: Sequence[Rival]) -> None:
        self.cluster, self.all = cluster, rivals
        self.number = sum(rival.number for rival in rivals)
        self.sure_of_a_node: dict[Rival, bool] = {}
        """What searches have found out."""
        self._fits: dict[Demand, Fit] = {}
        self._labelled, self._repelling = ByLabels[Rival](), BySelector[Rival]()
        self._with_ports = [rival for rival in rivals if rival.pod.spec.host_ports]
        for rival in rivals:
            self._labelled.add(rival.pod.labels, rival)
            for term in rival.pod.spec.pod_anti_affinity:
                self._repelling.add(term.selector, rival)

    def fit(self, pod: Demand) -> Fit:
        if pod not in self._fits:
            self._fits[pod] = Fit(self.cluster, pod)
        return self._fits[pod]

    def related(self, pod: Demand) -> list[Rival]:
        """Those that may matter to the pod by more than the resources that they take."""
        spec, found = pod.spec, list(self._repelling.candidates(pod.labels))
        for term in *spec.pod_affinity, *spec.pod_anti_affinity:
            found += self._labelled.candidates(term.selector)
        for spread in spec.spread:
            found += self._labelled.candidates(spread_selector(pod, spread))
        return list(dict.fromkeys(found + (self._with_ports if spec.host_ports else [])))

    @cached_property
    def largest_node(self) -> Resources:
        """The most that any node has of each resource."""
        nodes = (node.allocatable or {} for node in self.cluster.nodes.values())
        return _largest(nodes) | {ATTACHMENTS: SURE_ATTACHMENTS}

    @cached_property
    def largest_request(self) -> Resources:
        return _largest(rival.pod.requests for rival in self.all)


def _largest(amounts: Iterable[Resources]) -> Resources:
    found: Resources = {}
    for some in amounts:
        for name, amount in some.items():
            if amount > found.get(name, 0):
                found[name] = amount
    return found
