"""What would take an evicted pod's place, and what podwake cannot know about it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from podwake.explain import format
from podwake.explain.drain import owners
from podwake.explain.drain.flags import of_daemon_set
from podwake.explain.placement.demand import Demand, demand, requests, unjudged
from podwake.explain.placement.records import Records
from podwake.explain.workload.owners import owner_is_recorded
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.pod_spec import PodSpec
from podwake.kinds.workload import STATEFUL_SET, Workload
from podwake.model import selectors

_REVISION = "controller-revision-hash"
_FROM_STATEFUL_SET = (
    _REVISION,
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
)
_ADMITTED_TOLERATIONS = "node.kubernetes.io/"


class Replacement(NamedTuple):
    pod: Demand | None
    """None if the pod's spec is not on record."""
    made: bool
    """False if nothing would make one. `pod` is then the pod itself."""
    doubt: str = ""
    """Why the filter cannot tell where it would go."""
    certain: bool = False
    """Whether it is sure to be made, and there is no doubt."""


class Replacements:
    def __init__(self, records: Records, pods: Sequence[Pod]) -> None:
        self._records = records
        self._claims = records.claims_of(pods)
        self._users = Counter(
            (claim.uid, pod.node)
            for pod in pods
            if pod.active and pod.owner_uid
            for claim, _ in filter(None, self._claims.get(pod.uid, ()))
        )
        """By claim and node, how many of the pods will have a replacement that mounts it."""
        self._of: dict[str, Replacement] = {}
        self._alike: dict[tuple[object, ...], list[tuple[PodSpec, Replacement]]] = {}
        owners.read_owners(records, pods)

    def of(self, pod: Pod) -> Replacement:
        if pod.uid not in self._of:
            self._of[pod.uid] = self._shared(pod)
        return self._of[pod.uid]

    def may_not_count(self, pods: Sequence[Pod], budget: Budget) -> str:
        """Why the pods' replacements might never turn ready under the budget, wherever they go."""
        for pod in pods:
            for claim, _ in filter(None, self._claims.get(pod.uid, ())):
                shared = self._users[claim.uid, pod.node] > 1
                if shared and claim.access_modes == ("ReadWriteOnce",):
                    return f"pods share the claim {claim.name}, which one node at a time can mount"
            if self.of(pod).made and (why := self.of(pod).doubt or self._not_made(pod, budget)):
                return why
        return ""

    def _shared(self, pod: Pod) -> Replacement:
        made = bool(pod.owner_uid) and pod.owner_kind != "Workflow" and not of_daemon_set(pod)
        if pod.spec is None:
            return Replacement(None, made, f"the spec of {format.path(pod)} is not recorded")
        key = pod.namespace, pod.owner_uid if made else pod.uid, *pod.labels.items()
        alike = self._alike.setdefault(key, [])
        for spec, found in alike:
            if spec == pod.spec:
                return found
        alike.append((pod.spec, self._new(pod, pod.spec, made)))
        return alike[-1][1]

    def _new(self, pod: Pod, spec: PodSpec, made: bool) -> Replacement:
        """The pod's own spec has what admission adds, such as sidecars, and a template lacks it."""
        claims = self._claims.get(pod.uid, ())
        owner = owners.owner_of(self._records, pod)
        template = owner.template.spec if owner and owner.template else None
        doubt = unjudged(spec, all(claims))
        if owner and template and pod.node:
            if not _made_from(spec, template, _outdated(pod, owner)):
                doubt = f"the template of {format.titled(owner)} has changed since {pod.name} began"
                spec = structs.replace(template, claims=spec.claims)
            elif template.node_name:
                spec = structs.replace(spec, node_name=template.node_name)
            doubt = doubt or unjudged(template, True)
        volumes = [volume for _, volume in filter(None, claims)]
        certain = not doubt and owner is not None and owners.is_sound(owner)
        return Replacement(demand(pod.namespace, pod.labels, spec, volumes), made, doubt, certain)

    def _not_made(self, pod: Pod, budget: Budget) -> str:
        name, owner = format.owner_of(pod), owners.owner_of(self._records, pod)
        if not owner_is_recorded(pod):
            return f"it is up to {name} whether and where {pod.name} is replaced"
        if owner is None or owner.terminating or owner.template is None:
            return f"{name} is being deleted, or is not fully recorded"
        if owner.failure:
            return f"{name} is failing to make or delete pods ({owner.failure})"
        added = {key: pod.labels[key] for key in _FROM_STATEFUL_SET if key in pod.labels}
        if not selectors.matches(budget.selector, added | owner.template_labels):
            return f"it selects a label that {name} does not give to a new pod"
        if owners.keeps_order(owner) and owner.ready_replicas < owner.replicas:
            return f"{name} has a pod that is not ready, and makes none after it until it is"
        return ""


def _outdated(pod: Pod, owner: Workload) -> bool:
    """Whether the template may have lost something that the pod has."""
    if owner.kind == STATEFUL_SET:
        return pod.labels.get(_REVISION) != owner.update_revision
    return owner.template is not None and owner.template.change is not None


def _made_from(spec: PodSpec, template: PodSpec, outdated: bool) -> bool:
    """Whether the pod is held to at least the rules of the template."""

    def topology(one: PodSpec) -> list[object]:
        # The API server adds to a pod's selectors for matchLabelKeys, so those are left out.
        terms = [
            (t.topology_key, t.namespaces) for t in (*one.pod_affinity, *one.pod_anti_affinity)
        ]
        return [*terms, *(structs.replace(spread, selector=None) for spread in one.spread)]

    def required(one: PodSpec) -> set[object]:
        rules = (*one.pod_affinity, *one.pod_anti_affinity, *one.spread)
        return {r for rule in rules for r in rule.selector or ()}  # type: ignore[attr-defined]

    asked = requests(spec)
    own = {one for one in spec.tolerations if not one.key.startswith(_ADMITTED_TOLERATIONS)}
    return (
        template.node_selector.items() <= spec.node_selector.items()
        and template.node_affinity in (None, spec.node_affinity)
        and all(amount <= asked.get(name, 0) for name, amount in requests(template).items())
        and set(template.host_ports) <= set(spec.host_ports)
        and all(rule in topology(spec) for rule in topology(template))
        and required(template) <= required(spec)
        and not (outdated and own - set(template.tolerations))
    )
