"""The rules that depend on a node alone, and not on the pods that run anywhere."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from podwake.kinds.base import Requirement
from podwake.kinds.node import Node, Taint
from podwake.kinds.pod_spec import NodeTerm, PodSpec, Toleration
from podwake.kinds.volume import Volume
from podwake.model import selectors

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
CORDONED = "cordoned"

_REGION = "topology.kubernetes.io/region"
_ZONE_LABELS = {
    ZONE: ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}
"""The labels by which a volume can name its zones, each with its present name."""
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class NodeRules(NamedTuple):
    """Hashable, so that work is shared among the pods that have the same rules."""

    name: str
    selector: tuple[tuple[str, str], ...]
    affinity: tuple[NodeTerm, ...] | None
    tolerations: tuple[Toleration, ...]
    topology_keys: tuple[str, ...]
    """Those of its spread constraints. A node must have them all."""
    volume_affinities: tuple[tuple[NodeTerm, ...], ...]
    volume_zones: tuple[tuple[str, str], ...]


def node_rules(spec: PodSpec, volumes: Sequence[Volume]) -> NodeRules:
    # A pod that names its node skips the scheduler, and the kubelet heeds only NoExecute taints.
    unscheduled = (Toleration("", "Exists", "", "NoSchedule"),) if spec.node_name else ()
    return NodeRules(
        spec.node_name,
        tuple(spec.node_selector.items()),
        spec.node_affinity,
        spec.tolerations + unscheduled,
        tuple(spread.topology_key for spread in spec.spread),
        tuple(v.node_affinity for v in volumes if v.node_affinity is not None),
        tuple((k, zones) for v in volumes for k, zones in v.labels.items() if k in _ZONE_LABELS),
    )


def refusal(rules: NodeRules, node: Node, cordoned: bool) -> str:
    """Why the pod cannot go on the node, or an empty string."""
    if cordoned and not toleration_of(rules.tolerations, CORDON):
        return CORDONED
    if rules.name and rules.name != node.name:
        return "not the node that it names"
    if taint := untolerated(rules, node):
        return f"tainted {taint.key}"
    if not selects(rules, node):
        return "outside its node selector or affinity"
    if not _reaches_volumes(rules, node):
        return "out of reach of its volume"
    for key in rules.topology_keys:
        if key not in node.labels:
            return f"without the label {key}"
    return ""


def selects(rules: NodeRules, node: Node) -> bool:
    for key, value in rules.selector:
        if node.labels.get(key) != value:
            return False
    return rules.affinity is None or _any_term(rules.affinity, node.labels, node.name)


def untolerated(rules: NodeRules, node: Node) -> Taint | None:
    for taint in node.taints:
        # The cordon's taint only mirrors spec.unschedulable, a moment later.
        required = taint.effect != "PreferNoSchedule" and taint.key != CORDON.key
        if required and not toleration_of(rules.tolerations, taint):
            return taint
    return None


def toleration_of(tolerations: Sequence[Toleration], taint: Taint) -> Toleration | None:
    for one in tolerations:
        applies = one.key in ("", taint.key) and one.effect in ("", taint.effect)
        if applies and (one.operator == "Exists" or one.value == (taint.value or "")):
            return one
    return None


def _reaches_volumes(rules: NodeRules, node: Node) -> bool:
    labels = node.labels
    # The scheduler matches a volume's affinity against the node's labels, without its name.
    if not all(_any_term(terms, labels, None) for terms in rules.volume_affinities):
        return False
    if not rules.volume_zones or labels.keys().isdisjoint(_ZONE_LABELS):
        return True
    return all(
        labels.get(key, labels.get(_ZONE_LABELS[key])) in zones.split("__")
        for key, zones in rules.volume_zones
    )


def _any_term(terms: Sequence[NodeTerm], labels: Mapping[str, str], name: str | None) -> bool:
    return any(
        (term.labels or term.fields)
        and all(_holds(one, labels) for one in term.labels)
        and (name is None or selectors.matches(term.fields, {"metadata.name": name}))
        for term in terms
    )


def _holds(requirement: Requirement, labels: Mapping[str, str]) -> bool:
    if requirement.operator not in ("Gt", "Lt"):
        return selectors.matches((requirement,), labels)
    both = labels.get(requirement.key, ""), *requirement.values
    if len(both) != 2 or not all(map(_INTEGER.fullmatch, both)):
        return False
    value, bound = map(int, both)
    return value > bound if requirement.operator == "Gt" else value < bound
