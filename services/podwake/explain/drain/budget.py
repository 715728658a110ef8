"""Why a budget holds a drain up, whether waiting helps, and what would."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from podwake.controllers.disruption import rules
from podwake.controllers.disruption.index import Index, healthy
from podwake.explain import format
from podwake.explain.drain.eviction import Prediction
from podwake.explain.workload.owners import owner_is_recorded
from podwake.kinds.base import Object
from podwake.kinds.budget import Budget, arithmetic, budget_spec
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Workload
from podwake.model import selectors
from podwake.model.past import Past, Where
from podwake.model.view import View

_STARTS_WITHIN = 300
_EVICTION_TIMEOUT = 120
_NEVER_REPLACED = ("", "Workflow")
_FIND_MISSING = "bring its missing pods back; `podwake why replicas` tells why they are missing"


class Unhealthy(Struct):
    name: str
    uid: str
    node: str
    state: str


class Obstacle(Struct, kw_only=True):
    namespace: str
    budgets: list[str]
    pods: list[str]
    """The pods on the drained nodes that it holds back."""
    refused: bool
    """True if they are refused now. False if only after earlier evictions use the budget up."""
    problem: str
    explanation: str
    arithmetic: str
    unhealthy: list[Unhealthy]
    waiting_helps: bool
    fix: str


class _Diagnosis(NamedTuple):
    problem: str
    explanation: str
    waiting_helps: bool
    fix: str


def obstacles(past: Past, groups: list[list[Prediction]], room: bool, at: float) -> list[Obstacle]:
    """`room` says whether some other node can take the pods' replacements."""
    # Only a budget that allows no eviction needs its pods read, to find out why.
    closed = [g[0].budgets[0] for g in groups if not g[0].charged and not g[0].budgets[1:]]
    index = _indexed(past, closed, at)
    return [_obstacle(group, index, room, at) for group in groups]


def _obstacle(group: list[Prediction], index: Index, room: bool, at: float) -> Obstacle:
    first, pods = group[0], [one.pod for one in group]
    budget, unhealthy = first.budgets[0], []
    if first.budgets[1:]:
        diagnosis = _overlap(first.budgets)
    elif first.charged:
        diagnosis = _paced(budget, pods, room)
    else:
        unhealthy = [
            pod
            for pod in index.pods_of(budget)
            if not pod.terminal and (not healthy(pod) or pod.name in budget.disrupted_pods)
        ]
        unhealthy.sort(key=lambda pod: pod.name)
        diagnosis = _closed(first, pods, unhealthy, index, at)
    return Obstacle(
        namespace=budget.namespace,
        budgets=[one.name for one in first.budgets],
        pods=[pod.name for pod in pods],
        refused=not first.charged,
        arithmetic="; and ".join(map(arithmetic, first.budgets)),
        unhealthy=[
            Unhealthy(p.name, p.uid, p.node, "being evicted" if healthy(p) else format.pod_state(p))
            for p in unhealthy
        ],
        **diagnosis._asdict(),
    )


def _overlap(budgets: Iterable[Budget]) -> _Diagnosis:
    text = " and ".join(
        f"{b.name} ({selectors.render(b.selector or ()) or 'all'})" for b in budgets
    )
    return _Diagnosis(
        "overlap",
        f"the API evicts no pod that several budgets select, as do {text}",
        False,
        "narrow a selector so that only the strictest of these budgets covers the pods",
    )


def _paced(budget: Budget, pods: list[Pod], room: bool) -> _Diagnosis:
    allowed = budget.disruptions_allowed
    pace = f"it lets {allowed} of these {len(pods)} go at a time"
    bare = [pod.name for pod in pods if pod.owner_kind in _NEVER_REPLACED]
    if len(bare) >= allowed:
        fix = f"start stand-ins for {format.listed(bare)} on another node first"
        return _Diagnosis("unreplaced", f"{pace}, and nothing would replace them", False, fix)
    if not room:
        text = f"{pace}, and no other node can take their replacements"
        return _Diagnosis("no-room", text, False, "add or uncordon a node, or drain fewer at once")
    return _Diagnosis("paced", f"{pace}; the rest go as replacements turn ready", True, "")


def _closed(
    first: Prediction, pods: list[Pod], unhealthy: list[Pod], index: Index, at: float
) -> _Diagnosis:
    budget = first.budgets[0]
    tally = index.tallies[budget.uid]
    computed = rules.assess(index, tally, rules.Given(_EVICTION_TIMEOUT, at), at).status
    if budget.condition_reason == rules.SYNC_FAILED or (computed and computed.error):
        why = (
            computed.error
            if computed and computed.error
            else "an owner of its pods has no known scale"
        )
        fix = "give it a whole-number minAvailable, which needs no owner's scale"
        return _Diagnosis("broken", f"its status cannot be worked out: {why}", False, fix)
    if first.status == 403:
        text = f"{len(budget.disrupted_pods)} evictions are unfinished; each lapses in 2 minutes"
        return _Diagnosis("backlog", text, True, "")
    if computed and computed.allowed > 0:
        text = f"its status is out of date: by its pods it should allow {computed.allowed}"
        return _Diagnosis("outdated", text, True, "if it lasts, check the disruption controller")
    computed = computed or rules.reported(budget)
    scale = index.scale(tally)
    active = sum(pod.active for pod in index.pods_of(budget))
    wanted = active if scale.unread else scale.total + tally.unmanaged
    if computed.expected <= 0 or computed.desired >= max(wanted, active):
        text = f"it needs {computed.desired} healthy of {wanted}, so can never allow an eviction"
        return _Diagnosis("never", text, False, _loosen(budget, computed.desired, scale.total > 0))
    short = computed.desired + 1 - computed.healthy
    starting = [pod for pod in unhealthy if pod.active and _starting(pod, at)]
    leaving = [pod for pod in unhealthy if pod.terminating or healthy(pod)]
    due = min(len(leaving), wanted - active + sum(pod.active for pod in leaving))
    needs = f"{format.counted(short, 'more pod')} must turn ready before it allows one"
    if len(starting) + max(0, due) >= short:
        return _Diagnosis("starting", f"{needs}, and enough are on their way", True, "")
    stuck = [pod.name for pod in unhealthy if pod.active and pod not in starting]
    fix = f"get {format.listed(stuck)} ready" if stuck else _FIND_MISSING
    if not any(pod.ready for pod in pods):
        fix = "set unhealthyPodEvictionPolicy: AlwaysAllow, which lets only unready pods go"
    return _Diagnosis("unhealthy", f"{needs}, and too few are on their way", False, fix)


def _starting(pod: Pod, at: float) -> bool:
    patience = _STARTS_WITHIN if pod.node else _STARTS_WITHIN / 10
    young = at - pod.created_at < patience and not pod.ready and not pod.restarts
    was_ready = pod.ready_at > max((c.started_at for c in pod.containers), default=0) > 0
    return young and not was_ready and not format.trouble(pod)


def _loosen(budget: Budget, desired: int, scalable: bool) -> str:
    relax = "maxUnavailable: 1"
    if isinstance(budget.min_available, int) and budget.expected_pods > 0:
        if scalable:
            return f"scale its pods up to {desired + 1}, which keeps {desired} available"
        relax = f"minAvailable: {min(desired, budget.expected_pods) - 1}"
    return f"replace {budget_spec(budget)} by {relax}, if one pod less can be borne"


def _indexed(past: Past, budgets: list[Budget], at: float) -> Index:
    """The disruption controller's index of these budgets and their pods."""
    view = View()
    index = Index(view)
    if not budgets:
        return index
    where = Where(Pod, {budget.namespace for budget in budgets})
    pods = past.states(where, at, selectors=[budget.selector or () for budget in budgets])
    owners = _owners(past, pods, at)
    for state in (*budgets, *pods, *owners, *_owners(past, owners, at)):
        index.apply(view.apply(state))
    return index


def _owners(past: Past, owned: Iterable[Object], at: float) -> list[Workload]:
    uids = {thing.owner_uid for thing in owned if owner_is_recorded(thing)}
    return past.states(Where(Workload, uids=uids), at)
