"""What keeps a controller's pods from being created, or from becoming ready."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import NamedTuple

from podwake.explain import format
from podwake.explain.answer import Fact, fact
from podwake.explain.pod import live
from podwake.explain.pod.events import Events, detail_of
from podwake.explain.pod.wording import filled
from podwake.kinds.base import Detail
from podwake.kinds.event import Event
from podwake.kinds.pod import Pod
from podwake.model.past import Past, Version

_MOST_PODS = 20
_REFUSALS = {
    "quota": "the ResourceQuota {quota} has too little {resource} left "
    "({requested} requested, {used} of {limit} used)",
    "quota-needs-resources": "the ResourceQuota {quota} requires them to specify {resource}",
    "quota-unknown": "the ResourceQuota {quota} has no status yet",
    "limit-range": "their {resource} is outside a LimitRange's bound of {limit}",
    "pod-security": "they violate the Pod Security level {level}",
    "security-context-constraint": "no SecurityContextConstraint allows them",
    "policy": "the ValidatingAdmissionPolicy {policy} denies them",
    "service-account": "the ServiceAccount {name} does not exist",
    "priority-class": "the PriorityClass {name} does not exist",
    "runtime-class": "the RuntimeClass {name} does not exist",
    "namespace-terminating": "the namespace is being deleted",
    "webhook-denied": "the admission webhook {webhook} denies them",
    "webhook-failed": "the admission webhook {webhook} cannot be called",
    "invalid": "they are not valid",
}
FAILURES = ("FailedCreate", "FailedDelete")


class Trouble(NamedTuple):
    """Pods that have the same trouble."""

    text: str
    """Continues the name of one of them."""
    pods: list[Pod]

    def clause(self) -> str:
        first, *others = self.pods
        alike = f" (and {len(others)} more alike)" if others else ""
        return f"pod {first.name}{alike} {self.text}"


def refusal_reason(detail: Detail | None) -> str:
    return filled(_REFUSALS, detail)


def refusal(reason: str, detail: Detail | None, what: str = "pods") -> str:
    """A clause on a FailedCreate or a FailedDelete."""
    if reason == "FailedDelete":
        return f"the API server refuses to delete its {what} ({reason})"
    why = refusal_reason(detail)
    return f"the API server refuses its {what} ({reason})" + (f" because {why}" if why else "")


def refusals(events: Events) -> Events:
    """The latest version of each Event that reports one."""
    own = (v for v in events if v.state.reason in FAILURES)
    latest = {version.state.uid: version for version in own}
    return sorted(latest.values(), key=lambda version: (version.state.last_at, version.at))


def still_refused(refused: Events, made_at: Iterable[int], what: str = "pods") -> list[str]:
    """The latest refusal as a clause, unless something was created after it."""
    event = refused[-1].state if refused else None
    if event is None or event.last_at < max(made_at, default=0):
        return []
    return [refusal(event.reason, detail_of(event), what)]


def refusal_fact(version: Version[Event]) -> Fact:
    event = version.state
    why = refusal_reason(detail_of(event))
    times = format.counted(event.count or 1, "time")
    return fact(version, f"{event.subject_name}: {event.reason}, {times}{why and ': '}{why}")


def troubles(past: Past, pods: list[Pod], at: float) -> tuple[list[Trouble], list[Fact]]:
    """Why the unready pods are so, the commonest first; and the same as facts.

    Only some pods are examined, among them some in each state.
    """
    by_state: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.active and not pod.ready:
            by_state[format.running_state(pod)].append(pod)
    unready = [*filter(None, chain(*zip_longest(*by_state.values())))]
    by_text: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in unready[:_MOST_PODS]:
        if cause := live.trouble(past, pod, at):
            by_text[cause.text].append(pod)
    found = sorted(map(Trouble._make, by_text.items()), key=lambda one: -len(one.pods))
    facts = [Fact(one.clause(), uid=one.pods[0].uid) for one in found]
    if rest := unready[_MOST_PODS:]:
        facts.append(Fact(f"not examined: {format.listed([pod.name for pod in rest])}"))
    return found, facts
