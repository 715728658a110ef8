"""Shows by counting that a pod finds a node, wherever its rivals go.

To keep the pod out, the rivals must spoil every node that has room for it. A pod's *size* is its
largest share of any resource of the largest node, and a node's *slack* is the smallest such share
that it has left beside the pod. Filling a node takes rivals that are larger in sum than its slack.
A rival that clashes with the pod, by a port, anti-affinity or spread, spoils one node or one domain
whatever its size. If the nodes' slack outlasts all that, or they outnumber the rivals, one is left.

The count stops as soon as it succeeds, so its cost does not grow with the cluster.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from podwake.explain.placement.cluster import Placed
from podwake.explain.placement.demand import Demand
from podwake.explain.placement.fit import Fit, Skew, Unmet
from podwake.explain.placement.node_rules import HOSTNAME
from podwake.explain.placement.rivals import Rival, Rivals
from podwake.kinds.node import Node

_ROUNDING = 1e-9


class _Room:
    """The slack of the nodes that have room for some pods, as far as they have been looked at."""

    def __init__(self, slacks: Iterator[tuple[str, float]]) -> None:
        self._slacks = slacks
        self.by_host: dict[str, float] = {}
        self.total = self.most = 0.0

    def extend(self) -> bool:
        """Look at half as many nodes again. False if there are no more."""
        before = len(self.by_host)
        for host, slack in self._slacks:
            if host not in self.by_host:
                self.by_host[host] = slack
                self.total, self.most = self.total + slack, max(self.most, slack)
            if len(self.by_host) > before * 1.5:
                break
        return len(self.by_host) > before


class Bound:
    def __init__(self, rivals: Rivals) -> None:
        self._rivals, self._cluster = rivals, rivals.cluster
        self._rooms: dict[object, _Room] = {}
        self._sizes: dict[frozenset[str], float] = {}

    def holds(self, pod: Demand, placed: Placed, budget: str, siblings: int) -> bool:
        """Whether the pod is sure of a node. False only means that counting cannot show it.

        At most `siblings` of the rivals under `budget` are placed, besides those in `placed`, all
        of which must be on drained nodes.
        """
        fit, related = self._rivals.fit(pod), self._rivals.related(pod)

        def number(rivals: Iterable[Rival]) -> int:
            pods = [(rival.number, bool(budget) and rival.budget == budget) for rival in rivals]
            own = sum(count for count, is_own in pods if is_own)
            return sum(count for count, _ in pods) - own + min(own, siblings)

        required = fit.required(placed)
        if None in required.values() and number(r for r in related if fit.attracted_by(r.pod)):
            return False
        keys = {rival: fit.affected_keys(rival.pod) for rival in related}
        spoilers = {
            key: count
            for key in set[str]().union(*keys.values())
            if (count := number(rival for rival in related if key in keys[rival]))
        }
        hosts = spoilers.pop(HOSTNAME, 0)
        if len(spoilers) > 1:
            return False
        key, count = next(iter(spoilers.items()), ("", 0))
        skews = fit.skews(placed)
        # A domain that is full now may open as others fill, so its own constraint is judged apart.
        balancing = [skew for skew in skews if skew.spread.topology_key == key]
        if balancing and number(r for r in related if key in fit.repelling_keys(r.pod)):
            return False
        closed = {
            (skew.spread.topology_key, value)
            for skew in skews
            if skew.spread.topology_key != key
            for value in skew.full()
        }
        for name, others in placed.items():
            labels = self._cluster.nodes[name].labels
            closed |= {(k, labels[k]) for o in others for k in fit.repelling_keys(o) if k in labels}

        def safe(only: dict[str, frozenset[str] | None]) -> bool:
            # Pods of all sizes share the count for the largest, which mostly succeeds.
            sizes = self._enlarged(pod), pod
            return any(self._outlasts(fit, one, required | only, closed, hosts) for one in sizes)

        if not key:
            return safe({})
        allowed = required.get(key)
        values = [v for v in self._cluster.domains(key) if allowed is None or v in allowed]
        sure = {value for value in values if safe({key: frozenset([value])})}
        if balancing:
            return len(balancing) == 1 and _stays_open(balancing[0], sure, count)
        return len(sure) > count

    def _outlasts(
        self,
        fit: Fit,
        pod: Demand,
        required: dict[str, frozenset[str] | None],
        closed: set[tuple[str, str]],
        spoilers: int,
    ) -> bool:
        wide = frozenset(one for one in closed | fit.repelled() if one[0] != HOSTNAME)
        key = pod.rules, *pod.requests.items(), pod.spec.host_ports, *required.items(), wide
        if key not in self._rooms:
            unmet = Unmet(required, [(name, {value}) for name, value in wide])
            self._rooms[key] = _Room(self._slacks(pod, lambda node: not unmet.of(node)))
        room, size = self._rooms[key], self._size_of_rivals(frozenset(pod.requests))
        while True:
            # Reading more nodes' pods can bring more anti-affinity to light.
            hosts = {value for name, value in closed | fit.repelled() if name == HOSTNAME}
            lost = [room.by_host[host] for host in hosts if host in room.by_host]
            left, slack = len(room.by_host) - len(lost), room.total - sum(lost)
            if left > self._rivals.number or (
                left > spoilers and slack - spoilers * room.most > size + _ROUNDING
            ):
                return True
            if not room.extend():
                return False

    def _enlarged(self, pod: Demand) -> Demand:
        most = self._rivals.largest_request
        return replace(pod, requests={name: most[name] for name in sorted(pod.requests)})

    def _slacks(self, pod: Demand, wanted: Callable[[Node], bool]) -> Iterator[tuple[str, float]]:
        cluster, largest = self._cluster, self._rivals.largest_node
        for node in cluster.eligible(pod.rules, wanted):
            lasts = node.name not in cluster.drained and node.name not in cluster.passing
            if lasts and not cluster.shortage(pod, node, {}) and (free := cluster.free(node)):
                shares = ((free[name] - n) / largest[name] for name, n in pod.requests.items())
                yield node.labels.get(HOSTNAME, node.name), min(shares)

    def _size_of_rivals(self, resources: frozenset[str]) -> float:
        if resources not in self._sizes:
            largest = self._rivals.largest_node
            names = [name for name in resources if name in largest]
            shares = (
                (
                    rival.number,
                    max((rival.pod.requests.get(n, 0) / largest[n] for n in names), default=0),
                )
                for rival in self._rivals.all
            )
            self._sizes[resources] = sum(n * share for n, share in shares if share <= 1)
        return self._sizes[resources]


def _stays_open(skew: Skew, sure: set[str], counted: int) -> bool:
    """Whether one of the `sure` domains stays within the skew, if `counted` more pods are placed.

    The emptiest domain always does. So only a domain that may have no room can hold the rest back.
    """
    others = [skew.counts[value] for value in skew.domains - sure]
    if len(skew.domains) < skew.spread.min_domains:
        others.append(0)
    if not others:
        return bool(sure)
    limit = min(others) + skew.room + 1
    return sum(max(0, limit - skew.counts[value]) for value in sure) > counted
