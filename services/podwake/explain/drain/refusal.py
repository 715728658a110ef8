"""Why a budget refuses evictions now, whether waiting helps, and what would."""

from collections.abc import Callable, Sequence

from podwake.controllers.disruption import faults, rules
from podwake.controllers.disruption.index import Index, healthy
from podwake.explain import format
from podwake.explain.drain import advice
from podwake.explain.drain.advice import Fix
from podwake.explain.drain.obstacle import Diagnosis, Unhealthy
from podwake.explain.drain.survey import Survey
from podwake.explain.placement.node_rules import toleration_of
from podwake.explain.pod import stuck
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node, Taint
from podwake.kinds.pod import Pod
from podwake.kinds.workload import REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET
from podwake.model import selectors
from podwake.model.eviction import Prediction

_STARTS_WITHIN = 300
_EVICTION_TIMEOUT = 120
_DEFAULT_TOLERATION = 300
_TAINT_EVICTION_LAG = 60
_UNREACHABLE = Taint("node.kubernetes.io/unreachable", "NoExecute")


def computed(index: Index, budget: Budget, now: float) -> rules.Status:
    """The status that its pods justify or, if an owner's scale is not on record, its own."""
    given = rules.Given(_EVICTION_TIMEOUT, now)
    status = rules.assess(index, index.tallies[budget.uid], given, now).status
    if status is None and budget.condition_reason == rules.SYNC_FAILED:
        return rules.Status(0, 0, 0, 0, error="an owner of its pods has no known scale")
    return status or rules.reported(budget)


def diagnose(
    survey: Survey, group: Sequence[Prediction], may_start: Callable[[Pod], bool]
) -> Diagnosis:
    """`may_start` tells whether the drain itself may give a node to a pod that has none."""
    budgets = group[0].budgets
    if budgets[1:]:
        each = (f"{b.name} ({selectors.render(b.selector or ()) or 'all'})" for b in budgets)
        text = f"the API evicts no pod that several budgets select, as do {' and '.join(each)}"
        return Diagnosis("blocked", "overlap", text, advice.for_overlap(budgets))
    unhealthy = [
        pod
        for pod in survey.closed.pods_of(budgets[0])
        if not pod.terminal and (not healthy(pod) or pod.name in budgets[0].disrupted_pods)
    ]
    unhealthy.sort(key=lambda pod: pod.name)
    listed = [
        Unhealthy(p.name, p.uid, p.node, "being evicted" if healthy(p) else format.pod_state(p))
        for p in unhealthy
    ]
    return _closed(survey, group, unhealthy, may_start)._replace(unhealthy=listed)


def _closed(
    survey: Survey,
    group: Sequence[Prediction],
    unhealthy: list[Pod],
    may_start: Callable[[Pod], bool],
) -> Diagnosis:
    budget, index = group[0].budgets[0], survey.closed
    status = computed(index, budget, survey.now)
    if group[0].status == 403 and not status.error:
        text = f"{len(budget.disrupted_pods)} evictions are unfinished; each lapses in 2 minutes"
        return Diagnosis("waiting", "backlog", text)
    fault = faults.why_closed(index, index.tallies[budget.uid], status)
    if fault is None:
        text = f"its status is out of date: by its pods it should allow {status.allowed}"
        return Diagnosis(
            "waiting", "outdated", text, Fix("if it lasts, check the disruption controller")
        )
    if fault.problem == "closed":
        return _short(survey, group, unhealthy, status, may_start)
    if not any(one.pod.ready for one in group) and fault.problem != "broken":
        names = format.listed([one.pod.name for one in group])
        fix = advice.always_allow(budget, f"get {names} ready and then ask again")
        return Diagnosis("blocked", "unhealthy", f"it guards {names}, though not ready", fix)
    fix = advice.for_fault(survey.records, index, budget, fault, len(group))
    if (owner := advice.manager(budget)) and fault.problem != "broken":
        text = f"it {fault.text}; {owner} owns it, and may move the pods once the node is cordoned"
        fix = Fix(f"cordon the node and ask again, or use {owner}'s own way to move them")
        return Diagnosis("uncertain", "operator", text, fix)
    return Diagnosis("blocked", fault.problem, f"it {fault.text}", fix)


def _short(
    survey: Survey,
    group: Sequence[Prediction],
    unhealthy: list[Pod],
    status: rules.Status,
    may_start: Callable[[Pod], bool],
) -> Diagnosis:
    budget, index, now = group[0].budgets[0], survey.closed, survey.now
    nodes = survey.records.nodes
    short = status.desired + 1 - status.healthy
    needs = f"{format.counted(short, 'more pod')} must turn ready before it allows one"
    lost = {p.uid: p for p in unhealthy if p.active and p.node and stuck.dead(nodes.get(p.node))}
    starting = [p for p in unhealthy if p.active and p.uid not in lost and _starting(p, now)]
    leaving = [
        pod
        for pod in unhealthy
        if healthy(pod) or (pod.terminating and not stuck.dead(nodes.get(pod.node)))
    ]
    wanted, _ = faults.coverable(index, index.tallies[budget.uid])
    missing = wanted - sum(pod.active for pod in index.pods_of(budget))
    coming = len(starting) + max(0, min(len(leaving), missing + sum(p.active for p in leaving)))
    if coming >= short:
        return Diagnosis("waiting", "starting", f"{needs}, and enough are on their way")
    waits = sorted(
        (max(0, at - now), pod.name, pod.node)
        for pod in lost.values()
        if (at := _replaced_at(pod, nodes.get(pod.node))) and now < at + _TAINT_EVICTION_LAG
    )
    if coming + len(waits) >= short:
        wait, name, node = waits[short - coming - 1]
        text = f"{name} is replaced when its toleration of {node} being down runs out"
        return Diagnosis("waiting", "node-down", f"{needs}; {text}, in {format.span(wait)}")
    names = format.listed([p.name for p in unhealthy if p.active and p not in starting])
    fix = Fix(f"get {names} ready") if names else advice.find_missing(survey.records, index, budget)
    if down := sorted({p.node for p in unhealthy if p.node and stuck.dead(nodes.get(p.node))}):
        fix = Fix(f"bring {format.listed(down)} back or, if the machine is off, delete the node")
    if not any(one.pod.ready for one in group):
        fix = advice.always_allow(budget, fix.text)
    hopeful = [p for p in unhealthy if p.active and not p.node and p not in starting]
    hopeful = list(filter(may_start, hopeful))
    # A StatefulSet makes its missing pods once those before them are ready.
    behind = max(0, missing) if any(p.owner_kind == STATEFUL_SET for p in hopeful) else 0
    if coming + len(waits) + len(hopeful) + behind >= short:
        names = format.listed([pod.name for pod in hopeful])
        text = f"{needs}, and {names} may find a node as pods move or nodes are added"
        return Diagnosis("uncertain", "unhealthy", text, fix)
    return Diagnosis("blocked", "unhealthy", f"{needs}, and too few are on their way", fix)


def _starting(pod: Pod, at: float) -> bool:
    patience = _STARTS_WITHIN if pod.node else _STARTS_WITHIN / 10
    young = at - pod.created_at < patience and not pod.ready and not pod.restarts
    was_ready = pod.ready_at > max((c.started_at for c in pod.containers), default=0) > 0
    return young and not was_ready and not pod.unscheduled and not format.trouble(pod)


def _replaced_at(pod: Pod, node: Node | None) -> float | None:
    """When a pod on a dead node is deleted for its taint. A StatefulSet would go on waiting."""
    if node is None or pod.owner_kind not in (REPLICA_SET, REPLICATION_CONTROLLER):
        return None
    deadlines = []
    for taint in [one for one in node.taints if one.effect == "NoExecute"] or [_UNREACHABLE]:
        seconds: int | None = _DEFAULT_TOLERATION
        if pod.spec:
            toleration = toleration_of(pod.spec.tolerations, taint)
            seconds = toleration.seconds if toleration else 0
        if seconds is not None:
            deadlines.append((taint.added_at or node.ready_at) + seconds)
    return min(deadlines, default=None)
