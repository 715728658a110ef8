"""The scheduler's filter for one pod, with the rules that depend on other pods."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from podwake.explain.placement.cluster import Cluster, Placed
from podwake.explain.placement.demand import Demand, ports_clash, spread_selector
from podwake.explain.placement.node_rules import HOSTNAME
from podwake.explain.placement.records import Wanted, wanted_by
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.pod_spec import PodTerm, Spread
from podwake.model import selectors

Domain = tuple[str, str]
"""A topology key and one of its values."""

AFFINITY = "without the pods of its affinity"
ANTI_AFFINITY = "ruled out by pod anti-affinity"


class Skew(NamedTuple):
    """How the pods that a spread constraint counts are spread."""

    spread: Spread
    counts: Counter[str]
    domains: set[str]
    room: int
    """By how many a domain may exceed the emptiest one, and still take the pod."""

    def full(self) -> set[str]:
        """The domains that cannot take the pod."""
        some_empty = len(self.counts) < len(self.domains)
        too_few = len(self.domains) < self.spread.min_domains
        least = 0 if some_empty or too_few else min(self.counts.values())
        return {value for value, count in self.counts.items() if count - least > self.room}


class Fit:
    """Judges nodes for one pod. What the pods that stay imply for it is worked out once."""

    def __init__(self, cluster: Cluster, pod: Demand) -> None:
        self.cluster, self.pod, self._records = cluster, pod, cluster.records
        self._repelling_keys: dict[Demand, list[str]] = {}

    def nodes(self, placed: Placed) -> Iterator[Node]:
        """Those that the scheduler may choose."""
        unmet = self._unmet(placed)
        for node in self.cluster.eligible(self.pod.rules, lambda node: not unmet.of(node)):
            if not self.obstruction(node, placed):
                yield node

    def refusals(self, placed: Placed) -> Counter[str]:
        """How many nodes refuse the pod for each reason. Those that take it count under ""."""
        cluster, unmet = self.cluster, self._unmet(placed)
        found = Counter(cluster.refusal(self.pod.rules, n) for n in cluster.nodes.values())
        del found[""]
        eligible = cluster.eligible(self.pod.rules, lambda _: True)
        found.update(self.obstruction(node, placed) or unmet.of(node) for node in eligible)
        return found

    def obstruction(self, node: Node, placed: Placed) -> str:
        """What keeps the pod off the node, among the rules that no further pod could satisfy."""
        if short := self.cluster.shortage(self.pod, node, placed):
            return short
        if any(node.labels.get(key) == value for key, value in self.repelled()):
            return ANTI_AFFINITY
        for name, others in placed.items():
            labels = self.cluster.nodes[name].labels
            for other in others:
                for key in self.repelling_keys(other):
                    if key in labels and labels[key] == node.labels.get(key):
                        return ANTI_AFFINITY
        return ""

    def repelled(self) -> set[Domain]:
        """The domains that anti-affinity, its own or that of the pods that stay, rules out."""
        pod, found = self.pod, set(self._avoided)
        for term, other in self._records.repelling(pod.labels):
            selects = self._records.term_selects(term, other.namespace, pod.namespace, pod.labels)
            if selects is not False:
                found.update(self._domains_of(other, term.topology_key))
        return found

    def repelling_keys(self, other: Demand) -> list[str]:
        """The topology keys in whose domains the two pods cannot be together."""
        if other not in self._repelling_keys:
            selects = self._records.term_selects
            self._repelling_keys[other] = [
                term.topology_key
                for one, another in ((self.pod, other), (other, self.pod))
                for term in one.spec.pod_anti_affinity
                if selects(term, one.namespace, another.namespace, another.labels) is not False
            ]
        return self._repelling_keys[other]

    def affected_keys(self, other: Demand) -> set[str]:
        """The topology keys in whose domains the other pod can keep this one out."""
        keys = {one.topology_key for one in self.pod.spec.spread if self.counts(one, other)}
        ports = [HOSTNAME] if ports_clash(self.pod.spec, other.spec) else []
        return keys.union(self.repelling_keys(other), ports)

    def counts(self, spread: Spread, other: Demand) -> bool:
        selector = spread_selector(self.pod, spread)
        return other.namespace == self.pod.namespace and selectors.matches(selector, other.labels)

    def attracted_by(self, other: Demand | Pod) -> bool:
        """Whether the other pod satisfies its affinity, for which it must match every term."""
        terms, own = self.pod.spec.pod_affinity, self.pod.namespace
        selects = self._records.term_selects
        return bool(terms) and all(selects(t, own, other.namespace, other.labels) for t in terms)

    def required(self, placed: Placed) -> dict[str, frozenset[str] | None]:
        """By topology key, the domains that its affinity allows.

        None allows any: a pod that matches its own terms may be the first of its kind.
        """
        keys = [term.topology_key for term in self.pod.spec.pod_affinity]
        nodes = self._attracting + [
            self.cluster.nodes[name]
            for name, others in placed.items()
            if keys and any(map(self.attracted_by, others))
        ]
        found = {key: frozenset(n.labels[key] for n in nodes if key in n.labels) for key in keys}
        first = not any(found.values()) and self.attracted_by(self.pod)
        return {key: None if first else values for key, values in found.items()}

    def skews(self, placed: Placed) -> list[Skew]:
        found = []
        for skew in self._skews:
            spread, counts = skew.spread, skew.counts.copy()
            counted, _ = self.cluster.spread_over(self.pod.rules, spread)
            for name, others in placed.items():
                if name in counted and (more := sum(self.counts(spread, one) for one in others)):
                    counts[self.cluster.nodes[name].labels[spread.topology_key]] += more
            found.append(skew._replace(counts=counts))
        return found

    def _unmet(self, placed: Placed) -> "Unmet":
        full = [(skew.spread.topology_key, skew.full()) for skew in self.skews(placed)]
        return Unmet(self.required(placed), full)

    @cached_property
    def _skews(self) -> list[Skew]:
        pod, found = self.pod, []
        for spread in pod.spec.spread:
            counted, domains = self.cluster.spread_over(pod.rules, spread)
            counts = Counter(
                node.labels[spread.topology_key]
                for other in self._records.pods_matching(
                    pod.namespace, spread_selector(pod, spread)
                )
                if not other.terminating
                for node in self.cluster.nodes_of(other)
                if node.name in counted
            )
            itself = selectors.matches(spread.selector, pod.labels)
            found.append(Skew(spread, counts, domains, spread.max_skew - itself))
        return found

    @cached_property
    def _attracting(self) -> list[Node]:
        terms = self.pod.spec.pod_affinity
        pods = filter(self.attracted_by, self._candidates(terms[0])) if terms else ()
        return [node for pod in pods for node in self.cluster.nodes_of(pod)]

    @cached_property
    def _avoided(self) -> set[Domain]:
        selects, own = self._records.term_selects, self.pod.namespace
        return {
            domain
            for term in self.pod.spec.pod_anti_affinity
            for other in self._candidates(term)
            if selects(term, own, other.namespace, other.labels) is not False
            for domain in self._domains_of(other, term.topology_key)
        }

    def _candidates(self, term: PodTerm) -> list[Pod]:
        wanted = wanted_by(term, self.pod.namespace)
        return [pod for one in wanted for pod in self._records.pods_matching(*one)]

    def _domains_of(self, pod: Pod, key: str) -> list[Domain]:
        return [(key, n.labels[key]) for n in self.cluster.nodes_of(pod) if key in n.labels]


class Unmet(NamedTuple):
    """The rules that further pods could satisfy: affinity and spread."""

    required: Mapping[str, frozenset[str] | None]
    full: list[tuple[str, set[str]]]

    def of(self, node: Node) -> str:
        for key, values in self.required.items():
            if key not in node.labels or (values is not None and node.labels[key] not in values):
                return AFFINITY
        for key, full in self.full:
            if node.labels.get(key) in full:
                return f"past the skew of its spread over {key}"
        return ""


def pods_wanted_by(pod: Demand) -> list[Wanted]:
    """The pods that its rules refer to, so that they can be read for many pods at once."""
    terms = *pod.spec.pod_affinity, *pod.spec.pod_anti_affinity
    spreads: list[Wanted] = [(pod.namespace, spread_selector(pod, s)) for s in pod.spec.spread]
    return spreads + [one for term in terms for one in wanted_by(term, pod.namespace)]


def describe(refusals: Counter[str]) -> str:
    """Such as `of 3 nodes, 2 short of cpu, 1 cordoned`."""
    parts = ", ".join(f"{count} {reason}" for reason, count in refusals.most_common(5) if reason)
    return f"of {refusals.total()} node{'s' * (refusals.total() != 1)}, {parts}"
