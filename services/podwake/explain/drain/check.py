"""Budgets that can never do their job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import get_args

from msgspec import Struct

from podwake.controllers.disruption import faults
from podwake.controllers.disruption.index import Index
from podwake.explain import format
from podwake.explain.answer import Answer, Coverage, QueryContext, coverage, moment
from podwake.explain.drain import advice, owners, refusal
from podwake.explain.placement.records import Records
from podwake.explain.request import Request, Time, namespaces, seconds
from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.budget import Budget, arithmetic
from podwake.model.canary import is_canary
from podwake.model.past import FOREVER, Where


class BudgetProblem(Struct, kw_only=True):
    namespace: str
    name: str
    uid: str
    problem: faults.Problem
    explanation: str
    """Continues the budget's name."""
    arithmetic: str
    since: datetime | None
    """When it last allowed an eviction or, for an overlap, when the newest budget was made."""
    workloads: list[str]
    fix: str
    command: str


class BudgetAudit(Answer, kw_only=True):
    checked: int
    problems: list[BudgetProblem]
    """Those that halt drains come first."""
    coverage: Coverage


class CheckBudgets(Request[BudgetAudit]):
    """Budgets that never allow an eviction, overlap, select nothing or have long been closed."""

    namespace: str | None = None
    at: Time | None = None


def check_budgets(context: QueryContext, request: CheckBudgets) -> BudgetAudit:
    at = seconds(request.at)
    records, covered = Records(context.past, at or FOREVER), coverage(context, at, at)
    found = context.past.states(Where(Budget, namespaces(request.namespace)), records.at)
    budgets = [budget for budget in found if not is_canary(budget)]
    now = at or context.now
    # An open budget that cannot share a pod has no fault, so its pods need not be read.
    closed = [budget for budget in budgets if budget.disruptions_allowed <= 0]
    suspects = {budget.uid: budget for budget in (*closed, *_may_overlap(budgets))}
    index = owners.indexed(records, suspects.values())
    records.in_namespaces(Autoscaler, {budget.namespace for budget in closed})
    for budget in budgets:
        if budget.uid not in suspects:
            index.apply(index.view.apply(budget))
    problems = [
        problem
        for budget in budgets
        for problem in _problems(records, index, budget, budget.uid in suspects, now)
    ]
    problems.sort(key=lambda one: get_args(faults.Problem).index(one.problem))
    return BudgetAudit(
        cluster=context.cluster, checked=len(budgets), problems=problems, coverage=covered
    )


def _problems(
    records: Records, index: Index, budget: Budget, pods_read: bool, now: float
) -> Iterator[BudgetProblem]:
    if not pods_read and not index.overlaps(budget):
        return
    status = refusal.computed(index, budget, now)
    for fault in faults.faults(index, index.tallies[budget.uid], status):
        since, text, pods = budget.condition_at, fault.text, index.pods_of(budget)
        if fault.problem == "overlap":
            pods = [pod for pod in pods if index.budgets_of(pod)[1:]]
            sharing = [
                index.tallies[uid].budget for uid in index.budgets_of(min(pods, key=format.path))
            ]
            text += f": {format.listed(sorted(one.name for one in sharing))}"
            since, fix = max(one.created_at for one in sharing), advice.for_overlap(sharing)
        elif not pods_read or (fault.problem == "closed" and not _long_closed(budget, now)):
            continue
        else:
            fix = advice.for_fault(records, index, budget, fault)
        one_of_each = {pod.owner_uid or pod.uid: pod for pod in pods}.values()
        yield BudgetProblem(
            namespace=budget.namespace,
            name=budget.name,
            uid=budget.uid,
            problem=fault.problem,
            explanation=text,
            arithmetic=arithmetic(budget),
            since=moment(since) if since else None,
            workloads=sorted({owners.workload_name(records, pod) for pod in one_of_each}),
            fix=fix.text,
            command=fix.command,
        )


def _long_closed(budget: Budget, now: float) -> bool:
    closed_at = budget.condition_at or now
    return budget.disruptions_allowed <= 0 and now - closed_at >= faults.LONG_CLOSED


def _may_overlap(budgets: Sequence[Budget]) -> Iterator[Budget]:
    """At least one of any two budgets that could select the same pod.

    Most budgets of a namespace select their own values of one label, such as `app`. Those cannot.
    """
    by_namespace = defaultdict(list)
    for budget in budgets:
        values = {r.key: r.values for r in budget.selector or () if r.operator == "In"}
        by_namespace[budget.namespace].append((budget, values))
    for own in (own for own in by_namespace.values() if own[1:]):
        labels = Counter((k, v) for _, values in own for k in values for v in values[k])
        keys = Counter(key for (key, _), count in labels.items() if count == 1)
        key = max(keys, key=keys.__getitem__, default="")
        for budget, values in own:
            if key not in values or any(labels[key, value] > 1 for value in values[key]):
                yield budget
