"""The nodes as they are or would be, with the pods that stay on them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from itertools import islice
from math import inf

from msgspec import structs

from podwake.explain.placement import node_rules
from podwake.explain.placement.demand import ATTACHMENTS, Demand, ports_clash
from podwake.explain.placement.node_rules import HOSTNAME, NodeRules
from podwake.explain.placement.records import Records
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.pod_spec import Spread
from podwake.kinds.quantities import Resources

Placed = Mapping[str, Sequence[Demand]]
"""Pods that are supposed to be on nodes, besides those that stay there. By node."""

UNRECORDED = "not fully recorded"
SURE_ATTACHMENTS = 16
"""How many volumes any node is taken to be able to attach."""

_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
)
_FIRST_READ, _LARGEST_READ = 8, 512


def on_every_node(pod: Pod) -> bool:
    """Whether a new node like the pod's own would get such a pod too."""
    return pod.mirror or (pod.owner_kind, pod.owner_api) == ("DaemonSet", "apps/v1")


def new_node_like(node: Node, number: int = 1) -> Node:
    """Its UID is the name of the node that it is like."""
    name = f"new node {number} like {node.name}"
    return structs.replace(
        node,
        name=name,
        uid=node.name,
        labels=node.labels | {HOSTNAME: name},
        taints=tuple(t for t in node.taints if not t.key.startswith(_PASSING_TAINTS)),
        ready=True,
        unschedulable=False,
    )


class Cluster:
    """The recorded nodes, less the `removed` and plus the `added`, without the `gone` pods.

    The `drained` nodes are cordoned. The `passing` ones stand for nodes that are there for only a
    part of the time in question: they count as topology domains, but no pod can rely on them.
    """

    def __init__(
        self,
        records: Records,
        gone: Callable[[Pod], bool] = lambda _: False,
        drained: Collection[str] = (),
        added: Sequence[Node] = (),
        removed: Collection[str] = (),
        passing: Collection[str] = (),
    ) -> None:
        self.records, self._gone = records, gone
        self.drained, self.passing = dict.fromkeys(drained), frozenset(passing)
        self._like = {node.name: node.uid for node in added}
        self.nodes = {node.name: node for node in added} | records.nodes
        for name in removed:
            del self.nodes[name]
        self._copies: defaultdict[str, list[Node]] = defaultdict(list)
        for node in added:
            self._copies[node.uid].append(node)
        self._lowest_priority = -inf
        self._free: dict[str, Resources | None] = {}
        self._domains = {} if added or removed else records.domains
        self._spread_over = {} if added or removed else records.spread_over

    def without_pods_below(self, priority: int) -> "Cluster":
        """The cluster as preemption sees it for a pod of that priority."""
        found = copy(self)
        found._lowest_priority, found._free = priority, {}
        return found

    def cordoned(self, node: Node) -> bool:
        return node.unschedulable or node.name in self.drained

    def refusal(self, rules: NodeRules, node: Node) -> str:
        return node_rules.refusal(rules, node, self.cordoned(node) or node.name in self.passing)

    def eligible(self, rules: NodeRules, wanted: Callable[[Node], bool]) -> Iterator[Node]:
        """The wanted nodes that pass the rules. Their pods are read in ever larger batches."""
        selected = [self.domains(key).get(value, []) for key, value in rules.selector]
        fewest = min(selected, key=len) if selected else self.nodes.values()
        nodes = (node for node in fewest if wanted(node) and not self.refusal(rules, node))
        size = _FIRST_READ
        while batch := list(islice(nodes, size)):
            self.records.read_pods_on(self._like.get(node.name, node.name) for node in batch)
            yield from batch
            size = min(size * 2, _LARGEST_READ)

    def residents(self, node: Node) -> list[Pod]:
        like = self._like.get(node.name)
        pods = self.records.pods_on(like or node.name)
        return list(filter(self._copied if like else self._stays, pods))

    def _stays(self, pod: Pod) -> bool:
        return pod.node in self.nodes and self._counts(pod) and not self._gone(pod)

    def _copied(self, pod: Pod) -> bool:
        return on_every_node(pod) and self._counts(pod)

    def _counts(self, pod: Pod) -> bool:
        return not pod.terminal and not (pod.spec and pod.spec.priority < self._lowest_priority)

    def nodes_of(self, pod: Pod) -> list[Node]:
        """The node that the pod stays on, and the new nodes that get a pod like it."""
        own = [self.nodes[pod.node]] if self._stays(pod) else []
        if pod.node in self._copies and self._copied(pod):
            return own + self._copies[pod.node]
        return own

    def free(self, node: Node) -> Resources | None:
        """What its residents leave of it, or None if that is not on record."""
        if node.name not in self._free:
            self._free[node.name] = self._left_by(self.residents(node), node)
        return self._free[node.name]

    def shortage(self, pod: Demand, node: Node, placed: Placed) -> str:
        """Why the node has no room for the pod, or an empty string."""
        if (free := self.free(node)) is None:
            return UNRECORDED
        others = placed.get(node.name, ())
        for name, amount in pod.requests.items():
            if amount + sum(other.requests.get(name, 0) for other in others) > free.get(name, 0):
                return f"short of {name}"
        if pod.spec.host_ports:
            specs = [one.spec for one in self.residents(node)] + [one.spec for one in others]
            if any(spec and ports_clash(pod.spec, spec) for spec in specs):
                return "using its host port"
        return ""

    def domains(self, key: str) -> dict[str, list[Node]]:
        """The nodes by their value of a label."""
        if key not in self._domains:
            found = self._domains[key] = {}
            for node in self.nodes.values():
                if key in node.labels:
                    found.setdefault(node.labels[key], []).append(node)
        return self._domains[key]

    def spread_over(self, rules: NodeRules, spread: Spread) -> tuple[set[str], set[str]]:
        """The nodes whose pods a constraint counts, and their domains.

        By default a cordoned node counts, so that the emptied node holds the minimum down.
        """
        affinity = (rules.selector, rules.affinity) if spread.honors_affinity else None
        taints = (rules.tolerations, *self.drained) if spread.honors_taints else None
        key = spread.topology_key, rules.topology_keys, affinity, taints
        if key not in self._spread_over:
            needed = set(rules.topology_keys)
            nodes = [node for node in self.nodes.values() if node.labels.keys() >= needed]
            if spread.honors_affinity:
                nodes = [node for node in nodes if node_rules.selects(rules, node)]
            if spread.honors_taints:
                nodes = [node for node in nodes if not node_rules.untolerated(rules, node)]
                if not node_rules.toleration_of(rules.tolerations, node_rules.CORDON):
                    nodes = [node for node in nodes if not self.cordoned(node)]
            values = {node.labels[spread.topology_key] for node in nodes}
            self._spread_over[key] = {node.name for node in nodes}, values
        return self._spread_over[key]

    def _left_by(self, pods: list[Pod], node: Node) -> Resources | None:
        if node.allocatable is None:
            return None
        free = {**node.allocatable, ATTACHMENTS: SURE_ATTACHMENTS}
        for pod in pods:
            if pod.spec is None or pod.resizing:
                return None
            for name, amount in self.records.reserved(pod.owner_uid, pod.spec).items():
                free[name] = free.get(name, 0) - amount
        return free
