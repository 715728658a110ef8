"""Whether a replacement may preempt other pods, which takes from their budgets unasked.

The scheduler preempts for a pod that has no node at some moment, even if it would soon have had
one. So here any evicted pod may still be terminating, and none can be counted on to have arrived.
"""

from functools import cached_property

from podwake.explain.placement.bound import Bound
from podwake.explain.placement.fit import Fit
from podwake.explain.placement.rivals import Rival, Rivals
from podwake.explain.placement.search import Effort, Search, TooHard


class Preemption:
    def __init__(self, rivals: Rivals, bound: Bound, effort: Effort) -> None:
        self._rivals, self._bound, self._effort = rivals, bound, effort
        self._preempts: dict[tuple[Rival, int], bool] = {}

    def suspects(self, priority: int) -> list[Rival]:
        """The moving pods above this priority that counting cannot clear."""
        if priority >= self._highest:
            return []
        return [rival for rival in self._suspects if rival.pod.spec.priority > priority]

    def threatens(self, priority: int, turn: int) -> bool:
        """Whether pods of this priority may be preempted before that node's turn is over."""
        for rival in self.suspects(priority):
            if (rival, turn) not in self._preempts:
                self._preempts[rival, turn] = self._may_lack_a_node(rival, turn)
            if self._preempts[rival, turn]:
                return True
        return False

    def _may_lack_a_node(self, rival: Rival, turn: int) -> bool:
        def midway(one: Rival) -> Rival:
            return one.during(turn, self._rivals.turns)._replace(lingers=True, certain=False)

        if (own := midway(rival)).waits:
            return False
        predecessor = own._replace(number=1, budget="", replaced=False)
        try:
            rivals = self._rivals.changed([*map(midway, self._rivals.all), predecessor])
            return Search(rivals, own, self._effort).strands()
        except TooHard:
            return True

    @cached_property
    def _highest(self) -> int:
        return max((rival.pod.spec.priority for rival in self._rivals.all), default=0)

    @cached_property
    def _suspects(self) -> list[Rival]:
        lowest = min(rival.pod.spec.priority for rival in self._rivals.all)
        return [
            rival
            for rival in self._rivals.all
            # A pod that was Pending before the drain has already preempted what it can.
            if rival.replaced and (rival.home or rival.lingers)
            if rival.pod.spec.priority > lowest and not rival.pod.spec.never_preempts
            if not self._bound.holds(rival.pod, {}, "", 0) and self._would_gain(rival)
        ]

    def _would_gain(self, rival: Rival) -> bool:
        """Whether some node could take the pod, if all pods of lower priority were gone."""
        cluster = self._rivals.cluster.without_pods_below(rival.pod.spec.priority)
        fit = Fit(cluster, rival.pod)
        return any(
            cluster.free(node) is None or not fit.obstruction(node, {})
            for node in cluster.eligible(rival.pod.rules, lambda _: True)
        )
