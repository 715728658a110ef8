"""What a pod asks of a node."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from podwake.explain.placement.node_rules import NodeRules, node_rules
from podwake.kinds.base import Requirement
from podwake.kinds.pod_spec import PodSpec, Spread
from podwake.kinds.quantities import Resources
from podwake.kinds.volume import Volume
from podwake.kinds.wording import listed
from podwake.model.selectors import Selector

ATTACHMENTS = "volume attachments"
"""Counted like a resource, though a node's real limit is in its CSINode, which is not recorded."""


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """A pod that is to be placed. Pods that are alike share one."""

    namespace: str
    labels: Mapping[str, str]
    spec: PodSpec
    requests: Resources
    rules: NodeRules


def demand(
    namespace: str, labels: Mapping[str, str], spec: PodSpec, volumes: Sequence[Volume] = ()
) -> Demand:
    wanted = requests(spec)
    if attached := sum(bool(volume.driver) for volume in volumes):
        wanted[ATTACHMENTS] = attached
    return Demand(namespace, labels, spec, wanted, node_rules(spec, volumes))


def requests(spec: PodSpec) -> Resources:
    """What the scheduler reserves for the pod, with one of the node's `pods`."""
    total: Resources = {"pods": 1}
    starting: Resources = {}
    for container in spec.containers:
        alone = container.init and not container.sidecar
        for name, amount in container.requests.items():
            if alone:  # It runs beside only the sidecars before it, which are all of `total` yet.
                starting[name] = max(starting.get(name, 0), total.get(name, 0) + amount)
            else:
                total[name] = total.get(name, 0) + amount
    for name, amount in starting.items():
        total[name] = max(total.get(name, 0), amount)
    total |= spec.requests
    for name, amount in spec.overhead.items():
        total[name] = total.get(name, 0) + amount
    return {name: amount for name, amount in total.items() if amount}


def largest(amounts: Iterable[Resources]) -> Resources:
    found: Resources = {}
    for some in amounts:
        for name, amount in some.items():
            if amount > found.get(name, 0):
                found[name] = amount
    return found


def ports_clash(one: PodSpec, other: PodSpec) -> bool:
    return any(
        (a.port, a.protocol) == (b.port, b.protocol)
        and (a.ip == b.ip or not {a.ip, b.ip}.isdisjoint(("", "0.0.0.0")))
        for a in one.host_ports
        for b in other.host_ports
    )


def spread_selector(pod: Demand, spread: Spread) -> Selector | None:
    """The pods that the constraint counts. Unlike elsewhere, an empty selector counts none."""
    if spread.selector is None:
        return None
    keys = (key for key in spread.match_label_keys if key in pod.labels)
    return (*spread.selector, *(Requirement(k, "In", (pod.labels[k],)) for k in keys)) or None


def unjudged(spec: PodSpec, volumes_known: bool) -> str:
    """What the scheduler would weigh, and the filter cannot."""
    doubts = (
        (spec.scheduler, f"another scheduler, {spec.scheduler}, places the pod"),
        (spec.gates, f"the scheduling gate {listed(spec.gates)} must be lifted"),
        (spec.resource_claims, "the pod claims devices, which are not recorded"),
        (spec.ephemeral_claims, "the pod needs a new volume, and storage is not recorded"),
        (spec.inline_disks, "the pod names a disk directly, whose place is not recorded"),
        (not volumes_known, "a claim of the pod is not bound, or its volume is not recorded"),
        (spec.vertically_scaled, "the Vertical Pod Autoscaler sets the pod's requests"),
    )
    return next((text for applies, text in doubts if applies), "")
