"""The pods that compete for places while a cluster is drained."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from podwake.explain.placement.cluster import SURE_ATTACHMENTS, Cluster
from podwake.explain.placement.demand import ATTACHMENTS, Demand, largest, spread_selector
from podwake.explain.placement.fit import Fit
from podwake.explain.placement.labels import ByLabels, BySelector
from podwake.explain.placement.node_rules import CORDON, toleration_of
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
    waits: bool = False
    """Whether they are sure to be on their drained node still, because its turn has not come."""
    nominated: str | None = None
    """A node on which the scheduler keeps room for them, even if they no longer fit there."""

    def during(self, turn: int, turns: Mapping[str, int]) -> "Rival":
        """What can have become of them if a drain halts at that turn. `turns` is by node."""
        own_turn = turns.get(self.home)
        if own_turn is None or (own_turn == turn and self.budget):
            return self
        if own_turn > turn:
            return self._replace(budget="", replaced=False, waits=True)
        return self._replace(lingers=False)

    @property
    def ignores_cordon(self) -> bool:
        return bool(toleration_of(self.pod.rules.tolerations, CORDON))


class Rivals:
    """With `in_turn`, each drained node is empty before a pod of the next is evicted."""

    def __init__(self, cluster: Cluster, rivals: Sequence[Rival], in_turn: bool = False) -> None:
        self.cluster, self.all = cluster, rivals
        in_turn = in_turn and not any(rival.home and rival.ignores_cordon for rival in rivals)
        self.turns = {name: turn for turn, name in enumerate(cluster.drained if in_turn else ())}
        """Each drained node's place in the order. Empty if an evicted pod may move to one."""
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

    def changed(self, rivals: Sequence[Rival]) -> "Rivals":
        """Other rivals in the same cluster."""
        found = Rivals(self.cluster, rivals)
        found._fits = self._fits
        return found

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
        return self.cluster.records.largest_node | {ATTACHMENTS: SURE_ATTACHMENTS}

    @cached_property
    def largest_request(self) -> Resources:
        return largest(rival.pod.requests for rival in self.all)
