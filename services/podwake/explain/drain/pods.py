"""What single pods do to a drain, budgets apart: hangs, doubts and costs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from podwake.controllers.node_cleanup import rules
from podwake.explain import actors, format
from podwake.explain.answer import Fact
from podwake.explain.drain import flags, owners
from podwake.explain.drain.survey import Survey
from podwake.explain.placement.cluster import UNRECORDED, Cluster
from podwake.explain.placement.demand import Demand
from podwake.explain.placement.fit import Fit, describe
from podwake.explain.pod import stuck
from podwake.kinds.pod import Pod
from podwake.model.eviction import Prediction

CostKind = Literal[
    "stranded", "downtime", "bare-pod", "job", "workflow-step", "empty-dir", "returns"
]

_OVERDUE = 60
_BUILT_IN_FINALIZERS = ("batch.kubernetes.io/job-tracking", "foregroundDeletion", "orphan")
_EVICTION_WEBHOOKS = {"VirtualMachineInstance": "KubeVirt"}
"""Who intercepts the evictions of pods, by the kind of their owner."""
_NOT_FROM_WEBHOOKS = (401, 404, 409, 500)


class Cost(Struct):
    """What a drain would cost, even if it goes through."""

    kind: CostKind
    namespace: str
    workload: str
    pods: list[str]
    text: str

    def fact(self) -> Fact:
        return Fact(f"{self.namespace}: {self.workload} {self.text}")


def needed_flags(survey: Survey, nodes: Collection[str]) -> dict[str, list[str]]:
    """Each flag without which kubectl would refuse, with the pods that it would name."""
    found = defaultdict(list)
    for node in nodes:
        for flag, pod in survey.needs[node]:
            found[flag].append(format.path(pod))
    return {flag: found[flag] for flag in flags.CONSENTS if flag in found}


def hangs(survey: Survey, pods: Sequence[Pod]) -> list[Fact]:
    nodes, now = survey.records.nodes, survey.now
    found = [
        Fact(f"{format.path(pod)}, held by {holds[0]}", uid=pod.uid)
        for pod in pods
        if pod.terminating and now > pod.deletion_at + _OVERDUE
        if (holds := stuck.holds(pod, nodes[pod.node], now))
    ]
    if survey.flags.skip_wait_for_delete_timeout:
        return found
    running_on = dict.fromkeys(pod.node for pod in pods if not pod.terminal)
    return found + [
        Fact(f"node {node.name} is not ready, so no kubelet would finish its pods", uid=node.uid)
        for node in map(nodes.__getitem__, running_on)
        if stuck.dead(node) and not rules.node_rule(node)
    ]


def doubts(survey: Survey, pods: Sequence[Pod], placing: bool) -> Iterator[Fact]:
    """`placing` says whether the answer depends on where replacements go."""
    for pod in pods:
        name = format.path(pod)
        foreign = [one for one in pod.finalizers if one not in _BUILT_IN_FINALIZERS]
        if foreign and not survey.flags.skip_wait_for_delete_timeout:
            yield Fact(f"{name} goes only if its finalizer {foreign[0]} is removed", uid=pod.uid)
        consented = flags.DELETE_EMPTYDIR_DATA in survey.flags.consents
        if pod.spec is None and not pod.terminal and (placing or not consented):
            yield Fact(f"the spec of {name} is not recorded", uid=pod.uid)
        if survey.flags.disable_eviction:
            continue
        if pod.active and (who := _EVICTION_WEBHOOKS.get(pod.owner_kind)):
            yield Fact(f"{who}'s eviction webhook decides when {name} goes", uid=pod.uid)
        for one in survey.refusals.get((pod.namespace, pod.name), ()):
            other = not one.budget and one.code not in _NOT_FROM_WEBHOOKS
            if other and one.last_at >= pod.created_at:
                refusal = actors.refusal_fact(one)
                text = f"an eviction webhook or policy may refuse {name} ({refusal.text})"
                yield Fact(text, refusal.at, refusal.since, pod.uid)
                break


def may_find_node(
    survey: Survey, after: Cluster, pending: Pod, evicted: Sequence[Prediction]
) -> bool:
    """Whether the drain may give a Pending pod a node: a new one, or one that moved pods open."""
    if (demand := survey.replacements.of(pending).pod) is None:
        return False
    fit, moving = Fit(after, demand), [survey.replacements.of(one.pod) for one in evicted]
    if any(
        fit.attracted_by(other) or any(fit.counts(one, other) for one in demand.spec.spread)
        for other, made, *_ in moving
        if other and made
    ):
        return any(
            not fit.obstruction(node, {}) for node in after.eligible(demand.rules, lambda _: True)
        )
    return any(fit.nodes({}))


def costs(survey: Survey, after: Cluster, predictions: Sequence[Prediction]) -> list[Cost]:
    """`after` is the cluster once the drain is over."""
    survey.read_related(predictions)
    nowhere: dict[Demand, str] = {}

    def no_place(pod: Demand) -> str:
        if pod not in nowhere:
            fit = Fit(after, pod)
            refusals = None if any(fit.nodes({})) else fit.refusals({})
            nowhere[pod] = describe(refusals) if refusals and not refusals[UNRECORDED] else ""
        return nowhere[pod]

    found: dict[tuple[str, str, str], Cost] = {}
    for one in predictions:
        for kind, text in _costs(survey, after, one, no_place) if one.pod.active else ():
            key = kind, one.pod.namespace, owners.workload_name(survey.records, one.pod)
            found.setdefault(key, Cost(kind, *key[1:], [], text)).pods.append(one.pod.name)
    return [found[key] for key in sorted(found)]


def _costs(
    survey: Survey, after: Cluster, one: Prediction, no_place: Callable[[Demand], str]
) -> Iterator[tuple[CostKind, str]]:
    pod = one.pod
    demand, made, doubt, _ = survey.replacements.of(pod)
    if pod.spec and pod.spec.empty_dir:
        yield "empty-dir", "loses the data in its emptyDir"
    if pod.owner_kind == "Workflow":
        yield "workflow-step", "loses a running step, which fails unless it is retried"
    elif not made:
        yield "bare-pod", "has no controller, so nothing replaces it"
    elif pod.owner_kind == "Job":
        yield "job", "loses a running pod's work, which may count toward its backoffLimit"
    workload = owners.workload_of(survey.records, pod)
    if workload and pod.ready and not one.budgets:
        drained = sum(other.pod.owner_uid == pod.owner_uid for other in survey.on[pod.node])
        if workload.replicas <= drained:
            which = "its only replica" if workload.replicas == 1 else "all its replicas at once"
            yield "downtime", f"has no budget and loses {which}, so is down until one is ready"
    if not (demand and made) or doubt:
        return
    if (node := after.nodes.get(pod.node)) and not after.refusal(demand.rules, node):
        yield "returns", "ignores the cordon, so a replacement may start on the drained node"
    elif not demand.spec.pod_affinity and (why := no_place(demand)):
        yield "stranded", f"is left with a Pending pod that fits nowhere: {why}"
