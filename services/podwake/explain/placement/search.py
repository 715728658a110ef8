"""Searches for placements of a pod's rivals that leave it no node.

The scheduler may choose any node that passes its filter. So a pod is sure of a node only if no
choices at all leave it none. The search takes one node that is still open to the pod, and tries
each placement that works toward closing that node, since any bad outcome must include one of them.

A rival is held only to the rules that do not depend on the order of placements: not to its own
affinity or spread. So the search may find an outcome that cannot happen, but misses none that can.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from math import inf

from podwake.explain.placement import node_rules
from podwake.explain.placement.cluster import Placed
from podwake.explain.placement.demand import Demand
from podwake.explain.placement.node_rules import HOSTNAME
from podwake.explain.placement.rivals import Rival, Rivals
from podwake.kinds.node import Node

_NODES_COMPARED = 12
_DEEPEST = 60


class TooHard(Exception):
    """The search has used up its effort."""


class Effort:
    """A limit on searching, in steps, so that the same question always gets the same answer."""

    def __init__(self, steps: int) -> None:
        self._limit, self.used = steps, 0

    @property
    def spent(self) -> bool:
        return self.used > self._limit

    def spend(self, steps: int) -> None:
        self.used += steps
        if self.spent:
            raise TooHard


class Search:
    """Two limits apply to the other rivals under the pod's own budget.

    At most `siblings` of them are on a node, and at most `unplaced` of them are on none.
    """

    def __init__(
        self,
        rivals: Rivals,
        own: Rival,
        effort: Effort,
        siblings: int = sys.maxsize,
        unplaced: int = sys.maxsize,
    ) -> None:
        effort.spend(len(rivals.all))
        self._rivals, self._cluster, self._effort = rivals, rivals.cluster, effort
        self._fit, self._budget = rivals.fit(own.pod), own.budget
        self._siblings, self._unplaced = siblings, unplaced
        self._left = Counter({own: -1})
        keys = {r: self._fit.affected_keys(r.pod) for r in rivals.related(own.pod)}
        self._keys = {rival: found for rival, found in keys.items() if not rival.waits}
        self._moves: list[tuple[int, str]] = []
        self._safe: set[tuple[tuple[int, str], ...]] = set()
        self._found: Placed = {}
        self._placed: dict[str, list[Demand]] = {}
        for rival in rivals.all:
            if not rival.waits:
                self._left[rival] += rival.number
            elif rival in keys:
                self._placed.setdefault(rival.home, []).extend([rival.pod] * rival.number)

    def stranding_with(self, rival: Rival, node: Node) -> Placed | None:
        """Placements that leave the pod no node, with one of these pods on this node."""
        if self._siblings > 0 and self._may_go(rival, node) and self._strands_after(rival, node):
            return self._found
        return None

    def _may_go(self, rival: Rival, node: Node) -> bool:
        """Whether one more of these pods can be there, as a replacement or not yet evicted."""
        if not self._left[rival]:
            return False
        if node.name == rival.nominated or self._may_linger(rival, node):
            return True
        allowed = rival.replaced and not self._cluster.refusal(rival.pod.rules, node)
        return allowed and self._fits(rival, node)

    def _strands_after(self, rival: Rival, node: Node) -> bool:
        own = self._is_own(rival)
        self._left[rival] -= 1
        self._siblings -= own
        self._moves.append((id(rival), node.name))
        self._placed.setdefault(node.name, []).append(rival.pod)
        strands = self.strands()
        self._placed[node.name].pop()
        self._moves.pop()
        self._siblings += own
        self._left[rival] += 1
        return strands

    def strands(self) -> bool:
        """Whether further placements can leave the pod no node."""
        if (state := tuple(sorted(self._moves))) in self._safe:
            return False
        if len(state) > _DEEPEST:
            raise TooHard
        if not (strands := self._explore()):
            self._safe.add(state)
        return strands

    def _explore(self) -> bool:
        nodes = list(islice(self._fit.nodes(self._placed), _NODES_COMPARED))
        self._effort.spend((1 + len(nodes)) * (len(self._left) + 1) * (1 + len(self._moves) // 8))
        if not nodes:
            # Pods that have yet to arrive may open a node, by its affinity or its spread.
            if not (awaited := self._awaited()):
                self._found = {name: pods.copy() for name, pods in self._placed.items()}
                return True
            self._effort.spend(len(self._cluster.nodes) * len(awaited))
            arrivals = product(awaited, self._cluster.nodes.values())
            return any(self._strands_after(*move) for move in arrivals if self._may_go(*move))
        rivals = [
            rival
            for rival, left in self._left.items()
            if left and (self._siblings > 0 or not self._is_own(rival))
        ]
        moves = []
        needed = 0.0
        for node in nodes:
            fitting = [rival for rival in rivals if self._may_go(rival, node)]
            filling, clashing = self._to_fill(node, fitting), list(self._clashing(node, rivals))
            needed += 0 if clashing else filling
            moves.append(clashing + [(rival, node) for rival in fitting if filling < inf])
        if needed > sum(self._left[rival] for rival in rivals):
            return False
        return any(self._strands_after(*move) for move in min(moves, key=len))

    def _awaited(self) -> list[Rival]:
        """Rivals that may open a node to the pod, and of which one more must be on some node."""
        siblings: list[Rival] = []
        for rival in self._keys:
            if not self._left[rival]:
                continue
            follows = self._fit.attracted_by(rival.pod)
            if not self._is_own(rival):
                if follows and rival.certain and self._sure_of_a_node(rival):
                    return [rival]
            elif follows or any(self._fit.counts(s, rival.pod) for s in self._fit.pod.spec.spread):
                siblings.append(rival)
                if sum(self._left[one] for one in siblings) > self._unplaced:
                    return siblings
        return []

    def _sure_of_a_node(self, rival: Rival) -> bool:
        sure = self._rivals.sure_of_a_node
        if rival not in sure:
            sure[rival] = False  # Pods that follow each other prove nothing for each other.
            sure[rival] = not Search(self._rivals, rival, self._effort).strands()
        return sure[rival]

    def _to_fill(self, node: Node, rivals: list[Rival]) -> float:
        """The fewest of these rivals that could leave the node too little of some resource."""
        free, fewest = self._cluster.free(node) or {}, inf
        for name, amount in self._fit.pod.requests.items():
            used = sum(one.requests.get(name, 0) for one in self._placed.get(node.name, ()))
            slack, count = free[name] - used - amount, 0
            for rival in sorted(rivals, key=lambda rival: -rival.pod.requests.get(name, 0)):
                size, number = rival.pod.requests.get(name, 0), self._left[rival]
                number = min(number, self._siblings) if self._is_own(rival) else number
                if size * number > slack:
                    fewest = min(fewest, count + slack // size + 1)
                    break
                slack, count = slack - size * number, count + number
        return fewest

    def _clashing(self, node: Node, rivals: list[Rival]) -> Iterator[tuple[Rival, Node]]:
        """The placements that bear on the node by a port or a topology rule."""
        first = None in self._fit.required(self._placed).values()
        for rival in rivals:
            if rival not in self._keys:
                continue
            near = {node.name: node} if HOSTNAME in self._keys[rival] else {}
            for key in self._keys[rival] & node.labels.keys():
                near |= {n.name: n for n in self._cluster.domains(key)[node.labels[key]]}
            if first and self._fit.attracted_by(rival.pod):
                near = self._cluster.nodes
            self._effort.spend(len(near))
            yield from ((rival, one) for _, one in sorted(near.items()) if self._may_go(rival, one))

    def _may_linger(self, rival: Rival, node: Node) -> bool:
        if not rival.lingers or node.name not in self._cluster.drained:
            return False
        if rival.home:
            return rival.home == node.name
        allowed = not node_rules.refusal(rival.pod.rules, node, cordoned=False)
        return allowed and self._fits(rival, node)

    def _fits(self, rival: Rival, node: Node) -> bool:
        unknown = self._cluster.free(node) is None
        return unknown or not self._rivals.fit(rival.pod).obstruction(node, self._placed)

    def _is_own(self, rival: Rival) -> bool:
        return bool(self._budget) and rival.budget == self._budget
